import re
from dataclasses import replace
from pathlib import Path

import libpysal
import numpy as np
import pandas as pd
import pytest
from mgwr.gwr import GWR as TheirGWR
from mgwr.gwr import MGWR as TheirMGWR
from mgwr.sel_bw import Sel_BW
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from kgml.base import storage
from kgml.base.errors import UsageError
from kgml.models.registry import configured
from kgml.models.spatial import gwr, mgwr
from kgml.models.spatial.gwr import GWR
from kgml.models.spatial.mgwr import MGWR
from kgml.models.spatial.smoothing import Smoother, distinct
from tests.models.spatial.cases import fit, graph_at, scattered

GEORGIA = Path(libpysal.examples.get_path("GData_utm.csv")).parent
FEATURES = ["PctBlack", "PctPov", "PctRural"]


@pytest.fixture(scope="module")
def georgia():
    table = pd.read_csv(GEORGIA / "GData_utm.csv")
    graph = graph_at(table[["X", "Y"]].to_numpy(float), table[FEATURES].astype(float))
    return graph, table["PctBach"].set_axis(graph.index)


def arrays(graph, target):
    return graph.xy[: len(target)], target.to_numpy()[:, None], graph.features.to_numpy()[: len(target)]


def local(fitted, graph, column):
    return fitted.local_coefficients(graph, graph.index)[column].to_numpy().reshape(len(graph), -1)


def drifting(graph):
    """The slope of b rises from west to east; that of a is 0.1 everywhere."""
    slope = np.sin(graph.xy[:, 0] / 1500)
    noise = np.random.default_rng(7).normal(0, 0.3, len(graph))
    return 0.1 * graph.features["a"] + slope * graph.features["b"] + noise, slope


@pytest.mark.parametrize("layout", ["lattice", "clusters", "line"])
def test_radii_and_sums_equal_brute_force(layout):
    random = np.random.default_rng(0)
    xy = {
        "lattice": np.indices((25, 25)).reshape(2, -1).T * 100.0,
        "clusters": random.normal(size=(700, 2)) * 10 ** random.uniform(0, 5, (700, 1)),
        "line": np.column_stack([np.zeros(300), random.uniform(0, 1e4, 300)]),
    }[layout] + [500_000, 6_000_000]
    sites, values = distinct(xy)[0], random.normal(size=(len(xy), 3))
    points = np.vstack([sites, sites[::9] + 50])
    smoother, distances = Smoother(sites, gaussian=False, fixed=False), cdist(points, sites)
    for count in (2, 17, 200, len(xy)):
        radii = smoother.radii(points, count)
        assert_allclose(radii, np.sort(distances)[:, count - 1] * 1.0000001, rtol=1e-12)
        weights = np.maximum(1 - (distances / radii[:, None]) ** 2, 0) ** 2
        assert_allclose(smoother.sums(points, radii, values), weights @ values, atol=1e-10)


@pytest.mark.parametrize("run", ["BS_NN", "BS_F", "GS_NN", "GS_F"])
def test_gwr4_results_for_georgia(georgia, run):
    graph, target = georgia
    summary = (GEORGIA / f"georgia_{run}_summary.txt").read_text()
    theirs = pd.read_csv(GEORGIA / f"georgia_{run}_listwise.csv", skipinitialspace=True)
    bandwidth, aicc = (
        float(re.findall(rf"{key}: +([\d.]+)", summary)[-1]) for key in ("Bandwidth size", "AICc")
    )
    settings = {"kernel": "bisquare" if "BS" in run else "gaussian", "fixed": run.endswith("F")}
    fitted = fit(GWR(bandwidth=bandwidth, variance="gwr4", **settings), graph, target)
    for column, prefix in (("value", "est"), ("se", "se")):
        expected = theirs[[f"{prefix}_{term}" for term in ["Intercept", *FEATURES]]]
        assert_allclose(local(fitted, graph, column), expected, atol=5e-6)
    assert_allclose(local(fitted, graph, "local_r2")[:, 0], theirs["localR2"], atol=2e-6)
    assert_allclose(fitted.predict(graph, graph.index)["value"], theirs["yhat"], atol=5e-6)
    assert fitted.summary()["AICc"] == pytest.approx(aicc, abs=1e-5)
    assert fit(GWR(**settings), graph, target).summary()["AICc"] < aicc + 0.001


@pytest.mark.parametrize(
    ("kernel", "fixed", "bandwidth"),
    [("bisquare", False, 60), ("gaussian", False, 9), ("bisquare", True, 5000)],
)
def test_gwr_equals_mgwr_in_training_and_at_new_places(kernel, fixed, bandwidth, monkeypatch):
    monkeypatch.setattr(gwr, "CHUNK", 64)
    graph = scattered(200)
    target = drifting(graph)[0].iloc[:180]
    fitted = fit(GWR(kernel=kernel, fixed=fixed, bandwidth=bandwidth), graph, target)
    model = TheirGWR(*arrays(graph, target), bandwidth, kernel=kernel, fixed=fixed, n_jobs=1)
    theirs = model.fit()
    for column, expected in (("value", theirs.params), ("se", theirs.bse), ("local_r2", theirs.localR2)):
        assert_allclose(local(fitted, graph, column)[:180, : expected.shape[1]], expected, atol=1e-8)
    assert fitted.summary()["AICc"] == pytest.approx(theirs.aicc)
    new = model.predict(graph.xy[180:], graph.features.to_numpy()[180:]).predictions
    assert_allclose(fitted.predict(graph, graph.index[180:]), new)


def test_the_search_finds_the_bandwidth_of_mgwr(georgia):
    assert fit(GWR(), *georgia).bandwidth == Sel_BW(*arrays(*georgia), n_jobs=1).search()


