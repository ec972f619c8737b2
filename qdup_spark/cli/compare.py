"""qdup compare"""

from argparse import Namespace
from collections import Counter
from typing import Any

from qdup_spark.cli.machine import Summary
from qdup_spark.cli.terminal import print_table
from qdup_spark.config import Config
from qdup_spark.errors import UserError, unknown
from qdup_spark.serving.mlflow_store import reaching_store, tracking_client

_FIGURES = {
    "text log loss": "text_log_loss",
    "text F1": "text_f1",
    "graph log loss": "graph_log_loss",
    "graph F1": "graph_f1",
}


def run(args: Namespace, config: Config) -> Summary:
    with reaching_store():
        runs = _choose(_training_runs(config), args.runs, args.last)
    held_out, graphs = (_commonest(runs, name) for name in ("held_out_fingerprint", "graph_fingerprint"))
    rows = [["", "run", "id", "model", *_FIGURES, "time", "families"]]
    for item in runs:
        params, metrics = item.data.params, item.data.metrics
        marks = "*" * (params["held_out_fingerprint"] != held_out) + "+" * (
            params["graph_fingerprint"] not in (graphs, "None")
        )
        model = params["model.kind"] + ("" if params["model.extra"] == "none" else f" + {params['model.extra']}")
        families = params["families"] + (f" less {params['model.drop']}" if params["model.drop"] else "")
        figures = [f"{metrics[key]:.4f}" if key in metrics else "-" for key in _FIGURES.values()]
        rows.append(
            [
                marks,
                item.info.run_name,
                item.info.run_id[:8],
                model,
                *figures,
                f"{metrics['train_seconds']:.0f} s",
                families,
            ]
        )
    print_table(rows, right_aligned=range(4, 9))
    if any("*" in row[0] for row in rows):
        print("* Evaluated on different rows from the unmarked runs, so the figures are not comparable.")
    if any("+" in row[0] for row in rows):
        print("+ Trained in a different graph: compare its text figures only.")
    return {
        "runs": [
            {
                "name": item.info.run_name,
                "run_id": item.info.run_id,
                "params": item.data.params,
                "metrics": item.data.metrics,
            }
            for item in runs
        ]
    }


def _training_runs(config: Config) -> list[Any]:
    """Newest first."""
    client = tracking_client()
    experiments = {found.name: found.experiment_id for found in client.search_experiments()}
    if "experiment" in config.tracking.model_fields_set:
        if config.tracking.experiment not in experiments:
            raise unknown("experiment", config.tracking.experiment, experiments)
        experiments = {config.tracking.experiment: experiments[config.tracking.experiment]}
    runs = client.search_runs(list(experiments.values()), "metrics.train_seconds >= 0 and metrics.text_log_loss >= 0")
    if not runs:
        raise UserError(
            "The MLflow store has no training runs. Run this where you trained, or set MLFLOW_TRACKING_URI."
        )
    return list(runs)


def _choose(runs: list[Any], names: list[str], last: int) -> list[Any]:
    chosen: dict[str, Any] = {}
    for name in names:
        matches = [item for item in runs if item.info.run_name == name] or [
            i for i in runs if i.info.run_id.startswith(name)
        ]
        if not matches:
            raise unknown("run", name, [item.info.run_name for item in runs])
        chosen |= {item.info.run_id: item for item in matches}
    return list(chosen.values()) or runs[: max(last, 1)][::-1]


def _commonest(runs: list[Any], param: str) -> str:
    counts = Counter(item.data.params[param] for item in runs if item.data.params[param] != "None")
    return str(counts.most_common(1)[0][0]) if counts else "None"
