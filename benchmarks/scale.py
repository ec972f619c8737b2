"""Times `featurize` and `train` on a standalone cluster at two sizes, and the default `pipeline` at Kaggle's shape.

Each step can be run alone, and `--work` keeps the generated files and the times between runs. `small` and `large` are
generated pairs, the second ten times as many; `+hub` adds a hub and a chain. `warm` downloads and compiles.
"""

import json
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd
import psutil
from common import parser, print_header, print_row, quora_files
from scale_data import Language, generate, kaggle_test, write_csv
from scale_oracle import expected_features, mismatches, shape
from timing import Timed, timed

from qdup_spark import load_model
from qdup_spark.features.graph import FAMILY

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT))
from tests.cluster.servers import running  # noqa: E402

STEPS = ("data", "warm", "small", "small+hub", "large", "large+hub", "kaggle")
RATIOS = [("small+hub", "small", 2), ("large+hub", "large", 2), ("large", "small", 12), ("large+hub", "small", 12)]
DRIVER_MEMORY, EXECUTOR_MEMORY = "2g", "3g"


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, keep_default_na=False, engine="pyarrow")


def make_data(data: Path, files: dict[str, Path], pairs: int) -> None:
    quora = read(quora_files(data)[0])
    questions, rows = pd.concat([quora.question1, quora.question2]), {"Quora's training file": shape(quora)}
    language = Language.of(questions)
    for step, path in files.items():
        if step == "kaggle":
            write_csv(table := kaggle_test(questions), path)
            rows[step] = shape(pd.concat([quora, table.to_pandas()]))
        else:
            write_csv(table := generate(language, pairs * (10 if "large" in step else 1), "hub" in step), path)
            rows[step] = shape(table.to_pandas())
    print_header("Data", *next(iter(rows.values())))
    for name, figures in rows.items():
        print_row([name, *figures.values()])


def check_graph(source: Path, table: Path) -> dict[str, int]:
    actual = pd.read_parquet(table, columns=["id", "component_id", *FAMILY.columns])
    return mismatches(actual.astype({"id": int}).sort_values("id", ignore_index=True), expected_features(read(source)))


def report(name: str, result: Timed) -> None:
    driver, *workers = result.each_gigabytes
    sizes = f"{result.gigabytes:.1f}", f"{driver:.1f}", f"{max(workers):.1f}" if workers else ""
    print_row([name, f"{result.seconds:.0f}", *sizes, f"{result.disk_gigabytes:.1f}", result.stages])


def report_model(name: str, folder: Path) -> None:
    metrics = load_model(folder).manifest.metrics
    losses = (f"{part} {metrics[f'{part}_log_loss']:.3f}" for part in ("text", "graph", "graph_alone"))
    print_row([f"{name}: held-out log loss", *[""] * 5, ", ".join(losses)])


def run_on_cluster(step: str, source: Path, work: Path, jobs: list[str], times: Path) -> bool:
    """Whether the graph features were exact. The workers use this Python, so no time goes to shipping one."""
    is_exact = True
    with running(work / "cluster", parts=("spark",), cores=1, memory=EXECUTOR_MEMORY) as cluster:
        submit = [ROOT / "spark-submit.sh", "--master", cluster.master.url]
        submit += ["--driver-memory", DRIVER_MEMORY, "--executor-memory", EXECUTOR_MEMORY]
        env = cluster.environment | {"PYSPARK_PYTHON": sys.executable}
        servers = [psutil.Process(worker.process.pid) for worker in cluster.workers]
        options = {
            "featurize": ["--input", source, "--output", work / "features"],
            "train": ["--features", work / "features", "--output", work / "model"],
        }
        for job in jobs:
            command = [*submit, ROOT / "jobs" / f"{job}.py", "--config", "classic", *options[job]]
            report(f"{step} {job}", result := timed(work, *command, env=env, servers=servers))
            times.write_text(json.dumps(json.loads(times.read_text()) | {f"{step} {job}": result.seconds}))
            if job == "train":
                report_model(step, work / "model")
                continue
            with ProcessPoolExecutor(1) as pool:  # So that its memory is free again before the next job.
                wrong = pool.submit(check_graph, source, work / "features").result()
            print_row([f"{step}: graph against igraph", *[""] * 5, f"WRONG ROWS: {wrong}" if wrong else "exact"])
            is_exact = not wrong
    return is_exact


def print_ratios(seconds: dict[str, float]) -> None:
    print_header("Job", "Runs", "Ratio of times", "Limit")
    for job in ("featurize", "train"):
        for slow, fast, limit in RATIOS:
            if {f"{slow} {job}", f"{fast} {job}"} <= seconds.keys():
                ratio = seconds[f"{slow} {job}"] / seconds[f"{fast} {job}"]
                print_row([job, f"{slow} over {fast}", f"{ratio:.2f}", limit])


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--work", type=Path, required=True, help="a folder with 40 GB free")
    options.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS)
    options.add_argument(
        "--pairs", type=int, default=400_000, help="the small size (default: 400000; a hub needs 100000)"
    )
    options.add_argument("--featurize-only", action="store_true", help="leave `train` out")
    args = options.parse_args()
    home, jobs = args.work.absolute(), ["featurize"] if args.featurize_only else ["featurize", "train"]
    home.mkdir(parents=True, exist_ok=True)
    files = {step: home / f"{step.replace('+', '-')}-{args.pairs}.csv" for step in STEPS[2:-1]}
    files["kaggle"], times, work = home / "kaggle.csv", home / f"seconds-{args.pairs}.json", home / "run"
    if not times.exists():
        times.write_text("{}")
    wanted = {step: path for step, path in files.items() if step in args.steps or args.steps == ["data"]}
    if missing := {step: path for step, path in wanted.items() if "data" in args.steps or not path.exists()}:
        with ProcessPoolExecutor(1) as pool:
            pool.submit(make_data, args.data, missing, args.pairs).result()
    is_exact = True
    print_header("Run", "Seconds", "Peak GB", "Driver", "Largest worker", "Disk GB", "Stages")
    for step in (step for step in args.steps if step != "data"):
        shutil.rmtree(work, ignore_errors=True)  # Or a finished stage would be reused.
        work.mkdir()
        if step == "warm":
            example = ROOT / "examples" / "helpdesk_train.csv"
            timed(work, "qdup", "pipeline", "--train", example, "--output", "warm")
        elif step == "kaggle":
            inputs = "--train", quora_files(args.data)[0], "--test", files[step]
            report("kaggle pipeline", timed(work, "qdup", "pipeline", *inputs, "--output", "kaggle"))
            report_model(step, work / "kaggle")
        else:
            is_exact &= run_on_cluster(step, files[step], work, jobs, times)
    print_ratios(json.loads(times.read_text()))
    sys.exit(0 if is_exact else "The graph features differ from igraph's.")


if __name__ == "__main__":
    main()
