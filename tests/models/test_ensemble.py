from dataclasses import replace
from functools import cache, partial
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal
from sklearn.gaussian_process.kernels import Matern
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from kgml.analysis.problem import Problem, Task
from kgml.analysis.splits import Splitter
from kgml.models import shapley
from kgml.models.base import BASE, LOCATION, NEIGHBOURS, VALUE, Context, Labels
from kgml.models.ensemble.design import Design
from kgml.models.ensemble.holding import Holding, Nearby
from kgml.models.ensemble.kernel import LEAST_NOISE, Kernel
from kgml.models.ensemble.likelihood import _by_covariance, learn
from kgml.models.ensemble.members import Boosted, Line, Sample, blend
from kgml.models.ensemble.model import Ensemble
from kgml.models.ensemble.process import LOST, Evidence
from kgml.models.ensemble.tiling import merged, tiles
from kgml.models.planted import planted
from kgml.models.trees import XGBoost

QUICK = Ensemble(steps=30, rounds=60)


@cache
def posed(kind="records", sites=30):
    """A graph, its rows, a standardised target, and a kernel whose every setting is off its start."""
    graph, target = planted(kind, sites)
    y = ((target - target.mean()) / target.std()).to_numpy()[:, None]
    design = Design.fit(graph, graph.index, y, False)
    rows = design.rows(graph, graph.index)
    kernel = Kernel.initial(design.layout, rows)
    logs = kernel.logs + np.random.default_rng(0).normal(0, 0.05, kernel.logs.shape)
    return graph, rows, y, replace(kernel, logs=logs)


def covariance(kernel, first, second):
    """By scikit-learn, in double precision."""
    layout, total = kernel.layout, 0.0
    for term, logs in zip(kernel.terms, kernel.logs, strict=False):
        scales = np.exp([*logs[: term.width], logs[-2], logs[-2]]) * [*[1] * term.width, *[term.placed] * 2]
        a, b = (np.hstack([x[:, : term.width], x[:, layout.xy]]) * scales for x in (first, second))
        shapes = {"smooth": Matern(np.sqrt(3), nu=1.5), "rough": Matern(1.0, nu=0.5), "flat": lambda *_: 1.0}
        same = 1 if term.within is None else first[:, term.within, None] == second[:, term.within]
        total = total + np.exp(logs[-1]) * shapes[term.shape](a, b) * same
    return total * np.outer(*(np.exp(x[:, layout.smooth] @ kernel.logs[-2, :-2]) for x in (first, second)))


def noise(kernel, rows):
    return np.exp(rows[:, kernel.layout.smooth] @ kernel.logs[-1, :-2] + kernel.logs[-1, -1]) + LEAST_NOISE


def kriged(kernel, rows, y, variance, at):
    return covariance(kernel, at, rows) @ np.linalg.solve(
        covariance(kernel, rows, rows) + np.diag(variance), y
    )


def held_out(graph, target, model=QUICK, split="random", task=None):
    problem = Problem(graph, target, Task.of(target, task))
    view = problem.view(Splitter(graph, np.ones(len(graph), bool), split).folds()[-1])
    fitted = model.fit(view.training_graph, view.labels, Context())
    return fitted, fitted.predict(view.graph, view.observed.index), view.observed


def error(*arguments, **options):
    _, predicted, observed = held_out(*arguments, **options)
    return np.sqrt(((predicted[VALUE] - observed) ** 2).mean())


def test_the_covariance_is_scikit_learns():
    _, rows, _, kernel = posed()
    assert {term.shape for term in kernel.terms} == {"smooth", "rough", "flat"}
    repeated = np.repeat(rows[:40], 2, axis=0)
    ours = kernel.against(rows).covariance(repeated)
    np.testing.assert_allclose(ours, covariance(kernel, repeated, rows), atol=2e-3)


