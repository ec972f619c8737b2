"""The few lines that say what a job did."""

from collections.abc import Sequence
from pathlib import Path

from qdup_spark.cli.terminal import print_table
from qdup_spark.config import Config
from qdup_spark.featurizing.table import TableManifest
from qdup_spark.io.pairs import InputInfo
from qdup_spark.serving.parts import GRAPH, TEXT
from qdup_spark.training.procedure import Trained
from qdup_spark.training.splits import TEST
from qdup_spark.training.tracking import REPORT

_PART_NAMES = {TEXT: "text alone", GRAPH: "with the graph", "graph_alone": "graph alone"}
_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def print_inputs(inputs: Sequence[InputInfo], config: Config) -> None:
    for item in inputs:
        share = item.duplicates / max(item.labelled, 1)
        first, second = " + ".join(item.question1), " + ".join(item.question2)
        labels = (
            f"{item.duplicates:,} duplicates ({share:.1%}) among {item.labelled:,} labels in {item.label}"
            if item.labelled
            else "no labels"
        )
        print(f"{item.name}: {item.rows:,} pairs of {first} and {second}; {labels}")
        if item.title_rows:
            print(f"  Passed over {item.title_rows} title rows above the header.")
        if item.set_aside:
            print(f"  Set {item.set_aside:,} malformed rows aside in {config.input.bad_rows}.")


def print_flagged(manifest: TableManifest) -> None:
    if manifest.truncated:
        print(f"  {manifest.truncated:,} rows are flagged `truncated`: the costliest features read only their start.")
    if manifest.unknown > 0.1 * manifest.rows:
        print(f"  In {manifest.unknown:,} rows the vectors or the encoder know too few words, and give NaN.")
        print(f"  For other languages than English: --set sentence.model={_MULTILINGUAL}")


def print_features(manifest: TableManifest, output: str | Path) -> None:
    encoded = f"; {manifest.encoded:,} new questions encoded" if "sentence" in manifest.definition.families else ""
    print(f"Features: {output} ({manifest.rows:,} rows, {len(manifest.columns)} features{encoded})")
    print_flagged(manifest)


def print_training(trained: Trained, output: str | Path) -> None:
    evaluation = trained.evaluation
    rows = [[f"{evaluation.sizes[TEST]:,} held-out pairs", "log loss", "accuracy", "F1", "AUC", "threshold"]]
    for part, m in evaluation.metrics.items():
        figures = f"{m['log_loss']:.4f}", f"{m['accuracy']:.1%}", f"{m['f1']:.3f}", f"{m['auc']:.3f}"
        rows.append([_PART_NAMES[part], *figures, f"{evaluation.thresholds[part]:.2f}"])
    print(f"Model: {output} ({trained.model.manifest.kind}); report: {Path(output, REPORT)}")
    print_table(rows, right_aligned=range(1, 6))
    if trained.run_id:
        print(f"MLflow: runs:/{trained.run_id}/model")


def print_predictions(written: Sequence[InputInfo], parts: dict[str, str], output: str | Path) -> None:
    print(f"Predictions: {output}")
    for item in written:
        print(f"  {item.name}: {item.rows:,} rows, scored by the {parts[item.name]} part")
