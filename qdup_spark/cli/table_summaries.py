"""What a job says of the pairs that it read and of their features. It imports nothing of training, which is slow."""

from collections.abc import Sequence

from qdup_spark.cli.machine import Summary
from qdup_spark.cli.notes import MULTILINGUAL_HINT, print_unread
from qdup_spark.config import Config
from qdup_spark.featurizing.table import TableManifest
from qdup_spark.io.pairs import InputInfo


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
        print_unread(item.title_rows, item.set_aside, config)


def print_flagged(manifest: TableManifest) -> None:
    if manifest.truncated:
        print(f"  {manifest.truncated:,} rows are flagged `truncated`: the costliest features read only their start.")
    if manifest.unknown > 0.1 * manifest.rows:
        print(f"  In {manifest.unknown:,} rows the vectors or the encoder know too few words, and give NaN.")
        print(MULTILINGUAL_HINT)


def report_features(manifest: TableManifest, output: str) -> Summary:
    encoded = f"; {manifest.encoded:,} new questions encoded" if "sentence" in manifest.definition.families else ""
    print(f"Features: {output} ({manifest.rows:,} rows, {len(manifest.columns)} features{encoded})")
    print_flagged(manifest)
    counts = manifest.model_dump(include={"truncated", "unknown", "encoded"})
    inputs = [
        item.model_dump(include={"name", "rows", "labelled", "duplicates", "set_aside"}) for item in manifest.inputs
    ]
    return {"rows": manifest.rows, "columns": len(manifest.columns), **counts, "inputs": inputs}
