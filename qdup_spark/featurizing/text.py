"""All text families, as one iterator pandas UDF."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.functions import pandas_udf
from pyspark.sql.types import BooleanType, FloatType, StructField, StructType

from qdup_spark.featurizing.embeddings import EMBEDDING1, EMBEDDING2, ENCODER_CUT, as_matrix
from qdup_spark.featurizing.shipped import ShippedFeaturizer
from qdup_spark.io.frames import quoted
from qdup_spark.schema import QUESTION1, QUESTION2, TRUNCATED
from qdup_spark.text.encoder import ENCODER

_RESULT = "_qdup_features"


def with_text_features(pairs: DataFrame, shipped: ShippedFeaturizer, columns: list[str]) -> DataFrame:
    """Adds `truncated` and the features, and drops the embeddings. The user's own columns never leave the JVM."""
    has_embeddings = EMBEDDING1 in pairs.columns

    def featurize(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        featurizer = shipped.open()
        for frame in frames:
            embeddings = None
            if has_embeddings:
                dimension = featurizer.resources[ENCODER].dimension
                embeddings = as_matrix(frame[EMBEDDING1], dimension), as_matrix(frame[EMBEDDING2], dimension)
            for _, batch in featurizer.batches(frame[QUESTION1].tolist(), frame[QUESTION2].tolist(), embeddings):
                result = pd.DataFrame(featurizer.compute(batch), columns=columns, copy=False)
                result[TRUNCATED] = np.logical_or(*batch.both(batch.tokenized.is_long))
                yield result

    schema = StructType([*(StructField(name, FloatType()) for name in columns), StructField(TRUNCATED, BooleanType())])
    udf = pandas_udf(featurize, schema)  # type: ignore[call-overload]
    inputs = F.struct(QUESTION1, QUESTION2, *([EMBEDDING1, EMBEDDING2] if has_embeddings else []))
    kept = [name for name in pairs.columns if name not in (EMBEDDING1, EMBEDDING2, ENCODER_CUT)]
    # Marked so that the optimiser never copies the call into each column that reads its result.
    return pairs.withColumn(_RESULT, udf.asNondeterministic()(inputs)).selectExpr(
        *map(quoted, kept),
        f"{_RESULT}.{TRUNCATED} OR {ENCODER_CUT if has_embeddings else 'false'} AS {TRUNCATED}",
        # Arrow hands NaN back as null.
        *(f"coalesce({_RESULT}.`{name}`, float('NaN')) AS `{name}`" for name in columns),
    )
