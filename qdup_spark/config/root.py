"""All settings in one object."""

from pydantic import Field

from qdup_spark.config.base import Names, Section
from qdup_spark.config.embeddings import SentenceSettings, VectorSettings
from qdup_spark.config.input import InputSettings
from qdup_spark.config.linguistics import LinguisticSettings
from qdup_spark.config.spark import SparkSettings
from qdup_spark.config.text import TextSettings
from qdup_spark.config.training import ModelSettings


class Config(Section):
    families: Names = Field(
        ("length", "token", "stem", "tfidf", "fuzzy", "wmd", "word_vector", "sentence", "graph"), min_length=1
    )
    """The feature families that `featurize` computes."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Seeds samples, splits and learners."""
    input: InputSettings = InputSettings()
    text: TextSettings = TextSettings()
    vectors: VectorSettings = VectorSettings()
    sentence: SentenceSettings = SentenceSettings()
    linguistics: LinguisticSettings = LinguisticSettings()
    model: ModelSettings = ModelSettings()
    spark: SparkSettings = SparkSettings()
