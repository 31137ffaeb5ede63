"""From labels to the numbers that the members regress on, and from their blend back to a prediction."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from kgml.models.base import Labels

# A positive target that is more skewed than this is learned as its logarithm.
SKEWED = 1.0


@dataclass(frozen=True, eq=False)
class Link:
    """Turns the blend's scores into the columns of a prediction."""

    logged: bool
    slopes: np.ndarray
    """Scores by outputs."""
    intercepts: np.ndarray
    ceiling: float = np.inf
    """Of a logarithm, so that a far extrapolation stays finite."""

    @classmethod
    def fit(cls, labels: Labels, scores: np.ndarray, rows: np.ndarray) -> "Link":
        """`scores` were held out from the known labels at the positions `rows`."""
        known = labels.known.to_numpy()
        if labels.classes:
            return cls(False, *_calibrated(labels, scores, known[rows].astype(int)))
        if not is_logged(labels):
            return cls(False, np.ones((1, 1)), np.zeros(1))
        # The exponential of a mean logarithm is too low for a mean.
        shortfall = np.log(known[rows].sum() / np.exp(scores).sum())
        return cls(True, np.ones((1, 1)), np.array([shortfall]), float(np.log(known.max())) + 2)

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        values = scores @ self.slopes + self.intercepts
        if values.shape[1] > 1:
            return softmax(values, axis=1)
        return np.exp(np.minimum(values, self.ceiling)) if self.logged else values


def is_logged(labels: Labels) -> bool:
    known = labels.known
    return not labels.classes and bool(known.min() > 0 and known.skew() > SKEWED)


def regressands(labels: Labels) -> np.ndarray:
    """A row per known node: its amount where there is one, else an indicator of each class.

    Amounts that only decide a class are flattened far from its threshold, where an error changes nothing.
    """
    known = labels.known
    if not labels.classes:
        return (np.log(known) if is_logged(labels) else known).to_numpy(dtype=float)[:, None]
    if labels.amounts is not None:
        amounts = labels.amounts.loc[known.index].to_numpy(dtype=float)[:, None]
        return np.tanh((amounts - labels.threshold) / (amounts.std() or 1.0))
    seen = np.unique(known)
    return (known.to_numpy()[:, None] == (seen[1:] if len(seen) == 2 else seen)).astype(float)


def _calibrated(labels: Labels, scores: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Slopes and intercepts of the softmax. A class that training lacks is all but impossible."""
    slopes, intercepts = np.zeros((scores.shape[1], len(labels.classes))), np.full(len(labels.classes), -40.0)
    seen = np.unique(classes)
    intercepts[seen] = 0
    if len(seen) > 1:
        from sklearn.linear_model import LogisticRegression

        centre, scale = scores.mean(axis=0), scores.std() or 1.0
        fit = LogisticRegression(C=3.0, max_iter=500).fit((scores - centre) / scale, classes)
        scored = seen[1:] if len(seen) == 2 else seen
        slopes[:, scored] = fit.coef_.T / scale
        intercepts[scored] = fit.intercept_ - centre @ slopes[:, scored]
    return slopes, intercepts
