"""The nets that train on PyTorch. This is the driver's side, which loads without it."""

import importlib.util
import logging
import os
from collections.abc import Iterable
from dataclasses import dataclass

import xxhash
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from qdup_spark.config import Config
from qdup_spark.config.neural import CROSS_ENCODER, NEURAL
from qdup_spark.errors import UserError
from qdup_spark.featurizing.shipped import ShippedFeaturizer
from qdup_spark.schema import LABEL, QUESTION1, QUESTION2
from qdup_spark.serving.predictors import Inputs
from qdup_spark.serving.predictors.base import Arrays
from qdup_spark.serving.predictors.scaling import fit_scaling
from qdup_spark.spark import Shipped, is_local, ship
from qdup_spark.spark.barrier import require_fixed_executors, surviving_lost_executors, worker_count
from qdup_spark.text.encoder.source import ModelSource, read_json, transformer_folder
from qdup_spark.text.encoder.tokenizer import TOKENIZER
from qdup_spark.training.dataset import DENSE
from qdup_spark.training.learners.base import WEIGHT, Fitted, Task, summed_moments
from qdup_spark.training.splits import KEY, SPLIT, TRAIN

_FEWEST_ROWS_PER_PROCESS = 20  # A process with no rows could not keep step with the others.
_WAIVER = "pytorch.spark.distributor.ignoreSsl"
_VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"


@dataclass(frozen=True)
class Job:
    """What each training process is told."""

    kind: str
    config: Config
    seed: int
    inputs: Inputs
    featurizer: ShippedFeaturizer
    scaling: Arrays
    checkpoint: Shipped | None
    """The cross-encoder's pretrained files."""
    is_local: bool
    local_gpus: list[str]
    """Local Spark hands out no GPUs unless it is set up to, so the driver names them."""


def nets_in(config: Config) -> set[str]:
    learners = config.model.stack if config.model.kind == "stack" else (config.model.kind,)
    return {*learners, *([config.rerank.kind] if config.rerank.questions else [])} & set(NEURAL)


def is_given(kind: str, config: Config) -> bool:
    """Whether the net is used as it is, with no training."""
    return kind == CROSS_ENCODER and not config.cross_encoder.epochs


def check_nets(kinds: Iterable[str], config: Config) -> None:
    """Finds what would otherwise fail after minutes of other work."""
    for kind in sorted(kinds):
        if not all(map(importlib.util.find_spec, ("torch", "transformers", "onnxscript"))):
            raise UserError(
                f'{kind} trains on PyTorch, which is not installed. In the clone, run `pip install ".[torch]"`.'
            )
        if kind == CROSS_ENCODER:
            _check_checkpoint(config)


def check_session(spark: SparkSession) -> None:
    require_fixed_executors(spark)
    is_encrypted, is_waived = (str(spark.conf.get(key, "")).lower() == "true" for key in ("spark.ssl.enabled", _WAIVER))
    if is_encrypted and not is_waived:
        raise UserError(
            f"Spark encrypts its traffic, and PyTorch cannot. To train all the same, set {_WAIVER}=true in the session."
        )


def checkpoint_source(config: Config) -> ModelSource:
    return ModelSource.parse(config.cross_encoder.model, "cross_encoder.model")


def _check_checkpoint(config: Config) -> None:
    source = checkpoint_source(config)
    folder = transformer_folder(source.folder())
    if missing := [name for name in ("config.json", TOKENIZER, "*.safetensors") if not any(folder.glob(name))]:
        raise UserError(
            f"cross_encoder.model: {source.name} has no {missing[0]}. Choose a Hugging Face encoder that has."
        )
    described = read_json(folder / "config.json")
    if described.get("is_encoder_decoder") or described.get("is_decoder") or "n_positions" in described:
        raise UserError(f"cross_encoder.model: {source.name} is no encoder such as BERT, MiniLM or RoBERTa.")
    has_head = any(name.endswith("ForSequenceClassification") for name in described.get("architectures") or ())
    if not config.cross_encoder.epochs and not (has_head and len(described.get("id2label", ())) <= 2):
        raise UserError(
            f"cross_encoder.epochs=0 uses {source.name} as it is, but it was not trained to give a pair one score. "
            "Name a cross-encoder in cross_encoder.model, or let it train."
        )


def fit_neural(kind: str, task: Task) -> Fitted:
    from qdup_spark.training.learners.neural.distributor import Distributor

    data, spark, columns = task.data, task.data.frame.sparkSession, task.inputs.columns
    checkpoint, gpus = None, _local_gpus(spark)
    if kind == CROSS_ENCODER:
        source = checkpoint_source(task.config)
        checkpoint = ship(spark, transformer_folder(source.folder()), xxhash.xxh3_64_hexdigest(repr(source).encode()))
    scaling = fit_scaling(summed_moments(data.where(F.col(SPLIT) == TRAIN), columns))
    config = Config(neural=task.config.neural, siamese=task.config.siamese, cross_encoder=task.config.cross_encoder)
    job = Job(kind, config, task.seed, task.inputs, data.shipped, scaling, checkpoint, is_local(spark), gpus)
    features = F.array(*(F.col(DENSE)[data.columns.index(name)] for name in columns)).cast("array<float>")
    rows = data.frame.select(KEY, LABEL, SPLIT, WEIGHT, QUESTION1, QUESTION2, features.alias(DENSE))
    has_gpus = not job.is_local and float(spark.conf.get("spark.task.resource.gpu.amount", "0") or 0) >= 1

    def fit(processes: int) -> Fitted:
        distributor = Distributor(processes, local_mode=False, use_gpu=has_gpus)
        distributor.logger.setLevel(logging.WARNING)
        shares = rows.repartition(processes, KEY).sortWithinPartitions(KEY, LABEL)
        # Unlike `run`, this puts each share on its executor's own disk, so the processes need no shared storage.
        fitted: Fitted | UserError = distributor._train_on_dataframe(_run_process, shares, job)
        if isinstance(fitted, UserError):
            raise fitted
        return fitted

    wanted = worker_count(spark, task.config.neural.processes, task.rows)
    processes = max(1, min(wanted, len(gpus) or wanted, task.rows // _FEWEST_ROWS_PER_PROCESS))
    return surviving_lost_executors(spark, processes, fit)


def _local_gpus(spark: SparkSession) -> list[str]:
    if not is_local(spark):
        return []
    import torch

    count = torch.cuda.device_count()
    return os.environ.get(_VISIBLE_GPUS, ",".join(map(str, range(count)))).split(",")[:count]


def _run_process(job: Job) -> Fitted | UserError | None:
    if job.local_gpus:  # Before PyTorch looks for any.
        os.environ[_VISIBLE_GPUS] = job.local_gpus[int(os.environ["RANK"])]
    from qdup_spark.training.learners.neural.process import run_process

    try:
        return run_process(job)
    except UserError as error:  # Raised, it would reach the driver inside torchrun's account of a crash.
        return error
