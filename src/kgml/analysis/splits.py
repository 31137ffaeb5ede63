"""Folds. They depend on which nodes have a label, never on its value, and are the same for every model."""

import heapq
import shlex
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from kgml.base.errors import UsageError, listed
from kgml.kg.graph import GeoGraph
from kgml.kg.terms import folded

SplitName = Literal["random", "holdout", "grouped", "blocks", "temporal"]
DEFAULT_SPLIT: dict[str, SplitName] = {"areas": "random", "records": "grouped", "panel": "temporal"}

# Fold numbers that are no test folds: the fit on every label, and a fit that is tested on validation labels.
FINAL, INNER = -1, -2

# A context node lends its features and no label. A present node is in the test period, with no label.
ROLES = ("train", "validation", "test", "context", "present", "later")
VALIDATION_PARTS = 8
BLOCKS_PER_FOLD = 4


@dataclass(frozen=True, eq=False)
class Fold:
    split: str
    number: int
    roles: pd.Series
    """One of `ROLES` for every node."""
    groups: pd.Series | None = None
    """For every node, the number of the group or block that is held out as one."""

    def _having(self, *roles: str) -> pd.Index:
        return self.roles.index[self.roles.isin(roles).to_numpy()]

    @property
    def train(self) -> pd.Index:
        return self._having("train")

    @property
    def validation(self) -> pd.Index:
        return self._having("validation")

    @property
    def test(self) -> pd.Index:
        """The nodes to predict: in the final fold, those with no label."""
        return self._having("test")

    @property
    def existing(self) -> pd.Index:
        """The nodes of the graph when predicting."""
        return self._having(*ROLES[:-1])

    @property
    def visible(self) -> pd.Index:
        """The nodes of the graph in training."""
        forecasting = self.split == "temporal" and self.number != FINAL
        return self._having("train", "validation", "context") if forecasting else self.existing


