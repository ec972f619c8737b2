"""Times whole processes on the Quora files, one after the other, against the plain Spark baseline."""

import json
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd
from common import SHARED, parser, print_header, print_row, quora_files
from gensim.models import KeyedVectors
from rapidfuzz.utils import default_process
from timing import Timed, timed

from qdup_spark import Config, load_model
from qdup_spark.featurizing.table import TableManifest
from qdup_spark.spark import spark_session
from qdup_spark.spark.jars import graphframes_coordinates
from qdup_spark.text.vectors import VECTORS

STEPS = ("featurize", "incremental", "pipeline")
EXAMPLE = Path(__file__).parents[1] / "examples" / "helpdesk_train.csv"


def export_vectors(pairs: pd.DataFrame, path: Path) -> None:
    """The default vectors of the baseline's words, so that both sides compute with the same ones."""
    words = sorted({word for text in {*pairs.question1, *pairs.question2} for word in default_process(text).split()})
    rows = VECTORS.load(VECTORS.fetch(Config())).lookup(words)
    vectors = KeyedVectors(rows.shape[1])
    vectors.add_vectors([word for word, row in zip(words, rows, strict=True) if row.any()], rows[rows.any(axis=1)])
    vectors.save(str(path))


def find_coordinates() -> str:
    with spark_session(Config().spark) as spark:
        return graphframes_coordinates(spark)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--baseline", type=Path, default=SHARED / "baselines" / "plain_spark.py")
    options.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS)
    args = options.parse_args()
    train, test = quora_files(args.data)
    with ProcessPoolExecutor(1) as pool:  # So that its JVM is gone before the timing starts.
        coordinates = pool.submit(find_coordinates).result()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        frames = [pd.read_csv(path, keep_default_na=False) for path in (train, test)]
        export_vectors(pd.concat(frames), work / "vectors.kv")
        timed(work, "qdup", "featurize", "--input", EXAMPLE, "--output", "warm")  # Downloads and compiles, once.
        spark = ["--master", f"local[{os.cpu_count()}]", "--driver-memory", "6g", "--packages", coordinates]
        baseline = timed(work, "spark-submit", *spark, args.baseline.absolute(), "vectors.kv", "plain", train, test)
        stages = json.loads(next(line for line in baseline.output.splitlines() if line.startswith('{"read"')))
        print_header("Run", "Seconds", "Times the baseline's speed", "Peak GB", "Stages, in seconds")

        def report(name: str, result: Timed, details: object) -> None:
            speed = f"{baseline.seconds / result.seconds:.2f}"
            print_row([name, f"{result.seconds:.0f}", speed, f"{result.gigabytes:.1f}", details])

        def featurize(name: str, source: Path, *settings: str) -> tuple[Timed, TableManifest]:
            result = timed(work, "qdup", "featurize", "--input", source, "--input", test, "--output", "F", *settings)
            manifest = TableManifest.read(work / "F")
            report(f"{name}, {len(manifest.columns)} features, {manifest.encoded:,} encoded", result, manifest.seconds)
            return result, manifest

        report("Baseline, 37 features", baseline, stages)
        if "featurize" in args.steps:
            _, manifest = featurize("featurize classic", train, "--config", "classic")
            for stage in ("text", "graph"):
                print_row(
                    [f"its {stage} stage", manifest.seconds[stage], stages[stage] / manifest.seconds[stage], "", ""]
                )
        if "incremental" in args.steps:
            frames[0][: len(frames[0]) - sum(map(len, frames)) // 20].to_csv(work / "yesterday.csv", index=False)
            first, _ = featurize("featurize, 95% of the pairs", work / "yesterday.csv", "--set", "sentence.store=kept")
            second, _ = featurize("then all pairs", train, "--set", "sentence.store=kept")
            print_row([f"second over first: {second.seconds / first.seconds:.2f}", "", "", "", ""])
        if "pipeline" in args.steps:
            command = [
                "qdup",
                "pipeline",
                "--train",
                train,
                "--test",
                test,
                "--output",
                "run",
                "--set",
                "sentence.store=new",
            ]
            for name in ("pipeline", "pipeline, embeddings cached"):
                result = timed(work, *command)
                report(name, result, result.stages)
            print(load_model(work / "run" / "model").manifest.metrics)


if __name__ == "__main__":
    main()
