"""One of the processes that TorchDistributor starts."""

import os
import socket
from pathlib import Path

import torch
from pyspark.ml.torch.distributor import SPARK_PARTITION_ARROW_DATA_FILE
from torch import distributed

from qdup_spark.config.neural import CROSS_ENCODER
from qdup_spark.text.encoder.tokenizer import thread_count
from qdup_spark.training.learners.base import Fitted
from qdup_spark.training.learners.neural import Job
from qdup_spark.training.learners.neural.distributor import SPARK_FILES_VARIABLE
from qdup_spark.training.learners.neural.loop import Recipe, train_seeds
from qdup_spark.training.learners.neural.share import Share


def run_process(job: Job) -> Fitted | None:
    """Only the first process returns the net."""
    handed = Path(os.environ[SPARK_PARTITION_ARROW_DATA_FILE])
    spark_files = Path(os.environ[SPARK_FILES_VARIABLE])
    torch.set_num_threads(thread_count())
    if job.is_local:
        os.environ.setdefault("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))  # The loopback.
    distributed.init_process_group("gloo")
    try:
        share = Share(handed, job.featurizer.open(spark_files), job.inputs.columns)
        recipe = recipe_of(job, spark_files)
        nets, curves = train_seeds(job.kind, recipe, share, job.config.neural, job.seed)
        is_first = distributed.get_rank() == 0
    finally:
        distributed.destroy_process_group()
    return Fitted(recipe.export(nets), curves) if is_first else None


def recipe_of(job: Job, spark_files: Path) -> Recipe:
    # Each is imported only when needed, as `transformers` takes seconds to load.
    if job.kind == CROSS_ENCODER:
        from qdup_spark.training.learners.neural.cross_encoder import CrossEncoderRecipe

        assert job.checkpoint
        return CrossEncoderRecipe(job.checkpoint.path(spark_files), job.config.cross_encoder, job.inputs)
    from qdup_spark.training.learners.neural.siamese import SiameseRecipe

    resources = job.featurizer.open(spark_files).resources
    return SiameseRecipe(job.kind, job.config.siamese, job.inputs, job.scaling, resources)
