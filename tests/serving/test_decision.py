"""Calibration, thresholds and metrics, against scikit-learn."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from qdup_spark.config.training import ScoreSettings
from qdup_spark.serving.decision import Calibration, choose_threshold
from qdup_spark.serving.parts import Part
from qdup_spark.training.metrics import measure


def scores(seed, rows=20_000):
    rng = np.random.default_rng(seed)
    margins = rng.normal(size=rows).round(2)
    return margins, (rng.random(rows) < expit(2.5 * margins - 0.8)).astype(np.int8)


@pytest.mark.parametrize("seed", range(3))
def test_metrics_and_thresholds(seed):
    margins, labels = scores(seed, 500)
    probabilities = expit(margins)
    precisions, recalls, cuts = metrics.precision_recall_curve(labels, probabilities)
    predicted = probabilities >= choose_threshold(probabilities, labels, None)
    figures = measure(labels, probabilities, predicted)
    assert figures["f1"] == pytest.approx(metrics.f1_score(labels, predicted))
    assert figures["f1"] == pytest.approx(np.max(2 * precisions * recalls / (precisions + recalls)))
    assert figures["log_loss"] == pytest.approx(metrics.log_loss(labels, probabilities))
    assert figures["auc"] == pytest.approx(metrics.roc_auc_score(labels, probabilities))
    assert figures["accuracy"] == metrics.accuracy_score(labels, probabilities >= 0.5)
    precise = probabilities >= choose_threshold(probabilities, labels, 0.9)
    assert (precise == (probabilities >= cuts[precisions[:-1] >= 0.9].min())).all()


def test_a_precision_out_of_reach_calls_nothing_a_duplicate():
    assert choose_threshold(np.array([0.2, 0.9]), np.array([1, 0]), 0.8) > 1


def test_calibration_is_logistic_regression_on_the_margin():
    margins, labels = scores(0)
    fitted, oracle = Calibration.fit(margins, labels), LogisticRegression(C=1e9).fit(margins[:, None], labels)
    assert [fitted.slope, fitted.intercept] == pytest.approx([oracle.coef_[0, 0], oracle.intercept_[0]], abs=0.02)


def test_a_prior_calibrates_rows_resampled_to_that_share_and_keeps_the_precision():
    (margins, labels), (new_margins, new_labels) = scores(1), scores(2, 100_000)
    calibration = Calibration.fit(margins, labels)
    part = Part(None, calibration, 0.5, margins, labels).adjusted(ScoreSettings(prior=0.17), precision=0.9)
    surplus = new_labels.mean() / (1 - new_labels.mean()) * 0.83 / 0.17
    kept = (new_labels == 0) | (np.random.default_rng(3).random(len(new_labels)) < 1 / surplus)
    plain, shifted = (line.probabilities(new_margins[kept]) for line in (calibration, part.calibration))
    before, after = (measure(new_labels[kept], p, p >= part.threshold) for p in (plain, shifted))
    assert after["calibration_error"] < 0.01 < 0.08 < before["calibration_error"]
    assert after["precision"] == pytest.approx(0.9, abs=0.02)


def test_few_rows_suffice_to_undo_a_known_class_weight():
    margins, labels = scores(4)
    weighted = 2.5 * margins - 0.8 + np.log(7)
    lines = [Calibration.fit(weighted[i : i + 50], labels[i : i + 50], -np.log(7)) for i in range(0, 2000, 50)]
    assert np.mean([line.probabilities(weighted).mean() for line in lines]) == pytest.approx(labels.mean(), abs=0.015)
