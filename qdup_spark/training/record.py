"""What a model's folder keeps of its training, so that a rerun can show and log it without training again."""

from pathlib import Path

import pandas as pd

from qdup_spark.manifest import Manifest
from qdup_spark.schema import LABEL
from qdup_spark.training.evaluation import Evaluation, Figures
from qdup_spark.training.splits import KEY

_FOLDER = "_training"
_HELD_OUT = f"{_FOLDER}/held_out.parquet"
UNQUOTED_REPORT = f"{_FOLDER}/report.html"


class TrainingRecord(Figures, Manifest):
    FILE = f"{_FOLDER}/training.json"
    WHAT = "a model with the record of its training"

    seconds: dict[str, float]


def write_record(folder: Path, evaluation: Evaluation, seconds: dict[str, float]) -> None:
    TrainingRecord(seconds=seconds, **evaluation.model_dump(include=set(Figures.model_fields))).write(folder)
    decisions = (f"{what}_{part}" for part in evaluation.parts for what in ("probability", "predicted"))
    evaluation.held_out[[KEY, LABEL, *decisions]].to_parquet(folder / _HELD_OUT)


def read_record(folder: Path) -> tuple[Evaluation, dict[str, float]]:
    record = TrainingRecord.read(folder)
    figures = record.model_dump(include=set(Figures.model_fields))
    return Evaluation(held_out=pd.read_parquet(folder / _HELD_OUT), **figures), record.seconds
