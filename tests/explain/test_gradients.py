from dataclasses import replace

import numpy as np
import pytest
import torch

from kgml.base.errors import UsageError
from kgml.explain.gradients import GradientInput, IntegratedGradients
from kgml.models.base import HISTORY, Context
from kgml.models.registry import configured
from tests.models.gnn.cases import NETWORKS, small, spillover, wide


@pytest.mark.parametrize(("name", "kind"), [case for case in NETWORKS if case != ("stgcn", "records")])
def test_gradient_input_is_the_diagonal_of_the_full_jacobian(name, kind):
    case = small(name, kind)
    computation = case.fitted.computation(case.graph)
    layout, rows = computation.layout, computation.positions(case.nodes)
    batch, width = layout.whole(rows, "cpu"), layout.own.shape[1]
    pooling = torch.eye(len(layout.vertices))[:, layout.vertex]
    pooling /= pooling.sum(1, keepdim=True)

    def predicted(x):
        vertices = torch.cat([pooling @ x, batch.vertices[:, width:]], 1)
        return computation.network(replace(batch, own=x[rows], vertices=vertices))[:, 0] * case.fitted.spread

    jacobian = torch.autograd.functional.jacobian(predicted, torch.tensor(layout.own)).numpy()
    amounts = jacobian * (layout.own - layout.average[:width])
    own = amounts[np.arange(len(rows)), rows]
    explanation = GradientInput().explain(case, Context())
    for column, expected in (("value", own), ("neighbours", amounts.sum(1) - own)):
        expected = case.fitted.scaler.encoder.by_feature(expected, case.nodes)
        assert expected.abs().max(axis=None) > 0.01
        np.testing.assert_allclose(wide(explanation, case, column)[expected.columns], expected, atol=1e-4)


def test_gradient_input_equals_a_finite_difference_of_predictions():
    case = spillover(shuffled=False)
    node, features = case.nodes[:1], case.graph.features.copy()
    features.loc[node, "strong"] += 0.01
    change = case.fitted.predict(case.graph.with_features(features), node) - case.fitted.predict(
        case.graph, node
    )
    centred = case.graph.features.loc[node, "strong"] - features.loc[case.labels.train.index, "strong"].mean()
    found = wide(GradientInput().explain(case, Context()), case).loc[node, "strong"]
    assert found.item() == pytest.approx(change.iloc[0, 0] / 0.01 * centred.item(), rel=0.02)


@pytest.mark.parametrize("classifying", [False, True])
@pytest.mark.parametrize(("name", "kind"), [("mlp", "records"), *NETWORKS])
def test_integrated_gradients_add_up(name, kind, classifying):
    case = small(name, kind, classifying)
    explanation = IntegratedGradients().explain(case, Context())
    predicted = case.fitted.predict(case.graph, case.nodes)[case.output]
    totals = explanation.values.drop(columns="feature").groupby("node").sum().sum(axis=1) + explanation.base
    expected = np.log(predicted / (1 - predicted)) if classifying else predicted
    np.testing.assert_allclose(totals[case.nodes], expected, atol=1e-4)
    assert explanation.checks["integration error"] < 0.01
    assert explanation.scale == ("log-odds" if classifying else "target")
    assert set(explanation.values["feature"]) == {*case.graph.features, *[HISTORY] * (name == "stgcn")}


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("method", [GradientInput, IntegratedGradients])
def test_own_effect_and_spillover_are_told_apart(method, shuffled):
    case = spillover(shuffled)
    explanation = method().explain(case, Context())
    features = case.graph.features[["strong", "weak"]]
    features = features - features.loc[case.labels.train.index].mean()
    around = features["weak"] * 0 + case.graph.topology.standardised() @ features["weak"]
    own, others = wide(explanation, case), wide(explanation, case, "neighbours")
    own["strong"] -= 2 * features["strong"]
    others["weak"] -= 4 * around
    assert (own.abs().mean().max() < 0.2) != shuffled
    assert (others.abs().mean().max() < 0.2) != shuffled


def test_no_nodes_and_no_gradients():
    case = small("gcn", "areas")
    assert GradientInput().explain(replace(case, nodes=case.nodes[:0]), Context()).values.empty
    mean = configured("mean").fit(case.graph, case.labels, Context())
    with pytest.raises(UsageError, match="shap"):
        GradientInput().explain(replace(case, fitted=mean), Context())
