"""What 200 labels do for `dedupe`, on Medical Question Pairs, where each question's one duplicate is known."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import parser, print_header, print_row
from dedupe import count_pairs

from qdup_spark import dedupe, load_config, load_model
from qdup_spark.matching.grouping import components
from qdup_spark.spark import spark_session


def figures(clusters: np.ndarray, truth: np.ndarray) -> list[float]:
    hits, found, wanted = map(count_pairs, (pd.factorize(clusters)[0] * (truth.max() + 1) + truth, clusters, truth))
    return [hits / max(found, 1), hits / wanted, 2 * hits / (found + wanted)]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--model", type=Path, help="also with this model")
    args = options.parse_args()
    pairs = pd.read_csv(args.data / "other" / "medical.csv", names=["annotator", "first", "second", "label"])
    texts, same = pd.Index(pd.unique(pairs[["first", "second"]].to_numpy().ravel())), pairs[pairs["label"] == 1]
    truth = components(len(texts), texts.get_indexer(same["first"]), texts.get_indexer(same["second"]))
    print_header("Model", "Favour", "Labels", "Precision", "Recall", "F1")
    with spark_session(load_config().spark) as spark, tempfile.TemporaryDirectory() as work:
        corpus = spark.createDataFrame(list(enumerate(texts)), ["id", "question"])
        output, labels = Path(work, "out"), Path(work, "labels.csv")
        for model in [None, *([load_model(args.model)] if args.model else [])]:
            for favour in ("precision", "recall"):
                config = load_config(overrides={"dedupe.favour": favour})
                before = dedupe(corpus, output, config, model=model).clusters.toPandas().sort_values("id")
                review = pd.read_csv(output / "review.csv")
                review.assign(is_duplicate=truth[review["id1"]] == truth[review["id2"]]).to_csv(labels, index=False)
                after = dedupe(corpus, output, config, model=model, labels=labels).clusters.toPandas().sort_values("id")
                # Obeying a label is no achievement, so only groups with no labelled question count.
                rest = ~np.isin(truth, truth[[*review["id1"], *review["id2"]]])
                for count, found in ((0, before), (len(review), after)):
                    shown = figures(found["cluster_id"].to_numpy()[rest], truth[rest])
                    print_row(["Quora's" if model else "none", favour, count, *shown])


if __name__ == "__main__":
    main()
