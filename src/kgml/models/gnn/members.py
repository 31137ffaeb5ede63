"""The networks that pass messages within one period."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import BeforeValidator, Field, PositiveInt
from scipy import sparse
from torch import nn

from kgml.base.settings import several
from kgml.kg.graph import GeoGraph, Topology
from kgml.models.gnn.inputs import Batch, sampled
from kgml.models.gnn.layers import Attention, Chebyshev, Convolution, Dense, Sage, Stack
from kgml.models.gnn.links import Links
from kgml.models.gnn.model import NetworkModel

_BLURS = "End with two layers on the node's own features, which these layers blur with its neighbours'"


def _stack(
    model: NetworkModel,
    layer: Callable[..., nn.Module],
    inputs: int,
    outputs: int,
    random: np.random.Generator,
) -> Stack:
    widths = [inputs, *[model.units] * (model.layers - 1), outputs]
    return Stack([layer(*ends, random) for ends in pairwise(widths)], model.activate)


def _looped(weights: sparse.csr_array) -> Links:
    return Links.of(weights + sparse.eye_array(weights.shape[0], format="csr"))


def _numbers(value: object) -> list[object]:
    return several(value.strip("[]()").replace(",", " ").split() if isinstance(value, str) else value)


class MLP(NetworkModel):
    """A multilayer perceptron on each node's own features."""

    @property
    def rounds(self) -> int:
        return 0

    def topology(self, graph: GeoGraph) -> Topology:
        return Topology(np.arange(len(graph)), graph.index, sparse.csr_array((len(graph), len(graph))))

    def body(self, inputs: int, outputs: int, random: np.random.Generator) -> nn.Module:
        return _stack(self, Dense, inputs, outputs, random)


class GCN(NetworkModel):
    """Graph convolution, as PyG's GCNConv."""

    search: ClassVar[Mapping[str, tuple[Any, ...]]] = {**NetworkModel.search, "finish": (False, True)}

    finish: bool = Field(True, description=_BLURS)

    def links(self, weights: sparse.csr_array) -> Links:
        links = _looped(weights)
        return links.balanced(links.focal)

    def body(self, inputs: int, outputs: int, random: np.random.Generator) -> nn.Module:
        return _stack(self, Convolution, inputs, outputs, random)


class ChebNet(NetworkModel):
    """Chebyshev convolution, as PyG's ChebConv: the Laplacian's largest eigenvalue is taken as 2."""

    search: ClassVar[Mapping[str, tuple[Any, ...]]] = {**NetworkModel.search, "k": (2, 3)}

    k: int = Field(2, ge=2, le=8, description="Polynomials; a layer reaches k - 1 hops")

    @property
    def rounds(self) -> int:
        return self.layers * (self.k - 1)

    def links(self, weights: sparse.csr_array) -> Links:
        links = Links.of(weights)
        return replace(links, weight=-links.balanced(links.source).weight)

    def body(self, inputs: int, outputs: int, random: np.random.Generator) -> nn.Module:
        return _stack(self, partial(Chebyshev, terms=self.k), inputs, outputs, random)


class GraphSAGE(NetworkModel):
    """GraphSAGE with mean aggregation, as PyG's SAGEConv."""

    samples: Annotated[tuple[PositiveInt, ...], BeforeValidator(_numbers)] = Field(
        (), description="The most neighbours drawn at each hop in training, as 20,10. Default: all"
    )

    def links(self, weights: sparse.csr_array) -> Links:
        return Links.of(weights).averaging()

    def body(self, inputs: int, outputs: int, random: np.random.Generator) -> nn.Module:
        return _stack(self, Sage, inputs, outputs, random)

    def batches(self, batch: Batch, random: np.random.Generator) -> Iterator[Batch]:
        while True:
            yield sampled(batch, self.samples, random)


class GAT(NetworkModel):
    """Graph attention, as PyG's GATConv. Each head has `units` channels, and the last layer has one head."""

    search: ClassVar[Mapping[str, tuple[Any, ...]]] = {**GCN.search, "units": (8, 32)}

    finish: bool = Field(True, description=_BLURS)
    heads: int = Field(4, ge=1, le=64)
    activation: Literal["relu", "elu"] = "elu"

    def links(self, weights: sparse.csr_array) -> Links:
        return _looped(weights)

    def body(self, inputs: int, outputs: int, random: np.random.Generator) -> nn.Module:
        widths = [inputs, *[self.heads * self.units] * (self.layers - 1)]
        hidden = [Attention(width, self.units, random, self.heads) for width in widths[:-1]]
        return Stack([*hidden, Attention(widths[-1], outputs, random, 1)], self.activate)
