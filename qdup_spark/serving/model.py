"""The saved model. It scores raw text with no JVM and no network."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from qdup_spark.config import load_config
from qdup_spark.config.training import ScoreSettings
from qdup_spark.errors import UserError
from qdup_spark.features.batch import Embeddings
from qdup_spark.features.definition import Definition
from qdup_spark.features.featurizer import Featurizer, bounded_slices
from qdup_spark.features.sentence import embed
from qdup_spark.manifest import Manifest, Record
from qdup_spark.resources import Resources
from qdup_spark.schema import PREDICTED, PROBABILITY, QUESTION1, QUESTION2
from qdup_spark.serving.decision import Calibration
from qdup_spark.serving.drift import Histogram
from qdup_spark.serving.examples import Examples
from qdup_spark.serving.parts import TEXT, Part, Stack
from qdup_spark.serving.predictors import load_predictor
from qdup_spark.serving.predictors.base import Arrays
from qdup_spark.storage import Location, is_remote, local_copy
from qdup_spark.text.encoder import ENCODER
from qdup_spark.text.ragged import Ints

KIND = "model"
RESOURCES = "resources"
MAX_CHARACTERS = 2_000_000
_SEEN = "seen.safetensors"


class SplitPlan(Record):
    """Enough to put each pair of the training table on its side again."""

    seed: int
    test_from: float
    test_share: float
    validation_share: float
    folds: int
    by_component: bool = False
    large_components: tuple[int, ...] = ()
    """Always trained on, as one of them would fill the held-out side alone."""


class GraphRecord(Record):
    """The graph that the graph part was trained in."""

    fingerprint: str
    tied_share: float
    """The share of training pairs that have a question in common with another labelled pair."""


class ModelManifest(Manifest):
    FILE = "model.json"
    WHAT = "a model. Make one with `qdup train`"

    kind: str
    definition: Definition
    settings: dict[str, Any]
    """Those of training, by dotted name."""
    split: SplitPlan
    graph: GraphRecord | None
    precision: float | None
    """What the threshold was chosen for; None for the best F1."""
    typical: dict[str, float]
    """The median of each text feature, which explanations start from."""
    question_columns: tuple[str, str]
    """What the first labelled input's questions were read from, as options would name it."""
    metrics: dict[str, float]
    histograms: dict[str, Histogram]
    """Of each text feature over the labelled pairs, which drift is measured against."""


class _PartRecord(Record):
    calibration: Calibration
    threshold: float


class _Layout(Manifest):
    FILE = "predictors/layout.json"
    WHAT = "a whole model"

    stack: dict[str, int]
    nets: tuple[str, ...] = ()
    parts: dict[str, _PartRecord]


