"""Settings: their defaults, presets, files and `--set` overrides."""

from qdup_spark.config.loading import load_config
from qdup_spark.config.root import Config

__all__ = ["Config", "load_config"]
