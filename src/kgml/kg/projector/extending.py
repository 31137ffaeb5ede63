"""A stored graph with new nodes: other areas, new sales, or a period that has not come."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from kgml.base.errors import DataError, UsageError, listed
from kgml.base.progress import tell
from kgml.kg.cube import Structure
from kgml.kg.geography import Geography
from kgml.kg.graph import GeoGraph
from kgml.kg.indicator import Indicator
from kgml.kg.periods import Period, choose_periods, following, parse_period
from kgml.kg.projection import Projection, Selection
from kgml.kg.projector import areas, drafting, features, linking, naming, records, rolling, screening, words
from kgml.kg.projector.account import Account, counted
from kgml.kg.projector.draft import Draft, Feature, area_nodes, timeline
from kgml.kg.source import Source
from kgml.kg.terms import local_name


def extend(
    projection: Projection, selection: Selection, source: Source | None, cube: str | None, period: str | None
) -> tuple[GeoGraph, pd.Index]:
    """The graph with the new nodes, in its own CRS and with its own features, and the ids to predict.

    With no source, the nodes are the graph's own or, for a later period of a panel, its areas with their
    last features. An area that a source describes again takes the source's values.
    """
    graph, account = projection.graph, Account()
    if source is not None:
        cube = cube or _find_cube(source, projection.indicator)
        draft, offered, geography = _read(projection, selection, source, cube, period, account)
        table = _aligned(projection, draft, offered, account)
    elif period is None:
        return graph, graph.index
    elif graph.kind != "panel":
        raise UsageError("--period alone forecasts from a panel, and this run is not one. Give --source too.")
    else:
        periods = _panel_periods(graph, period)
        draft = _own_draft(graph, periods)
        if draft.nodes.index.isin(graph.index).all():
            return graph, draft.nodes.index.rename("node")
        table, geography = _carried(graph, draft.nodes), Geography.of()
        account.note("features", "Carried forward from each area's last period.", "--source")
    extended, ids = _merged(graph, draft, table, geography)
    tell(*account.notes)
    return extended, ids


def _find_cube(source: Source, target: Indicator) -> str:
    titles = source.titles()
    found = (
        [c for c in titles if c == target.cube]
        or [c for c in titles if source.structure(c).located]
        or list(titles)
    )
    if (len(found) > 1 and source.structure(found[0]).located) or not found:
        raise UsageError(f"Say which cube holds the new nodes: --cube {listed(map(local_name, found))}.")
    return found[0]


def _periods(graph: GeoGraph) -> dict[str, Period]:
    times = graph.nodes.groupby("period")["time"].first().dropna().sort_values()
    texts = {code: graph.labels.get(code, code) for code in times.index}
    return {
        code: parse_period(texts[code]) or Period(t - 0.5, t + 0.5, texts[code]) for code, t in times.items()
    }


def _panel_periods(graph: GeoGraph, given: str) -> dict[str, Period]:
    """The periods that --period names among the panel's own and the hundred that follow."""
    known = _periods(graph)
    code, last = next(reversed(known.items()))
    stem, line = code.removesuffix(last.text) if code.endswith(last.text) else "", dict(known)
    while len(line) < len(known) + 100 and (after := following(last)):
        line[stem + after.text] = last = after
    open_ended = given.strip().casefold() == "all" or given.strip().endswith("..")
    line = known if open_ended else line
    return {code: line[code] for code in choose_periods(given, line, {c: p.text for c, p in line.items()})}


def _own_draft(graph: GeoGraph, periods: dict[str, Period]) -> Draft:
    nodes = area_nodes(graph.sites.index, periods, graph.kind == "panel")
    sites, parents = graph.sites[["code", "name", "geometry"]], pd.DataFrame(graph.sites[list(graph.levels)])
    return Draft(graph.kind, Structure("", (), ()), nodes, sites, parents, periods)


def _carried(graph: GeoGraph, nodes: pd.DataFrame) -> pd.DataFrame:
    """For each node, its own features if the graph has it, else the last known at its site."""
    order = graph.nodes.sort_values("time", kind="stable").index
    last = (
        graph.features.loc[order]
        .groupby(graph.nodes["site"])
        .last()
        .reindex(nodes["site"])
        .set_axis(nodes.index)
    )
    held = nodes.index.isin(graph.index) & (graph.kind != "records")
    return pd.concat([graph.features.loc[nodes.index[held]], last[~held]]).reindex(nodes.index)


