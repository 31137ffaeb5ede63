from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import spreg
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar

from kgml.kg.edges import EdgeRule, edge_table
from kgml.models.linear import Linear
from kgml.models.planted import planted
from kgml.models.spatial import multiplier
from kgml.models.spatial.error import SpatialError
from kgml.models.spatial.lag import SpatialLag
from kgml.models.spatial.weights import weights_among
from tests.models.spatial.cases import dense_weights, fit, graph_at, process, pysal_weights, scattered

GRAPHS = {
    "distinct": lambda: scattered(),
    "shared": lambda: scattered(60, extra=120),
    "band": lambda: scattered(60, extra=120, rule=EdgeRule("band", radius_m=2500)),
}


@pytest.fixture(scope="module", params=GRAPHS)
def graph(request):
    return GRAPHS[request.param]()


def oracle(estimator, graph, target, **options):
    return estimator(target.to_numpy()[:, None], graph.features.to_numpy(), w=pysal_weights(graph), **options)


def assert_agrees(fitted, theirs):
    table = fitted.coefficients()
    assert_allclose(table["value"], theirs.betas.ravel(), rtol=1e-6, atol=1e-6)
    assert_allclose(table["se"], np.sqrt(theirs.vm.diagonal()), rtol=1e-6, atol=1e-6)


def test_weights_through_sites_equal_the_full_matrix(graph):
    weights, full = weights_among(graph, np.arange(len(graph))), dense_weights(graph)
    identity, gram = np.eye(len(graph)), full.T @ full
    assert_allclose(weights @ identity, full, atol=1e-14)
    assert_allclose(weights.gram() @ identity, gram - np.diag(gram.diagonal()), atol=1e-14)
    assert weights.trace == pytest.approx(np.trace(gram + full @ full))
    assert multiplier.log_determinant(weights, 0.7) == pytest.approx(
        np.linalg.slogdet(identity - 0.7 * full)[1]
    )


def test_error_model_is_within_the_tolerance_of_spregs_optimiser():
    graph = scattered()
    target = process(graph, lam=0.6)
    theirs = oracle(spreg.GM_Error_Het, graph, target).betas.ravel()
    assert_allclose(fit(SpatialError(), graph, target).coefficients()["value"], theirs, atol=1e-5)


def test_error_model_equals_spreg_run_to_its_minimum(graph, monkeypatch):
    def thorough(loss, *_, **__):
        return [[minimize_scalar(lambda v: loss([v]).item(), bounds=(0, 0.9), options={"xatol": 1e-10}).x]]

    monkeypatch.setattr(spreg.utils.op, "fmin_l_bfgs_b", thorough)
    target = process(graph, lam=0.6)
    assert_agrees(
        fit(SpatialError(clustered=False), graph, target), oracle(spreg.GM_Error_Het, graph, target)
    )


@pytest.mark.parametrize("lam", [0.0, 0.5])
def test_an_effect_of_each_site_does_not_pass_for_lambda(lam):
    graph = scattered(300, extra=1200)
    inverse = np.linalg.inv(np.eye(len(graph)) - lam * dense_weights(graph))
    random, rows = np.random.default_rng(4), []
    for _ in range(20):
        noise = random.normal(size=300)[graph.site_positions] + random.normal(0, 0.3, len(graph))
        target = graph.features["b"] + inverse @ noise
        rows.append(fit(SpatialError(), graph, target).coefficients().iloc[-1])
    found = pd.DataFrame(rows)
    assert found["value"].mean() == pytest.approx(lam, abs=0.08)
    assert found["value"].std() == pytest.approx(found["se"].mean(), rel=0.4)
    assert fit(SpatialError(clustered=False), graph, target).strength > lam + 0.3


@pytest.mark.parametrize("lags", [1, 2])
def test_two_stage_lag_model_equals_spreg(graph, lags):
    target = process(graph, rho=0.5)
    assert_agrees(fit(SpatialLag(lags=lags), graph, target), oracle(spreg.GM_Lag, graph, target, w_lags=lags))


def test_likelihood_and_impacts_equal_spreg(graph):
    target = process(graph, rho=0.5)
    fitted, theirs = fit(SpatialLag(method="ml"), graph, target), oracle(spreg.ML_Lag, graph, target)
    assert_agrees(fitted, theirs)
    effects = (
        np.linalg.inv(np.eye(len(graph)) - theirs.rho * dense_weights(graph)) * theirs.betas[2] / len(graph)
    )
    impacts = fitted.coefficients().set_index("term").loc["b", ["direct", "indirect", "total"]].astype(float)
    assert_allclose(impacts, [effects.trace(), effects.sum() - effects.trace(), effects.sum()], rtol=1e-6)


