import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import metrics
from sklearn.calibration import calibration_curve

from qdup_spark.features.definition import Definition
from qdup_spark.report.charts import Axis, Chart, Series
from qdup_spark.report.figures import Predictions
from qdup_spark.report.page import render_report
from qdup_spark.report.profile import DEGREE_BINS, LENGTH_BINS, Distribution, InputProfile, Profile
from qdup_spark.serving.model import ModelManifest, SplitPlan
from qdup_spark.training.evaluation import Evaluation

PARTS = ("text", "graph", "graph_alone")
MANIFEST = ModelManifest.model_construct(
    kind="xgboost",
    definition=Definition(families={}, settings={}, digests={}),
    settings={"split.kind": "random"},
    split=SplitPlan(seed=0, test_from=0, test_share=0.1, validation_share=0.1, folds=4),
    precision=None,
)


class Page(HTMLParser):
    def __init__(self, html: str) -> None:
        super().__init__()
        self.tags: set[str] = set()
        self.attributes: set[str] = set()
        self.texts: list[str] = []
        self.feed(html)
        self.text = " ".join(" ".join(self.texts).split())

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attrs}

    def handle_data(self, data: str) -> None:
        self.texts.append(data)


def evaluation_of(rows: int = 500, parts: tuple[str, ...] = PARTS, feature: str = "overlap") -> Evaluation:
    random = np.random.default_rng(0)
    margins = random.normal(-0.5, 2, rows)
    held_out = pd.DataFrame({"is_duplicate": (random.random(rows) < expit(margins)).astype(int), feature: margins})
    held_out = held_out.assign(pair_key=range(rows), question2="other", count=random.poisson(2, rows))
    held_out["question1"] = [f"secret {row}?" for row in range(rows)]
    for noise, part in enumerate(parts):
        probabilities = expit(margins + random.normal(0, noise / 4, rows))
        held_out[f"probability_{part}"], held_out[f"predicted_{part}"] = probabilities, probabilities >= 0.4
    return Evaluation(
        held_out=held_out,
        parts=parts,
        thresholds=dict.fromkeys(parts, 0.4),
        importance={part: {feature: 0.625, "count": 0.375} for part in parts},
        families={"token": (feature, "count")},
        curves={part: {"training": [0.6, 0.4, 0.3], "validation": [0.6, 0.5, 0.45]} for part in parts},
        sizes={"train": 4000, "validation": 400, "test": rows},
    )


def render(evaluation: Evaluation, name: str = "train.csv", quote_questions: bool = True) -> str:
    counts = {key: 1234 for key, field in Profile.model_fields.items() if field.annotation is int}
    profile = Profile(
        inputs=[InputProfile(name=name, pairs=5000, labelled=4900, duplicates=1960)],
        lengths=Distribution.of({30: 5}, LENGTH_BINS),
        degrees=Distribution.of({}, DEGREE_BINS),
        **counts,
    )
    return render_report(evaluation, profile, MANIFEST, {"load": 1.5}, quote_questions)


def test_shows_the_right_figures_and_the_worst_mistakes() -> None:
    evaluation = evaluation_of()
    html, rows = render(evaluation), evaluation.held_out
    text, labels = Page(html).text, rows["is_duplicate"]
    assert html == render(evaluation)
    assert "train.csv 5,000 4,900 40.0%" in text
    assert f"Text only {metrics.log_loss(labels, rows['probability_text']):.3f} log loss" in text
    assert f"With graph {metrics.log_loss(labels, rows['probability_graph']):.3f} log loss" in text
    assert f"It gets a log loss of {metrics.log_loss(labels, rows['probability_graph_alone']):.3f}" in text
    assert "The sampling gives labels away." in text
    apart, merged, missed, found = metrics.confusion_matrix(labels, rows["predicted_text"]).ravel()
    assert f"{found} found {missed} missed Different {merged} falsely merged {apart} kept apart" in text
    strict = rows["probability_text"] >= 0.7
    assert f"0.70 {metrics.precision_score(labels, strict):.1%} {metrics.recall_score(labels, strict):.1%}" in text
    assert "By feature overlap 62.5% count 37.5% By family token 100.0%" in text
    by_probability = rows.sort_values("probability_text")
    worst = [
        *by_probability.query("is_duplicate == 0").index[:-7:-1],
        *by_probability.query("is_duplicate == 1").index[:6],
    ]
    assert list(map(int, re.findall(r"secret (\d+)", text))) == worst


def test_curves_and_intervals_agree_with_outside_ones() -> None:
    rows = evaluation_of(2000).held_out
    predictions, labels, probabilities = Predictions.of(rows, "text"), rows["is_duplicate"], rows["probability_text"]
    precision, recall, _ = metrics.precision_recall_curve(labels, probabilities)
    drawn = set(zip(*predictions.precision_recall(), strict=True))
    assert len(drawn) == 200 and drawn <= set(zip(recall, precision, strict=True))
    assert np.allclose(predictions.calibration()[::-1], calibration_curve(labels, probabilities, n_bins=10))
    accuracy = metrics.accuracy_score(labels, probabilities >= 0.5)
    margin = 1.96 * np.sqrt(accuracy * (1 - accuracy) / len(rows))
    assert predictions.intervals(0)["accuracy"] == pytest.approx((accuracy - margin, accuracy + margin), abs=margin / 4)


def test_charts_put_values_at_their_ticks() -> None:
    series = Series("text", [0, 0.4], [1, 0.2])
    chart = Chart("", Axis(0, 1, "x", percent=True), Axis(0, 1, "y"), [series])
    across, down = ({label: place for place, label in ticks} for ticks in (chart.x_ticks, chart.y_ticks))
    assert chart.points(series) == [(across["0%"], down["1"]), (across["40%"], down["0.2"])]
    assert down["1"] < down["0"]


@pytest.mark.parametrize("text", ['"></p><script>x()</script><img src=a onerror=b>{{7*7}}&lt;', "כיצד؟ كيف 如何重置？"])
def test_users_text_stays_text(text: str) -> None:
    evaluation = evaluation_of(feature=f"column {text}")
    evaluation.held_out["question2"] = f"question {text}"
    page, plain = Page(render(evaluation, f"input {text}")), Page(render(evaluation_of()))
    assert all(f"{kind} {text}" in page.texts for kind in ("column", "question", "input"))
    assert (page.tags, page.attributes) == (plain.tags, plain.attributes)
    assert not page.tags & {"script", "link", "img"} and "src" not in page.attributes


def test_can_quote_no_question() -> None:
    assert "secret" not in render(evaluation_of(), quote_questions=False)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("rows", "columns"),
    [
        (1, {}),
        (10, {"is_duplicate": 0}),
        (10, {"is_duplicate": 1}),
        (50, {"overlap": np.nan, "count": 0.25}),
        (50, {"probability_text": 0.3, "predicted_text": False}),
    ],
)
def test_degenerate_rows(rows: int, columns: dict[str, float]) -> None:
    evaluation = evaluation_of(rows)
    html = render(evaluation.model_copy(update={"held_out": evaluation.held_out.assign(**columns)}))
    assert 'class="warning"' in html
    assert not re.search(r"\b(nan|inf)\b|-0\.000", html)


def test_the_prior_learner_with_no_graph() -> None:
    bare = evaluation_of(parts=("text",)).model_copy(update={"importance": {"text": {}}, "curves": {"text": {}}})
    text = Page(render(bare)).text
    assert "gives no feature any weight" in text
    assert "With graph" not in text and "Graph alone" not in text
