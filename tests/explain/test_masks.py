from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.jobs.gnn import pyg_masks, pyg_twin
from kgml.explain.masks import GNNExplainer
from kgml.models.base import Context
from kgml.models.planted import planted
from kgml.models.registry import configured
from tests.models.gnn.cases import NETWORKS, case_for, small, spillover, wide


@pytest.mark.parametrize("classifying", [False, True])
def test_agrees_with_pyg_as_pyg_does_with_itself(classifying):
    graph, target = planted(sites=300)
    graph = graph.with_features(graph.features.drop(columns="group"))
    case = case_for(configured("graphsage"), graph, target, classifying, nodes=8)
    twin = pyg_twin(case.fitted)
    theirs = [pyg_masks(twin, case.fitted, graph, case.nodes, seed) for seed in (0, 1)]
    ours = GNNExplainer(seeds=1).explain(case, Context())
    mine = ours.values.set_index(["node", "feature"]), ours.edges.set_index(["node", "focal", "neighbour"])
    for found, first, second in zip(mine, *theirs, strict=True):
        first = first[first > 0]
        assert set(found.index) == set(first.index)
        assert found["value"].corr(first) > first.corr(second) - 0.03
        assert (found["value"] - first).abs().mean() < 1.2 * (second - first).abs().mean()


@pytest.mark.parametrize("classifying", [False, True])
@pytest.mark.parametrize("shuffled", [False, True])
def test_keeps_the_planted_features(shuffled, classifying):
    case = spillover(shuffled, classifying)
    explanation = GNNExplainer(seeds=2).explain(case, Context())
    own, others = (wide(explanation, case, column).mean() for column in ("value", "neighbours"))
    near = explanation.edges.query("node == focal")
    found = (
        own["strong"] > own.drop("strong").max() + 0.05
        and others.idxmax() == "weak"
        and near["top_feature"].mode().item() == "weak"
    )
    assert found != shuffled


@pytest.mark.parametrize("shuffled", [False, True])
def test_keeps_the_edge_from_the_neighbour_that_matters(shuffled):
    graph, _ = planted(sites=600)
    random = np.random.default_rng(0)
    beacon = pd.Series(random.random(600) < 0.1, graph.index).astype(float)
    graph = graph.with_features(graph.features[["useless"]].assign(beacon=beacon))
    target = pd.Series(graph.topology.weights @ beacon, graph.index)
    lit = target[target > 0].index
    if shuffled:
        target[:] = random.permutation(target)
    case = replace(case_for(configured("graphsage"), graph, target), nodes=lit[:80])
    edges = GNNExplainer(seeds=1).explain(case, Context()).edges
    strongest = edges.loc[edges.groupby("node")["value"].idxmax(), "neighbour"]
    assert (beacon[strongest].mean() > 0.8) != shuffled


@pytest.mark.parametrize(("name", "kind"), NETWORKS)
def test_every_network_and_no_effect_of_the_batch(name, kind):
    case, explainer = small(name, kind), GNNExplainer(epochs=10, seeds=2)
    together = explainer.explain(case, Context())
    one = replace(case, nodes=case.nodes[7:8])
    alone = explainer.explain(one, Context())
    np.testing.assert_allclose(wide(alone, one), wide(together, one), atol=1e-4)
    np.testing.assert_allclose(
        alone.edges["value"], together.edges.query("node in @one.nodes")["value"], atol=1e-4
    )
    assert together.values["value"].between(0, 1).all()
    assert -1 < together.checks["feature agreement over seeds"] < 1
    ends = together.edges[["focal", "neighbour"]].map(lambda end: end.partition("@")[0])
    assert len(ends.merge(case.graph.edges)) == len(ends) > 0


def test_islands_and_graphs_without_edges():
    case = small("graphsage", "areas")
    bare = replace(case, graph=replace(case.graph, edges=case.graph.edges[:0]))
    explanation = GNNExplainer(epochs=3).explain(bare, Context())
    assert explanation.edges.empty
    assert (explanation.values["neighbours"] == 0).all()
    assert list(explanation.checks) == ["feature agreement over seeds"]
