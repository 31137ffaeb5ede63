"""Full-batch training with Adam and early stopping."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.optim.adam import adam

from kgml.base.errors import UsageError
from kgml.models.base import Context, Model
from kgml.models.gnn.inputs import Batch
from kgml.models.gnn.layers import Elementwise


class Schedule(Model):
    """The settings of training."""

    rate: float = Field(0.01, gt=0, allow_inf_nan=False, description="Adam's learning rate")
    decay: float = Field(3e-3, ge=0, allow_inf_nan=False, description="L2 penalty, as Adam's weight decay")
    dropout: float = Field(0.2, ge=0, lt=1, description="Share of hidden units dropped")
    epochs: int = Field(400, ge=1, description="The most epochs")
    patience: int = Field(40, ge=0, description="Epochs with no gain before stopping; 0 never stops early")
    monitor: Literal["loss", "accuracy"] = Field("loss", description="What must gain, on validation nodes")


@contextmanager
def running(context: Context) -> Iterator[None]:
    """Hold torch to the context's threads, and track gradients whatever the caller has set."""
    before = torch.get_num_threads()
    torch.set_num_threads(context.threads)
    try:
        with torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(before)


class Adam:
    """torch's fused Adam, without `torch.optim.Optimizer`, whose first use imports a compiler for a second."""

    def __init__(self, values: Sequence[Tensor], rate: float, decay: float = 0.0) -> None:
        self.values = [value.detach() for value in values]
        self.moments = [[torch.zeros_like(value) for value in self.values] for _ in range(2)]
        self.counts = [torch.zeros((), device=value.device) for value in self.values]
        self.rate, self.decay = rate, decay

    def step(self, gradients: Sequence[Tensor]) -> None:
        adam(
            self.values,
            [gradient.contiguous() for gradient in gradients],
            self.moments[0],
            self.moments[1],
            [],
            self.counts,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self.rate,
            weight_decay=self.decay,
            eps=1e-8,
            maximize=False,
        )


def dropping(share: float, random: np.random.Generator) -> Elementwise:
    """Dropout from raw random bits: private to the fit, the same on any device, and faster than torch's."""

    def drop(x: Tensor) -> Tensor:
        bits = random.bit_generator.random_raw(x.numel() // 4 + 1).view(np.uint16)[: x.numel()]
        factor = (bits >= int(share * 2**16)) * np.float32(1 / (1 - share))
        return x * torch.from_numpy(factor).to(x.device).view_as(x)

    return drop if share else nn.Identity()


def losses(outputs: Tensor, targets: Tensor) -> Tensor:
    """For each node, the squared error from a number or the cross-entropy with a class."""
    if targets.is_floating_point():
        return (outputs[:, 0] - targets).square()
    # torch's softmax is slow along a short last axis.
    return -outputs.T.log_softmax(0).gather(0, targets[None])[0]


@dataclass(frozen=True, eq=False)
class Lessons:
    """A training batch for each epoch, all of the same nodes, and the batch that judges them."""

    batches: Iterator[Batch]
    targets: Tensor
    validation: Batch | None
    validation_targets: Tensor


def _scores(outputs: Tensor, targets: Tensor, loss: Tensor, part: str) -> dict[str, float]:
    scores = {f"{part}_loss": loss.item()}
    if not targets.is_floating_point():
        right = outputs.detach().cpu().numpy().argmax(1) == targets.cpu().numpy()
        scores[f"{part}_accuracy"] = right.mean()
    return scores


def train(
    network: nn.Module, lessons: Lessons, schedule: Schedule, random: np.random.Generator
) -> tuple[dict[str, np.ndarray], pd.DataFrame]:
    """The weights of the best epoch, or of the last without early stopping, and the scores of every epoch."""
    drop = dropping(schedule.dropout, random)
    stopping = schedule.patience > 0 and lessons.validation is not None
    optimiser, rows, best, best_epoch = None, [], np.inf, 0
    for epoch, batch in zip(range(1, schedule.epochs + 1), lessons.batches, strict=False):
        outputs = network.train()(batch, drop)
        loss = losses(outputs, lessons.targets).mean()
        row = {"epoch": epoch, **_scores(outputs, lessons.targets, loss, "train"), "validation_loss": np.nan}
        if not np.isfinite(row["train_loss"]):
            raise UsageError(f"Training diverged at epoch {epoch}. Set a rate below {schedule.rate:g}.")
        if optimiser is None:  # A module with lazy layers has its weights only now.
            weights = [weight for weight in network.parameters() if weight.requires_grad]
            optimiser = Adam(weights, schedule.rate, schedule.decay)
        optimiser.step(torch.autograd.grad(loss, weights, materialize_grads=True))
        if lessons.validation is not None:
            with torch.no_grad():
                outputs, targets = network.eval()(lessons.validation), lessons.validation_targets
                row |= _scores(outputs, targets, losses(outputs, targets).mean(), "validation")
        rows.append(row)
        score = (
            -row.get("validation_accuracy", 0) if schedule.monitor == "accuracy" else row["validation_loss"]
        )
        if (epoch == 1 or score < best) if stopping else epoch == schedule.epochs:
            best, best_epoch = score, epoch
            kept = {name: value.cpu().numpy().copy() for name, value in network.state_dict().items()}
        if stopping and epoch - best_epoch >= schedule.patience:
            break
    return kept, pd.DataFrame(rows).assign(kept=lambda history: history["epoch"] == best_epoch)