@dataclass(frozen=True)
class Model:
    manifest: ModelManifest
    resources: Resources
    stack: Stack
    parts: dict[str, Part]
    """The text part, and any graph part and reranker."""
    seen: Ints
    """The bitmap of the pairs that it has learnt from, which `training.seen` writes and reads."""

    @classmethod
    def load(cls, folder: Path) -> "Model":
        manifest, layout, files = ModelManifest.read(folder), _Layout.read(folder), folder / "predictors"
        manifest.definition.require_current(f"The model {folder}")
        try:
            stack = {
                name: [load_predictor(files / f"{name}-{fold}.safetensors") for fold in range(folds)]
                for name, folds in layout.stack.items()
            }
            nets = {name: load_predictor(files / f"{name}.safetensors") for name in layout.nets}
            parts = {}
            for name, record in layout.parts.items():
                predictor, rows = (
                    load_predictor(files / f"{name}.safetensors"),
                    load_file(files / f"{name}-validation.safetensors"),
                )
                parts[name] = Part(predictor, record.calibration, record.threshold, rows["margins"], rows["labels"])
            seen = load_file(files / _SEEN)["bitmap"]
            resources = Resources({name: folder / RESOURCES / name for name in manifest.definition.digests})
        except (OSError, SafetensorError) as error:
            raise UserError(f"The model {folder} is not whole: {error}. Copy all of its folder.") from None
        return cls(manifest, resources, Stack(stack, nets), parts, seen)

    def write(self, folder: Path) -> None:
        """Fills an empty folder."""
        self.manifest.write(folder)
        self.resources.save(folder / RESOURCES)
        _Layout(
            stack={name: len(folds) for name, folds in self.stack.learners.items()},
            nets=tuple(self.stack.nets),
            parts={
                name: _PartRecord(calibration=p.calibration, threshold=p.threshold) for name, p in self.parts.items()
            },
        ).write(folder)
        files = folder / "predictors"
        (files / _SEEN).write_bytes(save({"bitmap": self.seen}))
        for name, folds in self.stack.learners.items():
            for fold, predictor in enumerate(folds):
                predictor.save(files / f"{name}-{fold}.safetensors")
        for name, net in self.stack.nets.items():
            net.save(files / f"{name}.safetensors")
        for name, part in self.parts.items():
            part.predictor.save(files / f"{name}.safetensors")
            rows: Arrays = {"margins": part.validation_margins, "labels": part.validation_labels}
            (files / f"{name}-validation.safetensors").write_bytes(save(rows))

    def part(self, name: str, settings: ScoreSettings) -> Part:
        if name == TEXT and not self.manifest.typical:
            raise UserError("This model has no text features, so it can score only the graph that it was trained in.")
        return self.parts[name].adjusted(settings, self.manifest.precision)

    def predict(self, pairs: pd.DataFrame, prior: float | None = None, threshold: float | None = None) -> pd.DataFrame:
        """The text part's `probability` and `predicted` for each row's `question1` and `question2`."""
        if missing := [name for name in (QUESTION1, QUESTION2) if name not in pairs.columns]:
            read_from = " and ".join(self.manifest.question_columns)
            raise UserError(
                f"The pairs lack the column {missing[0]}. Training read the two questions from {read_from}; "
                "several columns are joined by a space."
            )
        given = {f"score.{k}": value for k, value in (("prior", prior), ("threshold", threshold)) if value is not None}
        part = self.part(TEXT, load_config(overrides=given).score if given else ScoreSettings())
        batches = self.examples(_texts(pairs[QUESTION1]), _texts(pairs[QUESTION2]))
        probabilities = np.concatenate([[], *(part.probabilities(self.stack.extend(batch)) for batch in batches)])
        decisions = (probabilities >= part.threshold).astype(np.int32)
        return pd.DataFrame({PROBABILITY: probabilities, PREDICTED: decisions}, index=pairs.index)

    def examples(
        self, first: list[str], second: list[str], known: tuple[Embeddings, Embeddings] | None = None
    ) -> Iterator[Examples]:
        """The text features of raw pairs, a batch at a time. Their embeddings may be `known` already."""
        for rows in bounded_slices(first, second):
            sides, embeddings = (first[rows], second[rows]), known and (known[0][rows], known[1][rows])
            if not known and ENCODER.name in self.resources.folders:
                places = {text: place for place, text in enumerate(dict.fromkeys(sides[0] + sides[1]))}
                encoded, _ = embed(self.resources[ENCODER], list(places))
                embeddings = encoded[[places[text] for text in sides[0]]], encoded[[places[text] for text in sides[1]]]
            for _, batch in self._featurizer.batches(*sides, embeddings):
                yield Examples(self._featurizer.compute(batch), self._featurizer.columns, batch)

    @cached_property
    def _featurizer(self) -> Featurizer:
        return Featurizer(self.manifest.definition.config(), self.resources)


def _texts(values: Iterable[object]) -> list[str]:
    texts = [value if isinstance(value, str) else "" if pd.isna(value) else str(value) for value in values]  # type: ignore[call-overload]
    check_length(texts)
    return texts


def check_length(texts: list[str]) -> None:
    if max(map(len, texts), default=0) > MAX_CHARACTERS:
        raise UserError(f"A question is longer than the limit of {MAX_CHARACTERS:,} characters. Shorten it.")


def load_model(location: Model | str | Location) -> Model:
    """Opens a model folder, a pipeline's folder, or an MLflow URI such as `runs:/RUN_ID/model`."""
    if isinstance(location, Model):
        return location
    if isinstance(location, str) and ":/" in location[2:] and not is_remote(location) and location[:5] != "file:":
        from qdup_spark.serving.mlflow_store import download

        return Model.load(download(location))
    return Model.load(local_copy(location, inner=KIND))
