"""A job that reports on its own session, as one line of JSON. Arguments: what to do, then `--set`-style settings."""

import json
import os
import sys
import time
from pathlib import Path

import psutil
from pyspark.sql import functions as F

from qdup_spark.config import load_config
from qdup_spark.errors import UserError
from qdup_spark.spark import in_parallel, is_local, materialize, ship, spark_session


def graph(spark):
    from qdup_spark.graph.stage import graph_features

    rows = "VALUES (1L, 2L), (2L, 3L), (1L, 3L) AS pairs(question1_hash, question2_hash)"
    return [row.kcore_min for row in graph_features(spark.sql(f"SELECT * FROM {rows}")).collect()]


def describe(spark):
    def worker(_):
        return sys.executable, os.environ["OPENBLAS_NUM_THREADS"], sys.modules["pyspark"].__file__

    jvm = psutil.Process(spark._jvm.ProcessHandle.current().pid())
    listening = [link.laddr.ip for link in jvm.net_connections() if link.status == psutil.CONN_LISTEN]
    return {
        "conf": {row.key: row.value for row in spark.sql("SET").collect()},
        "password": spark.conf.get("spark.my.password", None),
        "worker": spark.sparkContext.parallelize([0], 1).map(worker).first(),
        "command": " ".join(jvm.cmdline()),
        "listening": sorted({address.removeprefix("::ffff:") for address in listening}),
    }


def cluster(spark):
    folder = Path("resource", "nested")
    folder.mkdir(parents=True)
    (folder / "words.txt").write_text("shipped")
    shipped, again = (ship(spark, folder.parent, "words") for _ in range(2))
    (folder / "words.txt").unlink()
    read = spark.sparkContext.parallelize([0], 1).map(lambda _: (again.path() / "nested" / "words.txt").read_text())
    calls = spark.sparkContext.accumulator(0)
    materialize(spark.range(1).select(F.udf(lambda _: calls.add(1))("id")))
    return {
        "calls": calls.value,
        "local": is_local(spark),
        "read": read.first(),
        "same": shipped == again,
        "cores": graph(spark),
        "checkpointed": any(Path("checkpoints").rglob("part-*")),
    }


def trees(spark):
    from qdup_spark.training.learners.trees import check_workers

    for kind in ("logistic", "xgboost"):
        check_workers(spark, load_config(overrides={"model.kind": kind}))
        print(kind, "may run")


def typical(spark):
    doubled = spark.range(3).select(F.pandas_udf(lambda ids: 2 * ids, "long")("id").alias("id"))
    doubled.write.parquet("doubled", mode="overwrite")
    jvm = psutil.Process(spark._jvm.ProcessHandle.current().pid())
    return [mapped.path for mapped in jvm.memory_maps() if mapped.path.endswith(".jsa")]


def wait(spark):
    print("started", flush=True)
    in_parallel(spark, lambda: spark.sparkContext.parallelize([600], 1).map(time.sleep).count())


if __name__ == "__main__":
    settings = load_config(overrides=dict(argument.split("=", 1) for argument in sys.argv[2:])).spark
    try:
        with spark_session(settings) as session:
            print(json.dumps(globals()[sys.argv[1]](session)))
    except UserError as error:
        sys.exit(f"Error: {error}")
