"""Settings for Spark and the graph stage."""

import re

from pydantic import Field, field_validator

from qdup_spark.config.base import Names, Section


class SparkSettings(Section):
    master: str | None = None
    """Where Spark runs, such as `local[4]` or `spark://host:7077`. Unset: on all of this machine's cores."""
    conf: tuple[str, ...] = ()
    """Spark's own settings, each as `spark.key=value`: a list, or separated by commas."""
    checkpoint_dir: str | None = None
    """On a cluster, a folder that all executors share, for what must survive a lost one. Unset: beside the output."""
    wait_seconds: int = Field(default=600, gt=0)
    """How long a cluster may take to accept the job, or leave it without executors, before the run fails."""
    s3a: bool | None = None
    """Start Spark with the jars for S3. Unset: if an option or a setting holds an `s3a://` path."""
    graphframes_jars: Names = ()
    """The GraphFrames jars, for machines with no network. Unset: resolved from Maven once, and cached."""

    def spark_conf(self) -> dict[str, str]:
        conf = dict(entry.split("=", 1) for entry in self.conf)
        return conf | {"spark.master": self.master} if self.master else conf

    @field_validator("conf", mode="before")
    @classmethod
    def _split_entries(cls, value: object) -> object:
        # A value may hold commas of its own, so only one that starts another entry separates.
        return re.split(r",\s*(?=spark\.[^,=]+=)", value) if isinstance(value, str) else value

    @field_validator("conf")
    @classmethod
    def _check_entries(cls, entries: tuple[str, ...]) -> tuple[str, ...]:
        for entry in entries:
            if not re.match(r"spark\.[^=\s]+=", entry):
                raise ValueError(f"'{entry}' must have the form spark.key=value")
        return entries
