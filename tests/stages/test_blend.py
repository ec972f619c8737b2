from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyspark.sql import SparkSession
from scipy.special import expit
from scipy.stats import gmean
from sklearn.metrics import log_loss

from qdup_spark.cli import blend as command
from qdup_spark.config import Config
from qdup_spark.errors import UserError
from qdup_spark.serving.model import SplitPlan
from qdup_spark.stages.blend import never_trained_on
from qdup_spark.stages.featurize import read
from qdup_spark.training.blending import Blend
from qdup_spark.training.splits import with_splits

Run = Callable[..., pd.DataFrame]


def opinions(rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The true probabilities beside noise, and labels that are drawn from them."""
    random = np.random.default_rng(seed)
    truth = expit(random.normal(-1, 2, rows))
    return np.column_stack([truth, random.random(rows)]), (random.random(rows) < truth).astype(int)


def test_the_three_means() -> None:
    members = np.array([[0.1, 0.9], [0.4, 0.2], [0.4, 0.5], [1.0, 0.3]])
    ranks = (pd.DataFrame(members).rank() - 0.5) / 4
    assert Blend.of("mean", 2, [3, 1]).values(members) == pytest.approx(np.average(members, 1, [3, 1]))
    assert Blend.of("geometric", 2, [3, 1]).values(members) == pytest.approx(gmean(members, 1, weights=[3, 1]))
    ranked = Blend.of("rank", 2, [3, 1]).ranked_among(members)
    assert ranked.values(members) == pytest.approx(np.average(ranks, 1, [3, 1]))
    assert not ranked.gives_probabilities


@pytest.mark.parametrize("method", ["mean", "geometric", "rank"])
def test_a_fitted_blend_ignores_noise_and_is_calibrated_on_new_rows(method: str) -> None:
    members, labels = opinions(5000, seed=0)
    fitted = Blend.of(method, 2).ranked_among(members).with_fitted_weights(members, labels)
    assert fitted.weights[0] > 0.95
    new, new_labels = opinions(20_000, seed=1)
    blended = fitted.calibrated(members, labels).values(new)
    assert log_loss(new_labels, blended) == pytest.approx(log_loss(new_labels, new[:, 0]), abs=0.005)
    rare = (new_labels == 0) | (np.arange(len(new)) % 4 == 0)
    share = new_labels[rare].mean()
    assert fitted.calibrated(members, labels, prior=share).values(new[rare]).mean() == pytest.approx(share, abs=0.01)


@pytest.mark.parametrize("weights", [[1], [1, -1], [0, 0], [1, float("nan")]])
def test_refuses_bad_weights(weights: list[float]) -> None:
    with pytest.raises(UserError, match=r"[Ww]eights"):
        Blend.of("mean", 2, weights)


@pytest.fixture
def run(spark: SparkSession, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Run:
    """Runs the command on the texts of a.csv and b.csv."""
    monkeypatch.chdir(tmp_path)

    def run(a: str, b: str, **options: object) -> pd.DataFrame:
        Path("a.csv").write_text(a)
        Path("b.csv").write_text(b)
        given = dict.fromkeys(["model", "input", "fit", "weights", "unseen", "verbose"])
        given |= {"predictions": ["a.csv", "b.csv"], "method": "mean", "output": "out.csv"} | options
        command.run(Namespace(**given), Config())
        return pd.read_csv("out.csv", dtype={"test_id": str})

    return run


def test_submissions_are_matched_by_id_and_stay_submissions(run: Run) -> None:
    rows = run("test_id,is_duplicate\n9,0.25\n007,1\n", "test_id,is_duplicate\n007,0\n9,0.75\n", weights="3,1")
    assert rows.to_dict("list") == {"test_id": ["9", "007"], "is_duplicate": [0.375, 0.75]}


def test_an_uncalibrated_rank_mean_is_not_called_a_probability(run: Run) -> None:
    header = "a.b,source_row,probability,predicted,model_part\n"
    rows = run(
        header + "x,5,0.2,0,text\ny,5,0.3,0,text\n", header + "x,5,0.8,1,graph\ny,5,0.9,1,graph\n", method="rank"
    )
    assert rows.to_dict("list") == {"a.b": ["x", "y"], "source_row": [5, 5], "rank_score": [0.25, 0.75]}


def test_fits_on_labelled_predictions(run: Run, capsys: pytest.CaptureFixture[str]) -> None:
    members, labels = opinions(2000, seed=0)
    for name, member in zip(("fit_a.csv", "fit_b.csv"), members.T, strict=True):
        pd.DataFrame({"q1": "x", "q2": "y", "label": labels, "probability": member}).to_csv(name, index=False)
    a, b = "id,probability\n1,0.1\n2,0.8\n", "id,probability\n1,0.9\n2,0.1\n"
    rows = run(a, b, method="rank", fit=["fit_a.csv", "fit_b.csv"])
    assert rows["probability"].tolist() == pytest.approx([0.1, 0.8], abs=0.06)
    assert rows["predicted"].tolist() == [0, 1]
    assert f"{log_loss(labels, members[:, 1]):.4f}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("id,q,probability\n1,x,0.5\n", "b.csv lacks id '2'"),
        ("id,q,probability\n1,x,0.5\n2,y,0.5\n2,y,0.5\n", "b.csv repeats id '2'"),
        ("q,probability\ny,0.5\nx,0.5\n", "pair in row 1 differs"),
        ("id,q,probability\n1,x,0.5\n2,y,nan\n", "b.csv, id '2': the probability is not a number"),
        ("id,q,is_duplicate\n1,x,1\n2,y,0\n", "b.csv holds no predictions"),
    ],
)
def test_refuses_other_rows(run: Run, other: str, message: str) -> None:
    with pytest.raises(UserError, match=message):
        run("id,q,probability\n1,x,0.5\n2,y,0.5\n", other)
    assert not Path("out.csv").exists()


def test_leaves_out_what_any_model_was_trained_on(spark: SparkSession) -> None:
    frame = spark.range(200).selectExpr("id AS split", "id AS question1", "'y' AS question2", "id % 2 AS is_duplicate")
    rows = read(frame, Config()).rows
    plans = [SplitPlan(seed=seed, test_from=0, test_share=0.4, validation_share=0.1, folds=2) for seed in (1, 2)]
    trained = {row.question1 for plan in plans for row in with_splits(rows, plan).collect() if row.split == "train"}
    kept = {row.split for row in never_trained_on(rows, plans).collect()}
    assert kept == set(range(200)) - set(map(int, trained)) != set()
    with pytest.raises(UserError, match="--unseen"):
        never_trained_on(rows, [plans[0].model_copy(update={"by_component": True})])
