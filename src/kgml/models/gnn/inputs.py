"""What a network reads: scaled features, the vertices that pass messages, and batches of them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from kgml.models.encoding import Encoder
from kgml.models.gnn.links import Links, Messages, crop

Scaling = Literal["robust", "standard", "unit"]

# Rows of input, and of edges, in one batch of crops: few enough to stay in a processor's cache.
_ROWS = {"cpu": 24_000, "other": 2_000_000}


@dataclass(frozen=True, eq=False)
class Scaler:
    """Features as a network's input, by statistics of the training rows alone."""

    encoder: Encoder
    median: np.ndarray
    knee: np.ndarray
    """How far from its median each of the first columns turns from linear to logarithmic."""
    shift: np.ndarray
    scale: np.ndarray
    average: np.ndarray
    """The input of an average training node."""

    @classmethod
    def fit(cls, features: pd.DataFrame, scaling: Scaling) -> "Scaler":
        encoder = Encoder.fit(features)
        x = encoder.standardised(features)
        numeric = len(encoder.numeric)
        # Filled gaps would narrow the spread of a feature that is mostly missing, and so blow up the rest.
        gaps = np.isnan(encoder.raw(features, impute=False))
        tamed = pd.DataFrame(x).mask(gaps).iloc[:, : numeric * (scaling == "robust")]
        low, median, high = tamed.quantile([0.25, 0.5, 0.75]).fillna(0.0).to_numpy(dtype=float)
        knee = np.where(high > low, high - low, 1.0)
        x = _tamed(x, median, knee)
        spread = np.ptp(x, axis=0) if scaling == "unit" else pd.DataFrame(x).mask(gaps).std(ddof=0).to_numpy()
        shift = x.min(0) if scaling == "unit" else x.mean(0)
        scale = np.where((spread > 0) & (np.arange(len(spread)) < numeric), spread, 1.0)
        return cls(encoder, median, knee, shift, scale, ((x.mean(0) - shift) / scale).astype(np.float32))

    def __call__(self, features: pd.DataFrame) -> np.ndarray:
        x = _tamed(self.encoder.standardised(features), self.median, self.knee)
        return np.ascontiguousarray((x - self.shift) / self.scale, dtype=np.float32)


def _tamed(x: np.ndarray, median: np.ndarray, knee: np.ndarray) -> np.ndarray:
    x[:, : len(knee)] = np.arcsinh((x[:, : len(knee)] - median) / knee)
    return x


@dataclass(frozen=True, eq=False)
class Batch:
    """The part of a layout that some nodes' outputs need, on a device."""

    nodes: np.ndarray
    """Positions in the graph."""
    own: Tensor
    vertices: Tensor
    steps: tuple[Messages, ...]
    readout: Messages
    """Picks each node's vertex from the last step's."""
    origin: np.ndarray
    """For each row of `vertices`, its vertex in the layout."""
    crop: np.ndarray
    """For each row of `vertices`, the crop that it is in. Apart, crop i and row i are those of node i."""


@dataclass(frozen=True, eq=False)
class Layout:
    """A graph as a network sees it: nodes sit on vertices, and vertices pass messages in steps."""

    own: np.ndarray
    """A row of inputs per node."""
    vertex: np.ndarray
    """For each node."""
    vertices: np.ndarray
    """A row per vertex: the mean of its nodes' inputs, then any columns that only vertices have."""
    steps: tuple[Links, ...]
    places: pd.Index
    place: np.ndarray
    """For each vertex, the position in `places` of its site or node."""
    features: tuple[str, ...]
    """For each column of `vertices`, the feature that it comes from."""
    average: np.ndarray
    """For each column of `vertices`."""
    level: np.ndarray
    """For each node, what an output of zero stands for in a regression."""

    @cached_property
    def share(self) -> np.ndarray:
        """For each node, its weight in its vertex's mean."""
        return 1 / np.bincount(self.vertex)[self.vertex]

    def whole(self, nodes: np.ndarray, device: str) -> Batch:
        """Every vertex and edge."""
        return self._batch(nodes, self.vertex[nodes], self.steps, np.arange(len(self.vertices)), device)

    def together(self, nodes: np.ndarray, device: str) -> Batch:
        """Only the vertices and edges that reach these nodes."""
        rows, roots = pd.factorize(self.vertex[nodes])
        return self._batch(nodes, rows, *crop(self.steps, roots, len(self.vertices)), device)

    def apart(self, nodes: np.ndarray, device: str) -> Iterator[Batch]:
        """A crop of its own for each node, as many to a batch as fit. Nothing passes between crops."""
        done, count, size = 0, 16, len(self.vertices)
        while done < len(nodes):
            part = nodes[done : done + count]
            rows = np.arange(len(part))
            steps, origin = crop(self.steps, rows * size + self.vertex[part], size)
            yield self._batch(part, rows, steps, origin, device)
            done += len(part)
            used = len(origin) + sum(len(links.source) for links in steps) / 8
            count = int(np.clip(len(part) * _ROWS.get(device, _ROWS["other"]) / used, 1, 8 * count))

    def _batch(
        self, nodes: np.ndarray, rows: np.ndarray, steps: tuple[Links, ...], origin: np.ndarray, device: str
    ) -> Batch:
        copy, origin = np.divmod(origin, len(self.vertices))
        own, vertices = (torch.from_numpy(x).to(device) for x in (self.own[nodes], self.vertices[origin]))
        messages = tuple(Messages(links, device) for links in steps)
        return Batch(
            nodes, own, vertices, messages, Messages(Links.picking(rows[:, None]), device), origin, copy
        )


def sampled(batch: Batch, most: tuple[int, ...], random: np.random.Generator) -> Batch:
    """With at most `most[0]` neighbours at the first hop from a node, `most[1]` at the second, and so on."""
    steps = list(batch.steps)
    for depth, limit in zip(reversed(range(len(steps))), most, strict=False):
        links = steps[depth].links
        if np.diff(links.start).max() > limit:
            steps[depth] = Messages(links.sampled(limit, random), steps[depth].device)
    return replace(batch, steps=tuple(steps))
