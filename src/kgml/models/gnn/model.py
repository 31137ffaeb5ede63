"""What every network shares: its settings, its fit, and its fitted form."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, make_dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd
import torch
from pydantic import Field
from scipy import sparse
from torch import Tensor, nn

from kgml.kg.graph import GeoGraph, Topology
from kgml.models.base import VALUE, Context, Labels, predictions
from kgml.models.gnn.differentiable import Computation
from kgml.models.gnn.inputs import Batch, Layout, Scaler, Scaling
from kgml.models.gnn.layers import Dense, Elementwise, Stack
from kgml.models.gnn.links import Links
from kgml.models.gnn.training import Lessons, Schedule, running, train

_KEEP = nn.Identity()


class Network(nn.Module):
    """A body that passes messages among vertices and, if there is one, a finish on each node's own inputs."""

    def __init__(self, body: nn.Module, own: Dense | None = None, finish: Stack | None = None) -> None:
        super().__init__()
        self.body, self.own, self.finish = body, own, finish

    def forward(self, batch: Batch, drop: Elementwise = _KEEP) -> Tensor:
        context = batch.readout.total(self.body(batch.vertices, batch.steps, drop))
        if self.own is None or self.finish is None:
            return context
        return self.finish(self.finish.activation(self.own(batch.own).add_(context)), (), _KEEP)


@dataclass(frozen=True, eq=False)
class FittedNetwork:
    """Each model has a subclass of its own, which names the type of `settings` for loading."""

    settings: "NetworkModel"
    scaler: Scaler
    outputs: tuple[str, ...]
    centre: float
    spread: float
    finished: bool
    """Whether the last layers read each node's own features."""
    rounds: int
    weights: Mapping[str, np.ndarray]
    history: pd.DataFrame

    def layout(self, graph: GeoGraph) -> Layout:
        topology = self.settings.topology(graph)
        own = self.scaler(graph.features)
        steps = (self.settings.links(relative(topology.weights)),) * self.rounds
        return Layout(
            own,
            topology.vertex,
            (topology.pooling() @ own).astype(np.float32),
            steps,
            topology.ids,
            np.arange(len(topology.ids)),
            tuple(self.scaler.encoder.features),
            self.scaler.average,
            np.full(len(graph), self.centre),
        )

    def network(self, layout: Layout, random: np.random.Generator) -> Network:
        """With new weights."""
        model, inputs, outputs = self.settings, layout.vertices.shape[1], len(self.outputs)
        if not self.finished:
            return Network(model.body(inputs, outputs, random))
        layers = [Dense(model.units, model.units, random), Dense(model.units, outputs, random)]
        own = Dense(layout.own.shape[1], model.units, random)
        return Network(model.body(inputs, model.units, random), own, Stack(layers, model.activate))

    def computation(self, graph: GeoGraph, device: str = "cpu") -> Computation:
        layout = self.layout(graph)
        network = self.network(layout, np.random.default_rng(0))
        network.load_state_dict({name: torch.tensor(value) for name, value in self.weights.items()})
        network.to(device).eval().requires_grad_(False)
        return Computation(network, layout, graph.index, self.outputs, self.spread, self.finished, device)

    def predict(self, graph: GeoGraph, nodes: pd.Index) -> pd.DataFrame:
        computation = self.computation(graph)
        positions = computation.positions(nodes)
        raw = computation.raw(positions).double()
        values = raw.softmax(1) if computation.classifying else computation.score(raw, positions, VALUE)
        return predictions(values.numpy(), nodes, self.outputs)

    def summary(self) -> Mapping[str, float | str]:
        return {
            "epochs": len(self.history),
            "best epoch": int(self.history.loc[self.history["kept"], "epoch"].item()),
            "weights": sum(value.size for value in self.weights.values()),
        }


def relative(weights: sparse.csr_array) -> sparse.csr_array:
    """With each row's mean weight 1, so that inverse distances stand to a self-loop as plain edges do."""
    totals = weights.sum(axis=1)
    return sparse.csr_array(
        sparse.diags_array(np.diff(weights.indptr) / np.where(totals > 0, totals, 1)) @ weights
    )


