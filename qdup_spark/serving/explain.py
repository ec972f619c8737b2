"""Which features decided a pair: Shapley values of the text part's log odds, through the whole stack."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import logit

from qdup_spark.config.training import ScoreSettings
from qdup_spark.features.batch import PairBatch
from qdup_spark.serving.examples import Examples
from qdup_spark.serving.model import Model, load_model
from qdup_spark.serving.parts import TEXT

WORDING = "(wording)"
_ORDERS = 8


@dataclass(frozen=True)
class Reason:
    feature: str
    value: float
    typical: float
    effect: float
    """On the log odds of a duplicate."""


@dataclass(frozen=True)
class Explanation:
    probability: float
    base_rate: float
    reasons: list[Reason]
    """Strongest first. Their effects add up to the step from the base rate's log odds to the probability's.

    `WORDING` is what remains with every feature at its typical value: the embeddings and terms that the net reads.
    """


def explain(model: Model | str | Path, first: str, second: str) -> Explanation:
    """Moves the features from typical to actual one at a time, in random orders, and averages each one's step."""
    model = load_model(model)
    part, columns = model.part(TEXT, ScoreSettings()), list(model.manifest.typical)
    (pair,) = model.examples([first], [second])
    actual, typical = pair.dense(columns)[0], np.array(list(model.manifest.typical.values()), np.float32)
    orders = np.random.default_rng(0).permuted(np.tile(np.arange(len(columns)), (_ORDERS, 1)), axis=1)
    turns = np.vstack([orders, len(columns) - 1 - orders])  # When each feature moves; every order also reversed.
    is_moved = turns[:, None, :] < np.arange(len(columns) + 1)[None, :, None]
    count = is_moved.shape[0] * is_moved.shape[1]
    values, batch = np.where(is_moved, actual, typical).reshape(count, len(columns)), pair.batch
    embeddings = batch.embeddings and (batch.embeddings[0].repeat(count, 0), batch.embeddings[1].repeat(count, 0))
    # The learners' terms and vectors are repeated for each row, so a pasted log is cut.
    texts = ([text[: 5 * batch.config.text.prefix_characters]] * count for text in (first, second))
    copies = PairBatch(next(texts), next(texts), batch.config, batch.resources, embeddings)
    log_odds = logit(part.probabilities(model.stack.extend(Examples(values, columns, copies))).clip(1e-12, 1 - 1e-12))
    steps = np.diff(log_odds.reshape(len(turns), -1), axis=1)
    effects = np.take_along_axis(steps, turns, axis=1).mean(axis=0)
    probability, base_rate = (
        float(part.probabilities(model.stack.extend(pair))[0]),
        float(part.validation_labels.mean()),
    )
    reasons = [Reason(name, *map(float, rest)) for name, *rest in zip(columns, actual, typical, effects, strict=True)]
    remainder = logit(np.clip(probability, 1e-12, 1 - 1e-12)) - logit(base_rate) - effects.sum()
    reasons.append(Reason(WORDING, np.nan, np.nan, float(remainder)))
    return Explanation(probability, base_rate, sorted(reasons, key=lambda reason: -abs(reason.effect)))