def test_the_gradient_is_the_likelihoods():
    _, rows, y, kernel = posed()

    def loss(step):
        moved = replace(kernel, logs=kernel.logs + step)
        return -multivariate_normal.logpdf(
            y[:, 0], cov=covariance(moved, rows, rows) + np.diag(noise(moved, rows))
        )

    ours, theirs = kernel.gradient(rows, partial(_by_covariance, y)), np.zeros(kernel.logs.shape)
    columns = [0, 3, kernel.layout.own, -3, -2, -1]
    for row in range(len(theirs)):
        for column in columns:
            step = np.zeros_like(theirs)
            step[row, column] = 1e-4
            theirs[row, column] = (loss(step) - loss(-step)) / 2e-4
    np.testing.assert_allclose(ours[:, columns], theirs[:, columns], rtol=0.02, atol=0.03)


def test_learning_finds_what_matters():
    graph, rows, y, kernel = posed("areas", 200)
    weights = dict(zip(["strong", "useless"], learn(kernel, rows, y, 60, 0).scales[0], strict=False))
    assert list(graph.features.select_dtypes("number"))[:2] == list(weights)
    assert weights["strong"] > 3 * weights["useless"]


def holding_of(graph, kind):
    keys = {
        "row": np.zeros(len(graph), dtype=int),
        "group": graph.site_positions // 2,
        "future": pd.qcut(graph.nodes["time"], 4, labels=False).to_numpy(),
    }
    return Holding(kind, keys[kind])


@pytest.mark.parametrize("kind", ["row", "group", "future"])
def test_held_out_predictions_are_those_of_a_refit(kind):
    graph, rows, y, kernel = posed()
    holding, variance = holding_of(graph, kind), noise(kernel, rows)
    asked = holding.predictable[::7]
    process, held = Evidence.gather(kernel, rows, y, holding, 1000).condition(asked, 1000, 1)
    for position, ours in zip(asked, held, strict=True):
        keys, key = holding.keys, holding.keys[position]
        kept = {"row": np.arange(len(y)) != position, "group": keys != key, "future": keys < key}[kind]
        refit = kriged(kernel, rows[kept], y[kept], variance[kept], rows[[position]])
        np.testing.assert_allclose(ours, refit[0], atol=5e-3)
    np.testing.assert_allclose(process.predict(rows), kriged(kernel, rows, y, variance, rows), atol=5e-3)


def test_a_merged_row_is_held_out_of_its_unit():
    graph, rows, y, kernel = posed()
    evidence = Evidence.gather(kernel, rows, y, holding_of(graph, "row"), 50)
    asked, unit, precision = np.arange(0, len(y), 5), evidence.unit, 1 / noise(kernel, rows)
    process, held = evidence.condition(asked, 1000, 1)
    counts = np.bincount(unit)
    assert len(counts) == 50
    assert {1, 2} <= set(counts[unit[asked]])
    lost = LOST * counts * (counts > 1) / np.bincount(unit, precision)
    for position, ours in zip(asked, held, strict=True):
        others = precision * (np.arange(len(y)) != position)
        total, sums = np.bincount(unit, others), np.bincount(unit, others * y[:, 0])
        left = total > 0
        means, variance = sums[left] / total[left], 1 / total[left] + lost[left]
        np.testing.assert_allclose(
            ours, kriged(kernel, process.units[left], means, variance, rows[[position]]), atol=5e-3
        )


def test_like_rows_of_one_site_are_merged():
    site, x = np.repeat([0, 1], 6), np.array([[0, 9, 0, 9, 0, 9, 5, 5, 5, 5, 5, 5.0]]).T
    assert merged(site, x, 4).tolist() == [0, 1, 0, 1, 0, 1, 2, 2, 2, 2, 2, 2]
    assert merged(site, x, 1).tolist() == site.tolist()


def test_tiles_grow_in_number_and_not_in_size():
    points = np.random.default_rng(0).normal(size=(20_000, 2))
    home, members = tiles(points, 500)
    assert max(map(len, members)) == 500
    assert sum(map(len, members)) < 2 * len(points)
    assert all(np.isin(np.flatnonzero(home == n), inside).all() for n, inside in enumerate(members))


