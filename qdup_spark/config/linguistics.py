"""Settings for the optional families that rest on linguistic data."""

from qdup_spark.config.base import Section


class LinguisticSettings(Section):
    pass
