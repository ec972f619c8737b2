"""Which pairs a model has learnt from, so that it can be judged fairly on any later table.

A pair's key chooses one bit of a bitmap. A clear bit proves that the pair is new; a set bit may be another pair's.
"""

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.functions import pandas_udf

from qdup_spark.schema import LABEL
from qdup_spark.serving.model import Model
from qdup_spark.spark.frames import collect_arrow
from qdup_spark.text.ragged import Ints
from qdup_spark.training.splits import KEY, SPLIT, TRAIN, VALIDATION, is_held_out, pair_key

_PAIRS_PER_WORD = 4  # Leaves 94% of the bits clear.
_MOST_WORDS = 1 << 20  # 8 MB


def seen_pairs(rows: DataFrame, count: int) -> Ints:
    """The bitmap of the training and validation pairs, of which there are `count`."""
    words = min(count // _PAIRS_PER_WORD + 1, _MOST_WORDS)
    places = rows.where(F.col(SPLIT).isin(TRAIN, VALIDATION)).selectExpr(
        f"pmod(shiftright({KEY}, 6), {words}) AS word", f"shiftleft(1L, int({KEY} & 63)) AS bit"
    )
    filled = collect_arrow(places.groupBy("word").agg(F.bit_or("bit").alias("bits")))
    bitmap = np.zeros(words, np.int64)
    bitmap[filled["word"].to_numpy()] = filled["bits"].to_numpy()
    return bitmap


def unseen_by(rows: DataFrame, model: Model) -> DataFrame:
    """The labelled rows whose pair the model was certainly neither trained nor validated on."""
    bitmap, plan = model.seen, model.manifest.split

    def is_clear(keys: pd.Series) -> pd.Series:
        key = keys.to_numpy()
        return pd.Series((bitmap[(key >> 6) % len(bitmap)] >> (key & 63)) & 1 == 0)

    is_new = pandas_udf(is_clear, "boolean")(pair_key())  # type: ignore[call-overload]
    # A split by pair holds in any table, and still tells where a huge one has filled the bitmap.
    is_unseen = is_new if plan.by_component else is_new | is_held_out(pair_key(), plan)
    return rows.where(F.col(LABEL).isNotNull()).where(is_unseen)