@pytest.mark.parametrize(
    ("kind", "sites", "split"),
    [("areas", 500, "random"), ("records", 120, "grouped"), ("panel", 60, "temporal")],
)
def test_tiles_lose_little_and_trees_alone_are_beaten(kind, sites, split):
    graph, target = planted(kind, sites)
    whole = error(graph, target, split=split)
    assert error(graph, target, QUICK.model_copy(update={"exact": 200}), split) < 1.3 * whole
    assert whole < 0.8 * error(graph, target, XGBoost(), split)
    assert whole < 0.45, "the planted noise is 0.3"


@pytest.mark.parametrize("factor", [2.0**-40, 2.0**80])
def test_the_units_of_target_and_features_change_nothing(factor):
    graph, target = planted("areas", 100)
    rescaled = graph.with_features(graph.features.assign(strong=graph.features["strong"] * factor))
    np.testing.assert_allclose(
        held_out(rescaled, target * factor)[1] / factor, held_out(graph, target)[1], atol=1e-3
    )


def test_threads_change_nothing():
    graph, target = planted("areas", 250)
    labels, model = Labels(target.iloc[:220], target.iloc[:0]), Ensemble(steps=5, rounds=20, exact=100)
    one, two = (model.fit(graph, labels, Context(threads=n)).predict(graph, graph.index) for n in (1, 2))
    np.testing.assert_allclose(one, two, atol=1e-9)


@pytest.mark.parametrize("kind", ["row", "group", "future"])
def test_neighbours_labels_leave_out_what_is_held_out(kind):
    graph, _, y, _ = posed()
    holding, site = holding_of(graph, kind), graph.nodes["site"]
    _, ours = Nearby.fit(graph, graph.index, y[:, 0], holding)
    for position in range(0, len(y), 9):
        keys, key = holding.keys, holding.keys[position]
        kept = {"row": keys == 0, "group": keys != key, "future": keys < key}[kind]
        means = pd.Series(y[:, 0], graph.index)[kept].groupby(site).mean()
        neighbours = graph.edges["neighbour"][graph.edges["focal"] == site.iloc[position]]
        np.testing.assert_allclose(ours[position], means.reindex(neighbours).mean())


def test_the_line_is_scikit_learns_ridge():
    random = np.random.default_rng(0)
    x, y = random.normal(3, [1, 10, 100], (50, 3)), random.normal(size=(50, 2))
    theirs = make_pipeline(StandardScaler(), Ridge(0.1 * len(x))).fit(x, y)
    np.testing.assert_allclose(Line.fit(x, y, (0.1,))[0](x), theirs.predict(x))


def test_trees_learn_a_step_and_not_noise():
    random = np.random.default_rng(0)
    x, static = random.normal(size=(600, 3)), random.normal(size=(600, 1))
    sample = Sample(x, np.sign(x[:, :1]), np.ones(600), np.arange(600) % 3)
    trees, held = Boosted.fit(sample, 100, 0.1, 0)
    assert np.abs(held - sample.y).mean() < 0.1
    assert np.abs(trees(x) - sample.y).mean() < 0.1
    assert Boosted.fit(replace(sample, y=static), 100, 0.1, 0)[0].trees == ()


def test_independent_errors_are_blended_by_their_precision():
    random = np.random.default_rng(0)
    held = [random.normal(0, sd, (20_000, 1)) for sd in (1, 2, 30)]
    shares = blend(held, np.zeros((20_000, 1)), np.ones(20_000), np.full(3, 1 / 3))
    np.testing.assert_allclose(shares, [0.8, 0.2, 0], atol=0.015)


def test_a_skewed_target_is_predicted_by_its_mean():
    graph, target = planted("areas", 400)
    amounts = np.exp(0.2 * target + np.random.default_rng(0).normal(0, 0.6, len(target)))
    fitted = QUICK.fit(graph, Labels(amounts, amounts.iloc[:0]), Context())
    assert fitted.link.logged
    # The median would be 16% lower.
    assert fitted.predict(graph, graph.index)[VALUE].mean() == pytest.approx(amounts.mean(), rel=0.06)