def _read(
    projection: Projection,
    selection: Selection,
    source: Source,
    cube: str,
    period: str | None,
    account: Account,
) -> tuple[Draft, list[Feature], Geography]:
    """The new source's nodes and all its features. It need not hold the target."""
    graph, structure = projection.graph, source.structure(cube)
    if graph.kind == "records" and not structure.located:
        raise DataError(
            f'The run learnt from located records, and "{structure.title}" holds figures for areas.'
        )
    held = {*structure.dimensions, *structure.attributes}
    where = {
        k: v
        for k, v in selection.where.items()
        if any(naming.matches(k, (t, local_name(t), structure.label(t))) for t in held)
    }
    asked = Selection(
        period=period,
        absent=selection.absent,
        edges=selection.edges,
        static=("all",) * bool(selection.static),
        where=where if structure.located else {},
        statistic=None if selection.level else selection.statistic,
    )
    if structure.located:
        table, site = drafting.read_records(source, cube, asked, account)
        draft = records.record_draft(table, site, structure, source.geography())
    else:
        draft = _area_draft(graph, source, cube, asked, selection.level)
    columns = features.read_columns(source, draft, asked.model_copy(update={"features": ("*",)}), Account())
    if not structure.located:
        columns = features.cube_columns(source, cube, draft, Account(), whole=True) + columns
    geography, surfaces = source.geography(), features.sample_surfaces(source, draft)
    joined = features.join_columns(
        columns, draft, geography, asked, Account(), past_only=projection.past_only, surfaces=surfaces
    )
    offered = [screening.without_codes(feature)[0] for feature in (*draft.features, *surfaces, *joined)]
    if draft.kind == "records" and graph.kind != "records":
        level, blank = rolling.find_level(draft, str(selection.level)), pd.Series(0.0, draft.nodes.index)
        panel = graph.kind == "panel"
        draft, offered, _ = rolling.roll_up(
            draft, offered, blank, geography, level, "count", panel, Account()
        )
    return draft, offered, geography


def _area_draft(graph: GeoGraph, source: Source, cube: str, selection: Selection, level: str | None) -> Draft:
    structure, known = source.structure(cube), _periods(graph)
    if structure.area_dimension is None:
        raise DataError(f'"{structure.title}" has no area dimension. Name it with --area.')
    held = timeline(list(source.periods(cube)), structure) if structure.period_dimension else {}
    if graph.kind == "panel":
        texts, lengths = {p.text for p in known.values()}, {p.months for p in known.values()}
        alike = {code: span for code, span in held.items() if span.months in lengths}
        newer = {
            code: span
            for code, span in alike.items()
            if span.text not in texts and span > max(known.values())
        }
        if selection.period is None and not alike:
            raise UsageError(
                f'"{structure.title}" has no periods like the panel\'s. Say which to predict with --period.'
            )
        periods = _panel_periods(graph, selection.period) if selection.period else newer or alike
        # One period has one code, however the new source spells it.
        codes = {span.text: code for code, span in known.items()}
        periods = {codes.get(span.text, code): span for code, span in periods.items()}
    elif selection.period and held:
        code = choose_periods(selection.period, held, structure.labels)[-1]
        periods = {code: held[code]}
    else:
        periods = dict(list(held.items())[-1:]) or known
    texts = {span.text for span in periods.values()}
    codes_read = [code for code, span in held.items() if span.text in texts] or list(held)[-1:]
    read = source.read(cube, {str(structure.period_dimension): codes_read} if held else None)
    listed_here = pd.Index(read.codes(structure.area_dimension), dtype="str")
    if listed_here.empty:
        raise DataError(f'"{structure.title}" has no areas to predict.')
    survey = areas.survey_of(read, listed_here, [], source.geography(), Selection())
    shared = listed_here.intersection(graph.sites.index)
    chosen = sorted(survey.level[shared].unique()) or areas.choose_level(survey, level)
    ids = survey.level.index[survey.level.isin(chosen)]
    return areas.area_draft(
        replace(survey, periods=periods),
        ids[ids.isin(listed_here) | ids.isin(graph.sites.index)],
        graph.kind == "panel",
    )


def _aligned(
    projection: Projection, draft: Draft, offered: Sequence[Feature], account: Account
) -> pd.DataFrame:
    """The graph's features at the new nodes. Where the source lacks one, a known site keeps its own."""
    graph, columns, absent, kept = projection.graph, {}, [], []
    carried = _carried(graph, draft.nodes)
    for name, old in graph.features.items():
        indicator = graph.indicators.get(name, Indicator(name))
        if found := _counterpart(name, indicator, offered):
            if found.values.notna().any() and (found.values.dtype.kind == "f") != (old.dtype.kind == "f"):
                if old.dtype.kind == "f":
                    raise DataError(f'"{name}" held numbers when the run was trained, and now holds text.')
                found = replace(found, values=found.values.map("{:.15g}".format, na_action="ignore"))
            columns[name] = found.values
            continue
        own = (
            graph.kind == "records" and indicator.cube == projection.indicator.cube
        ) or name == records.TIME
        (absent if own or carried[name].isna().all() else kept).append(name)
        columns[name] = carried[name]
    if absent:
        raise DataError(
            f"The run needs {listed(absent)}, and the new source lacks {'it' if len(absent) == 1 else 'them'}. "
            "Give every source that training had, and --near if it was used."
        )
    if kept:
        new = (~draft.nodes["site"].isin(graph.sites.index)).sum()
        lacking = f", and missing for {counted(new, 'node')} at new places" if new else ""
        account.note(
            "features", f"Not in the source, so taken from the run{lacking}: {listed(kept, 4)}.", "--source"
        )
    return pd.DataFrame(columns, draft.nodes.index)


