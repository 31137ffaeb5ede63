import esda
import numpy as np
import pandas as pd
import pytest
import spreg
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.outliers_influence import variance_inflation_factor

from kgml.analysis.diagnostics import moran_i
from kgml.analysis.diagnostics.diagnosis import diagnosis, diagnosis_by_group
from kgml.analysis.diagnostics.moran import shuffled_products
from kgml.models.planted import planted
from kgml.models.spatial.weights import weights_among
from tests.models.spatial.cases import dense_weights, process, pysal_weights, scattered


@pytest.fixture(scope="module", params=[0, 100], ids=["distinct", "shared"])
def case(request):
    graph = scattered(100, extra=request.param)
    target = process(graph, rho=0.4, lam=0.3)
    return graph, target, diagnosis(graph, target)


def test_moran_and_lagrange_tests_equal_pysal(case):
    graph, target, tables = case
    weights, ours = pysal_weights(graph), tables["dependence"].set_index("test")
    moran = esda.Moran(target.to_numpy(), weights, permutations=0)
    assert_allclose(ours.iloc[0, :3], [moran.I, moran.EI, moran.z_rand])
    assert moran_i(target.iloc[::-1], graph) == pytest.approx(moran.I)
    ols = spreg.OLS(target.to_numpy()[:, None], graph.features.to_numpy())
    residual, lm = spreg.MoranRes(ols, weights, z=True), spreg.LMtests(ols, weights)
    assert_allclose(ours.iloc[1, :4], [residual.I, residual.eI, residual.zI, residual.p_norm])
    assert_allclose(ours.iloc[2:][["statistic", "p"]], [lm.lml, lm.lme, lm.rlml, lm.rlme])


def test_moran_of_some_nodes_leaves_out_the_others(case):
    graph, target, _ = case
    full = dense_weights(graph)[::3, ::3]
    full, z = full / np.maximum(full.sum(axis=1, keepdims=True), 1e-300), target[::3] - target[::3].mean()
    assert moran_i(target[::3], graph) == pytest.approx(len(z) / full.sum() * (z @ full @ z) / (z @ z))
    assert np.isnan(moran_i(target * 0, graph))


def test_shuffles_have_the_moments_that_theory_gives(case):
    graph, target, tables = case
    z, moran = (target - target.mean()).to_numpy(), esda.Moran(target, pysal_weights(graph), permutations=0)
    shuffled = shuffled_products(z, weights_among(graph, np.arange(len(z))), 9999, 0) / (z @ z)
    assert shuffled.mean() == pytest.approx(moran.EI, abs=3 * moran.seI_rand / 100)
    assert shuffled.std() == pytest.approx(moran.seI_rand, rel=0.03)
    assert tables["dependence"]["p_permutation"][0] < 0.005


def test_local_moran_equals_esda_and_a_shuffle(case):
    graph, target, tables = case
    ours = tables["local_moran"]
    theirs = esda.Moran_Local(target.to_numpy(), pysal_weights(graph), permutations=0)
    assert_allclose(ours["i"], theirs.Is)
    z, row, random = ours["standardised"].to_numpy(), dense_weights(graph)[7], np.random.default_rng(0)
    shuffled = z[7] * random.permuted(np.tile(np.delete(z, 7), (20_000, 1)), axis=1) @ np.delete(row, 7)
    assert ours["z"][7] == pytest.approx((z[7] * row @ z - shuffled.mean()) / shuffled.std(), abs=0.04)


def test_local_clusters_find_a_hot_spot_and_nothing_in_noise():
    graph = scattered(600)
    noise = pd.Series(np.random.default_rng(2).normal(size=600), graph.index)
    hot = np.hypot(*(graph.xy - 5000).T) < 1500
    cluster = diagnosis(graph, noise + 4 * hot, 0)["local_moran"]["cluster"]
    assert (cluster[hot] == "high-high").mean() > 0.8
    assert (cluster[~hot] == "high-high").mean() < 0.02
    assert (diagnosis(graph, noise, 0)["local_moran"]["cluster"] == "none").all()


@pytest.mark.parametrize(("rho", "lam", "model"), [(0, 0, "ols"), (0.5, 0, "slm"), (0, 0.6, "sem")])
def test_the_verdict_names_the_process(rho, lam, model):
    graph = scattered(400)
    verdict = diagnosis(graph, process(graph, rho, lam), 0)["diagnosis"].iloc[0]
    assert verdict["model"] == model
    assert model in verdict["text"]


def test_moments_and_inflation():
    graph = scattered()
    features = graph.features.assign(c=graph.features["a"] + np.exp(graph.features["b"]) / 2)
    tables = diagnosis(graph.with_features(features.assign(flat=1.0)), process(graph), 0)
    row, c = tables["descriptives"].set_index("variable").loc["c"], features["c"]
    expected = [c.std(), stats.skew(c), stats.skewtest(c).pvalue, stats.kurtosistest(c).pvalue]
    assert_allclose(row[["sd", "skewness", "skewness_p", "kurtosis_p"]], expected)
    vif, x = tables["vif"].set_index("term"), features.assign(one=1.0).to_numpy()
    assert_allclose(vif.loc[["a", "b", "c"], "vif"], [variance_inflation_factor(x, n) for n in range(3)])
    assert "VIF is above 10" in tables["diagnosis"]["text"][0]
    assert "flat (constant)" in tables["diagnosis"]["text"][0]


def test_pairwise_tests_between_groups():
    graph, target = planted("records")
    groups = dict(list(target.groupby(graph.features["group"])))
    tests = diagnosis_by_group({name: (graph, part) for name, part in groups.items()}, 0)["group_tests"]
    tests = tests[tests["variable"] == "(target)"]
    for row in tests.itertuples():
        a, b = groups[row.first], groups[row.second]
        assert_allclose([row.t, row.t_p], stats.ttest_ind(a, b, equal_var=False)[:2])
        low, high = sorted([a, b], key=pd.Series.var)
        assert row.f_p == pytest.approx(
            2 * stats.f.sf(high.var() / low.var(), len(high) - 1, len(low) - 1), rel=0.01
        )
    assert_allclose(tests["t_p_holm"], multipletests(tests["t_p"], method="holm")[1])


@pytest.mark.parametrize("kind", ["areas", "panel", "records"])
def test_data_that_allows_fewer_tests(kind):
    graph, target = planted(kind, sites=40)
    assert "exactly" in diagnosis(graph, 2 * graph.features["weak"], 0)["diagnosis"]["text"][0]
    assert "too little" in diagnosis(graph, target[:3], 0)["diagnosis"]["text"][0]
    assert "dependence" not in diagnosis(graph, (target > 0).astype("str"), 0)
    assert diagnosis(graph.with_features(graph.features[[]]), target, 0)["diagnosis"]["model"][0] == "sem"
