"""Quality and speed of `dedupe` and `search` on Quora's distinct questions, with a model trained on train.csv.gz."""

import json
import shutil
import sys
import time
from argparse import Namespace
from pathlib import Path

import faiss
import numpy as np
import pandas as pd
from common import parser, print_header, print_row, quora_files
from sklearn.metrics import average_precision_score
from timing import timed

from qdup_spark import Searcher, load_model
from qdup_spark.features.sentence import unit_length
from qdup_spark.matching.grouping import components


class Truth:
    """The questions, by their row in the corpus, and what Quora's training labels say of them."""

    def __init__(self, data: Path, model: Path, work: Path) -> None:
        train, test = (pd.read_csv(file, keep_default_na=False) for file in quora_files(data))
        self.texts = pd.unique(pd.concat([train, test])[["question1", "question2"]].to_numpy().ravel())
        pd.DataFrame({"id": range(len(self.texts)), "question": self.texts}).to_parquet(work / "questions.parquet")
        rows = pd.Index(self.texts)
        self.first, self.second = (rows.get_indexer(train[side]) for side in ("question1", "question2"))
        self.labels = train["is_duplicate"].to_numpy() == 1
        self.closure = components(len(rows), self.first[self.labels], self.second[self.labels])
        if not (work / "held_out.npy").exists():
            np.save(work / "held_out.npy", held_out_rows(train, model))
        self.held_out = np.load(work / "held_out.npy")
        self.unseen = self._holds(self.held_out) & ~self._holds(~self.held_out)

    def _holds(self, pairs: np.ndarray) -> np.ndarray:
        return np.bincount(np.append(self.first[pairs], self.second[pairs]), minlength=len(self.texts)) > 0

    def judge(self, clusters: np.ndarray, among: np.ndarray | None = None) -> list[object]:
        """Held-out precision and F1, pairwise precision, recall and F1 against the closure, and the largest cluster."""
        among = np.ones(len(clusters), bool) if among is None else among
        rows = self.held_out & among[self.first] & among[self.second]
        same, labels = (clusters[self.first] == clusters[self.second])[rows], self.labels[rows]
        ours, theirs = pd.factorize(clusters[among])[0], self.closure[among]
        kinds = ours * len(clusters) + theirs, ours, theirs
        hits, found, wanted = every = np.array([count_pairs(names) for names in kinds])
        unseen = every - [count_pairs(names[~self.unseen[among]]) for names in kinds]
        held_out = [labels[same].mean(), 2 * (same & labels).sum() / (same.sum() + labels.sum())]
        closure = [hits / found, hits / wanted, 2 * hits / (found + wanted), 2 * unseen[0] / unseen[1:].sum()]
        return [*held_out, *closure, np.bincount(ours).max()]


JUDGED = (
    "Held-out precision",
    "Held-out F1",
    "Closure precision",
    "Closure recall",
    "Closure F1",
    "of unseen questions",
    "Largest",
)


