from collections import Counter

import pytest

from qdup_spark.matching.boilerplate import Boilerplate, Level, opening, segments

FOOTER = "This message is confidential and meant for the addressee only. If it reached you by mistake, delete it."
TOPICS = [f"The {thing} is {fault}." for thing in "printer router laptop phone app".split() for fault in "abcdefgh"]


def stripped(texts, titled=False):
    cut = [segments(text, titled)[0] for text in texts]
    counts = Counter(key for key, _ in {(part.key(), opening(found, titled)) for found in cut for part in found})
    keys = {level: [key for key, n in counts.items() if Level.of(n, len(texts)) == level] for level in Level}
    return list(map(Boilerplate(keys=keys, titled=titled).strip, texts))


@pytest.mark.parametrize(
    "form",
    [
        "{}\n" + FOOTER,
        "{} " + FOOTER,
        "Hi team,\n\n{}\n\nKind regards,\nJo Bloggs\nHead of Things\n+1 555 0100",
        "Hello, {}\n-- \nJo",
        "{} Thanks, Jo",
        "{}\r\n\r\nSent from my iPhone",
        "<p>{}</p><p>Acme Ltd, 1 High Street<br>Registered in Wales</p>",
        "Describe the problem: {}\nPriority: normal",
        "### What happened\n{}\n### Version\nlatest",
        "CAUTION: This email came from outside the company, so do not open links that you do not trust.\n{}",
    ],
)
def test_only_what_the_writer_says_is_left(form):
    assert stripped([form.format(topic) for topic in TOPICS]) == TOPICS


def test_the_prompts_of_a_form_go_and_an_unfilled_form_is_empty():
    form = "What went wrong?\n{}\nWhat have you tried?\n{}"
    texts = [form.format(topic, f"Plan {n}.") for n, topic in enumerate(TOPICS)]
    assert stripped(texts) == [f"{topic} Plan {n}." for n, topic in enumerate(TOPICS)]
    assert stripped([f"Problem: {topic}\nSteps:" for topic in [*TOPICS, ""]])[-1] == ""


def test_one_persons_signature_goes_though_few_texts_have_it():
    texts = [topic + "\nJo Bloggs\nAcme Ltd" * (n < 3) for n, topic in enumerate(TOPICS)]
    assert stripped(texts) == TOPICS


def test_a_complaint_that_is_sent_again_and_again_is_no_signature():
    bodies = ["I was charged twice. Please refund me.", "I cannot log in. The reset link fails."]
    texts = [f"Ticket {n}\nI have a problem. {body}" for n in range(8) for body in bodies]
    assert stripped(texts, titled=True) == texts


def test_a_title_keeps_its_own_line():
    texts = [f"Ticket {n}\nHi team,\n{topic}\n{FOOTER}" for n, topic in enumerate(TOPICS)]
    assert stripped(texts, titled=True) == [f"Ticket {n}\n{topic}" for n, topic in enumerate(TOPICS)]


def test_a_label_that_is_the_difference_stays():
    texts = [f"{system}: {topic}" for system in ("Android", "iOS") for topic in TOPICS[:8]] + TOPICS
    assert stripped(texts) == texts


@pytest.mark.parametrize("asked", ["How do I reset my password?", "I cannot log in."])
def test_what_everyone_asks_stays(asked):
    texts = [f"{asked} It began {n} days ago.\n{FOOTER}" for n in range(20)]
    assert stripped(texts) == [f"{asked} It began {n} days ago." for n in range(20)]
    assert all(asked in text for text in stripped([f"Subject {n}\n{asked}" for n in range(20)], titled=True))


@pytest.mark.parametrize(
    "text",
    [
        "Best laptop for students",
        "Hello world in C++ fails, why?",
        "It broke. Thanks. Also the screen flickers.",
        "My app crashed.\nThanks\nHow do I get my data back?",
        "Thanks",
        "Hi printer is broken",
        "Hello World in Python, how to write?",
        "Stack trace\n________\nKeyError foo",
        "It broke.\nThanks, but still broken",
        "Sent from my account by someone else and I want it stopped",
        "如何重置密码？",
        "👍",
    ],
)
def test_a_text_with_nothing_fixed_is_untouched(text):
    assert stripped([text, *TOPICS])[0] == text


@pytest.mark.parametrize("text", ["", " \n", "-", "???", "<p></p>", "Hi,"])
def test_a_text_that_says_nothing_is_empty(text):
    assert Boilerplate().strip(text) == ""
