"""One round of message passing: its edges as arrays, and the same on a device with gradients."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag

NO_EDGE = -1


@dataclass(frozen=True, eq=False)
class Links:
    """Compressed rows: focal vertex i receives from `source[start[i]:start[i + 1]]`.

    There may be more sources than focal vertices. The focal ones come first among them.
    """

    start: np.ndarray
    source: np.ndarray
    weight: np.ndarray
    edge: np.ndarray
    """For each entry, the number of the graph's edge, or `NO_EDGE` for a self-loop or a step in time."""

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> "Links":
        matrix = matrix.sorted_indices()
        edge = np.arange(matrix.nnz)
        links = cls(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data, edge)
        return replace(links, edge=np.where(links.focal == links.source, NO_EDGE, edge))

    @classmethod
    def picking(cls, source: np.ndarray) -> "Links":
        """Each focal vertex has the sources in its row of a matrix."""
        start = np.arange(len(source) + 1) * source.shape[1]
        return cls(start, source.ravel(), np.ones(source.size), np.full(source.size, NO_EDGE))

    def __len__(self) -> int:
        return len(self.start) - 1

    @cached_property
    def focal(self) -> np.ndarray:
        return np.repeat(np.arange(len(self)), np.diff(self.start))

    def averaging(self) -> "Links":
        """With each row's weights summing to 1."""
        totals = np.bincount(self.focal, self.weight, len(self))
        return replace(self, weight=self.weight / np.where(totals > 0, totals, 1)[self.focal])

    def balanced(self, degree_at: np.ndarray) -> "Links":
        """With each weight divided by the root of both ends' degrees, summed at `focal` or at `source`."""
        degree = np.bincount(degree_at, self.weight, len(self))
        factor = np.where(degree > 0, degree, np.inf) ** -0.5
        return replace(self, weight=self.weight * factor[self.focal] * factor[self.source])

    def sampled(self, most: int, random: np.random.Generator) -> "Links":
        """The mean over at most `most` sources of each row, drawn without replacement."""
        order = np.argsort(self.focal + random.random(len(self.source)))
        kept = order[np.arange(len(order)) - self.start[self.focal] < most]
        start = np.append(0, np.minimum(np.diff(self.start), most).cumsum())
        return Links(start, self.source[kept], self.weight[kept], self.edge[kept]).averaging()


def crop(steps: tuple[Links, ...], roots: np.ndarray, size: int) -> tuple[tuple[Links, ...], np.ndarray]:
    """Only the messages that reach `roots` through `steps`, and the vertices that they start from.

    A vertex is written `copy * size + position`, and copies share nothing. Weights are kept as they are
    in the whole graph, so the degrees at the rim change no result.
    """
    cropped = []
    for links in reversed(steps):
        copy, position = np.divmod(roots, size)
        counts = links.start[position + 1] - links.start[position]
        start = np.append(0, counts.cumsum())
        entry = np.repeat(links.start[position] - start[:-1], counts) + np.arange(start[-1])
        sources = np.repeat(copy, counts) * size + links.source[entry]
        codes, roots = pd.factorize(np.concatenate([roots, sources]))
        cropped.append(Links(start, codes[len(position) :], links.weight[entry], links.edge[entry]))
    return tuple(reversed(cropped)), roots


class Messages:
    """`Links` on a device."""

    def __init__(self, links: Links, device: str) -> None:
        self.links, self.device = links, device
        self.start = torch.tensor(links.start, device=device)
        self.source = torch.tensor(links.source, device=device)
        self.weight = torch.tensor(links.weight, dtype=torch.float32, device=device)
        self.mask: Tensor | None = None
        """A factor on each message, which an explainer may set."""
        self._fixed: tuple[Tensor, Tensor] | None = None

    def __len__(self) -> int:
        return len(self.links)

    @cached_property
    def focal(self) -> Tensor:
        return torch.tensor(self.links.focal, device=self.device)

    def total(self, x: Tensor, weight: Tensor | None = None) -> Tensor:
        """For each focal vertex, the weighted sum of its sources' rows. That of a fixed input is kept."""
        if weight is None and self.mask is None and not x.requires_grad:
            if self._fixed is None or self._fixed[0] is not x:
                self._fixed = x, _bag(x, self.source, self.start, self.weight)
            return self._fixed[1]
        weight = self.weight if weight is None else weight
        return _Total.apply(x, weight if self.mask is None else weight * self.mask, self)

    def stacked(self, x: Tensor) -> Tensor:
        """For each focal vertex of `Links.picking`, its sources' rows side by side."""
        return self._singly.total(x).view(len(self), -1)

    def softmax(self, score: Tensor) -> Tensor:
        """Over the entries of each focal vertex."""
        zeros = score.new_zeros(len(self))
        top = zeros.scatter_reduce(0, self.focal, score.detach(), "amax", include_self=False)
        power = (score - top.index_select(0, self.focal)).exp()
        return power / zeros.index_add(0, self.focal, power).index_select(0, self.focal)

    @cached_property
    def _singly(self) -> "Messages":
        return Messages(Links.picking(self.links.source[:, None]), self.device)

    @cached_property
    def by_source(self) -> tuple[Tensor, Tensor, Tensor]:
        """The transpose: the order of its entries, their focal vertices, and where each source starts."""
        order = self.source.argsort(stable=True)
        start = torch.nn.functional.pad(self.source.bincount().cumsum(0), (1, 0))
        return order, self.focal[order], start


def _bag(x: Tensor, source: Tensor, start: Tensor, weight: Tensor) -> Tensor:
    # A sparse product, several times as fast as torch.sparse's.
    return embedding_bag(
        source, x.contiguous(), start, mode="sum", per_sample_weights=weight, include_last_offset=True
    )


class _Total(torch.autograd.Function):
    """`_bag`, whose own backward pass would sort the entries every time."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, messages: Messages) -> Tensor:
        ctx.messages = messages
        ctx.save_for_backward(x, weight)
        return _bag(x.detach(), messages.source, messages.start, weight.detach())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        x, weight = (saved.detach() for saved in ctx.saved_tensors)
        by_x = by_weight = None
        if ctx.needs_input_grad[0]:
            order, focal, start = ctx.messages.by_source
            start = torch.nn.functional.pad(start, (0, len(x) + 1 - len(start)), value=len(focal))
            by_x = _bag(gradient, focal, start, weight.index_select(0, order))
        if ctx.needs_input_grad[1]:
            with torch.enable_grad():
                again = _bag(x, ctx.messages.source, ctx.messages.start, weight.requires_grad_())
                (by_weight,) = torch.autograd.grad(again, weight, gradient.contiguous())
        return by_x, by_weight, None
