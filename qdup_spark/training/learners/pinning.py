"""Keeps each of XGBoost's workers on a core of its own, where together they fill one machine.

They wake each other at every level of a tree, and Linux tends to move the woken one to the waker's core.
"""

import os
from contextlib import suppress
from typing import Any

import psutil
from xgboost import collective
from xgboost.callback import TrainingCallback


class OwnCore(TrainingCallback):
    def before_training(self, model: Any) -> Any:
        self._cores = sorted(os.sched_getaffinity(0))
        if len(self._cores) == collective.get_world_size():
            _confine([self._cores[collective.get_rank()]])
        return model

    def after_training(self, model: Any) -> Any:
        _confine(self._cores)  # Spark gives this process other tasks later.
        return model


def _confine(cores: list[int]) -> None:
    for thread in psutil.Process().threads():
        with suppress(ProcessLookupError):
            os.sched_setaffinity(thread.id, cores)
