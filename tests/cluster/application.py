"""One Spark application that carries out many commands, since each start ships the environment again.

As a script it is that application's driver: `application.py SOCKET CHECKPOINT_FOLDER`.
"""

import io
import logging
import subprocess
import sys
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from multiprocessing.connection import Client, Listener
from pathlib import Path

ROOT = Path(__file__).parents[2]


class Application:
    def __init__(self, connection):
        self._connection, self.log = connection, []

    def call(self, name, *arguments, meanwhile=lambda: None):
        """Calls a function of this module in the driver. `log` grows with its messages."""
        self.log = []
        self._connection.send((name, arguments))
        while True:
            while not self._connection.poll(0.1):
                meanwhile()
            kind, value = self._connection.recv()
            if kind == "result":
                return value
            self.log.append(value)

    def qdup(self, *words, meanwhile=lambda: None):
        """What the command prints. It must succeed."""
        code, printed = self.call("command", *map(str, words), "--verbose", meanwhile=meanwhile)
        assert code == 0, printed
        return printed


@contextmanager
def application(flags, checkpoints, folder, env):
    address, log = folder / "socket", folder / "driver.log"
    with log.open("wb") as file:
        command = [ROOT / "spark-submit.sh", *flags, __file__, address, checkpoints]
        process = subprocess.Popen(command, cwd=folder, env=env, stdout=file, stderr=file)
    try:
        while not address.exists():
            assert process.poll() is None, log.read_text()
            time.sleep(0.5)
        with Client(str(address)) as connection:
            yield Application(connection)
        assert process.wait(300) == 0, log.read_text()
    finally:
        process.kill()


def command(_, *words):
    from qdup_spark.cli.main import main

    with redirect_stdout(printed := io.StringIO()), redirect_stderr(printed):
        return main(words), printed.getvalue()


def table(spark, location):
    from qdup_spark import FeatureTable

    return FeatureTable.open(spark, location).rows.toPandas()


def look_around(spark, *paths):
    """What each executor's Python sees."""

    def look(_):
        import os
        import socket

        import pyspark

        import qdup_spark

        pyspark.BarrierTaskContext.get().barrier()
        yield {
            "visible": [path for path in paths if os.path.exists(path)],  # noqa: PTH110
            "interfaces": [name for _, name in socket.if_nameindex()],
            "python": sys.executable,
            "package": qdup_spark.__file__,
            "folder": str(Path.cwd().stat().st_ino),
        }

    return spark.sparkContext.parallelize(range(2), 2).barrier().mapPartitions(look).collect()


def executors(spark):
    from qdup_spark.spark.cluster import executor_ids

    return executor_ids(spark)


def serve(address, checkpoints):
    from qdup_spark.config.spark import SparkSettings
    from qdup_spark.progress import log
    from qdup_spark.spark import spark_session
    from qdup_spark.spark.barrier import slots_for

    with spark_session(SparkSettings(checkpoint_dir=checkpoints)) as spark:
        slots_for(spark, 2)
        with Listener(address) as listener, listener.accept() as connection, suppress(EOFError):
            handler = logging.Handler()
            handler.emit = lambda record: connection.send(("log", record.getMessage()))
            log.addHandler(handler)
            while True:
                name, arguments = connection.recv()
                connection.send(("result", globals()[name](spark, *arguments)))


if __name__ == "__main__":
    serve(*sys.argv[1:])
