"""Streams the rows of a JSON Lines file, as text."""

import json
from collections.abc import Iterator
from typing import Any

from qdup_spark.config.input import InputSettings
from qdup_spark.errors import UserError
from qdup_spark.io.delimited import bounded_lines
from qdup_spark.io.files import detect_encoding, open_text
from qdup_spark.io.records import BadRow, NoRows, Reject, Rows
from qdup_spark.storage import Location


def json_rows(file: Location, settings: InputSettings, reject: Reject) -> Rows:
    encoding = settings.encoding or detect_encoding(file)

    def objects(reject: Reject) -> Iterator[tuple[int, dict[str, Any], str]]:
        with open_text(file, encoding) as stream:
            for number, line in enumerate(bounded_lines(file, stream, settings), 1):
                if not line.strip():
                    continue
                if number == 1 and line.lstrip().startswith("["):
                    raise UserError(f"{file} is a JSON array. Save it as JSON Lines, with one object on each line.")
                try:
                    value = json.loads(line.lstrip("\ufeff"), parse_constant=lambda _: None)
                    cause = "it is not a JSON object"
                except (ValueError, RecursionError) as error:
                    value, cause = None, f"it is not JSON ({error})"
                if isinstance(value, dict):
                    yield number, value, line
                else:
                    reject(BadRow(str(file), number, f"{cause}. Put one whole object on each line", line))

    # A key may first appear on the last line, so the file is read twice.
    keys = list({key: None for _, value, _ in objects(reject) for key in value})
    if not keys:
        raise NoRows(f"{file} holds no rows. Check that it is the right file.")
    records = ((number, [_text(value.get(key)) for key in keys], line) for number, value, line in objects(_ignore))
    return Rows([key.strip() for key in keys], records)


def _ignore(row: BadRow) -> None:
    """The first pass has dealt with it."""


def _text(value: object) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
