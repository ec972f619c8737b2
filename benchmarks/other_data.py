"""The text part on small data sets of other kinds, beside plain XGBoost and a threshold on the embeddings' cosine."""

import numpy as np
import pandas as pd
from common import parser, print_header, print_row, quora_files
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_curve

from qdup_spark import Config, FeatureTable, featurize, load_config
from qdup_spark.features.sentence import unit_length
from qdup_spark.io.inputs import stage_inputs
from qdup_spark.io.pairs import read_pairs
from qdup_spark.progress import Stopwatch
from qdup_spark.schema import LABEL
from qdup_spark.serving.parts import TEXT
from qdup_spark.spark import spark_session
from qdup_spark.storage import scratch_beside
from qdup_spark.text.cleaning import drop_markup
from qdup_spark.text.encoder import ENCODER
from qdup_spark.training.metrics import measure
from qdup_spark.training.procedure import fit_model
from qdup_spark.training.splits import KEY, pair_key

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
LCQMC = {"input.question1": "1", "input.question2": "2", "input.label": "3"}
FILES: list[tuple[str, dict[str, object]]] = [
    ("medical.csv", {"input.question1": "2", "input.question2": "3", "input.label": "4"}),
    ("mrpc.txt", {"input.question1": "#1 String", "input.question2": "#2 String", "input.label": "Quality"}),
    ("paws.tsv", {}),
    ("lcqmc.txt", {**LCQMC}),
    ("lcqmc.txt", {**LCQMC, "sentence.model": MULTILINGUAL}),
    (
        "askubuntu.tsv",
        {"input.question1": "2", "input.question2": "3", "input.label": "1", "input.positive": "duplicate"},
    ),
]


def cosine_baseline(table: FeatureTable, held_out: pd.DataFrame) -> dict[str, float]:
    """The most accurate threshold, and a logistic curve for the log loss, both fitted on all the other rows."""
    rows = table.rows.select("question1", "question2", LABEL, pair_key().alias(KEY)).toPandas()
    encoder = table.resources[ENCODER]
    first, second = (
        unit_length(encoder.encode([drop_markup(text) for text in rows[side]])) for side in ("question1", "question2")
    )
    cosines, labels, is_held_out = (
        (first * second).sum(axis=1),
        rows[LABEL].to_numpy(),
        rows[KEY].isin(held_out[KEY]).to_numpy(),
    )
    known, known_labels = cosines[~is_held_out], labels[~is_held_out]
    false_rate, true_rate, thresholds = roc_curve(known_labels, known)
    threshold = thresholds[np.argmax(true_rate * known_labels.mean() - false_rate * (1 - known_labels.mean()))]
    curve = LogisticRegression(C=1e4).fit(known[:, None], known_labels)
    predicted = cosines[is_held_out] >= threshold
    figures = measure(labels[is_held_out], curve.predict_proba(cosines[is_held_out, None])[:, 1], predicted)
    return figures | {"accuracy": float((predicted == labels[is_held_out]).mean())}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--seed", type=int, default=0)
    args = options.parse_args()
    inputs = [(args.data / "other" / name, settings, None) for name, settings in FILES]
    families = [name for name in Config().families if name != "graph"]
    print_header("Log loss / accuracy / AUC", "Held out", "Stack", "XGBoost", "Cosine")
    with spark_session(Config().spark) as spark, scratch_beside("benchmark") as scratch:
        for path, settings, sample in [*inputs, (quora_files(args.data)[0], {}, 4000)]:
            settings = {**settings, "families": families, "split.test": 0.3, "seed": args.seed}
            config = load_config(overrides=settings)
            table = featurize(read_pairs(spark, stage_inputs([str(path)], config.input, scratch), sample), config)
            stacked, plain = (
                fit_model(table, load_config(overrides=settings | {"model.kind": kind}), Stopwatch()).evaluation
                for kind in ("stack", "xgboost")
            )
            results = stacked.metrics[TEXT], plain.metrics[TEXT], cosine_baseline(table, stacked.held_out)
            name = path.name + (", multilingual encoder" if "sentence.model" in settings else "")
            cells = [f"{m['log_loss']:.3f} / {m['accuracy']:.1%} / {m['auc']:.3f}" for m in results]
            print_row([name, len(stacked.held_out), *cells])


if __name__ == "__main__":
    main()
