"""Boosted trees and random forests. Both are stored, applied and explained as XGBoost models."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import xgboost as xgb
from pydantic import Field
from scipy.special import expit, softmax

from kgml.base.errors import DataError
from kgml.kg.graph import GeoGraph
from kgml.models.base import BASE, LOCATION, Context, Labels, Model, predictions
from kgml.models.encoding import Encoder
from kgml.models.trend import LAGS, Trend

if TYPE_CHECKING:
    from sklearn.tree._tree import Tree

# Rounds of boosting without a better validation loss before it stops.
PATIENCE = 30
# The log-odds of a class that training never saw.
ABSENT = -40.0


def stored_booster(trees: bytes, threads: int) -> xgb.Booster:
    try:
        return xgb.Booster({"nthread": threads, "device": "cpu"}, model_file=bytearray(trees))
    except xgb.core.XGBoostError as error:
        raise DataError("The stored trees are damaged, or need a newer XGBoost.") from error


def _unit(spread: np.ndarray | float) -> np.ndarray:
    """A power of two near each spread, so that dividing by it rounds nothing. 1 for zero and infinity.

    Both libraries take tiny differences and gains for none at all, so trees work in such units.
    """
    return np.ldexp(1.0, np.frexp(spread)[1])


@dataclass(frozen=True, eq=False)
class Inputs:
    """The matrix that trees split. Gaps stay gaps, and it is centred because trees hold single precision."""

    encoder: Encoder
    trend: Trend
    centre: np.ndarray | None
    """Of the coordinates; None if they are no input."""

    @classmethod
    def fit(cls, graph: GeoGraph, labels: Labels, coordinates: bool) -> "Inputs":
        rows = graph.index.get_indexer(labels.known.index)
        xy = graph.xy[rows]
        xy = xy[~np.isnan(xy[:, 0])]
        centre = xy.mean(axis=0) if coordinates and len(xy) else None
        return cls(Encoder.fit(graph.features.iloc[rows]), Trend.fit(graph, labels), centre)

    def matrix(self, graph: GeoGraph, nodes: pd.Index) -> np.ndarray:
        own = self.encoder.raw(graph.features.loc[nodes], impute=False) - self.encoder.centre
        # Earlier values of the target rise with it, and would leave the trees' range just as it does.
        own[:, np.isin(self.encoder.features, LAGS)] -= self.trend.at(graph, nodes)[:, None]
        own /= _unit(self.encoder.scale)
        place = np.zeros((len(nodes), 0 if own.shape[1] else 1))
        if self.centre is not None:
            place = graph.xy[graph.index.get_indexer(nodes)] - self.centre
        return np.hstack([own, place], dtype=np.float32)


@dataclass(frozen=True, eq=False)
class FittedForest:
    """Trees whose leaves add up to a value, or to the probability of each class that training saw."""

    inputs: Inputs
    trees: bytes
    outputs: tuple[str, ...]
    seen: tuple[int, ...]
    """The positions in `outputs` that the trees know. Of two classes they score only the second."""
    offset: float
    unit: float
    """A value is `offset` plus this much for each unit of the leaves' sum."""
    threads: int

    @cached_property
    def booster(self) -> xgb.Booster:
        return stored_booster(self.trees, self.threads)

    @property
    def contribution_scale(self) -> str:
        return "target" if len(self.outputs) == 1 else "probability"

    def predict(self, graph: GeoGraph, nodes: pd.Index) -> pd.DataFrame:
        values = np.zeros((len(nodes), len(self.outputs)))
        if len(nodes):
            scores = self.booster.inplace_predict(self.inputs.matrix(graph, nodes), predict_type="margin")
            scores = scores.reshape(len(nodes), -1).astype(float)
            if len(self.outputs) == 1:
                values = self.unit * scores[:, 0] + self.offset + self.inputs.trend.at(graph, nodes)
            else:
                values[:, self.seen] = self._probabilities(scores) if len(self.seen) > 1 else 1.0
        return predictions(values, nodes, self.outputs)

    def contributions(self, graph: GeoGraph, nodes: pd.Index, output: str) -> pd.DataFrame:
        """XGBoost's TreeSHAP values, with the classes of a feature and the two coordinates added up."""
        data = xgb.DMatrix(self.inputs.matrix(graph, nodes), nthread=self.threads)
        shares = self.unit * self.booster.predict(data, pred_contribs=True, strict_shape=True).astype(float)
        position = self.outputs.index(output)
        if len(self.outputs) > 1 and (position not in self.seen or len(self.seen) == 1):
            shares = np.zeros_like(shares[:, 0])
            shares[:, -1] = self._certain(position in self.seen)
        elif len(self.seen) == 2 and position == self.seen[0]:
            shares = -shares[:, 0]
            shares[:, -1] += self._certain(True) + self._certain(False)
        else:
            shares = shares[:, self.seen.index(position) if len(self.seen) > 2 else 0]
        width = len(self.inputs.encoder.columns)
        table = self.inputs.encoder.by_feature(shares[:, :width], nodes)
        table.insert(0, BASE, shares[:, -1] + self.offset)
        if self.inputs.centre is not None:
            table[LOCATION] = shares[:, width:-1].sum(axis=1)
        table[self.inputs.trend.feature] += self.inputs.trend.at(graph, nodes)
        return table

    def _probabilities(self, scores: np.ndarray) -> np.ndarray:
        shares = np.clip(np.hstack([1 - scores, scores]) if len(self.seen) == 2 else scores, 0, 1)
        return shares / shares.sum(axis=1, keepdims=True)

    def _certain(self, true: bool) -> float:
        """The score of a class that is sure, or impossible."""
        return float(true)


