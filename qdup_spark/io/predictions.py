"""The shape of a predictions file."""

from pyspark.sql import functions as F

from qdup_spark.io.csv_output import write_csv
from qdup_spark.io.frames import column
from qdup_spark.io.pairs import InputInfo, Pairs
from qdup_spark.schema import LABEL, PART, PREDICTED, PROBABILITY, SOURCE, SOURCE_ROW
from qdup_spark.storage import Location

KAGGLE_ID = "test_id"
_ORDER = ("_qdup_input", "_qdup_row")


def write_predictions(scored: Pairs, path: str | Location, scratch: Location) -> list[InputInfo]:
    """Writes a Kaggle submission if the only unlabelled input is Kaggle's test file, and otherwise every row with its
    own columns. Returns the inputs that were written."""
    unlabelled = [item for item in scored.inputs if not item.labelled]
    if len(unlabelled) == 1 and (kaggle_id := _kaggle_id(unlabelled[0])):
        inputs, columns = unlabelled, [column(kaggle_id).alias(KAGGLE_ID), F.col(PROBABILITY).alias(LABEL)]
    else:
        inputs = scored.inputs
        ours = [*([SOURCE] if len(inputs) > 1 else []), PROBABILITY, PREDICTED, PART]
        names = {stored: given for item in inputs for stored, given in item.columns.items()}
        repeats = [name.lower() for name in (*names.values(), *ours)] if len(inputs) > 1 else []
        own = [
            column(stored).alias(stored if given.lower() in ours or repeats.count(given.lower()) > 1 else given)
            for stored, given in names.items()
        ]
        columns = [*own, *map(F.col, ours)]
    places = F.create_map(*(F.lit(value) for place, item in enumerate(inputs, 1) for value in (item.name, place)))
    place = places[F.col(SOURCE)]
    rows = scored.rows.where(place > 0).select(*columns, place.alias(_ORDER[0]), F.col(SOURCE_ROW).alias(_ORDER[1]))
    write_csv(rows, path, scratch, _ORDER)
    return inputs


def _kaggle_id(item: InputInfo) -> str | None:
    """The stored name of `test_id`, in a file that has that column and the two questions alone."""
    others = {stored: given for stored, given in item.columns.items() if given not in item.question1 + item.question2}
    return next(iter(others)) if [name.strip().lower() for name in others.values()] == [KAGGLE_ID] else None
