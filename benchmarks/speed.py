"""The speed targets, each as a ratio taken in this run. Whole processes run one after the other."""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pandas as pd
from common import SHARED, parser, print_header, print_row, quora_files
from gensim.models import KeyedVectors
from rapidfuzz.utils import default_process
from timing import Timed, timed

import qdup_spark
from qdup_spark import Config, Model, load_config, load_model
from qdup_spark.featurizing.table import TableManifest
from qdup_spark.io.inputs import stage_inputs
from qdup_spark.io.pairs import read_pairs
from qdup_spark.spark import spark_session
from qdup_spark.spark.classes import archive_path
from qdup_spark.spark.jars import graphframes_coordinates
from qdup_spark.text.vectors import VECTORS

HERE = Path(__file__).absolute().parent
CORES = os.cpu_count() or 1
COVERING = "length,token,fuzzy,wmd,word_vector"
"""The fewest families that hold all 28 of the baseline's text features."""
WITHOUT_TORCH = {"POT_BACKEND_DISABLE_PYTORCH": "1"}  # The rivals' POT would import it for nothing.
SMALL, NOTEBOOK_SAMPLE = 1000, 3000

Row = tuple[str, str, str, str, str, str]


def faster(what: str, seconds: float, rival: str, theirs: float, target: int, unit: str = "s") -> Row:
    ratio, verdict = theirs / seconds, _verdict(theirs / seconds >= target)
    return (
        what,
        f"{seconds:.1f} {unit}",
        f"{rival}: {theirs:.1f} {unit}",
        f"{ratio:.1f} times as fast",
        str(target),
        verdict,
    )


def slower(what: str, seconds: float, rival: str, theirs: float, target: float) -> Row:
    ratio, verdict = seconds / theirs, _verdict(seconds / theirs <= target)
    return (
        what,
        f"{seconds:.1f} s",
        f"{rival}: {theirs:.1f} s",
        f"{ratio:.2f} times its time",
        f"at most {target}",
        verdict,
    )


def within(what: str, seconds: float, limit: float) -> Row:
    return what, f"{1000 * seconds:.1f} ms", "", "", f"{1000 * limit:.0f} ms", _verdict(seconds <= limit)


def _verdict(is_met: bool) -> str:
    return "yes" if is_met else "no"


def median_seconds(work: Callable[..., object], items: Iterable[object]) -> float:
    def seconds(item: object) -> float:
        start = time.perf_counter()
        work(item)
        return time.perf_counter() - start

    return statistics.median(map(seconds, items))


def one_pair_seconds(model: Model, pairs: pd.DataFrame) -> float:
    return median_seconds(model.predict, [pairs[row : row + 1] for row in range(min(len(pairs), 300))])


def warm_up(work: Path) -> None:
    """Downloads, compiles and archives what a machine does once."""
    timed(work, "qdup", "featurize", "--input", HERE.parent / "examples" / "helpdesk_train.csv", "--output", "warm")
    deadline = time.monotonic() + 120
    while not archive_path().exists() and time.monotonic() < deadline:
        time.sleep(1)


def export_vectors(pairs: pd.DataFrame, path: Path) -> None:
    """The default vectors of the baseline's words, so that both sides compute with the same ones."""
    words = sorted({word for text in {*pairs.question1, *pairs.question2} for word in default_process(text).split()})
    rows = VECTORS.load(VECTORS.fetch(Config())).lookup(words)
    vectors = KeyedVectors(rows.shape[1])
    vectors.add_vectors([word for word, row in zip(words, rows, strict=True) if row.any()], rows[rows.any(axis=1)])
    vectors.save(str(path))


def note(name: str, result: Timed, stages: object) -> None:
    print(f"- {name}: {result.seconds:.1f} s, {result.gigabytes:.1f} GB at the peak; {stages}", flush=True)


def covering_features(files: list[Path], work: Path) -> TableManifest:
    """By the function, whose text stage ends in a checkpoint as the baseline's does. The command's writes the table."""
    config = load_config(overrides={"families": COVERING})
    staged = stage_inputs(list(map(str, files)), config.input, work / "staged")
    with spark_session(config.spark) as spark:
        return qdup_spark.featurize(read_pairs(spark, staged), config).manifest