class NetworkModel(Schedule):
    """A subclass gives `body`, and `links` if its layers want other weights than the graph's."""

    fitted: ClassVar[type] = FittedNetwork
    reads_labels: ClassVar[bool] = False
    search: ClassVar[Mapping[str, tuple[Any, ...]]] = {
        "units": (32, 64),
        "dropout": (0.0, 0.2, 0.4),
        "decay": (1e-4, 1e-3, 3e-3, 1e-2),
    }

    layers: int = Field(2, ge=1, le=8, description="Layers, the output layer included")
    units: int = Field(32, ge=1, le=4096, description="Hidden units")
    activation: Literal["relu", "elu"] = "relu"
    scaling: Scaling = Field(
        "robust", description="robust tames long tails; standard: z-scores; unit: 0 to 1"
    )
    finish: bool = Field(
        False, description="End with two layers on the node's own features, as sales always do"
    )
    inductive: bool = Field(False, description="Train on the graph of the training nodes alone")

    @classmethod
    def __pydantic_init_subclass__(cls, **keywords: Any) -> None:
        super().__pydantic_init_subclass__(**keywords)
        fields = [("settings", cls)]
        cls.fitted = make_dataclass(
            f"Fitted{cls.__name__}", fields, bases=(cls.fitted,), frozen=True, eq=False
        )
        cls.fitted.__module__, cls.fitted.__qualname__ = cls.__module__, f"{cls.__qualname__}.fitted"

    @property
    def activate(self) -> Elementwise:
        """In place."""
        return getattr(nn.functional, f"{self.activation}_")

    @property
    def rounds(self) -> int:
        """How many times messages pass."""
        return self.layers

    def body(self, inputs: int, outputs: int, random: np.random.Generator) -> nn.Module:
        """A module from (vertices' inputs, a `Messages` per round, dropout) to a row per focal vertex."""
        raise NotImplementedError

    def topology(self, graph: GeoGraph) -> Topology:
        return graph.topology

    def links(self, weights: sparse.csr_array) -> Links:
        return Links.of(weights)

    def refusal(self, graph: GeoGraph, *, classifying: bool) -> str | None:
        if self.monitor == "accuracy" and not classifying:
            return "can monitor accuracy only when classifying"
        return "needs features" if graph.features.columns.empty and not self.reads_labels else None

    def untrained(self, graph: GeoGraph, labels: Labels, **more: Any) -> FittedNetwork:
        """The fitted form with its scaling, but no weights yet."""
        scaler = Scaler.fit(graph.features.loc[labels.train.index], self.scaling)
        centre, spread = float(labels.train.mean()), float(labels.train.std(ddof=0)) or 1.0
        finished = self.finish or (graph.kind == "records" and self.rounds > 0 and not graph.rule.among_nodes)
        parts = (scaler, labels.outputs, centre, spread, finished, self.rounds)
        return self.fitted(self, *parts, {}, pd.DataFrame(), **more)

    def batches(self, batch: Batch, random: np.random.Generator) -> Iterator[Batch]:
        """The training nodes' batch for each epoch."""
        return itertools.repeat(batch)

    def fit(self, graph: GeoGraph, labels: Labels, context: Context) -> FittedNetwork:
        random = np.random.default_rng(context.seed)
        if self.patience and labels.validation.empty:
            labels = _with_validation(labels, random)
        fitted = self.untrained(graph, labels)
        layout = fitted.layout(graph)

        def targets(part: pd.Series) -> Tensor:
            if labels.classes:
                return torch.tensor(part.to_numpy(dtype=np.int64), device=context.device)
            left = part.to_numpy(dtype=float) - layout.level[graph.index.get_indexer(part.index)]
            return torch.tensor(left / fitted.spread, dtype=torch.float32, device=context.device)

        with running(context):
            seen = graph.subgraph(labels.train.index) if self.inductive else graph
            taught = fitted.layout(seen) if self.inductive else layout
            batch = taught.together(seen.index.get_indexer(labels.train.index), context.device)
            held = graph.index.get_indexer(labels.validation.index)
            lessons = Lessons(
                self.batches(batch, random),
                targets(labels.train),
                layout.together(held, context.device) if len(held) else None,
                targets(labels.validation),
            )
            weights, history = train(fitted.network(layout, random).to(context.device), lessons, self, random)
        if not labels.classes:
            history[["train_loss", "validation_loss"]] *= fitted.spread**2
        return replace(fitted, weights=weights, history=history)


def _with_validation(labels: Labels, random: np.random.Generator) -> Labels:
    """Set a tenth of the training nodes aside, in whole groups, as early stopping needs some."""
    nodes = labels.train.index
    group, groups = pd.factorize(nodes if labels.groups is None else labels.groups.loc[nodes])
    held = random.permutation(len(groups))[group] % 10 == 9
    return replace(labels, train=labels.train[~held], validation=labels.train[held])
