"""The contract of every model, as checks that any package can run on its own.

    @pytest.mark.parametrize("check", CHECKS)
    @pytest.mark.parametrize("kind", KINDS)
    def test_contract(check, kind):
        check(Subject(MyModel(), kind))

A check passes where the model refuses the graph, but `check_accepts_something` holds it to one at least.
"""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from kgml.analysis.problem import Problem, Task, View
from kgml.analysis.splits import DEFAULT_SPLIT, Fold, SplitName, Splitter
from kgml.base import storage
from kgml.kg.graph import GeoGraph
from kgml.models.base import BASE, VALUE, Context, Fitted, HasContributions, Model
from kgml.models.planted import planted

Kind = Literal["areas", "panel", "records"]
KINDS: tuple[Kind, ...] = ("areas", "panel", "records")


@dataclass(frozen=True, eq=False)
class Subject:
    """A model on a planted graph. Checks can share one, and with it the first fit."""

    model: Model
    kind: Kind

    @cached_property
    def problem(self) -> Problem:
        return Problem(*planted(self.kind, sites=150 if self.kind == "areas" else 50), Task())

    def fold(self, split: SplitName | None = None) -> Fold:
        graph = self.problem.graph
        return Splitter(graph, np.ones(len(graph), bool), split or DEFAULT_SPLIT[self.kind]).folds()[-2]

    def fit(self, problem: Problem, fold: Fold) -> tuple[View, Fitted, pd.DataFrame]:
        view = problem.view(fold)
        fitted = self.model.fit(view.training_graph, view.labels, Context(seed=1))
        predicted = fitted.predict(view.graph, fold.test)
        assert predicted.index.equals(fold.test), "predictions are not indexed by the nodes asked for"
        assert tuple(predicted.columns) == view.labels.outputs
        assert np.isfinite(predicted.to_numpy()).all(), "a prediction is not finite"
        return view, fitted, predicted

    @cached_property
    def first(self) -> tuple[View, Fitted, pd.DataFrame]:
        return self.fit(self.problem, self.fold())

    def accepts(self, graph: GeoGraph | None = None, *, classifying: bool = False) -> bool:
        return self.model.refusal(graph or self.problem.graph, classifying=classifying) is None


Check = Callable[[Subject], None]
CHECKS: list[Check] = []


def _check(function: Check) -> Check:
    @wraps(function)
    def checked(subject: Subject) -> None:
        if subject.accepts():
            function(subject)

    CHECKS.append(checked)
    return checked


def _same(first: pd.DataFrame, second: pd.DataFrame, why: str) -> None:
    assert first.index.equals(second.index), why
    np.testing.assert_allclose(first, second, rtol=1e-5, atol=1e-5, err_msg=why)


def check_accepts_something(model: Model) -> None:
    assert any(Subject(model, kind).accepts() for kind in KINDS)


@_check
def check_seed_and_order_decide_nothing_else(subject: Subject) -> None:
    """The same seed gives the same result from rows and columns in any order, and changes no input."""
    problem, graph = subject.problem, subject.problem.graph
    shuffled = replace(
        graph,
        nodes=graph.nodes.sample(frac=1, random_state=1),
        features=graph.features.iloc[::-1, ::-1],
        sites=graph.sites.sample(frac=1, random_state=2),
        edges=graph.edges.sample(frac=1, random_state=3),
    )
    state = str(np.random.get_state())  # noqa: NPY002
    view, _, again = subject.fit(replace(problem, graph=shuffled), subject.fold())
    _same(subject.first[2], again, "a second fit differs")
    assert state == str(np.random.get_state()), "the global seed was used"  # noqa: NPY002
    fresh = Subject(subject.model, subject.kind).problem.view(subject.fold())
    pd.testing.assert_frame_equal(view.graph.features, fresh.graph.features)
    pd.testing.assert_series_equal(view.labels.known, fresh.labels.known)
    assert (view.graph.topology.weights != fresh.graph.topology.weights).nnz == 0, "the weights were changed"


@_check
def check_saved_and_loaded(subject: Subject) -> None:
    view, fitted, predicted = subject.first
    with tempfile.TemporaryDirectory() as folder:
        storage.save(fitted, Path(folder) / "model.zip")
        loaded: Fitted = storage.load(subject.model.fitted, Path(folder) / "model.zip")
    _same(predicted, loaded.predict(view.graph, predicted.index), "the loaded model differs")