def featurize(work: Path, args: Namespace) -> Iterator[Row]:
    files = quora_files(args.data)
    pairs = pd.concat(pd.read_csv(path, keep_default_na=False) for path in files)
    export_vectors(pairs, work / "vectors.kv")
    pairs.sample(min(NOTEBOOK_SAMPLE, len(pairs)), random_state=0).to_csv(work / "sample.csv", index=False)
    notebook = timed(work, args.reference_python, HERE / "notebook.py", "vectors.kv", "sample.csv", env=WITHOUT_TORCH)

    spark = ["--master", f"local[{CORES}]", "--driver-memory", "6g", "--packages", graphframes_coordinates()]
    job = [args.baseline.absolute(), "vectors.kv", "plain", *files]
    baseline = timed(work, "spark-submit", *spark, *job, env=WITHOUT_TORCH)
    theirs = json.loads(next(line for line in baseline.output.splitlines() if line.startswith('{"read"')))
    note("Baseline", baseline, theirs)

    inputs = (word for file in files for word in ("--input", file))
    whole = timed(work, "qdup", "featurize", *inputs, "--output", "classic", "--config", "classic")
    note("`featurize --config classic`", whole, whole.stages)
    manifest = TableManifest.read(work / "classic")
    what = f"`featurize --config classic`, {len(manifest.columns)} features"
    yield faster(what, whole.seconds, "Baseline", baseline.seconds, 4)
    yield faster("its graph stage", manifest.seconds["graph"], "Baseline's", theirs["graph"], 4)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:  # So that its JVM starts cold, and ends.
        covering = pool.submit(covering_features, files, work).result()
    text, rival = covering.seconds["text"], ("Baseline's", theirs["text"], 10)
    yield faster(f"The text stage, on {len(covering.columns)} features that include the baseline's", text, *rival)
    yield *faster("with the vocabulary pass", text + covering.seconds["vocabulary"], *rival)[:4], "", ""
    yield *faster("that of `classic`, with joining and writing", manifest.seconds["text"], *rival)[:4], "", ""
    ours, usual = 1e6 * text * CORES / len(pairs), 1e6 * float(notebook.output.split()[-1])
    yield faster("That stage on the baseline's features, a pair on one core", ours, "Notebook", usual, 30, "µs")


def encoder(work: Path, args: Namespace) -> Iterator[Row]:
    options = ["--threads", CORES, "--reference-python", args.reference_python]
    said = timed(work, sys.executable, HERE / "encoder.py", quora_files(args.data)[1], *options).output
    theirs, ours = (1e6 / float(rate) for rate in re.findall(r"(\d+) texts/s", said))
    what = f"Encoding a question (lowest cosine {said.split()[-1]})"
    yield faster(what, ours, "sentence-transformers", theirs, 4, "µs")


def training(work: Path, args: Namespace) -> Iterator[Row]:
    table = ["--features", "classic"] if (work / "classic").exists() else []
    said = timed(work, sys.executable, HERE / "training.py", "--data", args.data.absolute(), *table).output
    theirs, ours = (float(re.findall(rf"\| {name} \| ([\d.]+)", said)[0]) for name in ("One process", "Distributed"))
    yield slower("Distributed XGBoost", ours, "One process", theirs, 1.2)


def small(work: Path, args: Namespace) -> Iterator[Row]:
    pairs = pd.read_csv(quora_files(args.data)[0], keep_default_na=False, nrows=2 * SMALL)
    pairs[:SMALL].to_csv(work / "small.csv", index=False)
    command = ["qdup", "pipeline", "--train", "small.csv", "--output"]
    timed(work, *command, "cold")
    pipeline = timed(work, *command, "run")
    note(f"`pipeline` on {SMALL:,} pairs", pipeline, pipeline.stages)
    trivial = timed(work, "spark-submit", "--master", f"local[{CORES}]", HERE / "trivial_job.py")
    yield slower(f"`pipeline` on {SMALL:,} pairs, caches warm", pipeline.seconds, "A trivial job", trivial.seconds, 5)
    yield within("One pair through that model", one_pair_seconds(load_model(work / "run"), pairs[-SMALL:]), 0.01)
    show_help = [Path(sys.executable).with_name("qdup"), "--help"]
    seconds = median_seconds(lambda _: subprocess.run(show_help, capture_output=True, check=True), range(9))
    yield within("`qdup --help`", seconds, 0.3)


STEPS = {step.__name__: step for step in (featurize, encoder, training, small)}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--baseline", type=Path, default=SHARED / "baselines" / "plain_spark.py")
    options.add_argument("--reference-python", default=sys.executable, help="has what notebook.py and encoder.py need")
    options.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS)
    args, rows = options.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        warm_up(work := Path(folder))
        try:
            for step in args.steps:
                rows += STEPS[step](work, args)
        finally:  # A step that fails does not cost the others' figures.
            print_header("What", "Time", "Against", "Ratio", "Target", "Met")
            for row in rows:
                print_row(row)


if __name__ == "__main__":
    main()