@dataclass(frozen=True, eq=False)
class FittedBoosting(FittedForest):
    """When classifying, the leaves add up to log-odds: with several classes, the input of the softmax."""

    history: pd.DataFrame

    @property
    def contribution_scale(self) -> str:
        return "target" if len(self.outputs) == 1 else "log-odds"

    def summary(self) -> dict[str, float | str]:
        return {"rounds": self.booster.num_boosted_rounds()}

    def _probabilities(self, scores: np.ndarray) -> np.ndarray:
        return expit(np.hstack([-scores, scores])) if len(self.seen) == 2 else softmax(scores, axis=1)

    def _certain(self, true: bool) -> float:
        return -ABSENT if true else ABSENT


@dataclass(frozen=True, eq=False)
class _Problem:
    """The known labels as trees learn them: detrended and scaled, or positions among the classes seen."""

    inputs: Inputs
    x: np.ndarray
    y: np.ndarray
    seen: tuple[int, ...]
    offset: float = 0.0
    unit: float = 1.0

    @classmethod
    def pose(cls, graph: GeoGraph, labels: Labels, coordinates: bool) -> "_Problem":
        inputs, nodes = Inputs.fit(graph, labels, coordinates), labels.known.index
        x = inputs.matrix(graph, nodes)
        if labels.classes:
            seen, y = np.unique(labels.known.to_numpy(dtype=int), return_inverse=True)
            return cls(inputs, x, y, tuple(seen.tolist()))
        y = labels.known.to_numpy() - inputs.trend.at(graph, nodes)
        unit = float(_unit(y.std()))
        return cls(inputs, x, (y - y.mean()) / unit, (0,), float(y.mean()), unit)


