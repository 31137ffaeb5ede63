"""The deletion test: do the features that an explanation names move the prediction more than others do?"""

from dataclasses import replace
from statistics import fmean

import numpy as np

from kgml.explain.base import Case, Explanation
from kgml.explain.ranking import sizes

NODES = 200
RANDOM_DRAWS = 4


def deletion_test(case: Case, explanation: Explanation, seed: int) -> dict[str, float]:
    """The mean change in the prediction when one of a node's top features is set to its average, and a random one.

    The top is a fifth of the features, and at most three. They go one at a time, as features of opposite sign
    would cancel. Few nodes change at once, so that they hardly reach each other.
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
    rows, intact = features.index.get_indexer(nodes), case.predict(nodes=nodes)

    def change(chosen: np.ndarray) -> float:
        kept = features.copy()
        for at in np.unique(chosen):
            kept.iloc[rows[chosen == at], at] = case.average.iat[0, at]
        return float((case.predict(kept, nodes) - intact).abs().mean())

    top = np.argsort(-ranked, axis=1, kind="stable")[:, : np.clip(round(features.shape[1] / 5), 1, 3)]
    drawn = np.random.default_rng(seed).integers(features.shape[1], size=(RANDOM_DRAWS, len(nodes)))
    return {"deletion_top": fmean(map(change, top.T)), "deletion_random": fmean(map(change, drawn))}
