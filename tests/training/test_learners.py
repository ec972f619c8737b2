import numpy as np
import pytest
import xgboost
from pyspark.sql import functions as F
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from xgboost.spark import SparkXGBClassifier

from qdup_spark import Model, UserError, load_config, tune
from qdup_spark.progress import Stopwatch
from qdup_spark.serving.mlflow_store import tracking_client
from qdup_spark.serving.predictors import Inputs
from qdup_spark.serving.predictors.net import TERM_BUCKETS, NetRows, forward
from qdup_spark.training.fitting import _task
from qdup_spark.training.learners.descent import Dropout, gradients, initial_weights
from qdup_spark.training.learners.trees import _grow
from qdup_spark.training.procedure import fit_model
from qdup_spark.training.selection import select
from qdup_spark.training.splits import SPLIT


def fitted(run, **settings):
    config = load_config(overrides={"model.drop": "graph", "split.test": 0.2, **settings})
    return fit_model(run.table, config, Stopwatch())


@pytest.mark.parametrize(
    ("kind", "extra"),
    [
        ("logistic", "terms"),
        ("svm", "vectors"),
        ("random_forest", "vectors"),
        ("xgboost", "terms"),
        ("embedding_net", "none"),
    ],
)
def test_each_learner_learns_and_scores_the_same_after_saving(run, tmp_path, kind, extra):
    trained = fitted(run, **{"model.kind": kind, "model.extra": extra, "linear.iterations": 25})
    assert trained.evaluation.parts == ("text",)
    assert trained.evaluation.metrics["text"]["auc"] > 0.8
    trained.model.write(tmp_path)
    rows = trained.evaluation.held_out
    swapped = rows.rename(columns={"question1": "question2", "question2": "question1"})
    np.testing.assert_allclose(Model.load(tmp_path).predict(swapped).probability, rows.probability_text, atol=1e-5)


def test_the_prior_is_the_base_rate_under_kfold(run):
    evaluation = fitted(run, **{"model.kind": "prior", "split.kind": "kfold", "split.k": 2}).evaluation
    assert len(evaluation.held_out) == 600
    assert evaluation.held_out.probability_text.nunique() == 2
    assert evaluation.held_out.probability_text.mean() == pytest.approx(0.4, abs=0.1)


def test_logistic_regression_equals_scikit_learns(run):
    trained = fitted(
        run, **{"model.kind": "logistic", "model.families": "tfidf", "model.class_weight": 2, "linear.iterations": 200}
    )
    rows = trained.data.frame.where(F.col(SPLIT) == "train").toPandas()
    linear, (examples,) = (
        trained.model.parts["text"].predictor,
        trained.model.examples(list(rows.question1), list(rows.question2)),
    )
    weights = np.where(rows.is_duplicate, 2, 1)
    oracle = LogisticRegression(C=1 / 3, tol=1e-8).fit(
        linear.design(examples), rows.is_duplicate, weights / weights.mean()
    )
    np.testing.assert_allclose(linear.margins(examples), oracle.decision_function(linear.design(examples)), atol=0.05)


def test_boosting_keeps_the_trees_up_to_the_best_round(run):
    booster, curve = (
        run.trained.model.parts["text"].predictor.booster,
        run.trained.evaluation.curves["text"]["validation"],
    )
    assert isinstance(booster, xgboost.Booster)
    assert booster.num_boosted_rounds() == np.argmin(curve) + 1 < len(curve)


def test_xgboost_trains_on_every_slot(run):
    task = _task(run.trained.data, {"train": (260, 170)}, Inputs(columns=("wmd",)), load_config())
    given = []
    model = _grow(SparkXGBClassifier, task, {}, lambda rows: given.append(rows) or rows, n_estimators=1)
    assert model.getOrDefault("num_workers") == 2
    assert len(given[0].rdd.glom().filter(len).collect()) == 2


