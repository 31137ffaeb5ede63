"""What a fitted network gives to the explainers that need gradients."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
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
    finished: bool
    """Whether the network reads each node's own inputs, apart from its vertex's."""
    device: str

    @property
    def classifying(self) -> bool:
        return self.outputs != (VALUE,)

    @cached_property
    def features(self) -> pd.Index:
        return pd.Index(self.layout.features, dtype="str").unique()

    @cached_property
    def membership(self) -> Tensor:
        """Features by columns: 1 where the column comes from the feature."""
        return self.tensor(np.eye(len(self.features))[:, self.features.get_indexer(self.layout.features)])

    @cached_property
    def average(self) -> Tensor:
        return self.tensor(self.layout.average)

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(
            array.astype(np.float32) if array.dtype == float else array, device=self.device
        )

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
        whole = self.raw(np.arange(len(self.index)))
        for batch in self.layout.apart(positions, self.device):
            with torch.no_grad():
                raw = self.network(batch)
            yield batch, raw, torch.allclose(raw, whole[self.tensor(batch.nodes)], rtol=1e-4, atol=1e-4)

    def crops(self, nodes: pd.Index) -> Iterator[tuple[slice, Batch, Tensor]]:
        """Each node on its own copy of all that reaches it: a run of `nodes`, its batch and its outputs."""
        done = 0
        for batch, raw, same in self.compared(self.positions(nodes)):
            if not same:
                raise UsageError(
                    "This network predicts otherwise from a node's neighbourhood than from the whole graph, "
                    "so no neighbourhood explains it. Use --method permutation or --method surrogate."
                )
            yield slice(done, done + len(raw)), batch, raw
            done += len(raw)


@runtime_checkable
class Differentiable(Protocol):
    """Trait "differentiable", and "message-passing" too if the layout has steps."""

    def computation(self, graph: GeoGraph, device: str = "cpu") -> Computation: ...
