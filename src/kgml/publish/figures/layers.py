"""What a map can show. A layer has a value for each spot: a site or, in a panel, a site in one period."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from kgml.analysis.diagnostics import WHOLE
from kgml.kg.ids import positions
from kgml.publish.figures import style, words
from kgml.publish.figures.results import Explained, Results

# Fifths, with the far ends set apart.
_CUTS = (0.05, 0.2, 0.4, 0.6, 0.8, 0.95)
_SIGNED_CUTS = (0.25, 0.6, 0.88)
CLUSTERS = {
    "high-high": style.SIGNED[-1],
    "high-low": style.SIGNED[-2],
    "low-high": style.SIGNED[1],
    "low-low": style.SIGNED[0],
    "none": style.SIGNED[3],
    "no neighbours": style.UNSIGNED,
}


@dataclass(frozen=True)
class Legend:
    """A value's colour is the one after the breaks that it reaches."""

    breaks: Sequence[float]
    colours: Sequence[str]
    labels: Sequence[str]

    @classmethod
    def of_classes(cls, names: Sequence[str], colours: Sequence[str] = style.CLASSES) -> "Legend":
        shown = [words.clean(name) for name in names]
        if len(shown) > len(colours):
            shown = [*shown[: len(colours) - 1], f"{len(shown) - len(colours) + 1} others"]
        return cls([n + 0.5 for n in range(len(shown) - 1)], colours[: len(shown)], shown)

    @classmethod
    def of_numbers(cls, values: np.ndarray, unit: str = "", *, signed: bool = False) -> "Legend":
        """Quantiles of the values or, if `signed`, bands about zero; with breaks as round as they can be."""
        known = values[:: 1 + len(values) // 20_000]
        known = known[np.isfinite(known)] if np.isfinite(known).any() else values[np.isfinite(values)]
        # Values that differ by rounding alone are one value.
        fraction, exponent = np.frexp(known)
        known = np.ldexp(fraction.round(6), exponent)
        if signed:
            known = np.abs(known[known != 0])
        if not len(known):
            return cls([], [style.SIGNED[3]], ["0"])
        cuts = np.unique(np.quantile(known, _SIGNED_CUTS if signed else _CUTS))
        if not signed:
            above = known[known > known.min()]
            cuts = np.unique(np.maximum(cuts, above.min())) if len(above) else cuts[:0]
        if not len(cuts):
            return cls([], style.AMOUNTS[3:4], [words.amount(known[0]) + unit])
        for digits in range(2, 7):
            breaks = sorted({float(f"{cut:.{digits}g}") for cut in cuts})
            if len(breaks) == len(cuts) and (signed or breaks[0] > known.min()):
                break
        return cls.at([-cut for cut in breaks[::-1]] + breaks if signed else breaks, unit, signed=signed)

    @classmethod
    def at(cls, breaks: Sequence[float], unit: str, *, signed: bool = False) -> "Legend":
        texts = [words.exactly(cut, signed=signed) + unit for cut in breaks]
        labels = [f"under {texts[0]}", *(f"{a} to {b}" for a, b in pairwise(texts)), f"{texts[-1]} or more"]
        return cls(breaks, style.spread(style.SIGNED if signed else style.AMOUNTS, len(labels)), labels)


@dataclass(frozen=True, eq=False)
class Layer:
    kind: str
    title: str
    values: np.ndarray
    """By spot. For classes, the position among `classes`."""
    legend: Legend
    model: str = ""
    method: str = ""
    feature: str = ""
    unit: str = ""
    signed: bool = False
    classes: Sequence[str] = ()
    measured_in: str | None = None

    @property
    def maker(self) -> str:
        return f"{self.model}, {self.method}" if self.kind == "attribution" else self.model

    @property
    def heading(self) -> str:
        return words.clean(f"{self.title}, in {self.measured_in}" if self.measured_in else self.title)


class Spots:
    """Gathers the nodes of a run, or of one of its groups, onto the run's spots."""

    def __init__(self, results: Results) -> None:
        graph = self.graph = results.graph
        period, self.periods = np.zeros(len(graph), int), [""]
        if graph.kind == "panel":
            codes = pd.Index(graph.nodes.groupby("period", observed=True)["time"].min().sort_values().index)
            period = positions(graph.nodes["period"], codes)
            self.periods = [words.clean(graph.labels.get(code, code)) for code in codes]
        self.of_node = period * len(graph.sites) + graph.site_positions
        self.count = len(self.periods) * len(graph.sites)

    def mean(self, values: np.ndarray | pd.Series, nodes: np.ndarray | slice = slice(None)) -> np.ndarray:
        values = np.asarray(values, float)
        known = np.isfinite(values)
        at = self.of_node[nodes][known]
        counts = np.bincount(at, minlength=self.count)
        return np.bincount(at, values[known], self.count) / np.where(counts, counts, np.nan)

    def commonest(self, codes: np.ndarray, nodes: np.ndarray | slice = slice(None)) -> np.ndarray:
        """A code under zero is missing."""
        width, found = codes.max(initial=0) + 1, np.full(self.count, np.nan)
        pairs, counts = np.unique((self.of_node[nodes] * width + codes)[codes >= 0], return_counts=True)
        pairs = pairs[counts.argsort(kind="stable")]
        found[pairs // width] = pairs % width
        return found


@dataclass(frozen=True, eq=False)
class Fit:
    """A model as the map offers it: fitted to the whole, or to each group apart."""

    name: str
    predictions: pd.DataFrame
    explanations: Sequence[Explained]


def _apart(results: Results, model: str) -> Fit | None:
    parts = [part for part in results.groups.values() if model in part.models]
    if not parts:
        return None
    name, index, rows = f"{model} by group", results.graph.index, []
    found: dict[str, list[Explained]] = {}
    for part in parts:
        own = part.predictions[model]
        rows.append(own.set_axis(positions(part.graph.index, index)[own.index]))
        for each in part.explanations:
            if each.model == model and each.explanation.local:
                found.setdefault(each.method, []).append(each)
    explanations = []
    for method, same in found.items():
        first, values = same[0].explanation, pd.concat([each.explanation.values for each in same])
        edges = None if first.edges is None else pd.concat([each.explanation.edges for each in same])
        joined = replace(first, values=values.reset_index(drop=True), edges=edges, base=None)
        explanations.append(Explained(name, method, joined, index))
    return Fit(name, pd.concat(rows), explanations)


class Layers:
    """Every layer of a run. Sales at one site are averaged on the modelling scale."""

    def __init__(self, results: Results) -> None:
        self.results, self.task, self.spots = results, results.task, Spots(results)

    @cached_property
    def fits(self) -> list[Fit]:
        results = self.results
        local = [each for each in results.explanations if each.explanation.local]
        whole = [Fit(m, results.predictions[m], [e for e in local if e.model == m]) for m in results.models]
        return whole + [fit for model in results.learners if (fit := _apart(results, model))]

    @cached_property
    def all(self) -> list[Layer]:
        layers = [self._observed]
        for fit in self.fits:
            layers += [replace(layer, model=fit.name) for layer in self._predicted(fit.predictions)]
            for each in fit.explanations:
                layers += [replace(one, model=fit.name, method=each.method) for one in self._explained(each)]
        layers = [layer for layer in (*layers, *self._of_data()) if np.isfinite(layer.values).any()]
        # One legend for all models' errors, so that they can be compared.
        shared = {one.kind: one.legend for one in layers[::-1] if one.kind == "residual"}
        return [
            replace(layer, legend=shared.get(layer.kind, layer.legend), measured_in=self._unit(layer))
            for layer in layers
        ]

    def _unit(self, layer: Layer) -> str | None:
        in_target = layer.kind in ("observed", "predicted", "interval", "residual")
        return self.results.unit if in_target and not (layer.classes or layer.unit) else None

    def _numbers(
        self, kind: str, title: str, values: np.ndarray, unit: str = "", signed: bool = False
    ) -> Layer:
        legend = Legend.of_numbers(values, unit, signed=signed)
        return Layer(kind, title, values, legend, unit=unit, signed=signed)

    def _classes(
        self,
        kind: str,
        title: str,
        values: pd.Series,
        names: Sequence[str] | Mapping[str, str],
        nodes: np.ndarray | slice = slice(None),
    ) -> Layer:
        """`names` may map each class to its colour."""
        colours = list(names.values()) if isinstance(names, Mapping) else style.CLASSES
        codes = self.spots.commonest(positions(values, pd.Index(list(names))), nodes)
        shown = [self.results.graph.labels.get(name, name) for name in names]
        return Layer(kind, title, codes, Legend.of_classes(shown, colours), classes=shown)

    def _amounts(self, values: pd.Series, nodes: np.ndarray | slice = slice(None)) -> np.ndarray:
        if self.task.transform != "log":
            return np.asarray(self.task.original(pd.Series(self.spots.mean(values, nodes))))
        return np.exp(self.spots.mean(np.log(values), nodes))

    @cached_property
    def _observed(self) -> Layer:
        results = self.results
        if self.task.name != "classification":
            return self._numbers("observed", "Observed", self._amounts(results.run.projection.target))
        rows = results.predictions[results.models[0]]
        return self._classes(
            "observed", "Observed", rows["observed_class"], self.task.classes, rows.index.values
        )

    def _predicted(self, rows: pd.DataFrame) -> Iterator[Layer]:
        task, nodes, mean = self.task, rows.index.to_numpy(), self.spots.mean
        change = words.Change.of(task)
        if task.classes:
            yield self._classes("predicted", "Predicted", rows["predicted_class"], task.classes, nodes)
            if task.name == "above-mean":
                yield self._classes("class", "Observed class", rows["observed_class"], task.classes, nodes)
            name = f"“{words.clean(task.classes[1])}”" if len(task.classes) == 2 else "the predicted class"
            percent, legend = (
                100 * mean(rows["predicted"], nodes),
                Legend.at([100 * cut for cut in _CUTS], "%"),
            )
            yield Layer("probability", f"Probability of {name}", percent, legend, unit="%")
            outcome = (rows["observed_class"] == rows["predicted_class"]).map({True: "right", False: "wrong"})
            colours = {"right": style.SKY, "wrong": style.RED}
            yield self._classes(
                "outcome", "Right or wrong", outcome.where(rows["observed"].notna()), colours, nodes
            )
        else:
            for column in ("predicted", "lower", "upper"):
                yield Layer(
                    column, column.capitalize(), self._amounts(rows[column], nodes), self._observed.legend
                )
            width = self._amounts(rows["upper"], nodes) - self._amounts(rows["lower"], nodes)
            yield self._numbers("interval", "Width of the 90% interval", width)
        if len(task.classes) <= 2:
            error = change.shown(
                mean(task.modelled(rows["observed"]) - task.modelled(rows["predicted"]), nodes)
            )
            yield self._numbers("residual", "Residual: observed against predicted", error, change.unit, True)

    def _explained(self, each: Explained) -> Iterator[Layer]:
        change, values = words.Change.of(self.task, each.explanation.scale), each.explanation.values
        note = change.note and f", {change.note.strip(' ()')}"
        for name, column in each.wide.items():
            found, label = self.spots.mean(column), self.results.label(str(name))
            if each.kind == "attributions":
                title = f"{'Effect' if each.signed else 'Weight'} of {label}"
                layer = self._numbers("attribution", title, change.shown(found), change.unit, each.signed)
            else:
                mixed = bool((found < 0).any() and (found > 0).any())
                layer = self._numbers("coefficient", f"Coefficient of {label}{note}", found, "", mixed)
            yield replace(layer, feature=str(name))
        if "local_r2" in values:
            yield self._numbers("local-r2", "Local R²", self.spots.mean(values["local_r2"], each.rows))

    def _of_data(self) -> Iterator[Layer]:
        results, graph = self.results, self.results.graph
        if (moran := results.tables.get("local_moran")) is not None:
            moran = moran[moran["group"] == WHOLE]
            nodes = positions(moran["node"], graph.index)
            yield self._classes(
                "cluster", "Clusters of the target (local Moran's I)", moran["cluster"], CLUSTERS, nodes
            )
        if column := results.run.study.get("by") or ("regime" if "regime" in graph.nodes else None):
            title = "Regimes" if column == "regime" else f"Groups: {words.clean(column)}"
            yield self._column("regime", title, graph.column(column).astype("category"))
        if graph.kind == "records":
            counts = np.bincount(self.spots.of_node, minlength=self.spots.count).astype(float)
            yield self._numbers("count", "Records at the site", counts)
        for name, values in graph.features.items():
            yield replace(self._column("feature", results.label(name), values), feature=name)

    def _column(self, kind: str, title: str, values: pd.Series) -> Layer:
        if pd.api.types.is_numeric_dtype(values):
            return self._numbers(kind, title, self.spots.mean(values))
        names = values.astype("str").value_counts().index
        return self._classes(
            kind, title, values, sorted(names) if len(names) <= len(style.CLASSES) else list(names)
        )
