"""The explainers that need only predictions, on planted signals and on shuffled labels."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest

from kgml.base.workers import Workers
from kgml.explain.base import Case
from kgml.explain.ranking import importance
from kgml.explain.registry import EXPLAINERS
from kgml.explain.running import explain_cases
from kgml.models.base import LOCATION, NEIGHBOURS, VALUE, Context, Labels
from kgml.models.planted import planted
from kgml.models.registry import configured


def case_of(model, graph, target):
    known, held = target.iloc[: len(target) * 3 // 4], target.iloc[len(target) * 3 // 4 :]
    labels = Labels(known.drop(known.index[::8]), known[::8])
    fitted = configured(model).fit(graph, labels, Context()) if isinstance(model, str) else model
    return Case(fitted, graph, held.index, labels, held, VALUE)


def explained(method, case):
    return explain_cases(EXPLAINERS[method].load()(), [case], Context(), Workers())


def recovers(explanation):
    size = importance(explanation)
    return size["strong"] > 1.4 * size["weak"] > 1.4 * 3 * size["useless"]


@pytest.mark.parametrize(
    ("model", "method"),
    [
        *(("xgboost", m) for m in ("shap", "surrogate", "permutation", "ale")),
        ("ols", "coefficients"),
        ("graphsage", "shap"),
    ],
)
def test_recovers_the_signal_but_not_from_shuffled_labels(model, method):
    graph, target = planted(sites=600)
    found = explained(method, case_of(model, graph, target))
    assert recovers(found)
    assert found.checks["deletion_ratio"] > 1.5
    shuffled = pd.Series(np.random.default_rng(0).permutation(target), target.index)
    assert not recovers(explained(method, case_of(model, graph, shuffled)))


@dataclass(frozen=True)
class Known:
    """strong x weak + useless² + 3 x the neighbours' mean of strong + kilometres east."""

    def predict(self, graph, nodes):
        x, topology = graph.features, graph.topology
        spill = (topology.standardised() @ (topology.pooling() @ x["strong"].to_numpy()))[topology.vertex]
        value = x["strong"] * x["weak"] + x["useless"] ** 2 + 3 * spill + graph.xy[:, 0] / 1000
        return value.loc[nodes].to_frame(VALUE)


@pytest.mark.parametrize("kind", ["areas", "panel", "records"])
def test_sampled_shapley_values_equal_those_worked_by_hand(kind):
    graph, target = planted(kind, sites=60)
    case = case_of(Known(), graph, target)
    found = explained("shap", case)
    parts = found.values.pivot(index="node", columns="feature", values="value")
    np.testing.assert_allclose(parts.sum(axis=1) + found.base, case.predict())
    x, mean = graph.features.loc[case.nodes], case.average.iloc[0]
    np.testing.assert_allclose(
        parts["strong"], (x["strong"] - mean["strong"]) * (x["weak"] + mean["weak"]) / 2
    )
    np.testing.assert_allclose(parts["useless"], x["useless"] ** 2 - mean["useless"] ** 2)
    np.testing.assert_allclose(parts["group"], 0, atol=1e-9)
    east = pd.Series(graph.xy[:, 0] / 1000, graph.index)
    np.testing.assert_allclose(parts[LOCATION], east[case.nodes] - east[case.labels.known.index].mean())
    spill = case.predict() - x["strong"] * x["weak"] - x["useless"] ** 2 - east[case.nodes]
    np.testing.assert_allclose(parts[NEIGHBOURS], spill - 3 * mean["strong"], atol=1e-9)


def test_an_effect_curve_shows_the_turn():
    graph, target = planted(sites=400)
    found = explained("ale", replace(case_of(Known(), graph, target), nodes=graph.index))
    curve = found.values.query("feature == 'useless'")
    np.testing.assert_allclose(np.diff(curve["value"]), np.diff(curve["at"] ** 2), atol=1e-9)


def test_a_surrogate_has_the_signs_and_owns_up_to_low_fidelity():
    graph, target = planted(sites=400)
    linear = explained("surrogate", replace(case_of("ols", graph, target), nodes=graph.index))
    values = linear.values.set_index("term")["value"]
    assert [values["strong"], values["weak"]] == pytest.approx([2, -1], abs=0.25)
    assert linear.checks["fidelity"] > 0.999
    assert explained("surrogate", case_of(Known(), graph, target)).checks["fidelity"] < 0.3


def test_local_coefficients_follow_one_that_drifts_across_the_map():
    graph, _ = planted(sites=400)
    slope = pd.Series((graph.xy[:, 0] - 510_000) / 5000, graph.index)
    target = slope * graph.features["strong"] + np.random.default_rng(0).normal(0, 0.2, len(graph))

    def agreement(labels):
        values = explained("coefficients", case_of("gwr", graph, labels)).values
        local = values.query("term == 'strong'").set_index("node")["value"]
        return 1 - ((local - slope[local.index]) ** 2).mean() / slope.var()

    assert agreement(target) > 0.9
    assert agreement(pd.Series(np.random.default_rng(0).permutation(target), target.index)) < 0.3
