"""Settings for splits, learners and tracking."""

from qdup_spark.config.base import Section


class ModelSettings(Section):
    pass
