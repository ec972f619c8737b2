"""Streams the records of a CSV or TSV file."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from itertools import islice
from statistics import mode
from typing import IO, Any

from qdup_spark.config.input import InputSettings
from qdup_spark.errors import UserError
from qdup_spark.io.files import content_suffix, detect_encoding, open_text
from qdup_spark.io.records import BadRow, Record, Reject
from qdup_spark.storage import Location

_DELIMITERS = [",", ";", "\t", "|"]
_SAMPLE_CHARACTERS = 1 << 17
_SAMPLE_LINES = 40
_QUOTED_FIELD = re.compile(r'"(?:[^"]|"")*+"')
_QUOTING: dict[str, dict[str, Any]] = {
    "doubled": {},
    "backslash": {"escapechar": "\\", "doublequote": False},
    "bare": {"quoting": csv.QUOTE_NONE},
}
_BROKEN_QUOTES = (
    'a quoted field is not closed where it ends. Write a quote inside a field as "", '
    "or say how the file writes it with --set input.quotes=backslash or input.quotes=bare"
)


def delimited_records(file: Location, settings: InputSettings, reject: Reject) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), _row_limit(settings)))
    encoding = settings.encoding or detect_encoding(file)
    with open_text(file, encoding) as stream:
        sample = stream.read(_SAMPLE_CHARACTERS).split("\n")[:_SAMPLE_LINES]
    delimiter = settings.delimiter or _sniff_delimiter(file, sample)
    quotes = settings.quotes
    if quotes == "auto":
        with open_text(file, encoding) as stream:
            bare = delimiter == "\t" and _has_bare_quotes(bounded_lines(file, stream, settings), sample)
        quotes = "bare" if bare else "doubled"
    with open_text(file, encoding) as stream:
        lines = bounded_lines(file, stream, settings)
        if delimiter == "none":
            yield from ((number, [line.rstrip("\n")], line) for number, line in enumerate(lines, 1) if line.strip())
        else:
            # People type `a, "b"`. Unless that is the habit of the whole file, a space is text.
            padded = delimiter != "\t" and _always_spaced([_QUOTED_FIELD.sub(" ", "\n".join(sample))], delimiter)
            dialect = {"delimiter": delimiter, "skipinitialspace": padded, **_QUOTING[quotes]}
            yield from _parse(file, lines, dialect, reject)


def _row_limit(settings: InputSettings) -> int:
    """Up to here a row is read to its end, so that it can be set aside; past it memory comes first."""
    return max(16 * settings.max_field_characters, 1 << 20)


def bounded_lines(file: Location, stream: IO[str], settings: InputSettings) -> Iterator[str]:
    limit = _row_limit(settings)
    for number, line in enumerate(iter(lambda: stream.readline(limit), ""), 1):
        if len(line) == limit:
            raise UserError(
                f"{file}, row {number}: the line is over {limit:,} characters long. "
                "Remove it, or raise the limit with --set input.max_field_characters=N."
            )
        yield line


def _sniff_delimiter(file: Location, sample: list[str]) -> str:
    whole = sample[:-1] if len(sample) > 2 else sample  # The last line may be cut.
    lines = [re.sub("[\0\ud800-\udfff]", "?", line) for line in whole if line.strip()]  # These fail the sniffer.
    # Left to itself the sniffer takes the commas of long prose for delimiters, so it only chooses among the best.
    fit = {delimiter: _rows_of_one_width(lines, delimiter) for delimiter in _DELIMITERS}
    best = [delimiter for delimiter in fit if fit[delimiter] == max(fit.values()) > 0]
    if "\t" in best:
        return "\t"
    if content_suffix(file) == ".txt" and max(fit.values()) <= 0.5:
        return "none"  # A plain list of questions, of which some hold a comma.
    best = [delimiter for delimiter in best if not _always_spaced(lines, delimiter)] or best or [","]
    if len(best) == 1:
        return best[0]
    import clevercsv  # Slow to import, and few files get here.

    dialect = clevercsv.Detector().detect("\n".join(lines), delimiters=best)
    return str(dialect.delimiter) if dialect and dialect.delimiter else best[0]


def _rows_of_one_width(lines: list[str], delimiter: str) -> float:
    """The share of rows that the delimiter splits into the same number of fields."""
    shares = [0.0]
    for quotes in ("doubled", "bare") if delimiter == "\t" else ("doubled",):
        widths = [len(cells) for cells in csv.reader(lines, delimiter=delimiter, **_QUOTING[quotes])]
        shares += [widths.count(width) / len(widths) for width in set(widths) - {1}]
    return max(shares)


def _always_spaced(lines: list[str], delimiter: str) -> bool:
    return not any(re.search(rf"{re.escape(delimiter)}\S", line) for line in lines)


def _has_bare_quotes(lines: Iterator[str], sample: list[str]) -> bool:
    """Whether a tab file's quotes are mere text, as in most data sets, or enclose fields, as from Excel.

    Every line with a quote has a vote, since the first may come late. One that is a whole row, and that
    no CSV writer could have made, votes for bare.
    """
    counts = [line.count("\t") for line in sample if "\t" in line] or [0]
    tabs = max(counts[0], mode(counts))  # Most lines may be pieces of rows, and the first may be a title.
    lead = 0
    for line in islice((line for line in lines if '"' in line), 10_000):
        fields = line.rstrip("\n").split("\t")
        stray = any('"' in field and not _QUOTED_FIELD.fullmatch(field) for field in fields)
        lead += 1 if stray and len(fields) == tabs + 1 else -1
    return lead > 0


def _parse(file: Location, lines: Iterator[str], dialect: dict[str, Any], reject: Reject) -> Iterator[Record]:
    taken: list[str] = []
    again: deque[str] = deque()

    def feed() -> Iterator[str]:
        while line := again.popleft() if again else next(lines, ""):
            taken.append(line)
            yield line

    number = 1
    while True:
        try:
            for cells in csv.reader(feed(), strict=True, **dialect):
                if "".join(cells).strip():
                    yield number, cells, "".join(taken)
                number += len(taken)
                taken.clear()
            return
        except csv.Error as error:
            if "field limit" in str(error):
                raise UserError(
                    f"{file}, row {number}: a quoted field runs on for over {csv.field_size_limit():,} characters. "
                    "Close its quote, or remove the row."
                ) from None
            reject(BadRow(str(file), number, _BROKEN_QUOTES, taken[0]))
            # An open quote swallows the rows after it; they are read again.
            again.extendleft(reversed(taken[1:]))
            number += 1
            taken.clear()
