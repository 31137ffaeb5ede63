"""Weights between nodes, held between their sites.

Each sale is tied to every other sale at its own site and at the neighbouring sites. Such a matrix has one
value for each pair of sites, so its products and traces cost no more than the sites' edges and one pass over
the nodes. Where no two nodes share a vertex, it is an ordinary sparse matrix.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from kgml.kg.graph import GeoGraph


@dataclass(frozen=True, eq=False)
class Weights:
    """The matrix with `between[vertex[i], vertex[j]]` at row i and column j, and zeros on its diagonal."""

    vertex: np.ndarray
    between: sparse.csr_array

    def __len__(self) -> int:
        return len(self.vertex)

    @cached_property
    def counts(self) -> np.ndarray:
        """For each vertex, its number of nodes."""
        return np.bincount(self.vertex, minlength=self.between.shape[0]).astype(float)

    @cached_property
    def own(self) -> np.ndarray:
        """For each vertex, the weight between two of its nodes."""
        return self.between.diagonal()

    def totals(self, values: np.ndarray) -> np.ndarray:
        """For each vertex, the sum of a vector or of a matrix's rows over its nodes."""
        if values.ndim == 1:
            return np.bincount(self.vertex, values, len(self.counts))
        shape = (len(self.counts), len(self))
        return sparse.csc_array((np.ones(len(self)), self.vertex, np.arange(len(self) + 1)), shape) @ values

    def __matmul__(self, values: np.ndarray) -> np.ndarray:
        return (self.between @ self.totals(values))[self.vertex] - (self.own[self.vertex] * values.T).T

    @cached_property
    def T(self) -> "Weights":
        return Weights(self.vertex, sparse.csr_array(self.between.T))

    @cached_property
    def symmetrised(self) -> "Weights":
        """W + W'."""
        return Weights(self.vertex, self.between + self.T.between)

    def times(self, other: "Weights") -> "Weights":
        """The product element by element."""
        return Weights(self.vertex, sparse.csr_array(self.between.multiply(other.between)))

    def gram(self) -> "Weights":
        """W'W without its diagonal."""
        tied = sparse.diags_array(self.own) @ self.between
        through = self.T.between @ (sparse.diags_array(self.counts) @ self.between)
        return Weights(self.vertex, sparse.csr_array(through - tied - tied.T))

    @cached_property
    def row_sums(self) -> np.ndarray:
        return self @ np.ones(len(self))

    @cached_property
    def trace(self) -> float:
        """tr(W'W + WW), which the variance of Moran's I and the LM tests need."""
        return float(self.times(self.symmetrised).row_sums.sum())

    def standardised(self) -> "Weights":
        """With each row summing to 1. An island's row stays empty."""
        totals = self.between @ self.counts - self.own
        scale = np.divide(1, totals, out=np.zeros_like(totals), where=totals > 0)
        return Weights(self.vertex, sparse.csr_array(sparse.diags_array(scale) @ self.between))

    def across(self) -> "Weights":
        """Without the ties between nodes of one vertex."""
        return Weights(self.vertex, sparse.csr_array(self.between - sparse.diags_array(self.own)))

    def among(self, rows: np.ndarray) -> "Weights":
        """The rows and columns at these positions."""
        occupied, vertex = np.unique(self.vertex[rows], return_inverse=True)
        whole = len(occupied) == len(self.counts)
        return Weights(vertex, self.between if whole else self.between[occupied][:, occupied])


def ties(graph: GeoGraph) -> Weights:
    """The graph's own weights between all its nodes. A site is tied to itself as to one at no distance."""
    topology = graph.topology
    shared = np.bincount(topology.vertex, minlength=len(topology.ids)) > 1
    own = 1 / graph.rule.floor_m if graph.rule.name == "band" else 1.0
    between = topology.weights + sparse.diags_array(own * shared) if shared.any() else topology.weights
    return Weights(topology.vertex, sparse.csr_array(between))


def weights_among(graph: GeoGraph, rows: np.ndarray) -> Weights:
    """Row-standardised weights among the nodes at these positions, without their edges to other nodes."""
    return ties(graph).among(rows).standardised()
