from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from kgml.models.base import VALUE, Context, Labels
from kgml.models.gnn.stgcn import STGCN, Past
from kgml.models.planted import planted
from kgml.models.registry import configured

GRAPH, _ = planted("panel", sites=300)
YEAR = GRAPH.nodes["time"] // 1
_random = np.random.default_rng(0)
# A lasting effect of each site, a steep trend and much noise: only the past tells the first.
TARGET = _random.normal(size=300)[GRAPH.site_positions] + 0.5 * YEAR + _random.normal(0, 0.7, len(GRAPH))
LABELS = Labels(TARGET[YEAR < 2016], TARGET[YEAR == 2016], split="temporal")
TEST = TARGET[YEAR == 2017]


@pytest.fixture(scope="module")
def fitted():
    return STGCN().fit(GRAPH.subgraph(LABELS.known.index), LABELS, Context())


def error(fitted):
    return ((fitted.predict(GRAPH, TEST.index)[VALUE] - TEST) ** 2).mean()


def test_forecasts_better_than_the_last_value(fitted):
    assert error(fitted) < 0.75 * error(configured("last-value").fit(GRAPH, LABELS, Context()))


def test_indicators_that_are_first_published_late_do_no_harm(fitted):
    late = pd.DataFrame(np.random.default_rng(1).normal(size=(300, 10))[GRAPH.site_positions], GRAPH.index)
    late = late.add_prefix("late").assign(kind=GRAPH.features["group"]).where(YEAR >= 2015, axis=0)
    graph = GRAPH.with_features(GRAPH.features.join(late))
    model = STGCN().fit(graph.subgraph(LABELS.known.index), LABELS, Context())
    inputs = model.layout(graph).own[:, model.scaler.encoder.columns.index("late0")]
    assert (pd.Series(inputs).groupby(graph.site_positions).nunique() == 1).all()
    assert ((model.predict(graph, TEST.index)[VALUE] - TEST) ** 2).mean() < 1.15 * error(fitted)


def test_reads_only_earlier_labels(fitted):
    cells = fitted.past.cells
    moved = fitted.past.offsets + 3.0 * (cells["time"] // 1 == 2013).to_numpy()[:, None]
    changed = replace(fitted, past=replace(fitted.past, offsets=moved))
    gap = (changed.predict(GRAPH, GRAPH.index) - fitted.predict(GRAPH, GRAPH.index))[VALUE].abs()
    assert gap[YEAR <= 2013].max() == 0
    assert gap[YEAR == 2014].mean() > 0.3


def test_features_reach_neighbours_and_later_periods_only(fitted):
    site = GRAPH.edges["neighbour"].iloc[0]
    features = GRAPH.features.copy()
    features.loc[f"{site}@2013", "strong"] += 5
    gap = fitted.predict(GRAPH.with_features(features), GRAPH.index) - fitted.predict(GRAPH, GRAPH.index)
    reached = GRAPH.nodes[gap[VALUE] != 0]
    assert set(reached["time"] // 1) == {2013, 2014, 2015, 2016, 2017}
    assert set(reached["site"]) == {site, *GRAPH.edges.query("neighbour == @site")["focal"]}


def test_remembers_labels_that_the_graph_has_no_nodes_for(fitted):
    alone = fitted.predict(GRAPH.subgraph(TEST.index), TEST.index)[VALUE]
    assert alone.corr(TEST) > 0.7


def test_learns_from_no_past_where_places_are_held_out():
    labels = replace(LABELS, split="grouped", groups=GRAPH.nodes.loc[LABELS.known.index, "site"])
    assert STGCN(epochs=1).fit(GRAPH, labels, Context()).past.cells.empty


def test_a_change_in_which_sites_are_known_moves_no_level():
    site, time = pd.Series(list("abcdabcab"), name="site"), np.repeat([1.0, 2.0, 3.0], [4, 3, 2])
    values = (site.map({"a": 0, "b": 0, "c": 5, "d": 10}) + time).to_frame("y")
    past = Past.of(values, site, time, trend=2, sales=False)
    np.testing.assert_allclose(np.diff(past.level(np.array([1.0, 2, 3, 4]))[:, 0]), 1, atol=0.25)


def test_sales_are_binned():
    graph, target = planted("records", sites=60)
    labels = Labels(target.iloc[40:], target.iloc[:40])
    for setting, periods in ((None, 16), (2, 4)):
        fitted = STGCN(epochs=1, bin_years=setting).fit(graph, labels, Context())
        assert len(fitted.layout(graph).vertices) == periods * 60


def test_refuses_a_single_period():
    assert "--period all" in STGCN().refusal(planted()[0], classifying=False)
