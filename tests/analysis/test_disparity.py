import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from kgml.analysis.disparity.gaps import Experiment, feature_sets, gap_tables, gap_tests
from kgml.analysis.disparity.groups import Ranking, clusters
from kgml.analysis.disparity.verdicts import in_words, judged
from kgml.analysis.problem import Problem, Task
from kgml.analysis.significance import mean_test
from kgml.analysis.splits import Splitter
from kgml.base.errors import UsageError
from kgml.base.workers import Workers
from kgml.models.planted import planted
from kgml.models.registry import configured
from tests.models.spatial.cases import graph_at


@pytest.fixture(scope="module")
def city():
    """225 neighbourhoods of very unequal sizes, each with five buildings and one level of education."""
    random = np.random.default_rng(0)
    centres = np.indices((15, 15)).reshape(2, -1).T * 1000.0
    size = np.repeat(random.lognormal(0, 0.8, 225), 5)
    site = np.append(np.arange(1125), random.choice(1125, 4000, p=size / size.sum()))
    features = {"education": random.normal(size=225)[site // 5], "size": random.normal(size=len(site))}
    return graph_at(
        np.repeat(centres, 5, axis=0) + random.normal(0, 60, (1125, 2)), features, site
    ), site // 5


def test_plain_tests_equal_scipy_and_clustered_errors_the_jackknife():
    random = np.random.default_rng(1)
    a, b = (pd.Series(random.normal(0.2, sd, n), random.integers(12, size=n)) for sd, n in ((1, 50), (3, 80)))
    assert_allclose([mean_test(a)[key] for key in "tp"], stats.ttest_1samp(a, 0)[:2])
    assert_allclose([mean_test(a, b)[key] for key in "tp"], stats.ttest_ind(a, b, equal_var=False)[:2])
    moves = np.array([a.drop(g).mean() - b.drop(g).mean() - a.mean() + b.mean() for g in range(12)])
    assert mean_test(a, b)["se_clustered"] == pytest.approx(np.sqrt(11 / 12 * moves @ moves))


def test_neighbourhoods_are_found_from_the_column(city):
    graph, hood = city
    unit, cluster = clusters(graph, Ranking.of(graph, "education"))
    assert (unit, cluster.nunique(), cluster.groupby(hood).nunique().max()) == ("neighbourhood", 225, 1)
    assert clusters(graph, Ranking.of(graph, "size"))[0] == "site"
    halves = Ranking("half", pd.Series(graph.xy[:, 0] > 7500, graph.index, dtype=float))
    assert 30 < clusters(graph, halves)[1].nunique() <= 50


@pytest.mark.parametrize("percent", [5, 20])
def test_clustered_tests_keep_their_level_under_clustered_noise(city, percent):
    graph, hood = city
    ranking, random, rows = Ranking.of(graph, "education"), np.random.default_rng(percent), []
    cluster, (ends,) = clusters(graph, ranking)[1], ranking.ends(graph.index, [percent]).values()
    for _ in range(300):
        gap = pd.Series(random.normal(size=225)[hood] + random.normal(size=len(hood)), graph.index)
        rows.append(gap_tests(0 * gap, gap, cluster, *ends, learned=False))
    rejected = (pd.DataFrame(rows).filter(regex="_p") < 0.05).mean()
    assert rejected.filter(like="clustered").between(0.025, 0.08).all()
    assert (rejected.filter(regex="_p$") > 0.4).all()


def test_noise_that_a_model_learned_from_the_column_is_allowed_for():
    """The first model predicts a neighbourhood from the four beside it in the ranking."""
    random, hood, p = np.random.default_rng(0), pd.Series(np.arange(200)), {True: [], False: []}
    for _ in range(60):
        noise = pd.Series(random.normal(size=200))
        fellows = (noise.groupby(hood // 5).transform("sum") - noise) / 4
        for learned, found in p.items():
            tests = gap_tests(
                noise - 0.5 * fellows, noise, hood, hood.index[:20], hood.index[-20:], learned=learned
            )
            found.append(tests["between_p_clustered"])
    assert np.mean(np.less(p[True], 0.05)) < 0.15 < 0.25 < np.mean(np.less(p[False], 0.05))


@pytest.mark.parametrize("planted_gap", [True, False])
def test_a_planted_gap_is_found_and_blamed_on_the_linear_model(city, planted_gap):
    graph, hood = city
    education, random = graph.features["education"], np.random.default_rng(3)
    target = graph.features["size"] + random.normal(0, 0.3, 225)[hood] + random.normal(0, 0.3, len(hood))
    # Steps at both ends that no straight line can follow.
    ends = 3 * (education > education.quantile(0.9)) - 3 * (education < education.quantile(0.1))
    problem = Problem(graph, target + ends * planted_gap, Task())
    folds = Splitter(graph, np.ones(len(graph), bool), "grouped", 2).folds()
    models = {name: configured(name) for name in ("xgboost", "ols")}
    experiment = Experiment(["education"], models, [("xgboost", "ols")], [10])
    gaps = judged(gap_tables(problem, folds, experiment, 0, Workers(jobs=1))[0].assign(group="city"))
    row = gaps.set_index("features").loc["with education"]
    assert (row["verdict"] == "unequal and aggravated") == planted_gap
    assert ("None of 2" in in_words(gaps, Task())["text"][0]) != planted_gap
    if planted_gap:
        assert abs(row["high_first_residual"]) < 0.2 < 0.8 < row["high_second_residual"]


def test_ties_stay_together():
    def ends(values, percent):
        ranking = Ranking("v", pd.Series(values, dtype=float))
        return [list(end) for end in ranking.ends(ranking.values.index, [percent])[f"{percent}%"]]

    assert ends([0, 0, 0, 1, 2, 3, 4, 5, 6, np.nan, 7], 10) == [[0, 1, 2], [10]]
    assert ends([0] * 9 + [1], 20) == [list(range(9)), [9]]
    assert ends([0] + [1] * 9, 20) == [[0], list(range(1, 10))]


def test_the_three_feature_sets():
    features = pd.Index(["area", "graduates", "school"])
    assert feature_sets(features, ["graduates", "school"]) == {
        "graduates only": (["school"], ["graduates"]),
        "school only": (["graduates"], ["school"]),
        "neither": (["graduates", "school"], ["graduates", "school"]),
    }
    assert feature_sets(features, ["income"]) == {"all features": ([], ["income"])}


def test_classes_need_an_order():
    graph = planted()[0]
    with pytest.raises(UsageError, match="--across group=a,c"):
        Ranking.of(graph, "group")
    low, high = Ranking.of(graph, "group=c,b").ends(graph.index, [5])["c and b"]
    assert [set(graph.features["group"][end]) for end in (low, high)] == [{"c"}, {"b"}]
