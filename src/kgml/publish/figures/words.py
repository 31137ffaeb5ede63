"""Names and units as a reader sees them."""

import re
import textwrap
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from kgml.analysis.problem import LAGS, Task
from kgml.kg.graph import GeoGraph
from kgml.kg.projector.account import counted
from kgml.models.base import BASE, HISTORY, LOCATION, NEIGHBOURS, past_feature

METRICS = {
    "r2": "R²",
    "mdape": "median error %",
    "coverage": "in 90% interval",
    "residual_moran_i": "residual Moran's I",
    **{name: name.upper() for name in ("rmse", "mae", "f1", "auc", "vif")},
}
_PLAYERS = {LOCATION: "Location", NEIGHBOURS: "Neighbours", HISTORY: "Its own past", BASE: "Intercept"}
_PLAYERS |= {past_feature(lag): f"Target {counted(lag, 'period')} before" for lag in range(1, LAGS + 1)}
# XML, and so SVG, cannot hold these.
_CONTROLS = re.compile("[\x00-\x1f\x7f\ufffe\uffff]")


def clean(text: object) -> str:
    return _CONTROLS.sub(" ", str(text))


def metric(name: str) -> str:
    return METRICS.get(name, name.replace("_", " "))


def two_lines(text: str, width: int = 30) -> str:
    """Text that is too long loses its middle, as labels of one family differ at their ends."""
    lines = textwrap.wrap(clean(text), width) or [""]
    if len(lines) > 2:
        ending = textwrap.wrap(" ".join(lines[1:])[::-1], width)[0][::-1]
        lines = [lines[0], f"… {ending}"]
    return "\n".join(lines)


def feature_labels(graph: GeoGraph) -> dict[str, str]:
    """Each feature's label without the heading of its family of cubes, or its name where that is ambiguous."""
    labels = {}
    for name in graph.features:
        parts = graph.indicators[name].label.split(": ") if name in graph.indicators else [name]
        text = ": ".join(parts[-2:])
        labels[name] = text[:1].upper() + text[1:] if len(parts) > 2 else text
    uses = Counter(map(two_lines, labels.values()))
    return _PLAYERS | {name: clean(name if uses[two_lines(t)] > 1 else t) for name, t in labels.items()}


def term_label(term: str, labels: Mapping[str, str]) -> str:
    """A feature, or one class of it: "feature=class"."""
    feature, _, kind = term.partition("=")
    if term not in labels and feature in labels:
        return clean(f"{labels[feature]}: {kind}")
    return labels.get(term) or clean(term)


def amount(value: float, *, signed: bool = False) -> str:
    """182,400 or 0.0312."""
    sign = "+" if signed and value else ""
    return (f"{value:{sign},.0f}" if abs(value) >= 100 else f"{value:{sign}z.3g}").replace("-", "−")


def exactly(value: float, *, signed: bool = False) -> str:
    """A round number with all its digits: 182,400 or 1.25M."""
    size, suffix = (1e9, "bn") if abs(value) >= 1e9 else (1e6, "M") if abs(value) >= 1e6 else (1, "")
    return f"{value / size:{'+' if signed else ''},.10g}{suffix}".replace("-", "−")


@dataclass(frozen=True)
class Change:
    """How a difference on some scale is shown: a logarithm's in percent, a probability's in points."""

    scale: str

    @classmethod
    def of(cls, task: Task, scale: str | None = None) -> "Change":
        """By default, a difference of predictions."""
        scale = scale or ("probability" if task.classes else "target")
        return cls(task.scale if scale == "target" else scale)

    @property
    def unit(self) -> str:
        return {"log": "%", "probability": " pts"}.get(self.scale, "")

    @property
    def in_unit(self) -> str:
        """To follow an axis title whose values are `shown`."""
        return f" ({self.unit.strip()})" if self.unit else self.note

    @property
    def note(self) -> str:
        """To follow an axis title whose values are not converted."""
        return {"log": " (log scale)", "probability": " (probability)", "log-odds": " (log-odds)"}.get(
            self.scale, ""
        )

    def shown(self, values: np.ndarray) -> np.ndarray:
        if self.scale == "log":
            return 100 * np.expm1(np.minimum(values, 10))
        return 100 * values if self.scale == "probability" else values
