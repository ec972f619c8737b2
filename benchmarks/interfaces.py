"""Times each interface on 1,000 Quora pairs, and on inputs that nothing was tuned to."""

import os
import random
import tempfile
import time
from itertools import combinations
from pathlib import Path

import mlflow.pyfunc
import pandas as pd
from common import parser, print_header, print_row, quora_files
from speed import HERE, SMALL, median_seconds, warm_up
from timing import timed

from qdup_spark import Config, Searcher, dedupe, featurize, load_config, train
from qdup_spark.spark import spark_session

SIDES = ["question1", "question2"]
DENSE_QUESTIONS, DENSE_PAIRS = 500, 50_000
DENSE = f"A dense graph of {DENSE_QUESTIONS} questions"
SERVED = 200
"""How many pairs the model scores, and how many questions are searched for among their others."""


def read_inputs(data: Path) -> dict[str, pd.DataFrame]:
    def other(name: str, columns: list[int]) -> pd.DataFrame:
        options = {"sep": "\t", "quoting": 3, "keep_default_na": False, "dtype": str}
        return pd.read_csv(data / "other" / name, header=None, usecols=columns, names=SIDES, **options)

    quora = pd.read_csv(quora_files(data)[0], keep_default_na=False, nrows=SMALL)
    couples = list(combinations(quora.question1.unique()[:DENSE_QUESTIONS], 2))
    return {
        "Quora": quora,
        "Long posts (Ask Ubuntu)": other("askubuntu.tsv", [1, 2]),
        "Chinese (LCQMC)": other("lcqmc.txt", [0, 1]),
        DENSE: pd.DataFrame(random.Random(0).sample(couples, DENSE_PAIRS), columns=SIDES),
    }


def as_processes(work: Path, pairs: pd.DataFrame) -> list[str]:
    pairs.to_csv(work / "pairs.csv", index=False)
    doors = {"qdup": ["qdup", "featurize"], "submit": ["spark-submit", HERE.parent / "jobs" / "featurize.py"]}
    options = ["--input", "pairs.csv", "--config", "classic", "--output"]
    return [f"{timed(work, *command, *options, name).seconds:.1f} s" for name, command in doors.items()]


def main() -> None:
    inputs = read_inputs(parser(__doc__).parse_args().data)
    texts = {name: pairs[SIDES][:SERVED] for name, pairs in inputs.items() if name != DENSE}  # These read no graph.
    with tempfile.TemporaryDirectory() as folder:
        warm_up(work := Path(folder))
        os.chdir(work)  # MLflow's store and artifacts go to the working folder.
        rows = {name: [name, f"{len(pairs):,}", *as_processes(work, pairs)] for name, pairs in inputs.items()}
        with spark_session(Config().spark) as spark:
            config = load_config(overrides={"rerank.questions": 0})
            train(featurize(spark.createDataFrame(inputs["Quora"])), config, work / "model")
            for name, pairs in inputs.items():
                frame, start = spark.createDataFrame(pairs), time.perf_counter()
                featurize(frame, load_config("classic"))
                rows[name].append(f"{time.perf_counter() - start:.1f} s")
            for number, pairs in enumerate(texts.values()):
                dedupe(spark.createDataFrame(pairs[["question2"]]).toDF("text"), work / f"index{number}")
        model = mlflow.pyfunc.load_model(str(work / "model"))
        model.predict(inputs["Quora"][SIDES][-1:])
        for number, (name, served) in enumerate(texts.items()):
            batch = median_seconds(model.predict, [served]) / len(served)
            single = median_seconds(model.predict, [served[row : row + 1] for row in range(50)])
            search = median_seconds(Searcher(work / f"index{number}").search, served.question1[:50])
            rows[name] += [f"{1000 * seconds:.1f} ms" for seconds in (batch, single, search)]
    rows[DENSE] += [""] * 3
    doors = ["`qdup`", "`spark-submit`", "`featurize()`", "pyfunc, a pair of a batch", "pyfunc, one pair", "A search"]
    print("\nThe first three compute the `classic` features; the function, in a session that is running already.")
    print_header("Input", "Pairs", *doors)
    for row in rows.values():
        print_row(row)


if __name__ == "__main__":
    main()
