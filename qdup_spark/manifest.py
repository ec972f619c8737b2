"""The JSON file that describes a stored output."""

import json
from typing import ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from qdup_spark.errors import UserError
from qdup_spark.storage import Location


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")


class Manifest(Record):
    FILE: ClassVar[str]
    WHAT: ClassVar[str]

    format_version: int = 1

    @classmethod
    def read(cls, folder: Location) -> Self:
        try:
            content = json.loads((folder / cls.FILE).read_bytes())
            if content["format_version"] > cls.model_fields["format_version"].default:
                raise UserError(f"{folder} was written by a newer qdup-spark. Upgrade to open it.")
            return cls.model_validate(content)
        except (FileNotFoundError, NotADirectoryError):
            raise UserError(
                f"{folder} is not {cls.WHAT}." if folder.exists() else f"{folder} does not exist."
            ) from None
        except (json.JSONDecodeError, KeyError, TypeError, ValidationError) as error:
            raise UserError(f"{folder / cls.FILE} is damaged: {error}") from None

    def write(self, folder: Location) -> None:
        path = folder / self.FILE
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.model_dump_json(indent=1), encoding="utf-8")
