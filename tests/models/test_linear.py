from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.linear_model import RidgeCV

from kgml.base import storage
from kgml.models.base import Context, Labels
from kgml.models.linear import FittedLinear, Linear
from kgml.models.planted import planted


@pytest.fixture(scope="module")
def case():
    graph, target = planted()
    features = graph.features.assign(strong=graph.features["strong"] * 300 + 5000)
    raw = pd.get_dummies(features, prefix_sep="=", dtype=float)
    raw = raw.drop(columns=f"group={features['group'].mode()[0]}")
    return (
        graph.with_features(features),
        target,
        sm.add_constant(raw).rename(columns={"const": "(intercept)"}),
    )


def fit(graph, target, classes=()):
    return Linear().fit(graph, Labels(target, target[:0], classes), Context())


def test_least_squares_equals_statsmodels(case):
    graph, target, raw = case
    fitted, theirs = fit(graph, target), sm.OLS(target, raw).fit()
    ours = fitted.coefficients().set_index("term").loc[raw.columns]
    assert_allclose(ours[["value", "se", "p"]].T, [theirs.params, theirs.bse, theirs.pvalues], rtol=1e-8)
    assert_allclose(fitted.predict(graph, graph.index)["value"], theirs.fittedvalues)
    assert_allclose(fitted.contributions(graph, graph.index, "value").sum(axis=1), theirs.fittedvalues)


@pytest.mark.parametrize("classes", [("low", "high"), ("low", "middle", "high")])
def test_logistic_equals_statsmodels(case, classes, tmp_path):
    graph, target, raw = case
    position = pd.qcut(target, len(classes), labels=False)
    storage.save(fit(graph, position, classes), tmp_path / "model")
    fitted = storage.load(FittedLinear, tmp_path / "model")
    theirs = sm.MNLogit(position, raw).fit(disp=False)
    ours = fitted.coefficients().set_index(["output", "term"])
    for n, name in enumerate(classes[1:]):
        rows = ours.loc[name].loc[raw.columns]
        assert_allclose(rows[["value", "se"]].T, [theirs.params[n], theirs.bse[n]], rtol=1e-6)
    logs = np.log(theirs.predict(raw).to_numpy())
    assert_allclose(np.log(fitted.predict(graph, graph.index)), logs, atol=1e-7)
    odds = logs[:, 0] - logs[:, 1:].mean(axis=1)
    assert_allclose(fitted.contributions(graph, graph.index, "low").sum(axis=1), odds, atol=1e-7)


def test_constant_and_collinear_columns_are_named(case):
    graph, target, _ = case
    features = graph.features
    wider = graph.with_features(features.assign(flat=0.1, zsum=features["strong"] - 2 * features["weak"]))
    fitted = fit(wider, target)
    notes = fitted.coefficients().set_index("term")["note"]
    assert (notes["flat"], notes["zsum"]) == ("constant", "collinear with strong, weak")
    assert "zsum" in fitted.summary()["left out"]
    assert_allclose(fitted.predict(wider, graph.index), fit(graph, target).predict(graph, graph.index))


def test_separated_and_absent_classes(case):
    graph = case[0]
    position = 2 * (graph.features["weak"] > 0).astype(int)
    fitted = fit(graph, position, ("a", "b", "c"))
    shares = fitted.predict(graph, graph.index)
    assert "separate" in fitted.summary()["warning"]
    assert shares["b"].max() < 1e-12
    assert ((shares["c"] > 0.5) == (position == 2)).mean() > 0.95
    assert_allclose(fit(graph, position * 0 + 1, ("a", "b")).predict(graph, graph.index)["b"], 1)


def test_no_features_gives_the_mean(case):
    graph, target, _ = case
    bare = graph.with_features(graph.features[[]])
    assert_allclose(fit(bare, target).predict(bare, graph.index), target.mean())


def test_errors_are_also_clustered_where_sales_share_sites(case):
    graph, target = planted("records")
    graph = graph.with_features(graph.features[["strong", "weak"]])
    options = {"groups": graph.site_positions}
    theirs = sm.OLS(target, sm.add_constant(graph.features)).fit(cov_type="cluster", cov_kwds=options)
    rows_correction = np.sqrt((len(target) - 1) / (len(target) - 3))
    assert_allclose(fit(graph, target).coefficients()["se_clustered"] * rows_correction, theirs.bse)
    assert "se_clustered" not in fit(*case[:2]).coefficients()


def test_more_features_than_labels_give_a_ridge():
    graph, _ = planted("areas", sites=60)
    x = np.random.default_rng(0).normal(size=(len(graph), 25))
    x += x[:, :1]
    graph = replace(graph, features=pd.DataFrame(x, graph.index).add_prefix("f"), indicators={})
    y = x.mean(axis=1) + np.random.default_rng(1).normal(0, 0.3, len(x))
    known = pd.Series(y[:15], graph.index[:15])
    fitted = Linear().fit(graph, Labels(known[:12], known[12:]), Context())
    z = fitted.design.encoder.standardised(graph.features)
    oracle = RidgeCV(15 * np.logspace(-4, 3, 29)).fit(z[:15], y[:15])
    predicted = fitted.predict(graph, graph.index).iloc[:, 0]
    assert_allclose(predicted, oracle.predict(z), atol=1e-8)
    assert np.mean((predicted - y)[15:] ** 2) < y.var() / 4
    assert "ridge" in fitted.summary()["warning"]
