"""GNNExplainer (Ying et al.) with PyTorch Geometric's objective, for many nodes at once.

Each node has its own crop and its own masks. Adam treats every number apart, so the sum of the crops'
losses trains each as if it were alone.
"""

import zlib
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd
import torch
from pydantic import Field
from torch import Tensor

from kgml.explain.base import Case, Explainer, Explanation
from kgml.explain.gradients import long_table, opened
from kgml.models.base import Context
from kgml.models.gnn.differentiable import Computation
from kgml.models.gnn.inputs import Batch
from kgml.models.gnn.links import NO_EDGE
from kgml.models.gnn.training import Adam, losses


@dataclass(frozen=True, eq=False)
class _Edges:
    """The distinct edges of a batch's crops, whichever steps use them."""

    crop: np.ndarray
    focal: np.ndarray
    source: np.ndarray
    """Both are rows of the batch's vertices."""
    entries: list[np.ndarray]
    """For each entry of each step, its edge's position here, or the one past the last if it has no mask."""

    @classmethod
    def of(cls, batch: Batch) -> "_Edges":
        steps = [messages.links for messages in batch.steps]
        focal, source, edge = (
            np.concatenate([np.zeros(0, int), *(getattr(links, name) for links in steps)])
            for name in ("focal", "source", "edge")
        )
        real = np.flatnonzero(edge != NO_EDGE)
        keys = batch.crop[focal[real]] * (edge.max(initial=0) + 1) + edge[real]
        _, first, position = np.unique(keys, return_index=True, return_inverse=True)
        entries = np.full(len(edge), len(first))
        entries[real] = position
        ends = np.cumsum([len(links.edge) for links in steps], dtype=int)
        focal, source = focal[real[first]], source[real[first]]
        return cls(batch.crop[focal], focal, source, np.split(entries, ends)[:-1])


@dataclass(frozen=True, eq=False)
class _Crops:
    """A batch under masks. Feature masks have a row per vertex, after one per node if a finish reads those."""

    computation: Computation
    batch: Batch
    edges: _Edges
    row_crop: np.ndarray
    target: Tensor

    def gradients(self, features: Tensor, edges: Tensor) -> tuple[Tensor, ...]:
        """Of the loss against the unmasked prediction. A masked feature moves towards its average."""
        computation, batch = self.computation, self.batch
        masks = features.requires_grad_(), edges.requires_grad_()
        if len(computation.features) < len(computation.average):
            features = features @ computation.membership
        padded = torch.cat([edges, edges.new_ones(1)])
        for messages, entries in zip(batch.steps, self.edges.entries, strict=True):
            messages.mask = padded.index_select(0, computation.tensor(entries))
        own, width = batch.own, batch.own.shape[1]
        if len(features) > len(batch.vertices):
            for_own, features = features.split([len(own), len(batch.vertices)])
            own = torch.lerp(computation.average[:width], own, for_own[:, :width])
        masked = replace(batch, own=own, vertices=torch.lerp(computation.average, batch.vertices, features))
        loss = losses(computation.network(masked), self.target).sum()
        return torch.autograd.grad(loss, masks, materialize_grads=True)

    def start(self, seed: list[int]) -> list[Tensor]:
        """Random logits that depend on the node's id, and not on what else is in the batch."""
        nodes = self.computation.index[self.batch.nodes]
        rows, edges = (np.bincount(crop, minlength=len(nodes)) for crop in (self.row_crop, self.edges.crop))
        for_features, for_edges = [], []
        for n, node in enumerate(nodes):
            random = np.random.default_rng([*seed, zlib.crc32(str(node).encode())])
            for_features.append(random.normal(0, 0.1, (rows[n], len(self.computation.features))))
            for_edges.append(random.normal(0, 0.1, edges[n]))
        by_row = np.concatenate(for_features)[self.row_crop.argsort(kind="stable").argsort()]
        return [self.computation.tensor(logits) for logits in (by_row, np.concatenate(for_edges))]


