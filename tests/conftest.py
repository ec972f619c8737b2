"""What all tests share: a Spark session, an MLflow store and one trained model."""

import os
from collections.abc import Iterator
from types import SimpleNamespace

import pandas as pd
import pytest
from pyspark.sql import SparkSession

from qdup_spark import FeatureTable, featurize, load_config, train
from qdup_spark.config.spark import SparkSettings
from qdup_spark.spark import spark_session
from tests.cluster.servers import S3Server
from tests.features.helpers import random_pairs, read_example


def pytest_collection_finish(session):
    if not any(item.get_closest_marker("full") for item in session.items):
        # On so few rows, optimising the JVM's code costs more than it saves. That also shrinks its room for code.
        os.environ["SPARK_SUBMIT_OPTS"] = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m"


@pytest.fixture(scope="session")
def spark(request) -> Iterator[SparkSession]:
    if uses_s3 := any(
        item.get_closest_marker("full") and "storage" in item.path.parts for item in request.session.items
    ):
        request.getfixturevalue("s3")
    with spark_session(
        SparkSettings(master="local[2]", conf=("spark.sql.shuffle.partitions=2",), s3a=uses_s3)
    ) as session:
        yield session


@pytest.fixture(scope="session", autouse=True)
def tracking_uri(tmp_path_factory):
    """Keeps the tests' runs out of the user's own store."""
    folder = tmp_path_factory.mktemp("mlflow")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", uri := f"sqlite:///{folder}/mlflow.db")
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        patch.setenv("QDUP_PACK_TORCH", "0")  # Packing it for each test cluster would take minutes.
        patch.chdir(folder)  # Artifacts go to the working folder.
        yield uri


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """An S3 server, and its address and keys in the environment. Tests that use it carry the marker `full`."""
    with S3Server(tmp_path_factory.mktemp("s3")) as server, pytest.MonkeyPatch.context() as patch:
        for name, value in server.environment.items():
            patch.setenv(name, value)
        yield server.wait()


@pytest.fixture(scope="session")
def run(spark, tmp_path_factory):
    """The default pipeline on the example data, with a test input that has nothing to do with it."""
    unrelated = pd.DataFrame(random_pairs(9, count=30, longest=30), columns=["question1", "question2"])
    tied = read_example("train").drop(columns=["id", "is_duplicate"]).sample(frac=1, random_state=0)[:40]
    tied["question2"] = tied.question2.to_numpy()[::-1]
    inputs = {"train": read_example("train"), "tied": tied, "unrelated": unrelated}
    folder = tmp_path_factory.mktemp("run")
    featurize({name: spark.createDataFrame(frame) for name, frame in inputs.items()}).save(folder / "features")
    table = FeatureTable.open(spark, folder / "features")
    config = load_config(overrides={"tracking.run_name": "example", "tracking.tags": ["team=a=b"], "split.test": 0.2})
    return SimpleNamespace(folder=folder, table=table, config=config, trained=train(table, config, folder / "model"))
