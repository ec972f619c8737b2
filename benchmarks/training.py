"""Distributed XGBoost against XGBoost in one process, with the same cores, rows, settings and number of trees."""

import time
from pathlib import Path

import numpy as np
import xgboost
from common import parser, print_header, print_row
from quality import quora_table

from qdup_spark import Config, FeatureTable, load_config
from qdup_spark.progress import Stopwatch
from qdup_spark.schema import LABEL
from qdup_spark.serving.parts import TEXT
from qdup_spark.spark import spark_session, task_slots
from qdup_spark.spark.frames import collect_arrow
from qdup_spark.training.dataset import DENSE, matrix_of
from qdup_spark.training.fitting import Round, part_inputs
from qdup_spark.training.learners.trees import boosting_settings
from qdup_spark.training.procedure import prepare
from qdup_spark.training.splits import SPLIT, TRAIN, VALIDATION


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--features", type=Path, help="a table to train on. Unset: Quora's `classic` features")
    args = options.parse_args()
    config = load_config(overrides={"model.kind": "xgboost", "model.drop": "graph"})
    with spark_session(Config().spark) as spark:
        table = (
            FeatureTable.open(spark, args.features)
            if args.features
            else quora_table(spark, args.data, load_config("classic"))
        )
        selection, data, (plan,) = prepare(table, config, Stopwatch())
        rows = Round.prepare(data, plan, selection, config, Stopwatch())
        kind, inputs = part_inputs(selection, config)[TEXT]
        start = time.perf_counter()
        losses = rows.fit(kind, inputs, config).curves["validation"]
        distributed, cores = time.perf_counter() - start, task_slots(spark)
        collected = collect_arrow(rows.data.frame.select(DENSE, LABEL, SPLIT))
    # The single process starts with its rows in memory, as one matrix. The distributed time includes moving them.
    values, labels = matrix_of(collected[DENSE].combine_chunks()), collected[LABEL].to_numpy()
    sides = [(values[chosen], labels[chosen]) for chosen in collected[SPLIT].to_numpy() == [[TRAIN], [VALIDATION]]]
    settings = boosting_settings(config.xgboost, len(sides[0][1]), inputs)
    settings |= {"n_estimators": len(losses), "early_stopping_rounds": None, "n_jobs": cores}
    start = time.perf_counter()
    model = xgboost.XGBClassifier(**settings).fit(*sides[0], eval_set=sides, verbose=False)
    single = time.perf_counter() - start
    print_header(
        f"{len(losses)} trees on {sides[0][0].shape}, {cores} cores", "Seconds", "Ratio", "Validation log loss"
    )
    print_row(["One process", f"{single:.1f}", "", np.min(model.evals_result()["validation_1"]["logloss"])])
    print_row(["Distributed", f"{distributed:.1f}", f"{distributed / single:.2f}", min(losses)])


if __name__ == "__main__":
    main()
