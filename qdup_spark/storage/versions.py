"""The marker of an output. Where renaming a folder is no single step, it points to the current version."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from qdup_spark.errors import Unavailable, UserError
from qdup_spark.storage.locations import Location, resolve

MARKER = "_qdup_output.json"
VERSIONS = "_versions"  # Hidden from Spark and pandas, which would read all versions as one table.


class Marker(BaseModel):
    kind: str
    files: list[str]
    size: int | None = None
    """Of all these files together."""
    key: str | None = None
    """Stands for all that the output was made from."""
    editable: list[str] = []
    """The digests of the files that the user may edit, as they were written."""
    version: str | None = None
    """The folder under `VERSIONS` that holds the files. None where they lie beside the marker."""
    previous: str | None = None
    """The version before, which stays for those who are still reading it."""

    @classmethod
    def read(cls, output: Location) -> "Marker | None":
        try:
            return cls.model_validate_json((output / MARKER).read_bytes())
        except (FileNotFoundError, NotADirectoryError, ValidationError):
            return None

    def folder(self, output: Location) -> Location:
        return output if self.version is None else output / VERSIONS / self.version


def published(location: str | Location) -> Location:
    """Where the files of an output, or of a path inside one, are now. Any other place stands for itself."""
    place = resolve(location)
    if marker := Marker.read(place):
        return marker.folder(place)
    if not place.exists():
        for output in place.parents:
            try:
                marker = Marker.read(output)
            except Unavailable:
                raise
            except (UserError, PermissionError):  # The right to read may end at a prefix.
                break
            if marker:
                return marker.folder(output) / Path(*place.parts[len(output.parts) :]).as_posix()
    return place
