"""Raw named features as a matrix, by statistics of the training rows alone."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kgml.base.errors import DataError, listed

# Rarer classes, and those never seen in training, are all zeros.
MOST_CLASSES = 64


@dataclass(frozen=True, eq=False)
class Encoder:
    """Fills gaps with the median, makes a column of each class, and standardises."""

    numeric: tuple[str, ...]
    classes: Mapping[str, tuple[str, ...]]
    fill: np.ndarray
    """For each numeric feature."""
    centre: np.ndarray
    scale: np.ndarray
    """For each column: 1 for a class, infinite for a feature that was constant in training."""

    @classmethod
    def fit(cls, features: pd.DataFrame) -> "Encoder":
        numbers = features.select_dtypes("number")
        fill = numbers.median().fillna(0.0).to_numpy(dtype=float)
        classes = {}
        for name in features.columns.difference(numbers.columns):
            counts = features[name].dropna().astype("str").value_counts().sort_index()
            classes[name] = tuple(counts.sort_values(ascending=False, kind="stable").index[:MOST_CLASSES])
        width = len(fill) + sum(map(len, classes.values()))
        centre, scale = np.zeros(width), np.ones(width)
        raw = cls(tuple(numbers.columns), classes, fill, centre, scale).raw(features)
        varies = np.ptp(raw[:, : len(fill)], axis=0) > 0
        scale[: len(fill)] = np.where(varies, raw[:, : len(fill)].std(axis=0), np.inf)
        return cls(tuple(numbers.columns), classes, fill, raw.mean(axis=0), scale)

    @property
    def columns(self) -> list[str]:
        """Numeric features, then "feature=class" with each feature's commonest class first."""
        return [*self.numeric, *(f"{name}={c}" for name, classes in self.classes.items() for c in classes)]

    @property
    def features(self) -> list[str]:
        """For each column, the feature that it comes from."""
        return [*self.numeric, *(name for name, classes in self.classes.items() for _ in classes)]

    def raw(self, features: pd.DataFrame, *, impute: bool = True) -> np.ndarray:
        """The matrix in the features' own units."""
        if absent := [name for name in (*self.numeric, *self.classes) if name not in features]:
            raise DataError(f"The model was fitted with features that this graph lacks: {listed(absent)}.")
        numbers = features[list(self.numeric)].to_numpy(dtype=float)
        blocks = [np.where(np.isnan(numbers), self.fill, numbers) if impute else numbers]
        for name, classes in self.classes.items():
            codes, seen = pd.factorize(features[name])
            position = np.append(pd.Index(classes, dtype="str").get_indexer(seen.astype("str")), -1)[codes]
            blocks.append(position[:, None] == np.arange(len(classes)))
        return np.hstack(blocks, dtype=float)

    def standardised(self, features: pd.DataFrame) -> np.ndarray:
        """The matrix with each column centred, and each numeric one in standard deviations."""
        return (self.raw(features) - self.centre) / self.scale

    def by_feature(self, values: np.ndarray, nodes: pd.Index) -> pd.DataFrame:
        """Sum per-column amounts, such as attributions, back into the features."""
        position, names = pd.factorize(pd.Index(self.features, dtype="str"))
        return pd.DataFrame(values @ np.eye(len(names))[position], nodes, names)
