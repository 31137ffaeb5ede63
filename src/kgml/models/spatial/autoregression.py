"""What the error and lag models share: prediction from the labels of neighbours."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from kgml.kg.graph import GeoGraph
from kgml.models.base import NEIGHBOURS, VALUE, Model, predictions
from kgml.models.design import Design, two_sided
from kgml.models.spatial.multiplier import multiplied
from kgml.models.spatial.weights import Weights, ties

BOUND = 0.99
REGRESSION_ONLY = "predicts numbers, not classes"


@dataclass(frozen=True, eq=False)
class FittedAutoregression:
    """A trend in a node's own features, plus `strength` times the mean deviation of its neighbours."""

    design: Design
    beta: np.ndarray
    strength: float
    deviations: pd.Series
    """By training node: its residual (error model), or its label less the mean (lag model)."""
    level: float | None
    """The lag model's mean label."""
    table: pd.DataFrame
    facts: Mapping[str, float | str]

    contribution_scale: ClassVar[str] = "target"

    def predict(self, graph: GeoGraph, nodes: pd.Index) -> pd.DataFrame:
        trend = self.design.matrix(graph.features.loc[nodes]) @ self.beta
        return predictions(trend + self._from_neighbours(graph, nodes), nodes, (VALUE,))

    def contributions(self, graph: GeoGraph, nodes: pd.Index, output: str) -> pd.DataFrame:
        table = self.design.contributions(self.design.matrix(graph.features.loc[nodes]) * self.beta, nodes)
        return table.assign(**{NEIGHBOURS: self._from_neighbours(graph, nodes)})

    def coefficients(self) -> pd.DataFrame:
        return self.table.copy()

    def summary(self) -> Mapping[str, float | str]:
        return {**self.facts, **self.design.summary()}

    def _from_neighbours(self, graph: GeoGraph, nodes: pd.Index) -> np.ndarray:
        """A node takes the mean of its labelled neighbours. With none, it takes the predictions at other sites."""
        weights, rows = ties(graph), graph.index.get_indexer(nodes)
        deviations = self.deviations.reindex(graph.index).to_numpy()
        labelled = ~np.isnan(deviations)
        mass = weights @ labelled.astype(float)
        near = mass > 1e-9 * weights.row_sums
        lag = np.divide(weights @ np.nan_to_num(deviations), mass, out=np.zeros(len(graph)), where=near)
        # Labelled nodes stay out of this, or their own labels would come back through their neighbours.
        far = ~near & ~labelled
        if far[rows].any():
            own = 0 if self.level is None else self.design.matrix(graph.features) @ self.beta - self.level
            weights = weights.across().standardised()
            direct = (weights @ (own + self.strength * lag))[far]
            filled = multiplied(weights.among(np.flatnonzero(far)), self.strength, direct)
            # A strength near 1 multiplies any error many times, so stay within what training saw.
            lag[far] = filled.clip(self.deviations.min(), self.deviations.max())
        return self.strength * lag[rows]


class Autoregression(Model):
    fitted: ClassVar[type] = FittedAutoregression

    def refusal(self, graph: GeoGraph, *, classifying: bool) -> str | None:
        if classifying:
            return REGRESSION_ONLY
        return None if len(graph.edges) else "needs edges between places"


def with_strength(table: pd.DataFrame, name: str, value: float, variance: float) -> pd.DataFrame:
    """The table of coefficients with a last row for rho or lambda."""
    se = np.sqrt(variance) if variance > 0 else np.nan
    row = {"term": f"({name})", "feature": NEIGHBOURS, "value": value, "se": se, "p": two_sided(value / se)}
    row["note"] = "at its bound" if abs(value) >= BOUND else ""
    return pd.concat([table, pd.DataFrame([row])], ignore_index=True)


def facts(
    name: str, value: float, graph: GeoGraph, rows: np.ndarray, weights: Weights
) -> dict[str, float | str]:
    """The estimate, the share of edges that stay within a site, and what is wrong if anything is."""
    share = same_site_share(graph, rows, weights)
    found: dict[str, float | str] = {name: value, "same-site edges": share}
    if not weights.row_sums.any():
        found["warning"] = f"No two labelled nodes are neighbours, so {name} is 0."
    elif abs(value) >= BOUND:
        advice = " Link distinct sites with --edges nearest." if graph.rule.among_nodes and share else ""
        found["warning"] = (
            f"{name} is at its bound of {value:g}, so it is no estimate and the standard errors do not hold. "
            f"{share:.1%} of the edges join two nodes at one site.{advice}"
        )
    return found


def same_site_share(graph: GeoGraph, rows: np.ndarray, weights: Weights) -> float:
    """The share of the weight among these nodes that joins two at one site."""
    site = np.zeros(len(weights.counts), dtype=int)
    site[weights.vertex] = graph.site_positions[rows]
    edges = weights.between.tocoo()
    pairs = weights.counts[edges.row] * (weights.counts[edges.col] - (edges.row == edges.col))
    weight = edges.data * pairs
    return float(weight[site[edges.row] == site[edges.col]].sum() / weight.sum()) if weight.any() else 0.0