def test_least_squares_rho_has_the_least_error(graph):
    target = process(graph, rho=0.5)
    x = np.column_stack([np.ones(len(graph)), graph.features, dense_weights(graph) @ target])
    ours = fit(SpatialLag(method="least-squares"), graph, target).coefficients()["value"]
    assert_allclose(ours, np.linalg.lstsq(x, target)[0])


def test_probed_traces_are_near_the_exact_ones(monkeypatch):
    graph = scattered(1500, extra=500)
    weights = weights_among(graph, np.arange(len(graph)))
    exact = multiplier.feedback(weights, 0.5, 0), multiplier.feedback_squares(weights, 0.5, 0)
    monkeypatch.setattr(multiplier, "EXACT_TRACE", 0)
    monkeypatch.setattr(multiplier, "EXACT_SQUARES", 0)
    probed = multiplier.feedback(weights, 0.5, 0), multiplier.feedback_squares(weights, 0.5, 0)
    assert_allclose(probed, exact, rtol=0.1)


@pytest.mark.parametrize("model", [SpatialError(), SpatialLag(method="ml")])
@pytest.mark.parametrize("kind", ["areas", "panel", "records"])
def test_neighbours_labels_improve_held_out_predictions(model, kind):
    graph, target = planted(kind)
    held = graph.index[graph.site_positions % 5 == 0]
    spatial, plain = (fit(m, graph, target.drop(held)) for m in (model, Linear()))
    errors = [np.mean((f.predict(graph, held)["value"] - target[held]) ** 2) for f in (spatial, plain)]
    assert errors[0] < 0.8 * errors[1]
    assert_allclose(
        spatial.contributions(graph, held, "value").sum(axis=1), spatial.predict(graph, held)["value"]
    )


def test_a_node_never_reads_its_own_label(graph):
    fitted = fit(SpatialLag(), graph, process(graph, rho=0.5).iloc[::4])
    for node in fitted.deviations.index[:12]:
        changed = replace(fitted, deviations=fitted.deviations + 100 * (fitted.deviations.index == node))
        assert_allclose(changed.predict(graph, pd.Index([node])), fitted.predict(graph, pd.Index([node])))


def test_with_no_labels_near_the_lag_model_gives_its_reduced_form():
    graph = scattered()
    fitted = fit(SpatialLag(), graph, process(graph, rho=0.5))
    *beta, rho = fitted.coefficients()["value"]
    alone = replace(fitted, deviations=fitted.deviations.add_prefix("elsewhere-"))
    reduced = np.linalg.solve(
        np.eye(len(graph)) - rho * dense_weights(graph), beta[0] + graph.features @ beta[1:]
    )
    assert_allclose(alone.predict(graph, graph.index)["value"], reduced)


def test_an_estimate_at_its_bound_is_flagged():
    random = np.random.default_rng(0)
    site = np.repeat(np.arange(40), 12)
    graph = graph_at(random.uniform(0, 9000, (40, 2)), {"a": random.normal(size=480)}, site, EdgeRule("knn"))
    target = graph.features["a"] + random.normal(size=40)[site] + random.normal(0, 0.002, 480)
    warning = fit(SpatialError(), graph, target).summary()["warning"]
    assert "bound of 0.99" in warning
    assert "100.0% of the edges" in warning


def test_one_large_building_costs_no_more_than_its_sales():
    graph = scattered(10, extra=60_000)
    assert weights_among(graph, np.arange(len(graph))).gram().between.nnz <= 100
    target = graph.features["b"] + np.random.default_rng(5).normal(size=len(graph))
    for model in (SpatialError(), SpatialLag(method="ml")):
        assert fit(model, graph, target).coefficients()["value"][2] == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("model", [SpatialError(), SpatialLag(), SpatialLag(method="ml")])
def test_refusals_and_labels_with_no_neighbours(model):
    graph = scattered()
    assert "classes" in model.refusal(graph, classifying=True)
    apart, target = replace(graph, edges=edge_table()), process(graph)
    assert "edges" in model.refusal(apart, classifying=False)
    fitted = fit(model, apart, target)
    assert "No two" in fitted.summary()["warning"]
    assert_allclose(
        fitted.predict(apart, graph.index), fit(Linear(), apart, target).predict(apart, graph.index)
    )
