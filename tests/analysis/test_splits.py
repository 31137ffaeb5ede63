import numpy as np
import pytest
from scipy.spatial.distance import cdist

from kgml.analysis.problem import Problem, Task
from kgml.analysis.splits import Splitter
from kgml.base.errors import UsageError
from kgml.models.base import past_feature
from kgml.models.planted import planted


def splitter(kind, split, **options):
    graph, _ = planted(kind, sites=300)
    return Splitter(graph, np.arange(len(graph)) % 10 != 0, split, **options)


@pytest.mark.parametrize("split", ["random", "grouped", "blocks"])
def test_every_label_is_tested_once(split):
    s = splitter("records", split)
    tested = np.concatenate([fold.test for fold in s.folds()])
    assert sorted(tested) == list(s.graph.index[s.labelled])
    assert list(s.final().test) == list(s.graph.index[~s.labelled])


def test_holdout_is_60_20_20():
    (fold,) = splitter("areas", "holdout").folds()
    assert (len(fold.train), len(fold.validation), len(fold.test)) == (162, 54, 54)


@pytest.mark.parametrize(("group", "column"), [(None, "site"), ("distr", "district")])
def test_no_group_is_on_two_sides(group, column):
    s = splitter("records", "grouped", group=group)
    for fold in (*s.folds(), s.inner(s.folds()[0])):
        sides = [set(s.graph.column(column)[nodes]) for nodes in (fold.train, fold.validation, fold.test)]
        assert all(sides)
        assert len(set.union(*sides)) == sum(map(len, sides))


def test_blocks_keep_their_buffer_around_test_and_validation():
    s = splitter("areas", "blocks", buffer_m=1500)
    xy = s.graph.sites[["x", "y"]]
    for fold in s.folds():
        assert cdist(xy.loc[fold.train.union(fold.validation)], xy.loc[fold.test]).min() > 1500
        assert cdist(xy.loc[fold.train], xy.loc[fold.validation]).min() > 1500


@pytest.mark.parametrize("kind", ["panel", "records"])
def test_temporal_folds_see_only_the_past(kind):
    s = splitter(kind, "temporal")
    time = s.graph.nodes["time"]
    assert len(s.folds()) == 5
    assert time[s.folds()[-1].test].max() == time[s.labelled].max()
    for fold in s.folds():
        assert time[fold.train].max() < time[fold.validation].min()
        assert time[fold.visible].max() < time[fold.test].min()
        assert time[fold.existing].max() == time[fold.test].max()


def test_the_past_of_a_panel_holds_known_labels_only():
    graph, target = planted("panel", sites=30)
    fold = Splitter(graph, np.ones(len(graph), bool), "random").folds()[0]
    past = Problem(graph, target, Task()).view(fold).graph.features[past_feature(1)]
    expected = target.mask(graph.index.isin(fold.test)).groupby(graph.nodes["site"]).ffill()
    first = graph.nodes["period"] == "2010"
    np.testing.assert_allclose(
        past, expected.groupby(graph.nodes["site"]).shift().mask(first, expected[first].mean())
    )


def test_the_threshold_of_above_mean_comes_from_known_labels():
    graph, target = planted()
    fold = Splitter(graph, np.ones(len(graph), bool), "random").folds()[0]
    target = target.mask(graph.index.isin(fold.test), 1e6)
    labels = Problem(graph, target, Task.of(target, "above-mean")).view(fold).labels
    known = target.drop(fold.test)
    assert labels.threshold == pytest.approx(known.mean())
    assert list(labels.known) == list(known > known.mean())


def test_too_few_groups_say_how_many_folds_fit():
    with pytest.raises(UsageError, match="--folds 16"):
        splitter("areas", "grouped", count=20).folds()
