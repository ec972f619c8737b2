"""The champion's contest, on a real registry."""

import json
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlparse

import numpy as np
import pandas as pd
import pytest

from qdup_spark import featurize, load_config, load_model, train
from qdup_spark.serving.mlflow_store import tracking_client
from qdup_spark.training.champion import Contest
from qdup_spark.training.seen import unseen_by
from qdup_spark.training.splits import KEY, SPLIT, TEST, pair_key
from tests.features.helpers import read_example

QUICK = {"families": "tfidf,fuzzy", "model.kind": "logistic", "linear.iterations": 10, "split.test": 0.3}


def registered(table, name, output=None, **settings):
    return train(table, load_config(overrides=QUICK | settings | {"tracking.register_as": name}), output)


def keys(rows):
    return {row[0] for row in rows.select(pair_key()).collect()}


def test_unseen_pairs_are_the_held_out_ones_by_the_bitmap_alone_and_with_a_full_one(run):
    model, held_out = run.trained.model, set(run.trained.evaluation.held_out[KEY])
    plan = model.manifest.split.model_copy(update={"by_component": True})
    by_bitmap = replace(model, manifest=model.manifest.model_copy(update={"split": plan}))
    found = keys(unseen_by(run.table.rows, by_bitmap))
    assert found <= held_out
    assert len(found) > 0.85 * len(held_out)
    assert keys(unseen_by(run.table.rows, replace(model, seen=np.array([-1])))) == held_out


def test_the_alias_moves_only_to_a_better_model_and_a_rerun_adds_nothing(run, tmp_path):
    first = registered(run.table, "nightly", **{"model.kind": "prior"}).registration
    assert (first.version, first.champion) == (1, 1)
    better = registered(run.table, "nightly", tmp_path / "model")
    entry = better.registration
    assert (entry.version, entry.champion) == (2, 2)
    assert entry.contest.log_loss < entry.contest.champion_log_loss - 0.1
    again = registered(run.table, "nightly", tmp_path / "model").registration
    assert (again.version, again.champion) == (2, 2)
    assert load_model("models:/nightly@champion").manifest == better.model.manifest
    assert "beats version 1" in tracking_client().get_model_version("nightly", "2").tags["verdict"]


def test_a_champion_of_another_table_and_seed_is_judged_on_pairs_that_neither_has_seen(run, spark):
    older = read_example("train")[:400]
    table = featurize(spark.createDataFrame(older), load_config(overrides=QUICK))
    champion = registered(table, "moved", seed=1)
    challenger = registered(run.table, "moved", **{"model.kind": "prior"})
    entry = challenger.registration
    assert (entry.version, entry.champion) == (2, 1)

    sides = [trained.data.frame.where(f"{SPLIT} != '{TEST}'") for trained in (champion, challenger)]
    rows = run.table.rows.where("is_duplicate IS NOT NULL")
    fair = keys(rows) - keys(sides[0]) - keys(sides[1].where("is_duplicate IS NOT NULL"))
    judged = unseen_by(unseen_by(rows, champion.model), challenger.model).withColumn(KEY, pair_key())
    judged = judged.select(KEY, "question1", "question2", "is_duplicate").toPandas().drop_duplicates(KEY)
    assert set(judged[KEY]) <= fair
    assert 0.85 * len(fair) < len(judged) == entry.contest.rows
    probabilities = champion.model.predict(judged).probability
    loss = -np.log(pd.Series(np.where(judged.is_duplicate == 1, probabilities, 1 - probabilities))).mean()
    assert entry.contest.champion_log_loss == pytest.approx(loss, rel=1e-4)


@pytest.mark.full
def test_the_alias_stays_where_no_fair_contest_is_possible(run):
    registered(run.table, "stuck", **{"model.kind": "prior"})
    all_seen = registered(run.table, "stuck", **{"split.kind": "kfold", "split.k": 2}).registration
    assert (all_seen.champion, all_seen.contest) == (1, None)
    assert "Only 0 labelled pairs" in all_seen.reason

    no_text = registered(run.table, "stuck", families="graph").registration
    assert (no_text.champion, no_text.contest) == (1, None)
    assert "no text features" in no_text.reason

    file = Path(urlparse(tracking_client().get_model_version("stuck", "1").source).path, "model.json")
    manifest = json.loads(file.read_text())
    manifest["definition"]["families"]["fuzzy"]["version"] = 0
    file.write_text(json.dumps(manifest))
    outdated = registered(run.table, "stuck").registration
    assert outdated.champion == 1
    assert "another definition" in outdated.reason


def test_a_lead_within_chance_wins_nothing():
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 2, 200)

    def guesses(skill):
        return 1 / (1 + np.exp(-skill * (2 * labels - 1) - rng.normal(size=len(labels))))

    equals = [Contest.of(labels, guesses(1), guesses(1)) for _ in range(400)]
    assert np.mean([contest.is_won for contest in equals]) == pytest.approx(0.05, abs=0.03)
    assert Contest.of(labels, guesses(2), guesses(1)).is_won
    assert not Contest.of(labels, *[guesses(1)] * 2).is_won
