"""Times the default `featurize` and `pipeline` on the Quora files, with and without the embeddings kept."""

import tempfile
from pathlib import Path

import pandas as pd
from common import parser, print_header, print_row, quora_files
from speed import one_pair_seconds, warm_up
from timing import timed

from qdup_spark import load_model
from qdup_spark.featurizing.table import TableManifest

STEPS = ("incremental", "pipeline")


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS)
    args = options.parse_args()
    train, test = quora_files(args.data)
    with tempfile.TemporaryDirectory() as folder:
        warm_up(work := Path(folder))
        print_header("Run", "Encoded", "Seconds", "Peak GB", "Stages")

        def run(name: str, table: str, *command: object) -> None:
            result = timed(work, "qdup", *command)
            encoded = f"{TableManifest.read(work / table).encoded:,}"
            print_row([name, encoded, f"{result.seconds:.0f}", f"{result.gigabytes:.1f}", result.stages])

        old, new = (pd.read_csv(path, keep_default_na=False) for path in (train, test))
        if "incremental" in args.steps:
            old[: len(old) - (len(old) + len(new)) // 20].to_csv(work / "yesterday.csv", index=False)
            rest = ["--input", test, "--output", "F", "--set", "sentence.store=kept"]
            run("`featurize` on 95% of the pairs", "F", "featurize", "--input", "yesterday.csv", *rest)
            run("then on all pairs", "F", "featurize", "--input", train, *rest)
        if "pipeline" in args.steps:
            command = ["pipeline", "--train", train, "--test", test, "--set", "sentence.store=new", "--output"]
            run("`pipeline`", "first/features", *command, "first")
            run("the same with the embeddings kept", "second/features", *command, "second")
            model = load_model(work / "second" / "model")
            print(f"\nOne pair through this model: {1000 * one_pair_seconds(model, new):.1f} ms")
            print(model.manifest.metrics)


if __name__ == "__main__":
    main()
