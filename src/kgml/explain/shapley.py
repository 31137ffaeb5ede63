"""Shapley values: exact where a model gives its own, else sampled from its predictions alone."""

from dataclasses import replace
from functools import lru_cache
from itertools import compress

import numpy as np
import pandas as pd
from pydantic import Field

from kgml.explain.base import Case, Explainer, Explanation, long_form
from kgml.kg.graph import GeoGraph
from kgml.models.base import BASE, LOCATION, NEIGHBOURS, Context, HasContributions
from kgml.models.shapley import along_orders

_TWIN = "twin of "


class Shap(Explainer):
    """`orders` is the budget for sampling: that many orders of the players, each also in reverse."""

    orders: int = Field(default=4, ge=1)

    def explain(self, case: Case, context: Context) -> Explanation:
        if isinstance(case.fitted, HasContributions):
            parts = case.fitted.contributions(case.graph, case.nodes, case.output)
            scale = case.fitted.contribution_scale
        else:
            parts, scale = _sampled(case, self.orders, context.seed), case.scale
        return Explanation("Shapley value", scale, long_form(parts.drop(columns=BASE)), parts[BASE])


def _sampled(case: Case, orders: int, seed: int) -> pd.DataFrame:
    """The players are each feature at the node's own site, and the features of all other sites as one.

    A player that is absent takes its average. Location is what is left: how far the prediction here
    stands from the usual one when every feature everywhere is average.
    """
    graph, originals = _with_twins(case.graph, case.nodes)
    twins = _TWIN + case.nodes
    is_twin = (originals != graph.index).astype(bool)
    real = graph.features
    average = case.average.loc[originals].set_axis(graph.index)
    players = [*real.columns, NEIGHBOURS]
    # By feature: its column for each choice of (absent or present at the twin, absent or present elsewhere).
    columns = {
        name: {
            (own, others): real[name].where(np.where(is_twin, own, others), average[name])
            for own in (False, True)
            for others in (False, True)
        }
        for name in real
    }

    # Every order starts from nobody.
    @lru_cache(len(players))
    def worth(present: frozenset[str]) -> np.ndarray:
        chosen = {name: columns[name][name in present, NEIGHBOURS in present] for name in real}
        features = pd.DataFrame(chosen, graph.index)
        return case.fitted.predict(graph.with_features(features), twins)[case.output].to_numpy()

    def worths(_: int, coalitions: np.ndarray) -> np.ndarray:
        return np.column_stack([worth(frozenset(compress(players, flags))) for flags in coalitions])

    shares = along_orders(worths, worth(frozenset(players)), len(players), orders, seed)
    parts = pd.DataFrame(shares, case.nodes, players)
    base = case.predict(case.average, case.labels.known.index).mean()
    return parts.assign(**{LOCATION: case.predict() - base - parts.sum(axis=1), BASE: base})


def _with_twins(graph: GeoGraph, nodes: pd.Index) -> tuple[GeoGraph, pd.Index]:
    """The graph with a twin of each of these nodes' sites, and for each of its nodes the one it copies.

    A twin hears its original's neighbours, and nobody hears it. So all twins can be changed at once, and
    no change reaches another.
    """
    sites = graph.sites.loc[graph.nodes.loc[nodes, "site"].unique()]
    copied = graph.nodes[graph.nodes["site"].isin(sites.index)]
    heard = graph.edges[graph.edges["focal"].isin(copied.index if graph.rule.among_nodes else sites.index)]
    twins = copied.assign(site=_TWIN + copied["site"].astype("str")).set_axis(_TWIN + copied.index)
    source = pd.Series(graph.index.append(copied.index), graph.index.append(twins.index)).sort_index()
    twinned = replace(
        graph,
        nodes=pd.concat([graph.nodes, twins]),
        features=graph.features.loc[source].set_axis(source.index),
        sites=pd.concat([graph.sites, sites.set_axis(_TWIN + sites.index)]),
        edges=pd.concat([graph.edges, heard.assign(focal=_TWIN + heard["focal"])], ignore_index=True),
    )
    return twinned, pd.Index(source)