def test_resampling_and_weights_touch_training_rows_only(run):
    data, counts = run.trained.data, {"train": (260, 170)}
    config = load_config(
        overrides={"model.resample": 0.2, "model.class_weight": "balanced", "model.min_characters": 30}
    )
    rows = _task(data, counts, None, config).data.frame.toPandas()
    training, validation = rows[rows[SPLIT] == "train"], rows[rows[SPLIT] != "train"]
    assert training.is_duplicate.mean() == pytest.approx(0.2, abs=0.07)
    assert training.weight[training.is_duplicate == 1].unique() == pytest.approx([4])
    assert training.question1.str.len().min() >= 30
    assert len(validation) == data.frame.where(F.col(SPLIT) == "validation").count()
    assert set(validation.weight) == {1}


def test_the_nets_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    first, second, vectors = (rng.integers(-127, 128, (6, 8)).astype(np.int8) for _ in range(3))
    terms = sparse.csr_matrix((np.ones(6), (np.arange(6), np.arange(6))), (6, TERM_BUCKETS))
    rows, labels = NetRows(first, second, vectors, rng.normal(size=(6, 3)), terms), rng.integers(0, 2, 6)
    weights = {name: array.astype(float) for name, array in initial_weights(rows, 16, rng).items()}

    def passed():
        dropout = Dropout({"embeddings": 0.2, "merged": 0.2, "hidden": 0.2}, np.random.default_rng(1))
        result = forward(weights, rows, dropout)
        return (np.logaddexp(0, result.margins) - labels * result.margins).sum(), result, dropout.masks

    loss, result, masks = passed()
    for name, slope in gradients(weights, result, 1 / (1 + np.exp(-result.margins)) - labels, masks).items():
        array, direction = weights["terms"][:6] if name == "bag" else weights[name], rng.normal(size=slope.shape)
        array += 1e-7 * direction
        assert (passed()[0] - loss) / 1e-7 == pytest.approx((slope * direction).sum(), rel=1e-3, abs=1e-5), name
        array -= 1e-7 * direction


def chosen(run, **settings):
    return select(run.table.manifest.definition, load_config(overrides=settings))


def test_choosing_columns(run):
    narrow = chosen(run, **{"model.families": "length,known_links", "model.drop": "*_min,*_max,group*"})
    assert narrow.text_columns[:2] == ["characters_difference", "distinct_characters_difference"]
    assert narrow.graph_columns == [
        "linked_by_duplicates",
        "common_duplicates",
        "common_non_duplicates",
        "common_mixed",
        "known_duplicate_share",
    ]
    assert set(narrow.definition.digests) == {"frequencies"}
    assert not chosen(run, **{"model.drop": "graph"}).graph_columns
    assert "known_links" not in chosen(run, **{"split.kind": "question_disjoint"}).families
    assert list(chosen(run, **{"model.drop": "length,token,stem,tfidf,fuzzy,wmd,word_vector,sentence"}).families) == [
        "graph",
        "known_links",
    ]
    assert "encoder" not in select(run.table.manifest.definition, load_config("classic")).definition.digests
    with pytest.raises(UserError, match="Did you mean 'wmd_unit'"):
        chosen(run, **{"model.drop": "wmd_unti"})
    with pytest.raises(UserError, match="no family 'syntax'"):
        chosen(run, **{"model.families": "syntax"})


def test_tuning_logs_nested_runs_and_returns_the_best(run):
    settings = {"model.kind": "logistic", "model.families": "tfidf", "linear.l2": 900, "tracking.experiment": "tuning"}
    tuned = tune(run.table, load_config(overrides=settings), trials=3)
    client = tracking_client()
    runs = client.search_runs([client.get_experiment_by_name("tuning").experiment_id])
    trials = [item for item in runs if "mlflow.parentRunId" in item.data.tags]
    best = min(trials, key=lambda item: item.data.metrics["validation_log_loss"])
    assert (len(runs), len(trials), len(tuned.losses)) == (4, 3, 3)
    assert tuned.config.linear.l2 == float(best.data.params["linear.l2"]) < 900
    assert len(tune(run.table, load_config(overrides=settings), minutes=1e-6).losses) == 1