def _counterpart(name: str, indicator: Indicator, offered: Sequence[Feature]) -> Feature | None:
    """The same slice of the same cube; else of a file with another name; else the feature of that name."""

    def slice_of(i: Indicator) -> tuple[object, ...]:
        return (
            local_name(i.measure or ""),
            sorted(map(local_name, i.codes.values())),
            local_name(i.unit or ""),
        )

    same = [f for f in offered if indicator.measure and slice_of(f.indicator) == slice_of(indicator)]
    named = [f for f in offered if f.name == name]
    renamed = [
        f
        for f in same
        if f.structure and (f.indicator.codes or not words.is_generic(f.structure, str(indicator.measure)))
    ]
    found = (
        [f for f in same if f.indicator.cube == indicator.cube]
        or named
        or (renamed if len(renamed) == 1 else [])
    )
    return found[0] if found else None


def _merged(
    graph: GeoGraph, draft: Draft, table: pd.DataFrame, geography: Geography
) -> tuple[GeoGraph, pd.Index]:
    sites, _, _ = linking.located(draft, graph.crs)
    nodes = linking.node_table(draft)
    if graph.kind == "records":
        nodes, table, sites = _among_records(graph, nodes, table, sites)
    sites = sites[~sites.index.isin(graph.sites.index)].reindex(columns=graph.sites.columns)
    if graph.crs is None:
        sites = sites.assign(x=float("nan"), y=float("nan"))
    elif graph.placed and len(lost := sites["name"][sites["x"].isna()]):
        raise DataError(
            f"The run needs to know where each place is, and these have no shape: {listed(lost)}. Add --boundaries."
        )
    stays = ~graph.index.isin(nodes.index)
    # What only groups the nodes stays as it was, or as it last was at the site.
    before = graph.nodes.reindex(nodes.index)
    if graph.kind == "panel":
        before = (
            graph.nodes.sort_values("time")
            .groupby("site")
            .last()
            .reindex(nodes["site"])
            .set_axis(nodes.index)
        )
    nodes = nodes.assign(**{name: before[name] for name in graph.nodes if name not in nodes})
    extended = replace(
        graph,
        nodes=_stacked(graph.nodes[stays], nodes),
        features=_stacked(graph.features[stays], table),
        sites=pd.concat([graph.sites, sites.astype(graph.sites.dtypes.to_dict())])
        if len(sites)
        else graph.sites,
        labels={**linking.parent_labels(draft, geography), **graph.labels},
    )
    if len(sites) or graph.rule.among_nodes:
        declared = graph.edges[["focal", "neighbour"]].rename(columns={"focal": "place"})
        extended = linking.link(extended, pd.concat([declared, geography.neighbours]))
    return extended, nodes.index.sort_values().rename("node")


def _among_records(
    graph: GeoGraph, nodes: pd.DataFrame, table: pd.DataFrame, sites: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """A site is known by its point, and a record by its content: two files may both number theirs from 1."""
    if graph.placed:
        known = graph.sites.index.to_series().set_axis(
            pd.MultiIndex.from_frame(graph.sites[["x", "y"]].round(3))
        )
        found = known[~known.index.duplicated()].reindex(pd.MultiIndex.from_frame(sites[["x", "y"]].round(3)))
        fresh = sites.index.where(~sites.index.isin(graph.sites.index), sites.index + "+new")
        ids = found.set_axis(sites.index).fillna(fresh.to_series(index=sites.index))
        nodes, sites = nodes.assign(site=nodes["site"].map(ids)), sites.set_axis(ids.array)
    old, new = graph.features.reindex(nodes.index).astype(object), table.astype(object)
    same = ((old == new) | (old.isna() & new.isna())).all(axis=1) & (
        graph.nodes["site"].reindex(nodes.index) == nodes["site"]
    )
    index = nodes.index.where(same | ~nodes.index.isin(graph.index), nodes.index + "+new")
    return nodes.set_axis(index), table.set_axis(index), sites[~sites.index.duplicated()]


def _stacked(old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """The old columns with their types. New classes follow the old ones."""
    columns = {}
    for name, values in old.items():
        added = new[name]
        if isinstance(values.dtype, pd.CategoricalDtype):
            added = added.astype("str")
            values = values.cat.add_categories(
                pd.Index(added.dropna().unique()).difference(values.cat.categories)
            )
        elif values.dtype.kind == "f":
            added = pd.to_numeric(added.astype(object), errors="coerce")
        columns[name] = pd.concat([values, added.astype(values.dtype)])
    return pd.DataFrame(columns, old.index.append(new.index))
