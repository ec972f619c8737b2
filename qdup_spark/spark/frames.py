"""Small things that several stages do with DataFrames."""

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema

_DRAWS = 1 << 40


def draw(key: Column | str, salt: int) -> Column:
    """A number in [0, 1) that looks random and depends on the key and the salt alone."""
    return F.pmod(F.xxhash64(key, F.lit(salt).cast("long")), F.lit(_DRAWS)) / _DRAWS


def fingerprint(*columns: Column | str) -> Column:
    """An aggregate that identifies a multiset of rows, in whatever order or partitions."""
    return F.substring(F.md5(F.sum(F.xxhash64(*columns).cast("decimal(38,0)")).cast("string")), 1, 16)


def collect_arrow(frame: DataFrame) -> pa.Table:
    """For results of bounded size. `toPandas` would depend on the session's Arrow setting."""
    batches = frame._collect_as_arrow()  # type: ignore[operator]
    return pa.Table.from_batches(batches) if batches else to_arrow_schema(frame.schema).empty_table()
