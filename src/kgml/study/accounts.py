"""One node's prediction and its reasons, in words."""

import numpy as np
import pandas as pd

from kgml.explain.base import Explanation
from kgml.models.base import HISTORY, LOCATION, NEIGHBOURS
from kgml.run import Run

REASONS = 5
_PLAYERS = {LOCATION: "Where it lies", NEIGHBOURS: "Its neighbours", HISTORY: "Its own past"}


def figure(value: object) -> str:
    """A number as people write it: 182,400 or 0.0312."""
    if not isinstance(value, float):
        return str(value)
    return "not known" if np.isnan(value) else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def account(run: Run, model: str, method: str, explanation: Explanation, node: str) -> str:
    rows = explanation.values[explanation.values["node"] == node].set_index("feature")
    amounts = rows["value"].copy()
    if explanation.spills:
        amounts[NEIGHBOURS] = rows["neighbours"].sum()
    order = (rows["size"] if "size" in rows else amounts.abs()).to_numpy().argsort()[::-1][:REASONS]
    lines = [f"{_place(run, node)}", _prediction(run, model, node), f"What counts most, by {method}:"]
    lines += [
        f"  {_effect(run, explanation, amounts.iloc[at]):>9}  {_feature(run, node, amounts.index[at])}"
        for at in order
    ]
    if explanation.edges is not None:
        edges = explanation.edges[
            (explanation.edges["node"] == node) & (explanation.edges["neighbour"] != node)
        ]
        strongest = edges.sort_values("value", ascending=False)["neighbour"].unique()[:3]
        if len(strongest):
            lines.append(f"The places that it leans on most: {'; '.join(_place(run, n) for n in strongest)}.")
    return "\n".join([*lines, "These describe the model. They are neither prices nor causes."])


def _place(run: Run, node: str) -> str:
    graph = run.graph
    known = node in graph.index
    site = graph.sites.loc[graph.nodes.loc[node, "site"] if known else node]
    names = list(dict.fromkeys(site[["name", "code"]].dropna())) or [node]
    place = names[0] if len(names) == 1 else f"{names[0]} ({names[1]})"
    if not known or graph.kind == "areas":
        return place
    period = graph.nodes.loc[node, "period"]
    return place if pd.isna(period) else f"{place}, {graph.labels.get(period, period)}"


def _prediction(run: Run, model: str, node: str) -> str:
    table, target = run.predictions, run.projection.indicator
    rows = table[(table["node"] == node) & (table["model"] == model) & (table["split"] == run.splits[0])]
    if rows.empty:
        return f"The {run.splits[0]} split never holds this place out, so {model} was trained on it."
    row = rows.iloc[0]
    if run.task.classes:
        called = row["predicted_class"]
        said, seen = (
            f'"{called}", with a probability of {row[f"p:{called}"]:.0%}',
            f'"{row["observed_class"]}"',
        )
    else:
        said, seen = f"{figure(row['predicted'])} {target.unit_label or ''}".strip(), figure(row["observed"])
        if pd.notna(row["lower"]):
            said += f" (90% interval {figure(row['lower'])} to {figure(row['upper'])})"
    truth = (
        "There is no observed value." if pd.isna(row["observed"]) else f"Observed, and unseen by it: {seen}."
    )
    return f"{target.label}: {model} predicts {said}. {truth}"


def _effect(run: Run, explanation: Explanation, value: float) -> str:
    if explanation.scale == "mask":
        return f"{value:.2f}"
    if explanation.scale == "probability":
        return f"{100 * value:+.1f} pts"
    if explanation.scale == "target" and run.task.scale == "log":
        return f"{np.expm1(value):+.1%}"
    return f"{'+' if value >= 0 else ''}{figure(float(value))}"


def _feature(run: Run, node: str, name: str) -> str:
    features = run.graph.features
    if name not in features:
        return _PLAYERS.get(name, name)
    indicator, column = run.graph.indicators.get(name), features[name]
    unit = f" {indicator.unit_label}" if indicator and indicator.unit_label and pd.notna(column[node]) else ""
    usual = f" (typical: {figure(column.median())})" if pd.api.types.is_numeric_dtype(column) else ""
    return f"{indicator.label if indicator else name}: {figure(column[node])}{unit}{usual}"
