"""Opens Parquet files, and knows which of them Spark can read as they are."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset as ds

from qdup_spark.errors import UserError
from qdup_spark.io.names import distinct, fill_blanks

_BATCH_ROWS = 16_384


class ParquetInput:
    def __init__(self, files: list[Path], root: Path) -> None:
        self.files, self._root = files, root
        options = {"partitioning": "hive", "partition_base_dir": str(root)} if root.is_dir() else {}
        with self._reading():
            dataset = ds.dataset([str(file) for file in files], format="parquet", **options)
            self._schemas = [fragment.physical_schema for fragment in dataset.get_fragments()]
            self.schema = pa.unify_schemas([dataset.schema, *self._schemas], promote_options="permissive")
            self._dataset = dataset.replace_schema(self.schema)

    def batches(self) -> Iterator[tuple[list[pa.Array], range]]:
        """The columns of each batch, in types that Spark has, and its row numbers."""
        start = 1
        with self._reading():
            for batch in self._dataset.to_batches(batch_size=_BATCH_ROWS, batch_readahead=1, fragment_readahead=1):
                columns = [column.cast(_spark_type(column.type), safe=False) for column in batch.columns]
                yield columns, range(start, start + batch.num_rows)
                start += batch.num_rows

    def row_counts(self) -> list[int]:
        return [fragment.metadata.num_rows for fragment in self._dataset.get_fragments()]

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
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            raise UserError(
                f"{self._root} cannot be read as one Parquet table: {error} "
                "Check that each file is whole Parquet, with the same columns."
            ) from None


def _spark_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_timestamp(kind) and kind.unit == "ns":  # What pandas writes.
        return pa.timestamp("us", kind.tz)
    if pa.types.is_dictionary(kind):
        return _spark_type(kind.value_type)
    if pa.types.is_float16(kind):
        return pa.float32()
    return pa.string() if pa.types.is_null(kind) or pa.types.is_time(kind) else kind