@dataclass(frozen=True, eq=False)
class Splitter:
    """Makes the folds of one split. Validation is held out from training as the test is."""

    graph: GeoGraph
    labelled: np.ndarray
    """For each node, whether it has a label."""
    split: SplitName
    count: int = 5
    group: str | None = None
    buffer_m: float | None = None
    test_share: float = 0.2
    seed: int = 0

    def folds(self) -> list[Fold]:
        return [self._fold(n, self.labelled & ~test, test) for n, test in enumerate(self._tests())]

    def final(self) -> Fold:
        return self._fold(FINAL, self.labelled, ~self.labelled)

    def inner(self, fold: Fold) -> Fold:
        """The fold within `fold` that tests on its validation labels: for tuning and calibration."""
        return self._fold(INNER, (fold.roles == "train").to_numpy(), (fold.roles == "validation").to_numpy())

    def describe(self) -> str:
        tests = self._tests()
        match self.split:
            case "holdout":
                test = 100 * self.test_share
                return f"holdout: {0.75 * (100 - test):g}/{0.25 * (100 - test):g}/{test:g} at random"
            case "grouped":
                return f"grouped: {len(tests)} folds, with each {self._column} wholly in one"
            case "blocks":
                return f"blocks: {len(tests)} folds of spatial blocks, with a buffer of {self._buffer:,.0f} m"
            case "temporal":
                first = self.graph.nodes[tests[0]].sort_values("time")["period"].iloc[0]
                start = self.graph.labels.get(first, first)
                return f"temporal: {len(tests)} rolling origins from {start}, each trained on its past alone"
        return f"random: {len(tests)} folds"

    def _tests(self) -> list[np.ndarray]:
        units = np.unique(self._units[self.labelled])
        if self.split == "temporal":
            if len(units) < 2:
                raise UsageError("A temporal split needs two periods or more. Add --period all.")
            return [self.labelled & (self._units == step) for step in units[min(2, len(units) - 1) :]][
                -self.count :
            ]
        if len(units) < self.count:
            what = f"values of {self._column}" if self.split == "grouped" else "places"
            advice = f"Use --folds {len(units)}." if len(units) > 2 else "That is too few to learn from."
            raise UsageError(
                f"{self.count} folds need {self.count} {what} with a target, not {len(units)}. {advice}"
            )
        if self.split == "holdout":
            order = self._random(0).permutation(np.flatnonzero(self.labelled))
            return [np.isin(self._units, order[: max(1, round(self.test_share * len(order)))])]
        part = self._deal(self.labelled, self.count, self._random(0))
        return [part == number for number in range(self.count)]

    def _fold(self, number: int, pool: np.ndarray, test: np.ndarray) -> Fold:
        roles = np.full(len(pool), ROLES.index("context"))
        if self.split == "temporal" and number != FINAL and test.any():
            step = self._units[test].min()
            pool = pool & (self._units < step)
            roles[self._units == step] = ROLES.index("present")
            roles[self._units > step] = ROLES.index("later")
        if number != FINAL:
            pool = self._clear_of(pool, test)
        if not pool.any():
            raise UsageError(f"A buffer of {self._buffer:,.0f} m leaves nothing to train on. Lower --buffer.")
        if self.split == "temporal":
            validation = pool & (self._units == self._units[pool].max())
        else:
            parts = 4 if self.split == "holdout" else VALIDATION_PARTS
            validation = self._deal(pool, parts, self._random(number + 3)) == 0
        train = self._clear_of(pool & ~validation, validation)
        if not train.any():
            train, validation = pool, np.zeros_like(pool)
        for role, nodes in (("train", train), ("validation", validation), ("test", test)):
            roles[nodes] = ROLES.index(role)
        index = self.graph.index
        groups = pd.Series(self._units, index) if self.split in ("grouped", "blocks") else None
        return Fold(self.split, number, pd.Series(pd.Categorical.from_codes(roles, ROLES), index), groups)

    def _random(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, stream])

    def _deal(self, pool: np.ndarray, parts: int, random: np.random.Generator) -> np.ndarray:
        """For each node of the pool its part, else -1. Units go in random order to the smallest part."""
        _, member, sizes = np.unique(self._units[pool], return_inverse=True, return_counts=True)
        order = random.permutation(len(sizes))
        part = np.empty(len(sizes), dtype=int)
        if sizes.max() == 1:
            part[order] = np.arange(len(sizes)) % parts
        else:
            heap = [(0, number) for number in range(parts)]
            for unit in order:
                filled, part[unit] = heap[0]
                heapq.heapreplace(heap, (filled + sizes[unit], part[unit]))
        dealt = np.full(len(pool), -1)
        dealt[pool] = part[member]
        return dealt

    def _clear_of(self, nodes: np.ndarray, held_out: np.ndarray) -> np.ndarray:
        """Those of `nodes` that lie outside the buffer around `held_out`."""
        if self.split != "blocks" or not held_out.any():
            return nodes
        sites, at = self.graph.sites[["x", "y"]].to_numpy(), self.graph.site_positions
        distance, _ = KDTree(sites[np.unique(at[held_out])]).query(sites)
        return nodes & (distance[at] > self._buffer)

    @cached_property
    def _buffer(self) -> float:
        if self.buffer_m is not None:
            return self.buffer_m
        lengths = self.graph.edges["distance"]
        return float(lengths[lengths > 0].median()) if (lengths > 0).any() else 0.0

    @cached_property
    def _column(self) -> str:
        """What `group` names, in full or by its start. With none: the site, or for areas their nearest parent."""
        graph = self.graph
        if self.group is not None:
            near = [level for level in graph.levels if folded(level).startswith(folded(self.group))]
            return near[0] if len(near) == 1 else str(graph.column(self.group).name)
        if graph.kind != "areas":
            return "site"
        if not graph.levels:
            choices = listed(f"--group {shlex.quote(c)}" for c in graph.features.select_dtypes("category"))
            raise UsageError(f"These areas have no parents to group by. Use {choices or '--split blocks'}.")
        return graph.levels[0]

    @cached_property
    def _units(self) -> np.ndarray:
        """For each node, the number of what is held out as one. Steps of time are in order."""
        graph = self.graph
        if self.split == "grouped":
            groups, distinct = pd.factorize(graph.column(self._column), sort=True)
            return np.where(groups < 0, len(distinct) + graph.site_positions, groups)
        if self.split == "blocks":
            if not graph.placed:
                raise UsageError("Spatial blocks need a place for every area. Add --boundaries FILE.")
            sites = graph.sites[["x", "y"]].to_numpy()
            return _blocks(sites, BLOCKS_PER_FOLD * self.count)[graph.site_positions]
        if self.split == "temporal":
            time = graph.nodes["time"].to_numpy(dtype=float)
            if np.isnan(time).any():
                raise UsageError("A temporal split needs a date for every node. Name its column with --time.")
            ends = np.unique(time[self.labelled])
            if graph.kind == "records" and len(ends) > 2 * self.count:
                shares = np.arange(1, 2 * self.count + 1) / (2 * self.count)
                ends = np.unique(np.quantile(time[self.labelled], shares, method="lower"))
            return np.searchsorted(ends, time)
        return np.arange(len(graph))


def _blocks(xy: np.ndarray, count: int) -> np.ndarray:
    """Compact blocks of about equally many points, by cutting across the longer side again and again."""
    block = np.zeros(len(xy), dtype=int)
    if count > 1 and len(xy) > 1:
        order = np.argsort(xy[:, np.ptp(xy, axis=0).argmax()], kind="stable")
        low, high = np.split(order, [max(1, len(xy) * (count // 2) // count)])
        block[low] = _blocks(xy[low], count // 2)
        block[high] = count // 2 + _blocks(xy[high], count - count // 2)
    return block
