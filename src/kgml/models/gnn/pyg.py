"""Any PyTorch Geometric module as a model.

class GIN(PyGModel):
    def module(self, inputs, outputs):
        return torch_geometric.nn.GIN(inputs, self.units, self.layers, outputs, self.dropout)

MODELS.register("gin", GIN, "Graph isomorphism network", GIN.traits)
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from kgml.kg.graph import GeoGraph
from kgml.models.base import Context, Labels
from kgml.models.gnn.layers import Elementwise
from kgml.models.gnn.links import Messages
from kgml.models.gnn.model import FittedNetwork, NetworkModel

_MOST_ROUNDS = 12
_TRIED_NODES = 200
_global_seed = threading.RLock()


@contextmanager
def _seeded(seed: int, device: str = "cpu") -> Iterator[None]:
    """Outside modules draw from torch's global generator. Lend it to them seeded, and put it back."""
    gpus = range(torch.cuda.device_count() if device.startswith("cuda") else 0)
    with _global_seed, torch.random.fork_rng(devices=list(gpus)):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu].manual_seed(seed)
        yield


class _Adapter(nn.Module):
    """Calls `module(x, edge_index)` on the first step's edges, among which are those of every later step."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, x: Tensor, steps: Sequence[Messages], drop: Elementwise) -> Tensor:
        from torch_geometric.explain.algorithm.utils import clear_masks, set_masks

        edge_index = torch.stack([steps[0].source, steps[0].focal])
        if steps[0].mask is None:
            return self.module(x, edge_index)
        set_masks(self.module, steps[0].mask, edge_index, apply_sigmoid=False)
        try:
            return self.module(x, edge_index)
        finally:
            clear_masks(self.module)


class PyGModel(NetworkModel):
    """A subclass gives `module`, and any further settings as fields."""

    traits: ClassVar[tuple[str, ...]] = ("differentiable", "message-passing")

    def module(self, inputs: int, outputs: int) -> nn.Module:
        """A new module whose `forward(x, edge_index)` gives `outputs` unbounded numbers for each row."""
        raise NotImplementedError

    @property
    def rounds(self) -> int:
        # How far the module reaches is not known before it has weights.
        return _MOST_ROUNDS

    def body(self, inputs: int, outputs: int, random: np.random.Generator) -> nn.Module:
        with _seeded(int(random.integers(2**31))):
            return _Adapter(self.module(inputs, outputs))

    def fit(self, graph: GeoGraph, labels: Labels, context: Context) -> FittedNetwork:
        """Also finds the fewest hops whose crops predict as the whole graph does, for the explainers."""
        with _seeded(context.seed, context.device):
            fitted = super().fit(graph, labels, context)
        tried = np.random.default_rng(context.seed).permutation(len(graph))[:_TRIED_NODES]
        for rounds in range(1, _MOST_ROUNDS):
            shorter = replace(fitted, rounds=rounds)
            if all(same for _, _, same in shorter.computation(graph, context.device).compared(tried)):
                return shorter
        return fitted