def count_pairs(names: np.ndarray) -> int:
    sizes = np.unique(names, return_counts=True)[1]
    return int((sizes * (sizes - 1) // 2).sum())


def held_out_rows(train: pd.DataFrame, model: Path) -> np.ndarray:
    from pyspark.sql import functions as F

    from qdup_spark.config.spark import SparkSettings
    from qdup_spark.spark import spark_session
    from qdup_spark.training.splits import SPLIT, TEST, with_splits

    with spark_session(SparkSettings(conf=("spark.sql.execution.arrow.pyspark.enabled=true",))) as spark:
        hashes = {f"{side}_hash": F.when(F.trim(side) != "", F.xxhash64(side)) for side in ("question1", "question2")}
        rows = with_splits(spark.createDataFrame(train).withColumns(hashes), load_model(model).manifest.split)
        return train["id"].isin(rows.where(F.col(SPLIT) == TEST).select("id").toPandas()["id"]).to_numpy()


def dedupe(truth: Truth, work: Path, name: str, output: str, *options: Namespace) -> np.ndarray:
    command = ["qdup", "dedupe", "--input", work / "questions.parquet", "--output", work / output, *options]
    run = timed(work, *command)
    clusters = pd.read_parquet(work / output / "clusters", columns=["id", "cluster_id"]).sort_values("id")
    print_row([name, round(run.seconds), f"{run.gigabytes:.1f}", *truth.judge(clusters["cluster_id"].to_numpy())])
    print(f"\n{run.stages}\n", file=sys.stderr)
    return clusters["cluster_id"].to_numpy()


def sample_for_reading(truth: Truth, clusters: np.ndarray, file: Path) -> None:
    """200 pairs, drawn evenly from all pairs that share a cluster."""
    rng, names = np.random.default_rng(2027), pd.factorize(clusters)[0]
    partners = np.bincount(names)[names] - 1
    rows = rng.choice(len(names), 200, p=partners / partners.sum())
    others = [rng.choice(np.setdiff1d(np.flatnonzero(names == names[row]), row)) for row in rows]
    pd.DataFrame({"question1": truth.texts[rows], "question2": truth.texts[others]}).to_csv(file, index=False)


def ranking(truth: Truth, output: Path) -> None:
    pairs = pd.read_parquet(output / "pairs", columns=["id1", "id2", "cosine", "score"])
    first, second = pairs["id1"].to_numpy(int), pairs["id2"].to_numpy(int)
    labels, ends = truth.closure[first] == truth.closure[second], truth.unseen[first] * 1 + truth.unseen[second]
    print_header("Scored candidates", "Pairs", "In the closure", "Cosine", "Reranker", "Ratio")
    for name, rows in (("of an unseen question", ends > 0), ("of two unseen questions", ends > 1), ("all", ends >= 0)):
        cosine, ours = (average_precision_score(labels[rows], pairs[column][rows]) for column in ("cosine", "score"))
        print_row([name, rows.sum(), labels[rows].mean(), cosine, ours, ours / cosine])


def candidates(output: Path) -> None:
    questions = pd.read_parquet(output / "index/questions", columns=["key", "embedding"])
    vectors = unit_length(np.frombuffer(b"".join(questions["embedding"]), np.int8).reshape(len(questions), -1))
    rows, keys = np.random.default_rng(2027).choice(len(vectors), 3000, replace=False), questions["key"].to_numpy()
    nearest = faiss.knn(vectors[rows], vectors, 11, faiss.METRIC_INNER_PRODUCT)[1]
    wanted = [
        (keys[row], key) for row, found in zip(rows, nearest, strict=True) for key in keys[found[found != row][:10]]
    ]
    found = pd.read_parquet(output / "index/candidates", columns=["asker", "other"]).to_numpy()
    found = {*map(tuple, np.sort(found[np.isin(found, keys[rows]).any(axis=1)]).tolist())}
    print(f"\nCandidates hold {np.mean([tuple(sorted(pair)) in found for pair in wanted]):.2%} of the exact top 10.")


def search(truth: Truth, output: Path) -> None:
    """An unseen question with a labelled duplicate is looked up. Its own entry in the index does not count."""
    searcher, sizes, seconds, hits = Searcher(output), np.bincount(truth.closure), [], []
    for row in np.flatnonzero(truth.unseen & (sizes[truth.closure] > 1)):
        start = time.perf_counter()
        found = searcher.search(truth.texts[row], top=11)
        seconds.append(time.perf_counter() - start)
        vector, _ = searcher._scorer.vectors([searcher.manifest.boilerplate.strip(truth.texts[row])])
        places, cosines = searcher._nearest(vector, 0, 11)
        by_cosine = searcher._columns["id"].take(places[np.argsort(-cosines)]).to_pylist()
        lists = [[int(i) for i in ids if int(i) != row][:10] for ids in (by_cosine, found["id"])]
        hits.append([truth.closure[row] in truth.closure[ids[:top]] for top in (10, 1) for ids in lists])
    print_header("Queries", "Top 10 by cosine", "Top 10 reranked", "First by cosine", "First reranked", "Median ms")
    print_row([len(hits), *(f"{share:.2%}" for share in np.mean(hits, axis=0)), f"{1000 * np.median(seconds):.1f}"])


def rivals(truth: Truth, work: Path, options: Namespace) -> None:
    """On whole groups of linked questions, as a sample of single ones would lose nearly every duplicate."""
    groups = components(len(truth.texts), truth.first, truth.second)
    is_drawn = np.random.default_rng(2027).random(len(groups)) < options.sample / len(groups)
    among = is_drawn[groups] & (np.bincount(groups)[groups] < 1000)
    sample = work / "sample"
    shutil.rmtree(sample, ignore_errors=True)
    sample.mkdir()
    pd.read_parquet(work / "questions.parquet")[among].to_parquet(sample / "questions.parquet")
    script = Path(__file__).with_name("dedupe_rivals.py")
    timed(sample, options.reference_python, script, "questions.parquet", "rivals.json")
    found = json.loads((sample / "rivals.json").read_text())
    print_header(f"On {among.sum():,} questions", "Seconds", "of which encoding", *JUDGED)
    clusters, rows = np.arange(len(groups)), np.flatnonzero(among)
    for name, result in found.items():
        clusters[rows] = rows[components(len(rows), *np.array(result["pairs"]).T)]
        print_row([name, round(result["seconds"]), round(result["encoding"]), *truth.judge(clusters, among)])
    for name, favour in (("qdup", "precision"), ("then with `--favour recall`", "recall")):
        command = ["qdup", "dedupe", "--input", "questions.parquet", "--output", "out", "--favour", favour]
        command += ["--model", options.model.absolute()]
        run = timed(sample, *command, "--set", f"sentence.store={sample / 'store'}")
        clusters[rows] = pd.read_parquet(sample / "out/clusters").sort_values("id")["cluster_id"]
        print_row([name, round(run.seconds), "", *truth.judge(clusters, among)])


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--model", type=Path, required=True, help="from `qdup pipeline --train train.csv.gz`")
    options.add_argument("--work", type=Path, required=True, help="a folder for the runs")
    options.add_argument("--steps", nargs="+", default=["model", "ranking", "search", "recall", "plain", "rivals"])
    options.add_argument("--reference-python", default=sys.executable, help="has sentence-transformers, semhash, faiss")
    options.add_argument("--sample", type=int, default=25_000, help="about how many questions the rivals get")
    args = options.parse_args()
    work, model = args.work.absolute(), ["--model", args.model.absolute()]
    work.mkdir(exist_ok=True)
    truth = Truth(args.data, args.model, work)
    for step in args.steps:
        if step in ("model", "recall", "plain"):
            print_header("Run", "Seconds", "Peak GB", *JUDGED)
        if step == "model":  # From raw text: nothing is kept from an earlier run.
            for name in ("out", "store"):
                shutil.rmtree(work / name, ignore_errors=True)
            clusters = dedupe(truth, work, "default", "out", *model, "--set", f"sentence.store={work / 'store'}")
            sample_for_reading(truth, clusters, work / "to_read.csv")
        elif step == "recall":
            dedupe(truth, work, "recall", "out", *model, "--favour", "recall")
        elif step == "plain":
            dedupe(truth, work, "no model, recall", "plain", "--favour", "recall")
            dedupe(truth, work, "no model", "plain")
        elif step == "ranking":
            ranking(truth, work / "out")
            candidates(work / "out")
        elif step == "search":
            search(truth, work / "out")
        else:
            rivals(truth, work, args)


if __name__ == "__main__":
    main()
