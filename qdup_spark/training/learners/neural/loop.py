"""Trains a net in step with the other processes: the schedule, the time budget and early stopping.

Each process descends on its own share, and every few steps all average their weights. That sends far less than
averaging each step's gradients would, and is the one moment at which they agree on how far they have come.
"""

import math
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, Protocol

import numpy as np
import torch
from torch import distributed, nn
from torch.distributed.algorithms.model_averaging.utils import average_parameters

from qdup_spark.config.neural import NeuralSettings
from qdup_spark.errors import UserError
from qdup_spark.serving.examples import Examples
from qdup_spark.serving.predictors import Predictor
from qdup_spark.text.ragged import Ints
from qdup_spark.training.learners.neural.share import Block, Share

Batch = tuple[Ints, Sequence[Any]]
"""Rows of a block, and the arrays that the net is called with."""
Curves = dict[str, list[float]]

_STEPS_APART, _FEWEST_STEPS_IN_EPOCH, _FEWEST_CHECKS, _TIMED_STEPS = 16, 25, 6, 5
_WARM_UP = 0.05


class Recipe(Protocol):
    """What is particular to a kind of net."""

    epochs: int
    batch_size: int
    checked_rows: int
    """How many validation rows a check can afford."""
    cpu_minutes: float | None
    """The default budget without a GPU."""

    def build(self) -> nn.Module:
        """Maps a batch's arrays to a margin for each pair."""

    def optimisers(self, net: nn.Module) -> list[torch.optim.Optimizer]: ...

    def batches(self, examples: Examples, size: int, rng: np.random.Generator) -> Iterator[Batch]: ...

    def export(self, nets: list[nn.Module]) -> Predictor: ...


def length_buckets(lengths: Ints, size: int, rng: np.random.Generator) -> list[Ints]:
    """Batches of rows that are about equally long, in random order."""
    order = np.argsort(lengths + rng.random(len(lengths)))
    buckets = np.array_split(order, math.ceil(len(order) / size))
    return [buckets[place] for place in rng.permutation(len(buckets))]


def train_seeds(
    kind: str, recipe: Recipe, share: Share, settings: NeuralSettings, seed: int
) -> tuple[list[nn.Module], Curves]:
    """The curves are the first seed's."""
    if not recipe.epochs:
        return [recipe.build().eval()], {}
    minutes = settings.minutes or (None if torch.cuda.is_available() else recipe.cpu_minutes) or math.inf
    trained, foreseen = [], 0.0
    for number in range(settings.seeds):
        descent = _Descent(recipe, share, seed + number)
        if not number:
            foreseen = descent.foreseen_seconds() * settings.seeds / 60
            _announce(kind, foreseen, minutes)
        curves = descent.run(kind, 60 * minutes / settings.seeds, foreseen > minutes, settings.patience)
        trained.append((descent.net, curves))
    return [net.cpu().eval() for net, _ in trained], trained[0][1]


def _announce(kind: str, minutes: float, budget: float) -> None:
    device = f"{distributed.get_world_size()} {'GPU' if torch.cuda.is_available() else 'CPU'} processes"
    limit = f" It will keep to {budget:g} min (neural.minutes)." if minutes > budget else ""
    _say(f"{kind}: all epochs would take about {math.ceil(minutes)} min on {device}.{limit}")


def _say(line: str) -> None:
    if distributed.get_rank() == 0:
        print(line, file=sys.stderr, flush=True)  # TorchDistributor carries it to the driver.


def _mean(*values: float) -> list[float]:
    """Over the processes."""
    summed = torch.tensor(values, dtype=torch.float64)
    distributed.all_reduce(summed)
    return (summed / distributed.get_world_size()).tolist()


