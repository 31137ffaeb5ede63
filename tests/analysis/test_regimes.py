import numpy as np

from kgml.analysis.regimes import regimes
from kgml.models.planted import planted


def test_regimes_are_found_in_the_order_of_the_first_feature():
    graph, _ = planted()
    high = np.arange(len(graph)) % 3 == 0
    graph = graph.with_features(
        graph.features.assign(people=1000.0 * high + graph.features["weak"], height=-1.0 * high)
    )
    for seed in range(3):
        assert list(regimes(graph, ["people", "height"], seed=seed) == "regime-2") == list(high)
    assert list(regimes(graph, ["height", "people"]) == "regime-1") == list(high)
