"""All settings in one object."""

from pydantic import Field

from qdup_spark.config.base import Names, Section
from qdup_spark.config.corpus import CorpusSettings, DedupeSettings, RerankSettings
from qdup_spark.config.embeddings import SentenceSettings, VectorSettings
from qdup_spark.config.input import InputSettings
from qdup_spark.config.linguistics import LinguisticSettings
from qdup_spark.config.neural import CrossEncoderSettings, NeuralSettings, SiameseSettings
from qdup_spark.config.spark import SparkSettings
from qdup_spark.config.text import TextSettings
from qdup_spark.config.training import (
    BoostingSettings,
    ForestSettings,
    LinearSettings,
    ModelSettings,
    NetSettings,
    ScoreSettings,
    SplitSettings,
    TrackingSettings,
)


class Config(Section):
    families: Names = Field(
        default=("length", "token", "stem", "tfidf", "fuzzy", "wmd", "word_vector", "sentence", "graph"), min_length=1
    )
    """The feature families that `featurize` computes."""
    seed: int = Field(default=0, ge=0, lt=2**31)
    """Seeds samples, splits and learners."""
    input: InputSettings = InputSettings()
    text: TextSettings = TextSettings()
    vectors: VectorSettings = VectorSettings()
    sentence: SentenceSettings = SentenceSettings()
    linguistics: LinguisticSettings = LinguisticSettings()
    split: SplitSettings = SplitSettings()
    model: ModelSettings = ModelSettings()
    xgboost: BoostingSettings = BoostingSettings()
    random_forest: ForestSettings = ForestSettings()
    linear: LinearSettings = LinearSettings()
    net: NetSettings = NetSettings()
    neural: NeuralSettings = NeuralSettings()
    siamese: SiameseSettings = SiameseSettings()
    cross_encoder: CrossEncoderSettings = CrossEncoderSettings()
    rerank: RerankSettings = RerankSettings()
    score: ScoreSettings = ScoreSettings()
    corpus: CorpusSettings = CorpusSettings()
    dedupe: DedupeSettings = DedupeSettings()
    tracking: TrackingSettings = TrackingSettings()
    spark: SparkSettings = SparkSettings()
