"""Apply a finished run to new areas, periods or sales."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from kgml.analysis.fitting import prediction_rows
from kgml.analysis.intervals import with_intervals
from kgml.analysis.problem import Problem
from kgml.analysis.scores import held_out
from kgml.analysis.splits import Fold
from kgml.base.errors import listed
from kgml.base.progress import Note, tell
from kgml.kg.graph import GeoGraph
from kgml.kg.ids import among
from kgml.run import Run


def predict_nodes(
    run: Run, graph: GeoGraph, nodes: pd.Index, models: Sequence[str], stated: pd.Series | None = None
) -> pd.DataFrame:
    """Predictions with intervals at `nodes` of a graph that extends the run's, from the fits on every label.

    `stated` has the targets that came with new records, to be set beside their predictions.
    """
    final = run.final_fold
    roles = final.roles.reindex(graph.index).fillna("context")
    groups = None if final.groups is None else final.groups.reindex(graph.index)
    problem = Problem(graph, run.projection.target.reindex(graph.index), run.task)
    view = problem.view(Fold(final.split, final.number, roles, groups))
    seen = view.labels.known.index

    outside = outside_range(graph, nodes, seen)
    if (unusual := outside[outside != ""]).size:
        causes = unusual.str.split("; ").explode().value_counts().index
        text = f"{len(unusual):,} of {len(nodes):,} nodes lie outside what the run has seen, in {listed(causes, 5)}."
        tell(Note("outside", f"{text} Their intervals may be too narrow."))
    if trained := among(nodes, seen).sum():
        tell(Note("seen", f"{trained:,} of these nodes were in training, so their errors flatter the model."))

    sites = graph.sites[["code", "name"]].iloc[graph.site_positions].set_axis(graph.index)
    about = graph.nodes[["site", "period"]].join(sites).loc[nodes].assign(outside=outside)
    about["period"] = about["period"].map(
        {code: graph.labels.get(code, code) for code in about["period"].unique()}
    )
    errors = held_out(run.predictions[run.predictions["split"] == final.split])
    parts = []
    for name in models:
        predicted = run.fitted(name).predict(view.graph, nodes)
        rows = prediction_rows(predicted, problem.target, view.labels.known, run.task)
        parts.append(with_intervals(rows, errors[errors["model"] == name], run.task).assign(model=name))
    table = pd.concat(parts, ignore_index=True).join(about, on="node")
    if stated is not None and stated.dtype.kind == "f" and not run.task.classes:
        table["observed"] = table["observed"].fillna(table["node"].map(stated))
    if graph.kind == "records":
        # Sales at one site on one day can be told apart only by their own columns.
        own = [name for name, one in graph.indicators.items() if one.cube == run.projection.indicator.cube]
        table = table.join(
            graph.features[[n for n in graph.features if n in own and n not in table]], on="node"
        )
    first = ["node", "code", "name", "period", "model", "predicted", "lower", "upper"]
    return table[[*first, *table.columns.drop(first)]]


def outside_range(graph: GeoGraph, nodes: pd.Index, seen: pd.Index) -> pd.Series:
    """For each node, the features whose value no node in `seen` reaches, and "location" if it is far from all."""
    new, old = graph.features.loc[nodes], graph.features.loc[seen]
    flags = {
        name: (new[name] < old[name].min()) | (new[name] > old[name].max())
        if pd.api.types.is_numeric_dtype(old[name])
        else new[name].notna() & ~new[name].isin(old[name].dropna().unique())
        for name in old
    }
    if graph.placed:
        known = np.unique(graph.xy[among(graph.index, seen)], axis=0)
        tree = KDTree(known)
        loneliest = tree.query(known, [min(2, len(known))])[0].max()
        flags["location"] = tree.query(graph.xy[graph.index.get_indexer(nodes)])[0] > loneliest
    text = pd.Series("", nodes, dtype="str")
    for name, flagged in flags.items():
        text = text.where(~np.asarray(flagged), text + f"; {name}")
    return text.str.removeprefix("; ")