@_check
def check_any_nodes_any_number_of_times(subject: Subject) -> None:
    view, fitted, predicted = subject.first
    for nodes in (predicted.index[:1], predicted.index[::-3], predicted.index):
        _same(predicted.loc[nodes], fitted.predict(view.graph, nodes), "a prediction depends on the others")
    _same(predicted, fitted.predict(view.graph, view.graph.index).loc[predicted.index], "all nodes at once")


@_check
def check_new_places(subject: Subject) -> None:
    """It predicts at sites that were not in the graph when it was fitted."""
    fold = subject.fold("grouped" if subject.kind != "areas" else "random")
    view = subject.problem.view(fold)
    smaller = view.graph.subgraph(view.labels.known.index)
    fitted = subject.model.fit(smaller, view.labels, Context())
    error = fitted.predict(view.graph, fold.test)[VALUE] - view.observed
    assert (error**2).mean(skipna=False) < 2 * view.observed.var()


@_check
def check_awkward_data(subject: Subject) -> None:
    """Islands, and constant, collinear, categorical and missing features."""
    graph, fold = subject.problem.graph, subject.fold()
    features = graph.features.assign(constant=1.0, twice=2 * graph.features["strong"], empty=np.nan)
    features.iloc[::7, features.columns.get_loc("weak")] = np.nan
    features["rare"] = pd.Series("new", fold.test[:2], dtype="category")
    islands = graph.nodes.loc[[fold.test[0], fold.train[0]], "site"]
    edges = graph.edges[~graph.edges["focal"].isin(islands) & ~graph.edges["neighbour"].isin(islands)]
    awkward = replace(graph, features=features, edges=edges)
    view, _, predicted = subject.fit(replace(subject.problem, graph=awkward), fold)
    assert ((predicted[VALUE] - view.observed) ** 2).mean() < 2 * view.observed.var()


@_check
def check_bare_graphs(subject: Subject) -> None:
    """With no features, or no geometry and no edges, it works or refuses."""
    graph = subject.problem.graph
    nowhere = graph.sites.assign(x=np.nan, y=np.nan)
    unplaced = replace(graph, sites=nowhere, edges=graph.edges[:0], rule=replace(graph.rule, name="none"))
    for bare in (graph.with_features(graph.features[[]]), unplaced):
        if subject.accepts(bare):
            subject.fit(replace(subject.problem, graph=bare), subject.fold())


@_check
def check_held_out_labels_are_unseen(subject: Subject) -> None:
    problem, fold = subject.problem, subject.fold()
    target = problem.target.mask(problem.graph.index.isin(fold.test), 1000.0)
    _same(subject.first[2], subject.fit(replace(problem, target=target), fold)[2], "a held-out label leaked")


@_check
def check_the_future_is_unseen(subject: Subject) -> None:
    if subject.kind == "areas":
        return
    problem, fold = subject.problem, subject.fold("temporal")
    time = problem.graph.nodes["time"]
    later = time > time.loc[fold.test].max()
    features = problem.graph.features.assign(strong=problem.graph.features["strong"].mask(later, 50.0))
    changed = replace(problem.with_features(features), target=problem.target.mask(later, -1000.0))
    before = subject.first[2] if subject.kind == "panel" else subject.fit(problem, fold)[2]
    _same(before, subject.fit(changed, fold)[2], "something later leaked")


@_check
def check_classification(subject: Subject) -> None:
    """Probabilities sum to one, even with a class that training lacks."""
    if not subject.accepts(classifying=True):
        return
    problem, fold = subject.problem, subject.fold()
    thirds = (
        pd.qcut(problem.target, 3, labels=False).astype(float).mask(problem.graph.index == fold.test[0], 7.0)
    )
    for target, name in ((problem.target, "above-mean"), (thirds, "classification")):
        task = Task.of(target, name)  # type: ignore[arg-type]
        _, _, predicted = subject.fit(Problem(problem.graph, target, task), fold)
        assert (predicted >= 0).all(axis=None)
        np.testing.assert_allclose(predicted.sum(axis=1), 1, atol=1e-5)


@_check
def check_contributions_add_up(subject: Subject) -> None:
    view, fitted, predicted = subject.first
    if isinstance(fitted, HasContributions):
        parts = fitted.contributions(view.graph, predicted.index[:8], VALUE)
        assert BASE in parts
        np.testing.assert_allclose(parts.sum(axis=1), predicted[VALUE].iloc[:8], rtol=1e-3, atol=1e-3)


def check_beats_the_mean(subject: Subject) -> None:
    """On the planted signal."""
    if not subject.accepts():
        return
    view, _, predicted = subject.first
    error = ((predicted[VALUE] - view.observed) ** 2).mean()
    assert error < 0.8 * ((view.labels.known.mean() - view.observed) ** 2).mean()
