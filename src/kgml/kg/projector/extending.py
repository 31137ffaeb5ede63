"""A stored graph with new nodes: other areas, new sales, or a period that has not come."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from kgml.base.errors import DataError, UsageError, listed
from kgml.base.progress import Note, tell
from kgml.kg.graph import GeoGraph
from kgml.kg.ids import among
from kgml.kg.indicator import Indicator
from kgml.kg.projection import Projection, Selection
from kgml.kg.projector import arrivals, linking, records
from kgml.kg.projector.account import Account, counted
from kgml.kg.projector.draft import Feature, area_nodes
from kgml.kg.source import Source

# Ends the id of a new record or site where a different one has that id: two files may both count from 1.
_NEW = "+new"


def extend(
    projection: Projection, selection: Selection, source: Source | None, cube: str | None, period: str | None
) -> tuple[GeoGraph, pd.Index, pd.Series | None]:
    """The graph with the new nodes, in its own CRS and with its own features; the ids to predict; and the
    target where new records state it, which is for comparing and never for a model.

    With no source, the nodes are the graph's own or, for a later period of a panel, its areas with their
    last features. An area that a source describes again takes the source's values.
    """
    graph, account = projection.graph, Account()
    if source is None:
        return *(_forecast(graph, period) if period else (graph, graph.index)), None
    cube = cube or arrivals.find_cube(source, projection.indicator)
    draft, offered, geography = arrivals.read_arrivals(projection, selection, source, cube, period, account)
    nodes, sites = linking.node_table(draft), linking.located(draft, graph.crs)[0]
    if graph.placed and len(
        lost := sites["name"][sites["x"].isna() & ~among(sites.index, graph.sites.index)]
    ):
        if len(lost) == len(sites):
            raise DataError(
                f"The run needs to know where each place is. Add --boundaries for: {listed(lost)}."
            )
        account.note(
            "left out", f"{counted(len(lost), 'area')} with no shape: {listed(lost, 6)}.", "--boundaries"
        )
        nodes, sites = nodes[~among(nodes["site"], lost.index)], sites.drop(lost.index)
    if graph.kind == "records" and graph.placed:
        ids = _site_ids(graph, sites)
        nodes, sites = nodes.assign(site=nodes["site"].map(ids)), sites.set_axis(ids.array)
    table = _aligned(projection, nodes, offered, account)
    stated = None
    if graph.kind == "records":
        own = None if selection.per else arrivals.counterpart("", projection.indicator, offered)
        stated = None if own is None else own.values.reindex(nodes.index)
        nodes.index = table.index = _record_ids(graph, nodes, table)
        stated = None if stated is None else stated.set_axis(nodes.index)
    extended = _with_nodes(graph, nodes, table)
    sites = sites[~among(sites.index, graph.sites.index) & ~sites.index.duplicated()]
    if len(sites):
        sites = sites.reindex(columns=graph.sites.columns).astype(graph.sites.dtypes.to_dict())
        sites = sites if graph.crs else sites.assign(x=np.nan, y=np.nan)
        extended = replace(extended, sites=pd.concat([graph.sites, sites]))
    if len(sites) or graph.rule.among_nodes:
        declared = graph.edges[["focal", "neighbour"]].rename(columns={"focal": "place"})
        extended = linking.link(extended, pd.concat([declared, geography.neighbours]))
    tell(*source.notes(), *account.notes)
    labels = {**linking.parent_labels(draft, geography), **graph.labels}
    return replace(extended, labels=labels), nodes.index.sort_values().rename("node"), stated


def _forecast(graph: GeoGraph, period: str) -> tuple[GeoGraph, pd.Index]:
    if graph.kind != "panel":
        panel = "To forecast, train again with --period all or A..B. " if graph.kind == "areas" else ""
        raise UsageError(
            f"--period alone forecasts from a panel, and this run is not one. {panel}"
            "To predict from newer data, give --source too."
        )
    periods = arrivals.panel_periods(graph, period)
    nodes = area_nodes(graph.sites.index, periods, panel=True).rename_axis("node")
    new = nodes[~among(nodes.index, graph.index)]
    if new.empty:
        return graph, nodes.index
    if len(graph.features.columns):
        tell(Note("features", "Carried forward from each area's last period.", "--source"))
    new = new.assign(time=new["period"].map({code: span.middle for code, span in periods.items()}))
    labels = {**graph.labels, **{code: span.text for code, span in periods.items()}}
    return replace(_with_nodes(graph, new, _carried(graph, graph.features, new)), labels=labels), nodes.index


def _carried(graph: GeoGraph, table: pd.DataFrame, nodes: pd.DataFrame) -> pd.DataFrame:
    """For each node, its own row of the table if it is one of the graph's areas, else the last at its site."""
    order = graph.nodes.sort_values("time", kind="stable").index
    last = table.loc[order].groupby(graph.nodes["site"]).last().reindex(nodes["site"]).set_axis(nodes.index)
    held = graph.nodes["site"].reindex(nodes.index) == nodes["site"]
    held &= graph.nodes["period"].reindex(nodes.index) == nodes["period"]
    return pd.concat([table.loc[nodes.index[held]], last[~held]]).reindex(nodes.index)