class XGBoost(Model):
    """Validation labels choose the number of rounds; the trees are then grown again on all known labels."""

    rounds: int = Field(600, ge=1)
    """At most; half as many when there are no validation labels."""
    learning_rate: float = Field(0.08, gt=0, le=1)
    depth: int = Field(6, ge=1)
    min_leaf: float = Field(3.0, ge=0)
    """The least sum of second derivatives in a leaf; in a regression, its least number of rows."""
    row_share: float = Field(0.8, gt=0, le=1)
    feature_share: float = Field(0.6, gt=0, le=1)
    l2: float = Field(1.0, ge=0)
    coordinates: bool = True

    fitted: ClassVar[type] = FittedBoosting
    search: ClassVar = {"depth": (4, 6, 8), "min_leaf": (1.0, 3.0, 10.0), "feature_share": (0.3, 0.6, 1.0)}

    def fit(self, graph: GeoGraph, labels: Labels, context: Context) -> FittedBoosting:
        problem = _Problem.pose(graph, labels, self.coordinates)
        parameters = self._parameters(len(problem.seen), context)
        whole = xgb.DMatrix(problem.x, problem.y, nthread=context.threads)
        held = labels.known.index.isin(labels.validation.index)
        record: dict[str, Any] = {}
        watch: dict[str, Any] = {"evals_result": record, "verbose_eval": False}
        if held.any():
            train, validation = whole.slice(np.flatnonzero(~held)), whole.slice(np.flatnonzero(held))
            watch |= {"evals": [(train, "train"), (validation, "validation")]}
            trial = xgb.train(parameters, train, self.rounds, early_stopping_rounds=PATIENCE, **watch)
            booster = xgb.train(parameters, whole, trial.best_iteration + 1)
        else:
            booster = xgb.train(parameters, whole, -(-self.rounds // 2), evals=[(whole, "train")], **watch)
        trees, history = bytes(booster.save_raw()), _history(record, bool(labels.classes), problem.unit)
        return FittedBoosting(
            problem.inputs,
            trees,
            labels.outputs,
            problem.seen,
            problem.offset,
            problem.unit,
            context.threads,
            history,
        )

    def _parameters(self, classes: int, context: Context) -> dict[str, Any]:
        task: dict[str, Any] = {"objective": "reg:squarederror", "eval_metric": ["rmse"]}
        if classes == 2:
            task = {"objective": "binary:logistic", "eval_metric": ["error", "logloss"]}
        elif classes > 2:
            task = {
                "objective": "multi:softprob",
                "eval_metric": ["merror", "mlogloss"],
                "num_class": classes,
            }
        return task | {
            "learning_rate": self.learning_rate,
            "max_depth": self.depth,
            # A row's second derivative is at most a quarter when classifying.
            "min_child_weight": self.min_leaf / (4 if classes > 1 else 1),
            "subsample": self.row_share,
            "colsample_bynode": self.feature_share,
            "lambda": self.l2,
            "seed": context.seed,
            "nthread": context.threads,
            "device": context.device if context.device.startswith("cuda") else "cpu",
            "verbosity": 0,
        }


def _history(record: dict[str, dict[str, list[float]]], classifying: bool, unit: float) -> pd.DataFrame:
    """XGBoost's log as mean squared error, or as cross-entropy and accuracy."""
    columns = {}
    for part, metrics in record.items():
        curves = np.array(list(metrics.values()))
        columns[f"{part}_loss"] = (unit * curves[-1]) ** (2 if "rmse" in metrics else 1)
        columns[f"{part}_accuracy"] = 1 - curves[0]
    kinds = ("loss", "accuracy") if classifying else ("loss",)
    table = pd.DataFrame(columns).reindex(
        columns=[f"{p}_{k}" for k in kinds for p in ("train", "validation")]
    )
    table.insert(0, "epoch", np.arange(1, len(table) + 1))
    return table


class RandomForest(Model):
    """scikit-learn's forest, on the CPU. The caps on rows and leaves bound its time and stored size."""

    trees: int = Field(100, ge=1)
    min_leaf: int = Field(2, ge=1)
    feature_share: float = Field(0.4, gt=0, le=1)
    max_leaves: int = Field(4096, ge=2)
    max_rows: int = Field(50_000, ge=1)
    """Drawn for each tree."""
    coordinates: bool = True

    fitted: ClassVar[type] = FittedForest
    search: ClassVar = {"min_leaf": (1, 2, 5), "feature_share": (0.2, 0.4, 0.7)}

    def fit(self, graph: GeoGraph, labels: Labels, context: Context) -> FittedForest:
        from sklearn.ensemble import RandomForestRegressor

        problem = _Problem.pose(graph, labels, self.coordinates)
        classes, (rows, width) = len(problem.seen), problem.x.shape
        # Squared error on class indicators is the Gini impurity.
        y = np.eye(classes)[problem.y] if classes > 2 else problem.y
        forest = RandomForestRegressor(
            self.trees,
            min_samples_leaf=self.min_leaf,
            max_features=int(np.ceil(self.feature_share * width)),
            max_leaf_nodes=self.max_leaves,
            max_samples=self.max_rows if rows > self.max_rows else None,
            n_jobs=context.threads,
            random_state=context.seed,
        ).fit(problem.x, y)
        trees = _as_booster([member.tree_ for member in forest.estimators_], width)
        return FittedForest(
            problem.inputs, trees, labels.outputs, problem.seen, problem.offset, problem.unit, context.threads
        )


def _as_booster(forest: list["Tree"], width: int) -> bytes:
    """The mean of scikit-learn trees as one round of XGBoost's, with a copy of each tree per output."""
    outputs = forest[0].n_outputs
    cells = [(output, tree) for output in range(outputs) for tree in forest]
    trees = [
        _as_json(tree, tree.value[:, output, 0] / len(forest), width) | {"id": n}
        for n, (output, tree) in enumerate(cells)
    ]
    model = {
        "gbtree_model_param": {"num_parallel_tree": str(len(forest)), "num_trees": str(len(trees))},
        "iteration_indptr": [0, len(trees)],
        "tree_info": [output for output, _ in cells],
        "trees": trees,
    }
    sizes = {"base_score": "0", "num_class": "0", "num_feature": str(width), "num_target": str(outputs)}
    learner = {
        "attributes": {},
        "gradient_booster": {"name": "gbtree", "model": model},
        "learner_model_param": sizes,
        "objective": {"name": "reg:squarederror", "reg_loss_param": {"scale_pos_weight": "1"}},
    }
    text = json.dumps({"learner": learner, "version": [3, 0, 0]}).encode()
    return bytes(xgb.Booster({"verbosity": 0}, model_file=bytearray(text)).save_raw())


def _as_json(tree: "Tree", values: np.ndarray, width: int) -> dict[str, Any]:
    """Trees grown best first, as `max_leaf_nodes` has them, keep siblings adjacent, which XGBoost assumes."""
    size, inner = tree.node_count, tree.children_left >= 0
    parents = np.full(size, 2**31 - 1)
    parents[tree.children_left[inner]] = parents[tree.children_right[inner]] = np.flatnonzero(inner)
    # scikit-learn goes left at x <= threshold, and XGBoost at x < cut in single precision.
    largest = np.finfo(np.float32).max
    cut = np.minimum(tree.threshold, largest).astype(np.float32)
    cut = np.where(cut > tree.threshold, cut, np.nextafter(cut, largest))
    return {
        "tree_param": {
            "num_deleted": "0",
            "num_feature": str(width),
            "num_nodes": str(size),
            "size_leaf_vector": "1",
        },
        "left_children": tree.children_left.tolist(),
        "right_children": tree.children_right.tolist(),
        "parents": parents.tolist(),
        "split_indices": np.where(inner, tree.feature, 0).tolist(),
        "split_conditions": np.where(inner, cut, values).tolist(),
        "default_left": np.where(inner, tree.missing_go_to_left, 0).tolist(),
        "sum_hessian": tree.weighted_n_node_samples.tolist(),
        "base_weights": [0.0] * size,
        "loss_changes": [0.0] * size,
    }
