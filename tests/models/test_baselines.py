import numpy as np
import pandas as pd
import pytest

from kgml.models.base import VALUE, Context, Labels
from kgml.models.planted import planted
from kgml.models.registry import configured


def test_neighbour_mean_uses_known_neighbours_and_never_the_own_label():
    graph, target = planted()
    known = target[::2]
    fitted = configured("neighbour-mean").fit(graph, Labels(known, known[:0]), Context())
    expected = graph.edges["neighbour"].map(known).groupby(graph.edges["focal"]).mean().fillna(known.mean())
    np.testing.assert_allclose(fitted.predict(graph, graph.index)[VALUE], expected)


@pytest.mark.parametrize("window", [1, 3])
def test_last_value_follows_a_common_trend_exactly(window):
    graph, _ = planted("panel", sites=20)
    target = pd.Series(graph.site_positions + 0.5 * graph.nodes["time"], graph.index)
    past = target[graph.nodes["time"] < 2016].sample(frac=0.9, random_state=0).sort_index()
    fitted = configured("last-value", {"window": window}).fit(graph, Labels(past, past[:0]), Context())
    later = graph.index[graph.nodes["time"] > 2016]
    np.testing.assert_allclose(fitted.predict(graph, later)[VALUE], target[later])
