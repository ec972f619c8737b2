"""Labels reach only the rows that may know them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pyspark.sql import functions as F

from qdup_spark import featurize, load_config
from qdup_spark.progress import Stopwatch
from qdup_spark.schema import LABEL
from qdup_spark.training.fitting import Round
from qdup_spark.training.procedure import fit_model, prepare
from qdup_spark.training.splits import KEY, SPLIT, pair_key, plan_splits, with_splits
from tests.features.helpers import read_example


def with_flipped(table, keys):
    flipped = F.when(pair_key().isin([int(key) for key in keys]), 1 - F.col(LABEL)).otherwise(F.col(LABEL))
    return replace(table, rows=table.rows.withColumn(LABEL, flipped))


def all_features(data):
    rows = data.frame.select("source", "source_row", KEY, SPLIT, "dense").toPandas()
    rows = rows.sort_values(["source", "source_row"]).reset_index(drop=True)
    return rows, pd.DataFrame(rows.dense.tolist(), columns=data.columns)


def test_held_out_labels_change_no_feature_and_no_prediction(run):
    before = run.trained
    after = fit_model(with_flipped(run.table, before.evaluation.held_out[KEY]), run.config, Stopwatch())
    assert (after.evaluation.held_out[LABEL] == 1 - before.evaluation.held_out[LABEL]).all()
    pd.testing.assert_frame_equal(all_features(after.data)[1], all_features(before.data)[1], check_exact=True)
    unlabelled = [trained.evaluation.held_out.drop(columns=LABEL) for trained in (before, after)]
    pd.testing.assert_frame_equal(*unlabelled, check_exact=True)
    assert after.model.manifest.graph == before.model.manifest.graph


def test_a_training_label_changes_none_of_its_own_features(run):
    rows, before = all_features(run.trained.data)
    row = before.common_duplicates[rows[SPLIT] == "train"].idxmax()  # In triangles, so its label travels far.
    selection, data, (plan,) = prepare(with_flipped(run.table, [rows[KEY][row]]), run.config, Stopwatch())
    _, after = all_features(Round.prepare(data, plan, selection, run.config, Stopwatch()).data)
    pd.testing.assert_series_equal(after.loc[row], before.loc[row], check_exact=True)
    changed = {name for name in before if not before[name].equals(after[name])}
    assert {"stack_embedding_net", "common_duplicates", "path_weight_sum"} <= changed


def test_shuffled_labels_give_an_auc_of_one_half(spark):
    rng, questions = np.random.default_rng(0), read_example("train").question1.unique()[:150]
    pairs = pd.DataFrame(
        np.sort(rng.choice(questions, (5000, 2))), columns=["question1", "question2"]
    ).drop_duplicates()
    pairs[LABEL] = rng.integers(0, 2, len(pairs))
    copies = pairs.sample(frac=0.3, random_state=0).rename(columns={"question1": "question2", "question2": "question1"})
    table = featurize(spark.createDataFrame(pd.concat([pairs, copies])))
    config = load_config(overrides={"split.test": 0.5, "xgboost.learning_rate": 0.3, "xgboost.patience": 5})
    for part, metrics in fit_model(table, config, Stopwatch()).evaluation.metrics.items():
        assert metrics["auc"] == pytest.approx(0.5, abs=0.045), part  # Three standard errors.


def sides(rows, **settings):
    plans = plan_splits(rows, rows.where(F.col(LABEL).isNotNull()).count(), load_config(overrides=settings))
    return [with_splits(rows, plan).select("question1", "question2", KEY, SPLIT, "fold").toPandas() for plan in plans]


@pytest.fixture
def labelled(run):
    return run.table.pairs.rows.join(
        run.table.rows.select("source", "source_row", "component_id"), ["source", "source_row"]
    ).where("source = 'train'")


def test_copies_of_a_pair_fall_on_one_side(labelled):
    swapped = labelled.withColumns(
        {"question1_hash": F.col("question2_hash"), "question2_hash": F.col("question1_hash")}
    )
    (split,) = sides(labelled.union(swapped).repartition(3))
    assert (split.groupby(["question1", "question2"])[[SPLIT, "fold"]].nunique() == 1).all().all()
    assert split[SPLIT].value_counts(normalize=True)["test"] == pytest.approx(0.1, abs=0.04)
    assert set(split.fold[split[SPLIT] == "train"]) == {0, 1, 2, 3}


def test_no_question_is_on_both_sides_of_a_disjoint_split(spark):
    rng = np.random.default_rng(0)
    edges = [
        (f"q{group} {a}", f"q{group} {b}", int(a % 2)) for group in range(150) for a, b in rng.integers(0, 5, (4, 2))
    ]
    edges += [("hub", f"spoke {i}", i % 2) for i in range(300)]
    config = load_config(overrides={"families": ["length"], "split.kind": "question_disjoint"})
    table = featurize(spark.createDataFrame(edges, ["question1", "question2", LABEL]), config)
    _, data, (plan,) = prepare(table, config, Stopwatch())
    split = with_splits(data.frame, plan).toPandas().melt(SPLIT, ["question1", "question2"])
    assert set(split[SPLIT]) == {"train", "validation", "test"}
    assert split.groupby("value")[SPLIT].nunique().max() == 1
    assert set(split[SPLIT][split.value == "hub"]) == {"train"}


def test_kfold_holds_each_pair_out_once_and_then_trains_on_all(labelled):
    *rounds, last = sides(labelled, **{"split.kind": "kfold", "split.k": 3})
    held_out = pd.concat(split[split[SPLIT] == "test"] for split in rounds)
    assert sorted(held_out[KEY]) == sorted(last[KEY])
    assert "test" not in set(last[SPLIT])
