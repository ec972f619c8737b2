"""Unites the inputs of a run in one DataFrame of pairs."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, IntegralType, NullType

from qdup_spark.config.input import InputSettings
from qdup_spark.errors import UserError
from qdup_spark.io.frames import as_text, read_staged, require_plain
from qdup_spark.io.inputs import StagedInput
from qdup_spark.io.labels import Labels, NotALabel
from qdup_spark.io.layout import Layout, choose_layout, require_named_label
from qdup_spark.io.names import distinct, fill_blanks
from qdup_spark.io.records import NoRows
from qdup_spark.io.staging import stored_column
from qdup_spark.io.tables import overlong_cause
from qdup_spark.manifest import Record
from qdup_spark.schema import HASH1, HASH2, LABEL, PAIR_COLUMNS, QUESTION1, QUESTION2, SOURCE, SOURCE_ROW
from qdup_spark.spark import materialize

_MAX_LABEL_VALUES = 1000


class InputInfo(Record):
    """What was read from one input. With a sample, the counts are the sample's."""

    name: str
    """Its value in the `source` column."""
    rows: int
    labelled: int
    duplicates: int
    question1: tuple[str, ...]
    question2: tuple[str, ...]
    label: str | None
    set_aside: int = 0
    title_rows: int = 0
    """The filled rows above the header, which are not read."""
    columns: dict[str, str]
    """Each stored column's name and the name that the user gave it, in the input's order."""


@dataclass(frozen=True)
class Pairs:
    rows: DataFrame
    """One row per input row: the inputs' own columns, then `schema.PAIR_COLUMNS`."""
    inputs: list[InputInfo]


@dataclass(frozen=True)
class _Input:
    name: str
    frame: DataFrame
    """The columns `c0`, `c1`... and `source_row`."""
    names: list[str]
    layout: Layout
    labels: Labels
    rows: int
    set_aside: int = 0
    title_rows: int = 0


def read_pairs(
    spark: SparkSession,
    staged: Sequence[StagedInput],
    sample: int | None = None,
    seed: int = 0,
    reserved: Collection[str] = (),
) -> Pairs:
    """`sample` keeps at most so many rows of each input. Own columns with a `reserved` name become `input_<name>`."""
    inputs = []
    for item in staged:
        table, frame = item.table, read_staged(spark, item.table)
        inputs.append(
            _Input(
                item.name, frame, table.names, item.layout, item.labels, table.rows, item.set_aside, table.title_rows
            )
        )
    return _unite(inputs, sample, seed, reserved)


def as_pairs(
    frames: DataFrame | Mapping[str, DataFrame],
    settings: InputSettings,
    sample: int | None = None,
    seed: int = 0,
    reserved: Collection[str] = (),
    unlabelled: Collection[str] = (),
) -> Pairs:
    """As `read_pairs`, for one DataFrame or several by name. Each is computed once, here.

    In those named in `unlabelled`, the label's column is a column like any other.
    """
    named = frames if isinstance(frames, Mapping) else {"input": frames}
    if not named or not all(isinstance(frame, DataFrame) for frame in named.values()):
        raise UserError("Pairs must be Spark DataFrames. For a pandas one, pass spark.createDataFrame(frame).")
    names = {name: fill_blanks(frame.columns) for name, frame in named.items()}
    layouts = {name: choose_layout(name, names[name], settings) for name in named}
    layouts |= {name: replace(layouts[name], label=None) for name in unlabelled}
    require_named_label(settings, {name: (names[name], layouts[name]) for name in named})
    inputs = [_survey(name, frame, names[name], layouts[name], settings) for name, frame in named.items()]
    return _unite(inputs, sample, seed, reserved)


def _survey(name: str, frame: DataFrame, names: list[str], layout: Layout, settings: InputSettings) -> _Input:
    """Makes the checks on a DataFrame that staging makes on a file."""
    frame = frame.toDF(*map(stored_column, range(len(names))))
    for index in layout.columns:
        require_plain(f"{name}: '{names[index]}'", frame.schema[index].dataType)
    # Without the checkpoint, each action could number the rows differently.
    frame = materialize(frame.withColumn(SOURCE_ROW, F.monotonically_increasing_id() + 1))
    questions = layout.question1 + layout.question2
    label = F.lit(None) if layout.label is None else F.col(stored_column(layout.label))
    longest = (F.max(F.length(F.col(stored_column(index)).cast("string"))) for index in questions)
    groups = frame.groupBy(label.alias(LABEL)).agg(F.count("*"), *longest).limit(_MAX_LABEL_VALUES).collect()
    if not groups:
        raise NoRows(f"{name} holds no rows. Check that it is the right DataFrame.")
    labels = Labels(settings)
    for value, rows, *lengths in groups:
        for index, length in zip(questions, lengths, strict=True):
            if (length or 0) > settings.max_field_characters:
                raise UserError(f"{name}: {overlong_cause(names[index], settings.max_field_characters)}.")
        try:
            labels.count(value, rows)
        except NotALabel as error:
            raise UserError(f"{name}: {error}.") from None
    return _Input(name, frame, names, layout, labels, rows=sum(group[1] for group in groups))


