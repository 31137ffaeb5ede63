"""The deletion test: do the features that an explanation names move the prediction more than others do?"""

from dataclasses import replace

import numpy as np
import pandas as pd

from kgml.explain.base import Case, Explanation
from kgml.explain.ranking import sizes

NODES = 200
RANDOM_DRAWS = 4


def deletion_test(case: Case, explanation: Explanation, seed: int) -> dict[str, float]:
    """The mean change in the prediction when a node's top features are set to their average, and random ones.

    A fifth of the features go, at most five. Few nodes change at once, so that they hardly reach each other.
    """
    features = case.graph.features
    if features.shape[1] < 2 or explanation.values.empty:
        return {}
    nodes = case.sample(min(NODES, max(len(features) // 10, 10)), seed)
    if explanation.local:
        values = explanation.values
        size = sizes(replace(explanation, values=values[values["node"].isin(nodes)])).unstack("feature")
        ranked = size.reindex(index=nodes, columns=features.columns).fillna(0.0).to_numpy()
    else:
        ranked = np.tile(sizes(explanation).reindex(features.columns).fillna(0.0), (len(nodes), 1))
    count = int(np.clip(round(features.shape[1] / 5), 1, 5))
    rows, intact = features.index.get_indexer(nodes), case.predict(nodes=nodes)

    def change(priority: np.ndarray) -> float:
        gone = np.zeros(features.shape, dtype=bool)
        gone[rows[:, None], np.argsort(-priority, axis=1, kind="stable")[:, :count]] = True
        kept = {
            name: features[name].mask(gone[:, at], case.average[name]) for at, name in enumerate(features)
        }
        return float((case.predict(pd.DataFrame(kept), nodes) - intact).abs().mean())

    random = np.random.default_rng(seed)
    by_chance = np.mean([change(random.random(ranked.shape)) for _ in range(RANDOM_DRAWS)])
    return {"deletion_top": change(ranked), "deletion_random": float(by_chance)}
