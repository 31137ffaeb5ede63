"""Trained networks for the tests of explainers."""

from functools import cache

import numpy as np

from kgml.explain.base import Case
from kgml.models.base import Context, Labels
from kgml.models.planted import planted
from kgml.models.registry import configured

NETWORKS = [
    ("gcn", "areas"),
    ("chebnet", "panel"),
    ("graphsage", "areas"),
    ("gat", "records"),
    ("stgcn", "panel"),
    ("stgcn", "records"),
]


def case_for(model, graph, target, classifying=False, nodes=60):
    target = (target > target.median()).astype(int) if classifying else target
    target = target.sample(frac=1, random_state=0)
    test, rest = target.iloc[:nodes], target.iloc[nodes:]
    classes = ("below", "above") if classifying else ()
    labels = Labels(
        rest.iloc[len(rest) // 5 :].sort_index(), rest.iloc[: len(rest) // 5].sort_index(), classes
    )
    return Case(model.fit(graph, labels, Context()), graph, test.index, labels, test, labels.outputs[-1])


@cache
def small(name, kind, classifying=False):
    settings = {"epochs": 15, "units": 8} | ({"k": 3} if name == "chebnet" else {})
    return case_for(configured(name, settings), *planted(kind, sites=40), classifying, nodes=20)


@cache
def spillover(shuffled, classifying=False):
    """The target is 2 x the node's own "strong" + 4 x its neighbours' mean "weak"."""
    graph, _ = planted(sites=600)
    strong, weak = graph.features["strong"], graph.features["weak"]
    target = 2 * strong + 4 * (graph.topology.standardised() @ weak)
    if shuffled:
        target[:] = np.random.default_rng(0).permutation(target)
    return case_for(configured("graphsage", {"scaling": "standard"}), graph, target, classifying)


def wide(explanation, case, column="value"):
    return explanation.values.pivot(index="node", columns="feature", values=column).loc[case.nodes]
