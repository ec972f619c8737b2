"""Writes the fixtures of today's formats: `python -m tests.formats.make FOLDER`.

Those of a released format stand for what users have stored, so they are never made again. A new one gets a new folder.
"""

import json
import os
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from qdup_spark import FeatureTable, Searcher, dedupe, featurize, load_config, score, train
from qdup_spark.featurizing.embeddings import as_matrix
from qdup_spark.spark import spark_session
from tests.features.helpers import read_example

SMALL = {"model.folds": 2, "net.hidden": 4, "xgboost.rounds": 8, "xgboost.min_child_weight": 0, "split.validation": 0.2}
NEW_PAIRS = read_example("test")[["question1", "question2"]][:10]
EMBEDDED_PAIRS = NEW_PAIRS[:3]
TICKETS = [(7, "How do I reset my password?"), (8, "So how do I reset my password?"), (9, "Where is my parcel?")]


def matches(index):
    return Searcher(index).search("reset the password").drop(columns="rank").to_dict("list")


def make_index(spark, target):
    dedupe(spark.createDataFrame(TICKETS, ["id", "question"]), "dedupe", load_config("offline"))
    shutil.copytree("dedupe", target / "dedupe", ignore=shutil.ignore_patterns("*.html", "*.crc", "*.csv"))
    (target / "matches.json").write_text(json.dumps(matches("dedupe"), indent=1) + "\n")


def feature_means(table):
    return table.rows.toPandas()[table.manifest.columns].astype(float).mean().to_dict()


def probabilities(scored):
    return scored.toPandas().sort_values("source_row").probability.tolist()


def embedding_sums(embeddings):
    return {str(row["hash"]): int(as_matrix([row.embedding], 384).sum()) for row in embeddings.collect()}


def make(target):
    os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{Path.cwd()}/mlflow.db"
    config = load_config("offline", SMALL)
    with spark_session(load_config(overrides={"spark.master": "local[1]"}).spark) as spark:
        featurize(spark.createDataFrame(read_example("train")[:90]), config).save("features")
        table = FeatureTable.open(spark, "features")
        model = train(table, config, "model").model
        stored = load_config(overrides={"families": "sentence", "sentence.store": "embeddings"})
        embedded = featurize(spark.createDataFrame(EMBEDDED_PAIRS), stored)
        make_index(spark, target)
        expected = {
            "feature_means": feature_means(table),
            "graph_probabilities": probabilities(score(model, table)),
            "text_probabilities": model.predict(NEW_PAIRS).probability.tolist(),
            "encoder": embedded.resources.digests["encoder"],
            "embedding_sums": embedding_sums(embedded.embeddings),
        }
    for name in ("features", "model", "embeddings"):
        shutil.copytree(name, target / name, ignore=shutil.ignore_patterns("*.html", "*.crc"))
    (target / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    folder = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as work, chdir(work):
        make(folder)