class GNNExplainer(Explainer):
    """The smallest soft masks on features and edges that keep a node's prediction.

    `value` is the mask on the node's own feature, `neighbours` its mean on the other vertices of the crop,
    and `sd` the spread of `value` over seeds. Masks are unsigned, and zero on what has no effect at all.

    Edge masks start nearer one half than PyG's, with a tenth of its entropy penalty. With PyG's, each
    edge mostly runs to whichever end its random start was nearer, and two seeds hardly agree.
    """

    epochs: int = Field(100, ge=1)
    rate: float = Field(0.01, gt=0, allow_inf_nan=False, description="Adam's learning rate")
    seeds: int = Field(3, ge=1, le=100, description="Runs to average; their agreement needs two")
    feature_size: float = Field(
        1.0, ge=0, allow_inf_nan=False, description="Penalty on the mean feature mask"
    )
    feature_entropy: float = Field(0.1, ge=0, allow_inf_nan=False)
    edge_size: float = Field(0.005, ge=0, allow_inf_nan=False, description="Penalty on the sum of edge masks")
    edge_entropy: float = Field(0.1, ge=0, allow_inf_nan=False)

    def explain(self, case: Case, context: Context) -> Explanation:
        with opened(case, context) as computation:
            values = np.zeros((3, len(case.nodes), len(computation.features)))
            agreement = np.full((2, len(case.nodes)), np.nan)
            subgraphs = []
            for rows, batch, raw in computation.crops(case.nodes):
                count = len(batch.nodes)
                row_crop = np.append(np.arange(count if computation.finished else 0), batch.crop)
                target = raw.argmax(1) if computation.classifying else raw[:, 0]
                crops = _Crops(computation, batch, _Edges.of(batch), row_crop, target)
                runs = [self._learn(crops, [context.seed, run]) for run in range(self.seeds)]
                features, edges = (np.stack(masks) for masks in zip(*runs, strict=True))
                mean = features.mean(0)
                values[:, rows] = _own_and_others(crops, features)
                agreement[0, rows] = _agreement(features, row_crop, count)
                agreement[1, rows] = _agreement(edges[..., None], crops.edges.crop, count)
                subgraphs.append(_subgraphs(crops, mean[-len(batch.crop) :], edges.mean(0)))
        table = long_table(
            case.nodes, computation.features, value=values[0], neighbours=values[1], sd=values[2]
        )
        names = ("feature agreement over seeds", "edge agreement over seeds")
        checks = pd.DataFrame(agreement.T, columns=names).mean().dropna().to_dict()
        subgraph = pd.concat(subgraphs, ignore_index=True) if subgraphs else None
        return Explanation("feature mask", "mask", table, edges=subgraph, checks=checks)

    def _learn(self, crops: _Crops, seed: list[int]) -> list[np.ndarray]:
        """The feature masks and the edge masks from one seed."""
        logits = crops.start(seed)
        optimiser = Adam(logits, self.rate)
        gradients = crops.gradients(*(logit.sigmoid() for logit in logits))
        # As in PyG: what has no gradient at first is left out, and the first step has no penalty.
        live = [gradient != 0 for gradient in gradients]
        features = _shares(live[0], crops.row_crop)
        edges = _shares(live[1][:, None], crops.edges.crop)[:, 0]
        sizes = self.feature_size * features, self.edge_size * live[1]
        entropies = self.feature_entropy * features, self.edge_entropy * edges
        for epoch in range(self.epochs):
            masks = [logit.sigmoid() for logit in logits]
            if epoch:
                gradients = crops.gradients(*(mask.detach() for mask in masks))
                for gradient, logit, size, entropy in zip(gradients, logits, sizes, entropies, strict=True):
                    # The derivative of a mask's entropy is minus its logit.
                    gradient.add_(size).addcmul_(entropy, logit, value=-1)
            optimiser.step(
                [g.mul_(m.addcmul_(m, m, value=-1)) for g, m in zip(gradients, masks, strict=True)]
            )
        return [(logit.sigmoid() * kept).cpu().numpy() for logit, kept in zip(logits, live, strict=True)]


def _shares(live: Tensor, crop: np.ndarray) -> Tensor:
    """The weight of each live mask in the mean over its crop."""
    counts = np.bincount(crop, live.sum(1).cpu().numpy())[crop]
    return live / torch.tensor(counts[:, None], dtype=torch.float32, device=live.device).clamp(min=1)


def _totals(values: np.ndarray, crop: np.ndarray, count: int) -> np.ndarray:
    return np.column_stack([np.bincount(crop, column, count) for column in values.T])


def _own_and_others(crops: _Crops, masks: np.ndarray) -> np.ndarray:
    """From seeds by rows by features: each node's own mask, the others' mean, and the spread of its own."""
    count, mean = len(crops.batch.nodes), masks.mean(0)
    own = masks[:, :count]
    if crops.computation.finished:  # What only vertices have is masked there.
        own = np.where(own > 0, own, masks[:, count : 2 * count])
    others = crops.row_crop[count:]
    around = _totals(mean[count:], others, count) / np.maximum(_totals(mean[count:] > 0, others, count), 1)
    return np.stack([own.mean(0), around, own.std(0)])


def _agreement(masks: np.ndarray, crop: np.ndarray, count: int) -> np.ndarray:
    """For each crop, the mean correlation between two seeds' masks, over the masks that are live in all."""
    live = np.min(masks, axis=0) > 0

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(crop, (values * live).sum(1), count)

    size = total(live)
    centred = [mask - (total(mask) / np.maximum(size, 1))[crop, None] for mask in masks]
    with np.errstate(invalid="ignore", divide="ignore"):
        pairs = [total(a * b) / np.sqrt(total(a * a) * total(b * b)) for a, b in combinations(centred, 2)]
    return np.where(size > 2, np.mean(pairs, axis=0), np.nan) if pairs else np.full(count, np.nan)


def _subgraphs(crops: _Crops, features: np.ndarray, masks: np.ndarray) -> pd.DataFrame:
    computation, batch, edges = crops.computation, crops.batch, crops.edges
    layout, kept = computation.layout, masks > 0
    place = layout.place[batch.origin]
    # Over time a place has several vertices, and its top feature is the highest at any of them.
    highest = pd.DataFrame(features).groupby([batch.crop, place]).transform("max").to_numpy().argmax(1)
    return pd.DataFrame(
        {
            "node": computation.index[batch.nodes[edges.crop[kept]]],
            "focal": layout.places[place[edges.focal[kept]]],
            "neighbour": layout.places[place[edges.source[kept]]],
            "value": masks[kept].astype(float),
            "top_feature": computation.features[highest[edges.source[kept]]],
        }
    )
