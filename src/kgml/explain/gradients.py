"""Attributions from a network's gradients, with a node's own features apart from other nodes'.

One backward pass over the summed outputs of a graph would mix each node's derivative with those of the
nodes that it feeds. Here every node has its own copy of all that reaches it, so one pass gives every
node's whole row of the Jacobian.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from pydantic import Field
from torch import Tensor

from kgml.base.errors import UsageError
from kgml.explain.base import Case, Explainer, Explanation
from kgml.models.base import Context
from kgml.models.gnn.differentiable import Computation, Differentiable
from kgml.models.gnn.inputs import Batch
from kgml.models.gnn.training import running


@contextmanager
def opened(case: Case, context: Context) -> Iterator[Computation]:
    """The case's network, on the context's device and threads."""
    if not isinstance(case.fitted, Differentiable):
        raise UsageError("This model has no gradients. Use --method shap.")
    with running(context):
        yield case.fitted.computation(case.graph, context.device)


def long_table(nodes: pd.Index, features: pd.Index, **columns: np.ndarray) -> pd.DataFrame:
    """A row per node and feature, from matrices of nodes by features."""
    names = {
        "node": nodes.repeat(len(features)),
        "feature": features.take(np.tile(np.arange(len(features)), len(nodes))),
    }
    return pd.DataFrame(names | {name: matrix.astype(float).ravel() for name, matrix in columns.items()})


def _at(computation: Computation, batch: Batch, along: float) -> Batch:
    """The batch with every input `along` of the way from the average to its own value."""
    average = computation.average
    own = torch.lerp(average[: batch.own.shape[1]], batch.own, along)
    return replace(batch, own=own, vertices=torch.lerp(average, batch.vertices, along))


def _attributed(
    computation: Computation, batch: Batch, output: str, path: list[tuple[float, float]]
) -> Tensor:
    """Own and others, by nodes, by features: the mean gradient over (point, weight) x input less average."""
    by_own, by_vertex = torch.zeros_like(batch.own), torch.zeros_like(batch.vertices)
    for along, weight in path:
        point = _at(computation, batch, along)
        inputs = point.own.requires_grad_(), point.vertices.requires_grad_()
        score = computation.score(computation.network(point), batch.nodes, output)
        gradients = torch.autograd.grad(score.sum() * weight, inputs, materialize_grads=True)
        by_own, by_vertex = by_own + gradients[0], by_vertex + gradients[1]

    layout, (count, width) = computation.layout, batch.own.shape
    crop = computation.tensor(batch.crop)
    x = batch.own - computation.average[:width]
    amounts = by_vertex * (batch.vertices - computation.average)
    whole = amounts.new_zeros(count, amounts.shape[1]).index_add_(0, crop, amounts)
    whole[:, :width] += by_own * x
    # A node is one share of its vertex. Columns that only vertices have are its own at its own place.
    share = computation.tensor(layout.share[batch.nodes, None])
    place = layout.place[batch.origin]
    home = computation.tensor(place == place[batch.crop])
    further = whole.new_zeros(count, whole.shape[1] - width).index_add_(0, crop[home], amounts[home, width:])
    own = torch.cat([(by_own + share * by_vertex[:count, :width]) * x, further], 1)
    return torch.stack([own, whole - own]) @ computation.membership.T


def _explanation(quantity: str, computation: Computation, nodes: pd.Index, parts: np.ndarray) -> Explanation:
    others = {"neighbours": parts[1]} if computation.layout.steps else {}
    values = long_table(nodes, computation.features, value=parts[0], **others)
    return Explanation(quantity, "log-odds" if computation.classifying else "target", values)


class GradientInput(Explainer):
    """The derivative of a node's prediction by each of its own scaled inputs, times that input.

    Inputs are measured from the training average. `neighbours` is the same, summed over all other nodes.
    """

    def explain(self, case: Case, context: Context) -> Explanation:
        with opened(case, context) as computation:
            parts = np.zeros((2, len(case.nodes), len(computation.features)))
            for rows, batch, _ in computation.crops(case.nodes):
                parts[:, rows] = _attributed(computation, batch, case.output, [(1.0, 1.0)]).cpu().numpy()
        return _explanation("gradient x input", computation, case.nodes, parts)


class IntegratedGradients(Explainer):
    """The gradient integrated along a straight path from a graph of average nodes (Sundararajan et al.).

    What the quadrature misses is shared out in proportion to size, so values add up exactly. The check
    "integration error" is that part of their total size.
    """

    steps: int = Field(32, ge=1, le=1024, description="Points on the path")

    def explain(self, case: Case, context: Context) -> Explanation:
        points, weights = np.polynomial.legendre.leggauss(self.steps)
        path = list(zip((points + 1) / 2, weights / 2, strict=True))
        with opened(case, context) as computation:
            parts = np.zeros((2, len(case.nodes), len(computation.features)))
            base, end = np.zeros((2, len(case.nodes)))
            for rows, batch, raw in computation.crops(case.nodes):
                parts[:, rows] = _attributed(computation, batch, case.output, path).cpu().numpy()
                start = computation.network(_at(computation, batch, 0.0))
                base[rows], end[rows] = (
                    computation.score(outputs, batch.nodes, case.output).cpu().numpy()
                    for outputs in (start, raw)
                )
        missed, size = end - base - parts.sum((0, 2)), np.abs(parts).sum((0, 2))
        parts += np.abs(parts) * (missed / np.where(size > 0, size, 1))[:, None]
        explanation = _explanation("integrated gradient", computation, case.nodes, parts)
        error = float(np.abs(missed).sum() / (size.sum() or 1))
        return replace(explanation, base=pd.Series(base, case.nodes), checks={"integration error": error})
