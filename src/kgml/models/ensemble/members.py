"""The members beside the process, each with out-of-fold predictions, and the weights that blend them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xgboost as xgb
from scipy.optimize import nnls

from kgml.models.trees import stored_booster

# Trees are added in stages, until a stage gains less than this share of the out-of-fold error.
STAGE, LEAST_GAIN = 20, 1e-3
PENALTIES = (1e-6, 1e-3, 1e-2, 1e-1, 1.0, 10.0)
# The usual shares weigh as much as the square of this many rows.
PULL = 2.0


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows to learn from, with their weights and folds. Fold -1 is never held out."""

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    folds: np.ndarray

    @property
    def splits(self) -> list[np.ndarray]:
        """For each fold that leaves something to learn from, which rows it holds out."""
        masks = (self.folds == fold for fold in np.unique(self.folds[self.folds >= 0]))
        return [held for held in masks if not held.all()]

    def error(self, predicted: np.ndarray) -> float:
        return float((self.weights * (self.folds >= 0)) @ ((self.y - predicted) ** 2).sum(axis=1))


@dataclass(frozen=True, eq=False)
class Line:
    """Ridge regression."""

    slopes: np.ndarray
    intercepts: np.ndarray

    @classmethod
    def fit(cls, x: np.ndarray, y: np.ndarray, penalties: tuple[float, ...]) -> list["Line"]:
        """One for each penalty, which is per row and on standardised columns."""
        centre, scale = x.mean(axis=0, dtype=float), x.std(axis=0, dtype=float)
        scale[scale < 1e-9] = np.inf
        z = (x - centre) / scale
        gram, moments = z.T @ z / len(z), z.T @ (y - y.mean(axis=0)) / len(z)
        slopes = [np.linalg.solve(gram + p * np.eye(len(gram)), moments) / scale[:, None] for p in penalties]
        return [cls(slope, y.mean(axis=0) - centre @ slope) for slope in slopes]

    @classmethod
    def chosen(cls, sample: Sample) -> tuple["Line", np.ndarray]:
        """With the best of `PENALTIES`, and its out-of-fold predictions."""
        held = np.zeros((len(PENALTIES), *sample.y.shape))
        for out in sample.splits:
            held[:, out] = [
                line(sample.x[out]) for line in cls.fit(sample.x[~out], sample.y[~out], PENALTIES)
            ]
        best = int(np.argmin([sample.error(predicted) for predicted in held]))
        return cls.fit(sample.x, sample.y, PENALTIES[best : best + 1])[0], held[best]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return x @ self.slopes + self.intercepts


@dataclass(frozen=True, eq=False)
class Boosted:
    """The mean of boosted trees that were each grown without one fold."""

    trees: tuple[bytes, ...]

    @classmethod
    def fit(cls, sample: Sample, rounds: int, rate: float, seed: int) -> tuple["Boosted", np.ndarray]:
        """Also gives the out-of-fold predictions."""
        rows, width = sample.x.shape
        parameters = {
            "learning_rate": rate,
            "max_depth": int(np.clip(np.log2(rows) * 0.65 - 3, 3, 8)),
            "min_child_weight": np.clip(rows / 50, 2, 10),
            "colsample_bynode": max(0.25, min(0.7, 6 / width)),
            "subsample": 0.7,
            "max_bin": 64 if rows < 10_000 else 128,
            "base_score": 0.0,
            "nthread": 1,
            "verbosity": 0,
        }
        whole, splits = xgb.DMatrix(sample.x, sample.y, weight=sample.weights, nthread=1), sample.splits
        parts = [(whole.slice(np.flatnonzero(~out)), whole.slice(np.flatnonzero(out))) for out in splits]
        boosters = [xgb.Booster(parameters | {"seed": seed + n}, part) for n, part in enumerate(parts)]

        def grown(fold: int) -> np.ndarray:
            for number in range(done, done + STAGE):
                boosters[fold].update(parts[fold][0], number)
            return boosters[fold].predict(parts[fold][1], strict_shape=True)

        done, best = 0, np.zeros(sample.y.shape)
        while done < rounds and splits:
            held = np.zeros(sample.y.shape)
            for fold, out in enumerate(splits):
                held[out] = grown(fold)
            if sample.error(held) >= sample.error(best) * (1 - LEAST_GAIN):
                break
            done, best = done + STAGE, held
        return cls(tuple(bytes(booster[:done].save_raw()) for booster in boosters if done)), best

    @cached_property
    def _boosters(self) -> list[xgb.Booster]:
        return [stored_booster(trees, 1) for trees in self.trees]

    def __call__(self, x: np.ndarray) -> np.ndarray | float:
        parts = (booster.inplace_predict(x, strict_shape=True) for booster in self._boosters)
        return sum(part.astype(float) for part in parts) / max(len(self.trees), 1)


def blend(held: list[np.ndarray], target: np.ndarray, weights: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Non-negative shares that sum to one, by least squares. Few rows leave them near the `usual` ones."""
    errors = np.column_stack([((part - target) * np.sqrt(weights)[:, None]).ravel() for part in held])
    errors /= max(np.sqrt((errors**2).mean(axis=0).min()), 1e-9)
    pull, total = PULL, 100 * np.sqrt(len(errors))
    system = np.vstack([errors, pull * np.eye(len(held)), np.full(len(held), total)])
    shares = nnls(system, np.concatenate([np.zeros(len(errors)), pull * usual, [total]]))[0]
    shares[shares < 0.02 * shares.sum()] = 0
    return shares / shares.sum()
