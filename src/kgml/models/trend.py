"""A straight line in time, for models that cannot extrapolate."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from kgml.kg.graph import GeoGraph
from kgml.models.base import BASE, Labels, past_feature

# The features that follow the target's trend.
LAGS = tuple(past_feature(lag) for lag in (1, 2, 3))


def clock_feature(features: pd.DataFrame, time: pd.Series) -> str:
    """The feature that holds these nodes' time; `BASE` if none does."""
    numbers = features.select_dtypes("number")
    return next((name for name in numbers if (numbers[name] == time).all()), BASE)


@dataclass(frozen=True)
class Trend:
    """Zero at `origin`. The default is no trend at all."""

    slope: float = 0.0
    origin: float = 0.0
    feature: str = BASE
    """The feature that holds the nodes' time, if there is one: it gets the credit for the trend."""

    @classmethod
    def fit(cls, graph: GeoGraph, labels: Labels) -> "Trend":
        """The least-squares trend of a regression's labels, in a temporal split."""
        time = graph.nodes["time"].loc[labels.known.index]
        if labels.split != "temporal" or labels.classes or time.isna().any() or time.nunique() < 2:
            return cls()
        feature = clock_feature(graph.features.loc[time.index], time)
        return cls(float(labels.known.cov(time) / time.var()), float(time.mean()), feature)

    def at(self, graph: GeoGraph, nodes: pd.Index) -> np.ndarray:
        if not self.slope:
            return np.zeros(len(nodes))
        time = graph.nodes["time"] if self.feature == BASE else graph.features[self.feature]
        return self.slope * (time.loc[nodes].fillna(self.origin).to_numpy() - self.origin)
