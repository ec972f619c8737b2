import numpy as np
import pytest
from scipy.special import expit

from qdup_spark import Config, load_config
from qdup_spark.features.sentence import unit_length
from qdup_spark.matching.adjustment import Adjustment
from qdup_spark.matching.guards import GUARDS
from qdup_spark.matching.scorer import Scorer, build_scorer
from qdup_spark.matching.vectors import cosines
from qdup_spark.resources import digest

CRASH = "crashes whenever I open a large file from the shared drive on my work laptop."


@pytest.fixture(scope="module")
def scorer():
    return Scorer(build_scorer(None, Config()))


def judge(scorer, first, second):
    vectors, spelled = scorer.vectors([first, second])
    cosine, real = cosines(vectors[:1], vectors, np.array([[1]]))[0], vectors * ~spelled[:, None]
    evidence = scorer.evidence([first], [second], (real[:1], real[1:]), cosine)
    return Adjustment().apply(evidence, cosine)[1][0], {
        name for name, v in zip(GUARDS, evidence[0, 2:], strict=True) if v
    }


@pytest.mark.parametrize(
    ("first", "second", "guard"),
    [
        ("Why was invoice 20931 charged twice?", "Why was invoice 20932 charged twice?", "other_number"),
        ("How do I add a signature in Outlook?", "How do I add a signature in Gmail?", "other_name"),
        ("Why does my iPhone keep restarting?", "Why does my iPad keep restarting?", "other_name"),
        (f"Outlook {CRASH}", f"Excel {CRASH}", "other_name"),
        (f"Since Monday. Outlook {CRASH}", f"Since Monday, Excel {CRASH}", "other_name"),
        (f"Android: the app {CRASH}", f"Windows: the app {CRASH}", "other_name"),
        ("Why can I see the shared folder on my laptop?", "Why can't I see the shared folder on my laptop?", "negated"),
        ("How do I turn on two-factor authentication?", "How do I turn off two-factor authentication?", "opposite"),
    ],
)
def test_a_guard_keeps_near_identical_texts_apart(scorer, first, second, guard):
    probability, held = judge(scorer, first, second)
    assert held == {guard}
    assert probability < scorer.threshold("precision")
    assert judge(scorer, second, first) == (probability, held)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("How do I reset my password?", "How can I reset my password"),
        ("Is the limit 1,000 rows in Excel?", "is the limit 1000 rows in excel"),
        ("Reset my password for the staff portal", "Change my password for the staff portal"),
        ("Getting an error when I save the report", "Seeing an error when I save the report"),
        ("Why can't I log in?", "Why can I not log in?"),
        ("我怎样才能重置我的账户密码", "我怎样才能重置我的账户密码呢"),
    ],
)
def test_rewordings_match(scorer, first, second):
    probability, held = judge(scorer, first, second)
    assert (probability >= scorer.threshold("precision"), held) == (True, set())


def test_an_opening_noun_is_no_name_in_a_looser_rewording(scorer):
    assert (
        "other_name" not in judge(scorer, "Memory and disk space differ how?", "What sets RAM apart from storage?")[1]
    )


def test_a_name_needs_a_capital_in_any_alphabet(scorer):
    assert judge(scorer, "Почему опять шумит принтер", "Почему снова шумит принтер")[1] == set()
    assert judge(scorer, "Почему шумит Киев", "Почему шумит Минск")[1] == {"other_name"}


def test_texts_that_the_encoder_cannot_read_do_not_all_look_alike(scorer):
    assert scorer.vectors(["怎样重置密码", "How do I reset it?"])[1].tolist() == [True, False]
    assert judge(scorer, "怎样重置账户密码", "快递什么时候能够送达")[0] < 0.1


def test_offline_it_goes_by_spelling_alone():
    offline = Scorer(build_scorer(None, load_config("offline")))
    assert not offline.resources.folders
    assert judge(offline, "How do I reset my password?", "how do I reset my password")[0] > 0.9
    assert judge(offline, "How do I reset my password?", "How do I cancel an order?")[0] < 0.1


def test_cosines_are_those_of_numpy():
    rng = np.random.default_rng(0)
    vectors, rows = rng.integers(-127, 128, (50, 384)).astype(np.int8), rng.integers(50, size=(50, 7))
    expected = np.take_along_axis(unit_length(vectors) @ unit_length(vectors).T, rows, 1)
    assert cosines(vectors, vectors, rows) == pytest.approx(expected, abs=1e-5)


def test_labels_move_the_scores_towards_them_and_no_labels_move_nothing():
    rng = np.random.default_rng(0)
    evidence, cosine = np.zeros((200, 2 + len(GUARDS)), np.float32), np.full(200, 0.85, np.float32)
    evidence[:, :2] = rng.normal(size=(200, 1))
    labels = (rng.random(200) < expit(evidence[:, 1] + 1.5)).astype(int)
    assert Adjustment.fit(evidence, cosine, labels).weights[0] == pytest.approx(1.5, abs=0.4)
    assert Adjustment.fit(evidence[:0], cosine[:0], labels[:0]) == Adjustment()


def test_a_scorer_is_known_by_what_it_would_answer(run):
    same, again, none = (
        digest(build_scorer(model, Config())) for model in (run.trained.model, run.trained.model, None)
    )
    assert same == again != none
