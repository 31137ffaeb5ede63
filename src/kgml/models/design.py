"""The design matrix that every linear model shares, and its coefficients in the features' own units."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from kgml.base.errors import listed
from kgml.models.base import BASE
from kgml.models.encoding import Encoder

INTERCEPT = "(intercept)"
REFERENCE = "reference class"

# A column is collinear when the columns before it leave less than this share of its variance.
COLLINEAR = 1e-9


def independent(gram: np.ndarray) -> np.ndarray:
    """Which columns add something to those before them, from their matrix of cross-products."""
    left, kept = gram.copy(), np.zeros(len(gram), dtype=bool)
    for at in range(len(gram)):
        if left[at, at] > COLLINEAR * gram[at, at]:
            kept[at] = True
            left[at:, at:] -= np.outer(left[at:, at], left[at, at:] / left[at, at])
    return kept


def two_sided(statistic: np.ndarray | float, freedom: float = np.inf) -> np.ndarray:
    """The p-value of a t statistic, or of a normal one."""
    return 2 * special.stdtr(freedom, -np.abs(statistic))


@dataclass(frozen=True, eq=False)
class Design:
    """An intercept, then the encoder's standardised columns that can be told apart."""

    encoder: Encoder
    notes: tuple[str, ...]
    """For each of the encoder's columns, why it is left out; empty if it is used."""

    @classmethod
    def fit(cls, features: pd.DataFrame) -> "Design":
        encoder = Encoder.fit(features)
        matrix = encoder.standardised(features)
        gram, columns = matrix.T @ matrix, np.array(encoder.columns, dtype=object)
        notes = np.where(gram.diagonal() > 0, "", "constant").astype(object)
        commonest = [f"{name}={classes[0]}" for name, classes in encoder.classes.items() if len(classes) > 1]
        notes[np.isin(columns, commonest)] = REFERENCE
        tried = np.flatnonzero(notes == "")
        adds = independent(gram[np.ix_(tried, tried)])
        used, spread = tried[adds], np.sqrt(gram.diagonal())
        parts = np.linalg.solve(gram[np.ix_(used, used)], gram[np.ix_(used, tried[~adds])])
        for at, part in zip(tried[~adds], parts.T, strict=True):
            partners = columns[used[np.abs(part) * spread[used] > 1e-4 * spread[at]]]
            notes[at] = f"collinear with {listed(partners, 4)}"
        return cls(encoder, tuple(notes))

    def with_collinear(self) -> "Design":
        """The design of a penalised fit, which needs no column to be told apart."""
        return Design(self.encoder, tuple("" if n.startswith("collinear") else n for n in self.notes))

    @property
    def used(self) -> np.ndarray:
        """For each of the encoder's columns, whether it is in the matrix."""
        return np.array([not note for note in self.notes], dtype=bool)

    @property
    def terms(self) -> pd.DataFrame:
        """Columns term and feature, for each column of the matrix."""
        return self._all_terms()[np.append(True, self.used)].reset_index(drop=True)

    def _all_terms(self) -> pd.DataFrame:
        encoder = self.encoder
        return pd.DataFrame({"term": [INTERCEPT, *encoder.columns], "feature": [BASE, *encoder.features]})

    def matrix(self, features: pd.DataFrame) -> np.ndarray:
        columns = self.encoder.standardised(features)[:, self.used]
        return np.ascontiguousarray(np.column_stack([np.ones(len(features)), columns]))

    def own_units(self) -> np.ndarray:
        """The map from coefficients of the matrix to coefficients of the raw features."""
        centre, scale = self.encoder.centre[self.used], self.encoder.scale[self.used]
        change = np.diag(np.append(1.0, 1 / scale))
        change[0, 1:] = -centre / scale
        return change

    def table(self, beta: np.ndarray, covariance: np.ndarray, freedom: float = np.inf) -> pd.DataFrame:
        """Every term in own units. One that is left out has the value 0, no error, and a note."""
        change, used = self.own_units(), np.append(True, self.used)
        value, se = np.zeros(len(used)), np.full(len(used), np.nan)
        value[used] = change @ beta
        se[used] = np.sqrt(np.abs(np.sum(change @ covariance * change, axis=1)))
        with np.errstate(divide="ignore", invalid="ignore"):
            p = two_sided(value / se, freedom)
        return self._all_terms().assign(value=value, se=se, p=p, note=["", *self.notes])

    def clustered(self, beta: np.ndarray, influence: np.ndarray, site: np.ndarray) -> pd.DataFrame:
        """Columns se_clustered and p_clustered for `table`, or none unless rows share sites.

        `influence` is what each row's residual adds to the coefficients.
        """
        totals = pd.DataFrame(influence).groupby(site).sum().to_numpy()
        if not 1 < len(totals) < len(site):
            return pd.DataFrame()
        table = self.table(beta, totals.T @ totals * len(totals) / (len(totals) - 1), len(totals) - 1)
        return table[["se", "p"]].add_suffix("_clustered")

    def contributions(self, parts: np.ndarray, nodes: pd.Index) -> pd.DataFrame:
        """Amounts for each column of the matrix, as `BASE` and a column for each feature."""
        amounts = np.zeros((len(nodes), len(self.notes)))
        amounts[:, self.used] = parts[:, 1:]
        table = self.encoder.by_feature(amounts, nodes)
        table.insert(0, BASE, parts[:, 0])
        return table

    def summary(self) -> dict[str, float | str]:
        """The columns that are left out, under the key "left out"."""
        pairs = zip(self.encoder.columns, self.notes, strict=True)
        lost = [f"{column} ({note})" for column, note in pairs if note not in ("", REFERENCE)]
        return {"left out": listed(lost)} if lost else {}
