"""Scores candidate pairs: with a model's text part and reranker, or with no model from the cosine and the guards."""

from pathlib import Path

import numpy as np
import xxhash
from numpy.typing import NDArray

from qdup_spark.config import Config
from qdup_spark.config.text import TextSettings
from qdup_spark.errors import UserError
from qdup_spark.features.batch import Embeddings, PairBatch
from qdup_spark.features.featurizer import bounded_slices
from qdup_spark.features.sentence import embed
from qdup_spark.manifest import Manifest
from qdup_spark.matching.guards import GUARDS, guards
from qdup_spark.matching.vectors import SPELLED_DIMENSION, with_spelled
from qdup_spark.resources import DIGEST_FILE, Resource, Resources
from qdup_spark.serving.examples import Examples, Matrix
from qdup_spark.serving.model import Model
from qdup_spark.serving.parts import RERANK, TEXT
from qdup_spark.storage import temporary_folder
from qdup_spark.text.encoder import ENCODER
from qdup_spark.text.ragged import Floats

MODEL_FOLDER = "model"
RANKING, MERGING = "ranking_log_odds", "merging_log_odds"
EVIDENCE = (RANKING, MERGING, *GUARDS)
"""What is kept of a scored pair, so that labels and thresholds can change without scoring it again."""

# The curve is a logistic regression on Quora's training pairs. The guards weigh more than they would there,
# so that each of the four strong ones keeps even near-identical texts apart at the default threshold.
_SLOPE, _INTERCEPT = 2.1, -3.1
_GUARD_WEIGHTS = np.array([-2.2, -0.1, -1.8, -0.1, -1.8, -2.2])
_THRESHOLDS = {"precision": (0.75, 0.875), "recall": (0.3, 0.33)}  # Without a model, and with one.
SCORES_VERSION = 2
"""Raise it whenever this code changes a score, so that `--previous` scores its pairs again."""


class _Description(Manifest):
    FILE = "scorer.json"
    WHAT = "a whole index"

    text: TextSettings
    has_model: bool


class Scorer:
    def __init__(self, folder: Path) -> None:
        description = _Description.read(folder)
        self.config = Config(text=description.text)
        self.model = Model.load(folder / MODEL_FOLDER) if description.has_model else None
        self.resources = _encoder_of(self.model) or Resources.open(folder / "resources")
        """The encoder, if there is one."""

    @property
    def dimension(self) -> int:
        return self.resources[ENCODER].dimension if self.resources.folders else SPELLED_DIMENSION

    def threshold(self, favour: str) -> float:
        return _THRESHOLDS[favour][self.model is not None]

    def vectors(self, texts: list[str]) -> tuple[Embeddings, NDArray[np.bool_]]:
        """Each text's vector, and whether that is made of its spelling, for want of an embedding."""
        has_encoder = bool(self.resources.folders)
        embeddings = embed(self.resources[ENCODER], texts)[0] if has_encoder else np.zeros((len(texts), self.dimension))
        return with_spelled(embeddings.astype(np.int8), texts, self.config.text)

    def evidence(
        self, first: list[str], second: list[str], embeddings: tuple[Embeddings, Embeddings], cosines: Matrix
    ) -> Matrix:
        """A row of `EVIDENCE` per pair. In `embeddings`, a spelled vector is zeros."""
        plain = _SLOPE * cosine_scale(cosines) + _INTERCEPT
        if self.model is None:
            rows = bounded_slices(first, second)
            held: NDArray[np.floating] = np.vstack(
                [guards(PairBatch(first[part], second[part], self.config, Resources({}))) for part in rows]
            )
            ranking = merging = plain + held @ _GUARD_WEIGHTS
        else:
            judged = np.vstack([_judge(self.model, part) for part in self.model.examples(first, second, embeddings)])
            text, ranking, held = judged[:, 0], judged[:, 1], judged[:, 2:]
            if RERANK not in self.model.parts:  # The text part alone orders neighbours worse than the cosine does.
                ranking = (text + plain) / 2
            # A merge needs both to agree: one has seen subtle differences, the other what mere neighbours look like.
            merging = np.minimum(ranking, text) + held @ _GUARD_WEIGHTS
        return np.column_stack([ranking, merging, held]).astype(np.float32)


def cosine_scale(cosines: Matrix) -> Floats:
    """Stretches the top of the range, where the odds of a duplicate change fastest."""
    scaled: Floats = -np.log(1.05 - cosines.astype(np.float64))
    return scaled


def _encoder_of(model: Model | None) -> Resources | None:
    return model.resources.only([ENCODER.name]) if model and ENCODER.name in model.resources.folders else None


def _judge(model: Model, examples: Examples) -> Floats:
    examples, parts = model.stack.extend(examples), [model.parts[n] for n in (TEXT, RERANK) if n in model.parts]
    log_odds = [part.calibration.log_odds(part.predictor.margins(examples)) for part in parts]
    return np.column_stack([log_odds[0], log_odds[-1], guards(examples.batch)])


def build_scorer(model: Model | None, config: Config) -> Path:
    """A folder for `SCORER`. Under one `SCORES_VERSION`, its digest is the same whenever its scores would be."""
    if model and not model.manifest.typical:
        raise UserError("This model has no text features, so it cannot judge the pairs of a corpus.")
    assert ENCODER.fetch
    is_fetched = "sentence" in config.families and not _encoder_of(model)
    encoder = Resources({ENCODER.name: ENCODER.fetch(config)} if is_fetched else {})
    text = model.manifest.definition.config().text if model else config.text
    folder, identity = temporary_folder(), xxhash.xxh3_128(repr((text, encoder.digests)).encode())
    _Description(text=text, has_model=model is not None).write(folder)
    encoder.save(folder / "resources")
    if model:
        model.write(folder / MODEL_FOLDER)
        parts = [part for name, part in sorted(model.parts.items()) if name in (TEXT, RERANK)]
        identity.update(repr((model.resources.digests, [part.calibration for part in parts])).encode())
        for predictor in [*model.stack.predictors, *(part.predictor for part in parts)]:
            for _, array in sorted(predictor.arrays.items()):
                identity.update(array.tobytes())
    (folder / DIGEST_FILE).write_text(identity.hexdigest())
    return folder


SCORER = Resource("scorer", Scorer)