def _aligned(
    projection: Projection, nodes: pd.DataFrame, offered: Sequence[Feature], account: Account
) -> pd.DataFrame:
    """The graph's features at the new nodes. Where the source lacks one, a known site keeps its own."""
    graph, absent, kept = projection.graph, list[str](), list[str]()
    table = _carried(graph, graph.features, nodes)
    for name, old in graph.features.items():
        indicator = graph.indicators.get(name, Indicator(name))
        if (found := arrivals.counterpart(name, indicator, offered)) is None:
            own = graph.kind == "records" and (
                indicator.cube == projection.indicator.cube or name == records.TIME
            )
            (absent if own or table[name].isna().all() else kept).append(name)
        elif found.values.dtype.kind == "f" and old.dtype.kind != "f":
            table[name] = found.values.map("{:.15g}".format, na_action="ignore")
        elif found.values.dtype.kind != "f" and old.dtype.kind == "f" and found.values.notna().any():
            raise DataError(
                f'"{name}" held numbers in training, and now holds "{found.values.dropna().iloc[0]}".'
            )
        else:
            table[name] = found.values
    if absent:
        raise DataError(
            f"The run needs {listed(absent)}, which the new source lacks. "
            "Give every kind of source that training had, and --near if it was used."
        )
    if kept:
        new = (~among(nodes["site"], graph.sites.index)).sum()
        lacking = f", and missing for {counted(new, 'node')} at new places" if new else ""
        account.note(
            "features", f"Not in the source, so taken from the run{lacking}: {listed(kept, 4)}.", "--source"
        )
    return table


def _site_ids(graph: GeoGraph, sites: pd.DataFrame) -> pd.Series:
    """For each new site, the graph's at the same point, else an id of its own."""
    old, new = (pd.MultiIndex.from_frame(table[["x", "y"]].round(3)) for table in (graph.sites, sites))
    found = graph.sites.index.to_series(index=old)[~old.duplicated()].reindex(new).set_axis(sites.index)
    fresh = sites.index.where(~among(sites.index, graph.sites.index), sites.index + _NEW)
    return found.fillna(fresh.to_series(index=sites.index))


def _record_ids(graph: GeoGraph, nodes: pd.DataFrame, table: pd.DataFrame) -> pd.Index:
    old, new = graph.features.reindex(nodes.index).astype(object), table.astype(object)
    same = ((old == new) | (old.isna() & new.isna())).all(axis=1)
    same &= graph.nodes["site"].reindex(nodes.index) == nodes["site"]
    return nodes.index.where(same | ~among(nodes.index, graph.index), nodes.index + _NEW)


def _with_nodes(graph: GeoGraph, nodes: pd.DataFrame, table: pd.DataFrame) -> GeoGraph:
    """What only groups the nodes stays as it was, or as it last was at the site."""
    groups = graph.nodes.drop(columns=nodes.columns, errors="ignore")
    nodes, stays = nodes.join(_carried(graph, groups, nodes)), ~among(graph.index, nodes.index)
    return replace(
        graph, nodes=_stacked(graph.nodes[stays], nodes), features=_stacked(graph.features[stays], table)
    )


def _stacked(old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """The old columns with their types. New classes follow the old ones."""
    columns = {}
    for name, values in old.items():
        added = new[name]
        if isinstance(values.dtype, pd.CategoricalDtype):
            added = added.astype(object).astype("str")
            values = values.cat.add_categories(
                pd.Index(added.dropna().unique()).difference(values.cat.categories)
            )
        elif values.dtype.kind == "f":
            added = pd.to_numeric(added.astype(object), errors="coerce")
        columns[name] = pd.concat([values, added.astype(values.dtype)])
    return pd.DataFrame(columns, old.index.append(new.index))
