"""Opens Parquet files, and knows which of them Spark can read as they are."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from qdup_spark.errors import UserError
from qdup_spark.io.names import distinct, fill_blanks
from qdup_spark.storage import Location

_BATCH_ROWS = 16_384
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class ParquetInput:
    def __init__(self, files: list[Location], root: Location, name: str) -> None:
        """The folders below `root` that are named `key=value` become columns of text."""
        self.files, self._name = files, name
        self._partitions = [_partition(file, root) for file in files]
        self._schemas: list[pa.Schema] = []
        self.row_counts: list[int] = []
        for file in files:
            with self._open(file) as opened:
                self._schemas.append(opened.schema_arrow)
                self.row_counts.append(opened.metadata.num_rows)
        with self._reading():
            self.schema = pa.unify_schemas(self._schemas, promote_options="permissive")
        for key in dict.fromkeys(key for partition in self._partitions for key in partition):
            if key not in self.schema.names:
                self.schema = self.schema.append(pa.field(key, pa.string()))

    def batches(self) -> Iterator[tuple[list[pa.Array], range]]:
        """The columns of each batch, in types that Spark has, and its row numbers."""
        start = 1
        for file, partition in zip(self.files, self._partitions, strict=True):
            with self._open(file) as opened:
                for batch in opened.iter_batches(_BATCH_ROWS, use_threads=False):
                    columns = [_column(batch, field, partition.get(field.name)) for field in self.schema]
                    yield columns, range(start, start + batch.num_rows)
                    start += batch.num_rows

    def spark_can_read(self) -> bool:
        """Whether Spark takes the files' types and column names, and tells the files apart by name."""
        names = self.schema.names
        return (
            all(schema.equals(self.schema) for schema in self._schemas)
            and all(_spark_type(column.type) == column.type for column in self.schema)
            and distinct(fill_blanks(names), taken=["_metadata"]) == names
            and len({file.name for file in self.files}) == len(self.files)
            and all(re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]*", file.name) for file in self.files)
        )

    @contextmanager
    def _open(self, file: Location) -> Iterator[pq.ParquetFile]:
        with self._reading(file), file.open("rb") as stream:
            yield pq.ParquetFile(stream, pre_buffer=False)

    @contextmanager
    def _reading(self, file: Location | None = None) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            raise UserError(
                f"{self._name} cannot be read as one Parquet table: {f'in {file.name}: ' if file else ''}{error} "
                "Check that each file is whole Parquet, with the same columns."
            ) from None


def _partition(file: Location, root: Location) -> dict[str, str | None]:
    named = (folder.split("=", 1) for folder in file.parts[len(root.parts) : -1] if "=" in folder[1:])
    return {unquote(key): None if value == _NULL_PARTITION else unquote(value) for key, value in named}


def _column(batch: pa.RecordBatch, field: pa.Field, constant: str | None) -> pa.Array:
    is_stored = field.name in batch.schema.names
    values = batch[field.name] if is_stored else pa.repeat(pa.scalar(constant), batch.num_rows)
    return values.cast(_spark_type(field.type), safe=False)


def _spark_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_timestamp(kind) and kind.unit == "ns":  # What pandas writes.
        return pa.timestamp("us", kind.tz)
    if pa.types.is_dictionary(kind):
        return _spark_type(kind.value_type)
    if pa.types.is_float16(kind):
        return pa.float32()
    return pa.string() if pa.types.is_null(kind) or pa.types.is_time(kind) else kind
