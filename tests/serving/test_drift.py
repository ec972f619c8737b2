import numpy as np
import pytest

from qdup_spark.serving.drift import FEWEST_ROWS, Histogram, measure_drift

NAMES = [f"f{index}" for index in range(120)]


def population(rng, rows):
    """Continuous, counted, rarely set and partly undefined features, as the families give."""
    shape = (rows, len(NAMES) // 4)
    gaps = np.where(rng.random(shape) < 0.1, np.nan, rng.random(shape))
    return np.hstack([rng.normal(size=shape), rng.poisson(2, shape), rng.random(shape) < 0.02, gaps]).astype(np.float32)


def histograms(values):
    described = {name: Histogram.of(column) for name, column in zip(NAMES, values.T, strict=True)}
    return {name: Histogram.model_validate_json(found.model_dump_json()) for name, found in described.items()}


@pytest.mark.parametrize(("trained", "scored"), [(50, 50), (50, 5000), (600, 80), (5000, 50), (5000, 5000)])
def test_the_same_population_raises_no_alarm_at_any_size(trained, scored):
    rng = np.random.default_rng(0)
    for _ in range(10):
        assert measure_drift(histograms(population(rng, trained)), population(rng, scored)).drifted == ()


def test_each_kind_of_shift_is_named_and_the_worst_comes_first():
    rng = np.random.default_rng(1)
    before, after = population(rng, 5000), population(rng, 1000)
    before[:, 1:3] = 1
    after[:, 0] += 1
    after[:, 1], after[:, 2] = np.where(rng.random(1000) < 0.1, [[0], [2]], 1)
    after[:500, 3] = np.nan
    after[:, 4] += 100
    drift = measure_drift(histograms(before), after)
    assert (drift.rows, drift.drifted[0], sorted(drift.drifted)) == (1000, "f4", NAMES[:5])
    assert list(drift.psi.values()) == sorted(drift.psi.values(), reverse=True)


def test_the_index_is_the_textbook_one():
    training = {"flag": Histogram(edges=(0,), counts=(80_000, 20_000, 0))}
    drift = measure_drift(training, np.repeat(np.float32([0, 1]), 50_000)[:, None])
    assert drift.psi["flag"] == pytest.approx(-0.3 * np.log(0.5 / 0.8) + 0.3 * np.log(0.5 / 0.2), abs=1e-4)


def test_too_few_rows_or_no_feature_give_no_verdict():
    values = population(np.random.default_rng(2), 500)
    assert measure_drift(histograms(values), values[: FEWEST_ROWS - 1] + 100) is None
    assert measure_drift({}, values[:, :0]) is None
    undefined = np.full((100, 1), np.nan, np.float32)
    assert measure_drift({"never": Histogram.of(undefined[:, 0])}, undefined).psi == {"never": 0}
