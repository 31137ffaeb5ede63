import pytest
import torch
from torch_geometric import nn as pyg

from kgml.analysis.contract import CHECKS, Subject, check_beats_the_mean
from kgml.base.errors import UsageError
from kgml.base.registry import Registry
from kgml.explain.base import Case
from kgml.explain.gradients import GradientInput
from kgml.explain.masks import GNNExplainer
from kgml.models.base import VALUE, Context
from kgml.models.gnn.pyg import PyGModel


class Sage(PyGModel):
    epochs: int = 25

    def module(self, inputs, outputs):
        return pyg.GraphSAGE(-1, self.units, self.layers, outputs, self.dropout, norm="batch_norm")


class Convolution(Sage):
    def module(self, inputs, outputs):
        return pyg.GCN(inputs, self.units, self.layers, outputs)


class Centred(pyg.SAGEConv):
    def forward(self, x, edge_index):
        return super().forward(x - x.mean(0), edge_index)


class Global(Sage):
    def module(self, inputs, outputs):
        return Centred(inputs, outputs)


def case_of(subject):
    view, fitted, predicted = subject.first
    return Case(fitted, view.graph, predicted.index, view.labels, view.observed, VALUE)


AREAS = Subject(Sage(), "areas")


@pytest.mark.parametrize("check", [*CHECKS, check_beats_the_mean])
def test_a_module_keeps_the_contract(check):
    state = torch.get_rng_state()
    check(AREAS)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(("model", "kind", "hops"), [(Sage, "areas", 2), (Convolution, "records", 3)])
def test_a_registered_module_is_explained(model, kind, hops):
    models = Registry("model", {})
    models.register("mine", model, "", model.traits)
    case = case_of(Subject(models["mine"].load().parse({"units": 16}), kind))
    # GCNConv divides by the degrees at the rim, so needs a hop more than it has layers.
    assert case.fitted.rounds == hops
    gradients, masks = (
        method.explain(case, Context()) for method in (GradientInput(), GNNExplainer(seeds=1))
    )
    for explanation in (gradients, masks):
        assert (
            explanation.values["value"].abs().groupby(explanation.values["feature"]).mean().idxmax()
            == "strong"
        )
    assert masks.edges["value"].std() > 0.05


def test_a_module_that_reads_the_whole_graph_is_not_explained_from_crops():
    with pytest.raises(UsageError, match="whole graph"):
        GradientInput().explain(case_of(Subject(Global(), "areas")), Context())
