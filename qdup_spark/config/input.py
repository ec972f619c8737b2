"""Settings for reading users' tables."""

from qdup_spark.config.base import Section


class InputSettings(Section):
    pass
