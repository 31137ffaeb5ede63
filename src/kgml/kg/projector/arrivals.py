"""The nodes that a new source brings to a stored graph, with that graph's features."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from kgml.base.errors import DataError, UsageError, listed
from kgml.kg.geography import Geography
from kgml.kg.graph import GeoGraph
from kgml.kg.indicator import Indicator
from kgml.kg.periods import Period, choose_periods, following, parse_period
from kgml.kg.projection import Projection, Selection
from kgml.kg.projector import areas, drafting, features, levels, records, rolling, screening, words
from kgml.kg.projector.account import Account
from kgml.kg.projector.draft import Draft, Feature, timeline
from kgml.kg.source import Source
from kgml.kg.terms import folded, local_name

_FURTHEST = 100


def find_cube(source: Source, target: Indicator) -> str:
    """The target's cube, else the one cube of records, else any: its areas are the new nodes."""
    titles = source.titles()
    if target.cube in titles:
        return str(target.cube)
    located = [cube for cube in titles if source.structure(cube).located]
    if len(located) > 1 or not titles:
        raise UsageError(
            f"Say which cube holds the new nodes, with --cube: {listed(map(local_name, located))}."
        )
    return min(located or titles)


def known_periods(graph: GeoGraph) -> dict[str, Period]:
    times = graph.nodes.groupby("period")["time"].first().dropna().sort_values()
    texts = {code: graph.labels.get(code, code) for code in times.index}
    return {c: parse_period(texts[c]) or Period(t - 0.5, t + 0.5, texts[c]) for c, t in times.items()}


def panel_periods(graph: GeoGraph, given: str) -> dict[str, Period]:
    """The periods that --period names, among the panel's own and those that follow; or "next"."""
    line = known_periods(graph)
    code, last = next(reversed(line.items()))
    stem = code.removesuffix(last.text) if code.endswith(last.text) else ""
    before, known = [None, *line.values()][-2], len(line)
    open_ended = folded(given) == "all" or given.strip().endswith("..")
    for _ in range(0 if open_ended else _FURTHEST):
        if after := following(last, before):
            line[stem + after.text], last, before = after, after, last
    if folded(given) == "next":
        if len(line) == known:
            raise UsageError(f'The period "{last.text}" is no date, so the next one is not known.')
        return dict([list(line.items())[known]])
    return {code: line[code] for code in choose_periods(given, line, {c: p.text for c, p in line.items()})}


def read_arrivals(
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
            f'The run learnt from located records, and "{structure.title}" holds figures for areas. '
            "Give a file with the columns of the one in training. Those of the target may be empty."
        )
    # Where the source has the run's own cubes, no other need be read.
    needed = {credit.iri for credit in projection.credits}
    own = (cube, *needed.intersection(source.titles()))
    asked = Selection(
        period=period,
        absent=selection.absent,
        edges=selection.edges,
        static=selection.static,
        features=own if needed - {projection.indicator.cube} <= set(own) else (),
    )
    if structure.located:
        table, site = drafting.read_records(source, cube, asked, account)
        draft, columns = records.record_draft(table, site, structure, source.geography()), []
    else:
        draft = _area_draft(graph, source, cube, period, selection.level)
        columns = features.cube_columns(source, cube, draft, Account(), whole=True)
    rolls = selection.statistic and levels.named(selection.level or "", [*draft.parents, *draft.nodes])
    if not rolls:
        asked = asked.model_copy(update={"statistic": selection.statistic})
    columns += features.read_columns(source, draft, asked, Account())
    geography, surfaces = source.geography(), features.sample_surfaces(source, draft)
    joined = features.join_columns(
        columns,
        draft,
        geography,
        asked,
        Account(),
        past_only=projection.past_only,
        surfaces=surfaces,
        check=False,
    )
    offered = [screening.without_codes(feature)[0] for feature in (*draft.features, *surfaces, *joined)]
    if rolls or (draft.kind == "records" and graph.kind != "records"):
        if selection.level is None:
            raise DataError(f'The run learnt from areas, and "{structure.title}" holds located records.')
        level, blank = rolling.find_level(draft, selection.level), pd.Series(0.0, draft.nodes.index)
        panel = graph.kind == "panel"
        draft, offered, _ = rolling.roll_up(
            draft, offered, blank, geography, level, "count", panel, Account()
        )
    return draft, offered, geography


def _wanted_periods(graph: GeoGraph, held: dict[str, Period], given: str | None) -> dict[str, Period]:
    """Unless asked: a panel's new periods, or else all that the source has; otherwise its latest."""
    known = known_periods(graph)
    if graph.kind != "panel":
        codes = (
            choose_periods(given, held, {c: p.text for c, p in held.items()})
            if given and held
            else list(held)
        )
        return {code: held[code] for code in codes[-1:]} or known
    alike = {code: span for code, span in held.items() if span.months == max(known.values()).months}
    newer = {code: span for code, span in alike.items() if span.start > max(known.values()).start}
    if not given and not alike:
        raise UsageError("The source has no periods like the panel's. Say which to predict with --period.")
    # One period has one code, however the new source spells it.
    spelling = {span.text: code for code, span in known.items()}
    periods = panel_periods(graph, given) if given else newer or alike
    return {spelling.get(span.text, code): span for code, span in periods.items()}


def _area_draft(graph: GeoGraph, source: Source, cube: str, given: str | None, level: str | None) -> Draft:
    structure = source.structure(cube)
    if structure.area_dimension is None:
        raise DataError(f'"{structure.title}" has no area dimension. Name it with --area.')
    held = timeline(list(source.periods(cube)), structure) if structure.period_dimension else {}
    periods = _wanted_periods(graph, held, given)
    texts = {span.text for span in periods.values()}
    codes = [code for code, span in held.items() if span.text in texts] or list(held)[-1:]
    read = source.read(cube, {str(structure.period_dimension): codes} if held else None)
    here = pd.Index(read.codes(structure.area_dimension), dtype="str")
    if here.empty:
        raise DataError(f'"{structure.title}" has no areas to predict.')
    survey = areas.survey_of(read, here, [], source.geography(), Selection())
    shared = here.intersection(graph.sites.index)
    chosen = sorted(survey.level[shared].unique()) or areas.choose_level(survey, level)
    ids = here[survey.level[here].isin(chosen)]
    ids = ids.difference(areas.totals_among(survey, ids).difference(graph.sites.index))
    panel = graph.kind == "panel"
    return areas.area_draft(
        replace(survey, periods=periods), ids.union(graph.sites.index) if panel else ids, panel
    )


def counterpart(name: str, indicator: Indicator, offered: Sequence[Feature]) -> Feature | None:
    """The same slice of the same cube; else the feature of that name; else the slice in a renamed file."""

    def slice_of(of: Indicator) -> tuple[object, ...]:
        return (
            local_name(of.measure or ""),
            sorted(map(local_name, of.codes.values())),
            local_name(of.unit or ""),
        )

    def telling(feature: Feature) -> bool:
        structure = feature.structure
        return bool(
            structure and (indicator.codes or not words.is_generic(structure, str(indicator.measure)))
        )

    same = [f for f in offered if indicator.measure and slice_of(f.indicator) == slice_of(indicator)]
    renamed = list(filter(telling, same))
    found = [f for f in same if f.indicator.cube == indicator.cube] or [f for f in offered if f.name == name]
    return next(iter(found or (renamed if len(renamed) == 1 else [])), None)
