"""What a fitted network gives to the explainers that need gradients."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from kgml.base.errors import UsageError
from kgml.kg.graph import GeoGraph
from kgml.models.base import VALUE
from kgml.models.gnn.inputs import Batch, Layout


@dataclass(frozen=True, eq=False)
class Computation:
    """A trained network, laid out on one graph and one device."""

    network: nn.Module
    """From a `Batch` to a row per node: the standardised target, or a logit per class."""
    layout: Layout
    index: pd.Index
    outputs: tuple[str, ...]
    spread: float
    """The target's standard deviation."""
    device: str

    @property
    def classifying(self) -> bool:
        return self.outputs != (VALUE,)

    def positions(self, nodes: pd.Index) -> np.ndarray:
        positions = self.index.get_indexer(nodes)
        if (positions < 0).any():
            raise UsageError(f'The graph has no node "{nodes[positions < 0][0]}".')
        return positions

    @torch.no_grad()
    def raw(self, positions: np.ndarray) -> Tensor:
        """The network's outputs on the whole graph."""
        return self.network(self.layout.whole(positions, self.device))

    def score(self, raw: Tensor, positions: np.ndarray, output: str) -> Tensor:
        """The prediction on the modelling scale, or the log-odds of the class `output`."""
        if not self.classifying:
            return raw[:, 0].double() * self.spread + torch.from_numpy(self.layout.level[positions]).to(
                raw.device
            )
        chosen = self.outputs.index(output)
        return (raw[:, chosen] - torch.cat([raw[:, :chosen], raw[:, chosen + 1 :]], 1).logsumexp(1)).double()

    def compared(self, positions: np.ndarray) -> Iterator[tuple[Batch, Tensor, bool]]:
        """Batches of crops, their outputs, and whether those are the whole graph's."""
        whole, done = self.raw(positions), 0
        for batch in self.layout.apart(positions, self.device):
            with torch.no_grad():
                raw = self.network(batch)
            yield batch, raw, torch.allclose(raw, whole[done : done + len(raw)], rtol=1e-4, atol=1e-4)
            done += len(raw)

    def crops(self, nodes: pd.Index) -> Iterator[tuple[Batch, Tensor]]:
        """Each node on its own copy of all that reaches it, in batches, with their outputs."""
        for batch, raw, same in self.compared(self.positions(nodes)):
            if not same:
                raise UsageError(
                    "This network predicts otherwise from a node's neighbourhood than from the whole graph, "
                    "so no neighbourhood explains it. Use --method permutation or --method surrogate."
                )
            yield batch, raw


@runtime_checkable
class Differentiable(Protocol):
    """Trait "differentiable", and "message-passing" too if the layout has steps."""

    def computation(self, graph: GeoGraph, device: str = "cpu") -> Computation: ...