@pytest.mark.parametrize("kind", ["panel", "records"])
def test_a_trend_is_carried_on(kind):
    graph, target = planted(kind, 40)
    rising = target + 3 * (graph.nodes["time"] - 2014)
    _, predicted, observed = held_out(graph, rising, split="temporal")
    assert abs((predicted[VALUE] - observed).mean()) < 0.4


@pytest.mark.parametrize(("task", "least"), [("above-mean", 0.9), ("classification", 0.75)])
def test_classes_are_learned_and_calibrated(task, least):
    graph, target = planted("areas", 400)
    if task == "classification":
        target = pd.qcut(target, 3, labels=["low", "middle", "high"])
    _, predicted, observed = held_out(graph, target, task=task)
    accuracy = (predicted.to_numpy().argmax(axis=1) == observed).mean()
    assert accuracy > least
    assert predicted.max(axis=1).mean() == pytest.approx(accuracy, abs=0.1)


@pytest.mark.parametrize("kept", ["edges", "parents"])
def test_with_no_geometry_it_learns_the_place_from_the_graph(kept):
    graph, target = planted("areas", 400)
    bare = replace(graph, sites=graph.sites.assign(x=np.nan, y=np.nan), edges=graph.edges[:0], levels=())
    helped = replace(bare, **{"edges": {"edges": graph.edges}, "parents": {"levels": graph.levels}}[kept])
    assert error(helped, target) < 0.6 * error(bare, target)


@pytest.mark.parametrize("count", [1, 2, 3, 8])
def test_a_handful_of_labels(count):
    graph, target = planted("areas", 20)
    known = target.iloc[:count]
    fitted = Ensemble().fit(graph, Labels(known, known.iloc[:0]), Context())
    predicted = fitted.predict(graph, graph.index)[VALUE]
    assert predicted.between(target.min() - 5, target.max() + 5).all()
    np.testing.assert_allclose(fitted.contributions(graph, graph.index, VALUE).sum(axis=1), predicted)


def enumerated(function, row, background):
    """Shapley values by their definition."""
    orders, shares = list(permutations(range(len(row)))), np.zeros(len(row))
    for order in orders:
        mixed = background.copy()
        for player in order:
            before = function(mixed).mean()
            mixed[:, player] = row[player]
            shares[player] += (function(mixed).mean() - before) / len(orders)
    return shares


@pytest.mark.parametrize(
    ("function", "pairs", "tolerance"),
    [
        (lambda x: np.sin(x[:, 0]) + x[:, 1] ** 3 + 2 * x[:, 1] * x[:, 2], 1, 1e-9),
        (lambda x: np.tanh(x[:, 0] * x[:, 1] + x[:, 2]), 300, 0.04),
    ],
)
def test_sampled_values_are_shapleys(function, pairs, tolerance):
    rows, background = np.split(np.random.default_rng(0).normal(0.5, 1, (305, 4)), [5])
    ours = shapley.sampled(function, rows, list("abcd"), background, pairs)
    theirs = [enumerated(function, row, background) for row in rows]
    np.testing.assert_allclose(ours[list("abcd")], theirs, atol=tolerance)
    np.testing.assert_allclose(ours[BASE], function(background).mean())


def test_the_explanation_recovers_features_place_and_spillover():
    graph, target = planted("areas", 400)
    features, (x, y) = graph.features, (graph.xy - [500_000, 6_000_000]).T
    spillover = pd.Series(2 * graph.topology.standardised() @ features["weak"].to_numpy(), graph.index)
    fitted, predicted, _ = held_out(graph, target + spillover, Ensemble(orders=2))
    parts = fitted.contributions(graph, predicted.index, VALUE)
    np.testing.assert_allclose(parts.sum(axis=1), predicted[VALUE])
    assert parts[BASE].std() < 1e-3
    field = pd.Series(1.5 * (np.sin(x / 4000) + np.cos(y / 5000)), graph.index)
    truths = {
        "strong": 2 * features["strong"],
        "weak": -features["weak"],
        LOCATION: field,
        NEIGHBOURS: spillover,
    }
    for player, truth in truths.items():
        assert (parts[player] - truth).std() < 0.3 * truth.std(), player
    assert parts["useless"].abs().mean() < 0.05
