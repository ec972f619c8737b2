"""What a job says of a model and its predictions. The `report_` functions return the same for `--json`."""

from collections.abc import Sequence

from qdup_spark.cli.machine import Summary
from qdup_spark.cli.terminal import print_table
from qdup_spark.config import Config
from qdup_spark.io.pairs import InputInfo
from qdup_spark.report.figures import FIRM_ROWS
from qdup_spark.schema import PREDICTED, SOURCE
from qdup_spark.serving.model import Model
from qdup_spark.serving.parts import GRAPH, TEXT
from qdup_spark.stages.score import Scored
from qdup_spark.stages.train import TrainResult
from qdup_spark.storage import locate, published
from qdup_spark.training.champion import CHAMPION
from qdup_spark.training.drift import drift_of
from qdup_spark.training.splits import TEST
from qdup_spark.training.tracking import REPORT

_PART_NAMES = {TEXT: "text alone", GRAPH: "with the graph", "graph_alone": "graph alone"}


def report_training(trained: TrainResult, output: str) -> Summary:
    """Needs the Spark session."""
    evaluation = trained.evaluation
    names = ["log loss", "AUC", "accuracy", "threshold", "precision", "recall", "F1"]
    rows = [[f"{evaluation.sizes[TEST]:,} held out", *names]]
    for part, m in evaluation.metrics.items():
        at_threshold = (f"{value:.3f}" for value in (evaluation.thresholds[part], m["precision"], m["recall"], m["f1"]))
        rows.append(
            [_PART_NAMES[part], f"{m['log_loss']:.4f}", f"{m['auc']:.3f}", f"{m['accuracy']:.1%}", *at_threshold]
        )
    print(f"Model: {output} ({trained.model.manifest.kind}); report: {published(locate(output) / REPORT)}")
    print_table(rows, right_aligned=range(1, 8))
    print("  Accuracy is at 0.5; precision, recall and F1 are at the threshold.")
    if evaluation.sizes[TEST] < FIRM_ROWS:
        print("  So few held-out pairs make these figures rough. The report gives their intervals.")
    if trained.run_id:
        print(f"MLflow: runs:/{trained.run_id}/model")
    if entry := trained.registration:
        alias = f", now models:/{entry.name}@{CHAMPION}" if entry.champion == entry.version else f", not the {CHAMPION}"
        print(f"Registered: version {entry.version} of {entry.name}{alias}. {entry.reason}")
    return {
        "kind": trained.model.manifest.kind,
        "run_id": trained.run_id,
        "sizes": evaluation.sizes,
        "thresholds": evaluation.thresholds,
        "metrics": evaluation.metrics,
        "registration": trained.registration,
    }


def report_predictions(
    written: Sequence[InputInfo], scored: Scored, model: Model, config: Config, output: str
) -> list[Summary]:
    """Needs the Spark session."""
    called = {row[SOURCE]: row[1] for row in scored.pairs.rows.groupBy(SOURCE).sum(PREDICTED).collect()}
    drifts, summaries = drift_of(scored.table, model), list[Summary]()
    prior = f", for a population with {config.score.prior:.1%} duplicates" if config.score.prior else ""
    print(f"Predictions: {output}{prior}")
    for item in written:
        part, drift = scored.parts[item.name], drifts[item.name]
        reach = f"{called[item.name]:,} reach its threshold of {scored.thresholds[part]:.2f}"
        print(f"  {item.name}: {item.rows:,} rows, scored by the {part} part; {reach}")
        if drift:
            print(f"    {drift.verdict}")
        decided = {"part": part, "threshold": scored.thresholds[part], "duplicates": called[item.name]}
        summaries.append({"input": item.name, "rows": item.rows, **decided, "drift": drift})
    return summaries
