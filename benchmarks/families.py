"""What each family costs, and what it gains in log loss, on a sample of the Quora pairs.

The learner is XGBoost in one process, so that a gain is the family's own and not the stack's.
"""

import time

import numpy as np
import pandas as pd
import psutil
from common import parser, print_header, print_row
from quality import quora_table
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

from qdup_spark import Config, load_config
from qdup_spark.features.featurizer import Featurizer
from qdup_spark.features.registry import load_family
from qdup_spark.features.sentence import embed
from qdup_spark.resources import Resources
from qdup_spark.schema import LABEL
from qdup_spark.spark import spark_session
from qdup_spark.stages.featurize import fetch_resources
from qdup_spark.text.encoder import ENCODER
from qdup_spark.text.frequencies import FREQUENCIES
from qdup_spark.training.metrics import log_loss
from qdup_spark.training.splits import SPLIT, TRAIN, plan_splits, with_splits

ENCODED_PAIRS = 2000


def compute_timed(rows: pd.DataFrame, config: Config, resources: Resources) -> tuple[pd.DataFrame, float]:
    """One family's columns, and its microseconds a pair on one core, tokenising included."""
    featurizer, first, second = Featurizer(config, resources), rows.question1.tolist(), rows.question2.tolist()
    featurizer.compute(next(featurizer.batches(first[:10], second[:10]))[1])
    start = time.process_time()
    values = np.concatenate([featurizer.compute(batch) for _, batch in featurizer.batches(first, second)])
    return pd.DataFrame(values, columns=featurizer.columns), (time.process_time() - start) / len(rows) * 1e6


def loss(rows: pd.DataFrame, families: list[str]) -> float:
    """Trains on six tenths of the rows, stops on one, and measures on three."""
    values = rows[[column for name in families for column in load_family(name).columns]].to_numpy()
    labels, stop, measure = rows[LABEL].to_numpy(), len(rows) * 6 // 10, len(rows) * 7 // 10
    model = XGBClassifier(n_estimators=1000, learning_rate=0.08, max_depth=5, max_bin=64, early_stopping_rounds=30)
    model.fit(values[:stop], labels[:stop], eval_set=[(values[stop:measure], labels[stop:measure])], verbose=False)
    return log_loss(labels[measure:], model.predict_proba(values[measure:])[:, 1])


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--sample", type=int, default=40_000)
    args = options.parse_args()
    default, full = list(Config().families), load_config("full")
    with spark_session(Config().spark) as spark:
        table = quora_table(spark, args.data, Config())
        # Training rows only: the presets are chosen by this table, so it must not touch the held-out rows.
        (plan,) = plan_splits(table.rows, table.manifest.inputs[0].labelled, Config())
        sample = with_splits(table.sample(args.sample, seed=1).rows, plan).where(f"{SPLIT} = '{TRAIN}'")
        rows = sample.toPandas().sort_values("pair_key").reset_index(drop=True)
        resources = Resources(fetch_resources(full).folders | table.resources.folders)
        resources[FREQUENCIES]  # Its folder ends with the Spark session.
    costs = {"graph": table.manifest.seconds["graph"] * psutil.cpu_count() / table.manifest.rows * 1e6}
    with threadpool_limits(1):
        for name in (name for name in full.families if name not in ("sentence", "graph")):
            values, costs[name] = compute_timed(rows, full.model_copy(update={"families": (name,)}), resources)
            rows = pd.concat([rows.drop(columns=values.columns, errors="ignore"), values], axis=1)
        start = time.process_time()
        embed(resources[ENCODER], [*rows.question1[:ENCODED_PAIRS], *rows.question2[:ENCODED_PAIRS]])
        costs["sentence"] = (time.process_time() - start) / ENCODED_PAIRS * 1e6
    text = [name for name in default if name != "graph"]
    reference = loss(rows, text)
    print(f"{len(rows):,} pairs. The default text families together: {reference:.4f}")
    print_header("Family", "Columns", "µs a pair", "Log loss alone", "Gain beside the other default text families")
    for name in full.families:
        gain = (
            loss(rows, [n for n in text if n != name]) - reference
            if name in text
            else reference - loss(rows, [*text, name])
        )
        print_row([name, len(load_family(name).columns), f"{costs[name]:.0f}", loss(rows, [name]), f"{gain:+.4f}"])


if __name__ == "__main__":
    main()
