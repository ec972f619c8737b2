"""Checks and stages the inputs of a run as tables of pairs. No Spark, so it can run while Spark starts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from qdup_spark.config.input import InputSettings
from qdup_spark.errors import UserError
from qdup_spark.io.catalog import is_table
from qdup_spark.io.labels import AmbiguousLabels, Labels, NotALabel
from qdup_spark.io.layout import Layout, choose_layout, expected_names, require_named_label
from qdup_spark.io.names import distinct
from qdup_spark.io.staging import StagedTable, rejecting, stage_table
from qdup_spark.io.tables import Batch, Table, open_table
from qdup_spark.redaction import redact
from qdup_spark.storage import Location, locate
from qdup_spark.storage.locations import resolve


@dataclass(frozen=True)
class StagedInput:
    name: str
    path: str
    table: StagedTable
    layout: Layout
    labels: Labels
    set_aside: int


def stage_inputs(
    paths: Sequence[str], settings: InputSettings, scratch: Location, unlabelled: Sequence[str] = ()
) -> list[StagedInput]:
    """Reads each file, folder, glob or table to its end. `scratch` must last as long as the pairs are used.

    The `unlabelled` paths are read after the others. In them, the label's column is a column like any other.
    """
    paths = [str(path) for path in (*paths, *unlabelled)]
    names = _source_names(paths)
    with rejecting(settings, paths, scratch) as reject:
        # All headers first: a wrong column in the last input should not wait for the first to be read.
        tables = {path: open_table(path, settings, expected_names(settings), reject, scratch) for path in paths}
        layouts = {path: choose_layout(path, table.names, settings) for path, table in tables.items()}
        layouts |= {path: replace(layouts[path], label=None) for path in map(str, unlabelled)}
        require_named_label(settings, {path: (tables[path].names, layouts[path]) for path in paths})
        staged = []
        for name, path in zip(names, paths, strict=True):
            table, labels = _stage(tables[path], layouts[path], scratch)
            staged.append(StagedInput(name, path, table, layouts[path], labels, tables[path].set_aside))
    for item in staged:
        tables[item.path].require_rows(item.table.rows)
    return staged


def _source_names(paths: Sequence[str]) -> list[str]:
    """File names, with as many of their folders as it takes to tell them apart."""
    if not paths:
        raise UserError("No input was given. Name a file of question pairs.")
    for path, count in Counter(path if is_table(path) else str(resolve(path)) for path in paths).items():
        if count > 1:
            raise UserError(f"{path} is given twice. Give each input once.")
    parts = [(path,) if is_table(path) else _absolute(locate(path)).parts for path in paths]

    def shortest(own: tuple[str, ...]) -> str:
        length = next(n for n in range(1, len(own) + 1) if sum(other[-n:] == own[-n:] for other in parts) == 1)
        return str(Path(*own[-length:]))

    return distinct([redact(shortest(own)) for own in parts])  # A signed address ends in its signature.


def _absolute(place: Location) -> Location:
    return place.absolute() if isinstance(place, Path) else place


def _stage(table: Table, layout: Layout, scratch: Location) -> tuple[StagedTable, Labels]:
    labels = Labels(table.settings)
    label = layout.label
    if table.parquet:
        for index in layout.columns:
            column = table.parquet.schema.field(index)
            if pa.types.is_nested(column.type):
                raise UserError(f"{table.path}: '{column.name}' holds {column.type}. Name a column of plain values.")
    if label is None:
        return stage_table(table, scratch), labels

    def count(columns: list[pa.Array]) -> None:
        for item in columns[label].value_counts().to_pylist():
            labels.count(item["values"], item["counts"])

    return stage_table(table, scratch, lambda batch: _bad_labels(batch, batch.columns[label], labels), count), labels


def _bad_labels(batch: Batch, column: pa.Array, labels: Labels) -> dict[int, str]:
    causes = {}
    for value in pc.unique(column).to_pylist():
        try:
            labels.read(value)
        except AmbiguousLabels as error:
            row = batch.numbers[column.to_pylist().index(value)]
            raise UserError(f"{batch.file}, row {row}: {error}.") from None
        except NotALabel as error:
            causes[value] = str(error)
    return {index: causes[value] for index, value in enumerate(column.to_pylist()) if value in causes} if causes else {}
