"""Starts Spark before a command does, where the driver needs it to reach or to check places, or to save time."""

import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from qdup_spark.cli.options import written_places
from qdup_spark.config import Config
from qdup_spark.errors import UserError
from qdup_spark.io.catalog import is_table
from qdup_spark.storage import Remote, is_remote, locate, scratch_beside
from qdup_spark.storage.copies import WITHOUT_SPARK

_PLACES = "input train test fit predictions features model index previous labels remove output scratch".split()
"""The options that name places."""
_COPIED = ("model", "index")
_ONLY_COPYING = ("explain", "search")
"""Commands that need no JVM as long as only their `_COPIED` options are remote."""
_ON_SPARK = ("featurize", "pipeline", "train", "tune", "score", "dedupe", "pairs", "profile")


@contextmanager
def connected(args: Namespace, config: Config, owns_process: bool) -> Iterator[None]:
    given = [getattr(args, name, None) for name in _PLACES] + [config.input.bad_rows, config.sentence.store]
    paths = [path for value in given for path in (value if isinstance(value, list) else [value]) if path]
    has_table = any(map(is_table, paths))
    if config.input.where and not has_table and any(getattr(args, name, None) for name in ("input", "train")):
        raise UserError("--where filters catalog tables, but no input is one. Give table:db.name, or leave it out.")
    remotes = {path: place for path in paths if isinstance(place := locate(path), Remote)}
    if args.command in _ONLY_COPYING and not any("spark.hadoop." in entry for entry in config.spark.conf):
        copied = [getattr(args, name, None) for name in _COPIED]
        remotes = {path: at for path, at in remotes.items() if path not in copied or at.scheme not in WITHOUT_SPARK}
    at_risk = _on_a_containers_disk(written_places(args, config))
    if not (remotes or has_table or at_risk):
        with _head_start(config, args.verbose) if owns_process and args.command in _ON_SPARK else nullcontext():
            yield
        return
    from qdup_spark.spark import spark_session
    from qdup_spark.spark.paths import LOST_WITH_DRIVER, require_shared

    with spark_session(config.spark, args.verbose) as spark:
        for path in at_risk:
            with scratch_beside(path) as scratch:
                require_shared(spark, scratch, LOST_WITH_DRIVER.format(path))
        yield


def _head_start(config: Config, verbose: bool) -> AbstractContextManager[None]:
    from qdup_spark.spark.session import head_start

    return head_start(config.spark, verbose)


def _on_a_containers_disk(paths: list[str]) -> list[str]:
    if "PYSPARK_GATEWAY_PORT" not in os.environ:  # Spares the import of Spark.
        return []
    from qdup_spark.spark.launch import driver_is_on_cluster

    return [path for path in paths if not is_remote(path)] if driver_is_on_cluster() else []
