"""qdup explain"""

import math
from argparse import Namespace

from qdup_spark.cli.machine import Summary
from qdup_spark.cli.terminal import print_table
from qdup_spark.config import Config
from qdup_spark.features.registry import load_families
from qdup_spark.serving.explain import WORDING, explain
from qdup_spark.serving.model import load_model
from qdup_spark.serving.parts import TEXT


def run(args: Namespace, config: Config) -> Summary:
    model = load_model(args.model)
    found, threshold = explain(model, args.question1, args.question2), model.parts[TEXT].threshold
    verdict = "Duplicate" if found.probability >= threshold else "Not a duplicate"
    print(f"{verdict}: probability {found.probability:.3f} from the text part, threshold {threshold:.2f}.")
    print(
        f"Each effect moves the log odds from those of the base rate, {found.base_rate:.0%}; plus is towards duplicate."
    )
    meanings = {WORDING: "The embeddings and terms themselves, with every feature at its typical value"}
    for family in load_families(model.manifest.definition.families):
        meanings |= family.columns
    rows = [
        [
            f"{reason.effect:+.2f}",
            reason.feature,
            _number(reason.value),
            _number(reason.typical),
            meanings[reason.feature],
        ]
        for reason in found.reasons[: args.top]
    ]
    print_table([["effect", "feature", "value", "typical", "meaning"], *rows], right_aligned=(0, 2, 3))
    return {"probability": found.probability, "threshold": threshold, "reasons": found.reasons[: args.top]}


def _number(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.3g}"