class _Descent:
    def __init__(self, recipe: Recipe, share: Share, seed: int) -> None:
        self.recipe, self.device = recipe, torch.device("cuda" if torch.cuda.is_available() else "cpu")
        torch.manual_seed(seed)
        self.net = recipe.build().to(self.device)
        self.learnt = [weights for weights in self.net.parameters() if weights.requires_grad]
        rng = np.random.default_rng([seed, distributed.get_rank()])
        torch.manual_seed(int(rng.integers(2**31)))  # The same weights in all processes, but not the same dropout.
        (rows,) = _mean(share.training_rows)
        self.size = int(np.clip(rows // _FEWEST_STEPS_IN_EPOCH, min(4, recipe.batch_size), recipe.batch_size))
        self.steps = recipe.epochs * math.ceil(rows / self.size)
        self.training = self._batches(share.training(rng), rng)
        self.validation = share.validation(recipe.checked_rows // distributed.get_world_size() + 1)
        # Without instructions for it, bfloat16 is slower than full precision.
        self.is_mixed = (
            torch.cuda.is_bf16_supported(including_emulation=False)
            if self.device.type == "cuda"
            else torch.cpu._is_avx512_bf16_supported()
        )

    def foreseen_seconds(self) -> float:
        """Times a few steps, which change no weight."""
        batches, seconds = list(islice(self.training, _TIMED_STEPS)), []
        for batch in batches * 2:  # The first step of each shape also builds its kernels.
            start = time.monotonic()
            self._losses(*batch).mean().backward()  # type: ignore[no-untyped-call]
            self.net.zero_grad()
            seconds.append(time.monotonic() - start)
        return _mean(float(np.mean(seconds[_TIMED_STEPS:])))[0] * self.steps

    def run(self, kind: str, seconds: float, is_short: bool, patience: int) -> Curves:
        """Leaves the net with the weights of its best check. `is_short`: the seconds will not last for all epochs."""
        optimisers, checks = self.recipe.optimisers(self.net), max(_FEWEST_CHECKS, self.recipe.epochs)
        damping = math.sqrt(self.size / self.recipe.batch_size)  # A small table's batches are smaller, and noisier.
        peaks = [(group, group["lr"] * damping) for optimiser in optimisers for group in optimiser.param_groups]
        curves: Curves = {"training": [], "validation": []}
        start, step, progress, losses, best = time.monotonic(), 0, 0.0, [], self._weights()
        stretch = 1  # Until the pace is known.
        while progress < 1:
            stride = max(1 / self.steps, progress / max(step, 1))
            for taken, batch in enumerate(islice(self.training, stretch)):
                at = progress + (taken + 0.5) * stride
                for group, peak in peaks:
                    group["lr"] = peak * max(0, min(at / _WARM_UP, (1 - at) / (1 - _WARM_UP)))
                losses.append(self._step(optimisers, *batch))
            step += stretch
            average_parameters(iter(self.learnt), distributed.group.WORLD)  # type: ignore[arg-type]
            (elapsed,) = _mean(time.monotonic() - start)
            # The clock rules only where the budget binds, so that a run that fits it can be repeated exactly.
            is_timed = is_short or elapsed > _WARM_UP * seconds
            progress = max(progress, step / self.steps, elapsed / seconds if is_timed else 0)
            stretch = int(np.clip((1 - progress) * step / progress / checks, 1, _STEPS_APART))
            if int(progress * checks) > len(curves["validation"]):
                curves["training"].append(_mean(float(np.mean(losses)))[0])
                curves["validation"].append(self._validation_loss())
                losses.clear()
                done = f"{min(progress, 1):.0%} done, {step / self.steps * self.recipe.epochs:.2f} epochs"
                _say(f"{kind}: {done}, validation loss {curves['validation'][-1]:.4f}")
                since_best = len(curves["validation"]) - 1 - int(np.argmin(curves["validation"]))
                if not since_best:
                    best = self._weights()
                elif since_best >= patience:
                    break
        self.net.load_state_dict(best)
        return curves

    def _step(self, optimisers: list[torch.optim.Optimizer], block: Block, batch: Batch) -> float:
        loss = self._losses(block, batch).mean()
        loss.backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_([w for w in self.learnt if w.grad is not None and not w.grad.is_sparse], 1)
        for optimiser in optimisers:
            optimiser.step()
        self.net.zero_grad()
        return loss.item()

    def _validation_loss(self) -> float:
        self.net.eval()
        with torch.no_grad():
            losses = [self._losses(*batch) for batch in self._batches(self.validation, np.random.default_rng(0))]
        self.net.train()
        total, count = _mean(sum(part.sum().item() for part in losses), sum(map(len, losses)))
        if not math.isfinite(total):
            raise UserError("The loss is no longer a number. Lower the net's learning_rate.")
        return total / count

    def _losses(self, block: Block, batch: Batch) -> torch.Tensor:
        rows, arrays = batch
        labels, weights, *given = (
            torch.from_numpy(array).to(self.device) for array in (block.labels[rows], block.weights[rows], *arrays)
        )
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.is_mixed):
            margins = self.net(*given)
        return nn.functional.binary_cross_entropy_with_logits(margins.float(), labels, weights, reduction="none")

    def _batches(self, blocks: Iterable[Block], rng: np.random.Generator) -> Iterator[tuple[Block, Batch]]:
        return ((block, batch) for block in blocks for batch in self.recipe.batches(block.examples, self.size, rng))

    def _weights(self) -> dict[str, torch.Tensor]:
        return {name: weights.clone() for name, weights in self.net.state_dict().items()}