def _unite(inputs: list[_Input], sample: int | None, seed: int, reserved: Collection[str]) -> Pairs:
    if sample is not None:
        if sample < 1:
            raise UserError(f"--sample must be 1 or more, not {sample}.")
        inputs = [_sampled(item, sample, seed) if item.rows > sample else item for item in inputs]
    stored = _stored_names(inputs, reserved)
    types: dict[str, set[DataType]] = {}
    for item, names in zip(inputs, stored, strict=True):
        for name, field in zip(names, item.frame.schema, strict=False):
            if name not in PAIR_COLUMNS:
                types.setdefault(name, set()).add(field.dataType)
    frames = [_pair_rows(item, names, types) for item, names in zip(inputs, stored, strict=True)]
    return Pairs(
        reduce(lambda united, frame: united.union(frame), frames),
        [_info(*both) for both in zip(inputs, stored, strict=True)],
    )


def _sampled(item: _Input, size: int, seed: int) -> _Input:
    """The rows of the lowest hashes. One small job finds the highest of them, so the sample is a mere filter."""
    draw = F.xxhash64(F.lit(seed), SOURCE_ROW)
    lowest = item.frame.select(draw.alias("draw"), _label(item).alias(LABEL)).orderBy("draw").limit(size)
    cut, labelled, duplicates = lowest.agg(F.max("draw"), F.count(LABEL), F.sum(LABEL)).collect()[0]
    labels = replace(item.labels, labelled=labelled, duplicates=duplicates or 0)
    return replace(item, frame=item.frame.where(draw <= cut), rows=size, labels=labels)


def _stored_names(inputs: list[_Input], reserved: Collection[str]) -> list[list[str]]:
    """Each input's column names in the united table, where the first spelling of a name holds for all."""
    ours = {name.lower() for name in (*PAIR_COLUMNS, *reserved)}
    given = [distinct(item.names) for item in inputs]
    spelling = {name.lower(): name for names in reversed(given) for name in names}
    colliding = sorted(ours & spelling.keys())
    renamed = distinct([f"input_{spelling[name]}" for name in colliding], taken=ours | spelling.keys())
    spelling |= zip(colliding, renamed, strict=True)
    stored = []
    for item, names in zip(inputs, given, strict=True):
        roles = {QUESTION1: item.layout.question1, QUESTION2: item.layout.question2, LABEL: (item.layout.label,)}
        keys = [name.lower() for name in names]
        stored.append([key if roles.get(key) == (index,) else spelling[key] for index, key in enumerate(keys)])
    return stored


def _pair_rows(item: _Input, stored: list[str], types: Mapping[str, set[DataType]]) -> DataFrame:
    fields = dict(zip(stored, item.frame.schema, strict=False))
    own = []
    for name, kinds in types.items():
        value, kind = (F.col(fields[name].name), fields[name].dataType) if name in fields else (F.lit(None), NullType())
        real = kinds - {NullType()}
        # A union widens integers by itself; any other mix is kept as text, which loses nothing.
        agree = len(real) == 1 or (bool(real) and all(isinstance(other, IntegralType) for other in real))
        own.append(value if agree else as_text(value, kind))
    first, second = _question(item.layout.question1), _question(item.layout.question2)
    ours = {
        SOURCE: F.lit(item.name),
        SOURCE_ROW: F.col(SOURCE_ROW),
        QUESTION1: first,
        QUESTION2: second,
        LABEL: _label(item),
        HASH1: F.when(_is_filled(first), F.xxhash64(first)),
        HASH2: F.when(_is_filled(second), F.xxhash64(second)),
    }
    return item.frame.select(*own, *ours.values()).toDF(*types, *ours)


def _is_filled(text: Column) -> Column:
    return text.rlike(r"(?U)\S")


def _question(indexes: Sequence[int]) -> Column:
    parts = [F.col(stored_column(index)).cast("string") for index in indexes]
    if len(parts) == 1:
        return F.coalesce(parts[0], F.lit(""))
    return F.concat_ws(" ", *(F.when(_is_filled(part), part) for part in parts))


def _label(item: _Input) -> Column:
    if item.layout.label is None:
        return F.lit(None).cast("int")
    value = F.col(stored_column(item.layout.label))
    return F.when(value.isin(list(item.labels.positives)), 1).when(value.isin(list(item.labels.negatives)), 0)


def _info(item: _Input, stored: list[str]) -> InputInfo:
    return InputInfo(
        name=item.name,
        rows=item.rows,
        labelled=item.labels.labelled,
        duplicates=item.labels.duplicates,
        question1=tuple(item.names[index] for index in item.layout.question1),
        question2=tuple(item.names[index] for index in item.layout.question2),
        label=None if item.layout.label is None else item.names[item.layout.label],
        set_aside=item.set_aside,
        title_rows=item.title_rows,
        columns=dict(zip(stored, item.names, strict=True)),
    )