def test_bandwidth_counts_sites_where_sales_share_them():
    graph = scattered(50, extra=200)
    target = drifting(graph)[0]
    fitted = fit(GWR(bandwidth=12), graph, target)
    x, distances = np.column_stack([np.ones(len(graph)), graph.features]), cdist(graph.xy, graph.xy)
    solves = []
    for row in distances:
        weighted = x.T * np.maximum(1 - (row / (np.unique(row)[11] * 1.0000001)) ** 2, 0) ** 2
        solves.append(np.linalg.solve(weighted @ x, weighted))
    hat = np.einsum("it,itj->ij", x, solves)
    variance = np.sum((target - hat @ target) ** 2) / (len(x) - hat.trace())
    assert_allclose(local(fitted, graph, "value"), solves @ target.to_numpy())
    assert_allclose(local(fitted, graph, "se"), np.sqrt(variance * np.square(solves).sum(axis=2)))


@pytest.mark.parametrize("model", [GWR(bandwidth=30), MGWR(bandwidths=[200, 200, 40, 30])])
def test_a_locally_constant_feature_is_named(model):
    graph = scattered(200)
    east = graph.xy[:, 0] > 8000
    graph = graph.with_features(graph.features.assign(coast=east * np.random.default_rng(3).normal(size=200)))
    target = drifting(graph)[0] + 2 * graph.features["coast"]
    fitted = fit(model, graph, target)
    assert fitted.summary()["locally constant"].startswith("coast (")
    errors = local(fitted, graph, "se")[:, 3]
    assert np.isnan(errors[graph.xy[:, 0] < 3000]).all()
    assert np.isfinite(errors[east]).all()
    assert np.std(fitted.predict(graph, graph.index)["value"] - target) < 0.5


def test_mgwr_equals_mgwr(georgia, monkeypatch):
    graph, target = georgia
    graph, target, widths = graph.subgraph(graph.index[:70]), target.iloc[:70], [45, 70, 60, 50]
    graph = graph.with_features((graph.features - graph.features.mean()) / graph.features.std(ddof=0))
    selector = Sel_BW(*arrays(graph, target), multi=True, n_jobs=1)
    selector.search(
        multi_bw_min=widths, multi_bw_max=widths, tol_multi=1e-11, init_multi=60, bws_same_times=1
    )
    theirs = TheirMGWR(*arrays(graph, target), selector, n_jobs=1).fit()
    fitted = fit(MGWR(bandwidths=widths), graph, target)
    assert_allclose(local(fitted, graph, "value"), theirs.params, atol=1e-6)
    assert_allclose(local(fitted, graph, "se"), theirs.bse, atol=1e-6)
    monkeypatch.setattr(mgwr, "EXACT_ROWS", 0)
    assert np.median(np.abs(local(fitted, graph, "se") / theirs.bse - 1)) < 0.1


@pytest.mark.parametrize("extra", [0, 500])
def test_mgwr_tells_a_drifting_slope_from_a_steady_one(extra):
    graph = scattered(500, extra)
    target, slope = drifting(graph)
    fitted = fit(MGWR(), graph, target)
    assert fitted.summary()["bandwidth of b"] < 80 < 250 < fitted.summary()["bandwidth of a"]
    assert np.corrcoef(local(replace(fitted, probes=8), graph, "value")[:, 2], slope)[0, 1] > 0.97


@pytest.mark.parametrize("model", [GWR(), MGWR(), GWR(criterion="cv"), GWR(fixed=True)])
def test_predictions_at_new_sites(model, tmp_path):
    graph = scattered(300, extra=300)
    target, held = drifting(graph)[0], graph.index[graph.site_positions % 5 == 0][::-1]
    storage.save(fit(model, graph, target.drop(held)), tmp_path / "model")
    fitted = storage.load(model.fitted, tmp_path / "model")
    predicted = fitted.predict(graph, held)["value"]
    assert np.std(predicted - target[held]) < 0.45
    assert_allclose(fitted.contributions(graph, held, "value").sum(axis=1), predicted)


def test_a_search_on_a_part_of_the_sites_is_as_good(monkeypatch):
    graph = scattered(3000)
    whole = fit(GWR(), graph, drifting(graph)[0])
    monkeypatch.setattr(gwr, "SEARCH_SITES", 1000)
    assert fit(GWR(), graph, drifting(graph)[0]).bandwidth == pytest.approx(whole.bandwidth, rel=0.35)


@pytest.mark.parametrize("model", [GWR(), MGWR(), GWR(fixed=True)])
@pytest.mark.parametrize("sites", [1, 2, 5])
def test_very_few_sites(model, sites):
    random = np.random.default_rng(0)
    graph = graph_at(random.uniform(0, 900, (sites, 2)), {"a": random.normal(size=30)}, np.arange(30) % sites)
    target = 2 * graph.features["a"] + random.normal(0, 0.01, 30)
    assert_allclose(fit(model, graph, target).predict(graph, graph.index)["value"], target, atol=0.05)


def test_refusals():
    graph = scattered()
    assert "classes" in GWR().refusal(graph, classifying=True)
    assert "coordinates" in MGWR().refusal(
        replace(graph, sites=graph.sites.assign(x=np.nan)), classifying=False
    )
    assert "at most" in MGWR().demands(200_000, 7)
    assert "GB" in GWR().demands(2_000_000, 3000)
    with pytest.raises(UsageError, match="needs 3 values"):
        fit(configured("mgwr", {"bandwidths": "40,50"}), graph, drifting(graph)[0])
    with pytest.raises(UsageError, match="counts sites"):
        configured("gwr", {"bandwidth": "0.5"})
