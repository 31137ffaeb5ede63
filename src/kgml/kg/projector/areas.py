"""Nodes that are areas, or areas in periods."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import pandas as pd
import shapely

from kgml.base.errors import DataError, UsageError, listed
from kgml.kg.cube import Cube
from kgml.kg.geography import Geography
from kgml.kg.ids import among
from kgml.kg.periods import Period
from kgml.kg.projection import Selection
from kgml.kg.projector import levels, words
from kgml.kg.projector.account import Account, flag
from kgml.kg.projector.columns import Column, describing, readable, spread
from kgml.kg.projector.draft import Draft, area_nodes, site_table, timeline
from kgml.kg.projector.target import choose_column, choose_measure, refuse_conflicts
from kgml.kg.slices import read_slice, resolve_components
from kgml.kg.source import Source


@dataclass(frozen=True, eq=False)
class Survey:
    """The target's slice, and what is known of its areas."""

    cube: Cube
    geography: Geography
    periods: dict[str, Period]
    observed: pd.Index
    """The areas that have a value."""
    level: pd.Series
    """Of those, and of every place in the geography."""
    parents: pd.DataFrame
    narrowed: bool
    """Whether --where picked some areas, so that no others are wanted."""


def asked_period(source: Source, cube: str, selection: Selection) -> tuple[str | None, dict[str, str]]:
    """--period, which --where may give too, and the rest of --where."""
    structure = source.structure(cube)
    where = resolve_components(structure, selection.where)
    period = where.pop(str(structure.period_dimension), None)
    return selection.period or period, where


def _slices(source: Source, cube: str, selection: Selection, account: Account) -> Iterator[Cube]:
    """The slice that --period names, or each period's in turn from the latest."""
    structure = source.structure(cube)
    period, where = asked_period(source, cube, selection)
    if period is not None or structure.period_dimension is None:
        read = read_slice(source, cube, period=period, where=where)
        if structure.period_dimension and period:
            read = _one_length(read, read.codes(structure.period_dimension), account)
        yield read
        return
    codes = list(timeline(list(source.periods(cube)), structure))
    while codes:
        try:
            yield read_slice(source, cube, period=codes.pop(), where=where)
        except UsageError:
            # The code may belong to a series that has ended. If no period has it, this raises the error again.
            held = read_slice(source, cube, where=where).codes(structure.period_dimension)
            codes = [code for code in codes if code in held]


def _one_length(cube: Cube, codes: list[str], account: Account) -> Cube:
    """Years and quarters cannot share a panel."""
    periods = timeline(codes, cube.structure)
    lengths = Counter(period.months for period in periods.values())
    usual = max(lengths, key=lambda months: (lengths[months], months), default=0)
    kept = {period.text: code for code, period in periods.items() if period.months == usual}
    if others := [cube.structure.label(code) for code in codes if code not in kept.values()]:
        account.note("left out", f"Periods unlike the rest: {listed(others, 4)}.", "--period")
    return cube.select({str(cube.structure.period_dimension): list(kept.values())})


def find_target(source: Source, cube: str, selection: Selection, account: Account) -> tuple[Survey, Column]:
    """The target's column, in the latest period in which it has several areas of the wanted level."""
    structure, tried, seen = source.structure(cube), [], pd.Index([], dtype="str")
    for read in _slices(source, cube, selection, account):
        columns, trial = spread(read), Account()
        if not columns:
            continue
        measure = choose_measure(structure, sorted({c.measure for c in columns}), selection, trial)
        if not (columns := [c for c in columns if c.measure == measure]):
            continue
        column = choose_column(columns, trial)
        fixed = resolve_components(structure, selection.where)
        column = replace(column, varying=tuple(d for d in column.codes if d in (*column.varying, *fixed)))
        refuse_conflicts(column)
        valued = column.rows.dropna()
        observed = pd.Index(valued["area"].unique().astype("str")).sort_values()
        seen = seen.union(observed)
        if len(observed) > 1:
            survey = survey_of(read, observed, list(valued["period"].unique()), source.geography(), selection)
            tried.append((survey, column, trial))
            # A level that only another period has is looked for; one that no place has is an error later.
            elsewhere = levels.named(selection.level or "", survey.level.unique())
            if selection.statistic or not elsewhere or named_levels(survey, selection.level):
                tried.reverse()
                break
    if not tried:
        found = (
            f"one area only, {structure.label(seen[0])}" if len(seen) == 1 else "no two areas with a value"
        )
        raise DataError(
            f'"{structure.title}" has {found}, and a graph needs several. '
            "Choose another cube or slice; kgml pull gives this one as a table."
        )
    survey, column, trial = tried[0]
    account.absorb(trial)
    return survey, column


def survey_of(
    cube: Cube,
    observed: pd.Index,
    codes: list[str],
    geography: Geography,
    selection: Selection,
    more: Collection[str] = (),
) -> Survey:
    structure = cube.structure
    listed_here = pd.Index(cube.codes(structure.area_dimension), dtype="str")
    ids = listed_here.union(geography.places.index).union(
        pd.Index([*more, *geography.parents["parent"].unique()], dtype="str").unique()
    )
    level, parents = levels.classify(ids, geography, structure.labels)
    periods = timeline(cube.codes(structure.period_dimension), structure)
    # A period with no value at all stays in a panel, unless it is at either end.
    held = [n for n, code in enumerate(periods) if code in codes]
    periods = dict(list(periods.items())[min(held, default=0) : max(held, default=0) + 1])
    fixed = resolve_components(structure, selection.where)
    narrowed = any(
        term == structure.area_dimension or words.says(structure, term, words.PLACES) for term in fixed
    )
    return Survey(cube, geography, periods, observed, level, parents, narrowed)


def _held_levels(survey: Survey) -> list[str]:
    counts = survey.level[survey.observed].value_counts()
    return sorted(counts.index, key=lambda name: (name == levels.TOTALS, -counts[name], name))


def named_levels(survey: Survey, given: str | None) -> list[str]:
    """The levels that --level names, with commas between several, if the target has values for them all."""
    for wanted in ([given], given.split(",")) if given else ():
        if all(found := [levels.named(name, _held_levels(survey)) for name in wanted]):
            return sorted(set(map(str, found)))
    return []


def choose_level(survey: Survey, given: str | None) -> list[str]:
    """Those levels, else the one with the most of the target's areas."""
    return named_levels(survey, given) or _held_levels(survey)[:1]


def members(survey: Survey, chosen: list[str], account: Account) -> pd.Index:
    """The areas of the level, in any source, less the totals among them."""
    structure, level, geography = survey.cube.structure, survey.level, survey.geography
    here = pd.Index(survey.cube.codes(structure.area_dimension), dtype="str")
    ids = level.index[level.isin(chosen)]
    ids = ids[among(ids, here)] if survey.narrowed else ids
    wholes, strangers = _by_shape(geography.places.reindex(ids), here)
    totals = totals_among(survey, ids).union(wholes)
    ids = ids.difference(strangers).difference(totals)

    others = survey.observed.difference(ids)
    kinds = level[others].mask(among(others, totals), levels.TOTALS)
    names, parts = levels.names_of(others, geography, structure.labels)["name"], []
    for kind in kinds.value_counts().sort_index().sort_values(ascending=False, kind="stable").index:
        these = names[kinds == kind]
        account.leave_out_areas(list(these.index), list(these), f"of the level {kind}")
        parts.append(f"{len(these):,} {kind}" + (f" ({listed(these)})" if len(these) <= 6 else ""))
    if parts:
        hint = next(
            (
                flag("level", kind)
                for kind, n in kinds.value_counts().items()
                if n > 1 and kind != levels.TOTALS
            ),
            "--level",
        )
        account.note("left out", f"Totals and areas of other levels: {listed(parts)}.", hint)
    if among(ids, survey.observed).sum() < 2:
        raise DataError(
            f'"{structure.title}" has one area only at the level {listed(chosen)}, and a graph needs several.'
        )
    return ids


def totals_among(survey: Survey, ids: pd.Index) -> pd.Index:
    """An area with no shape that is the sum of the others. A capital may be so once, by chance, but not often."""
    if survey.geography.places.geometry.reindex(ids).notna().all():
        return ids[:0]
    largest, summed = Counter[str](), Counter[str]()
    for column in spread(survey.cube)[:50]:
        rows = column.rows.dropna()
        rows = rows[among(rows["area"], ids) & (rows["period"] == next(reversed(survey.periods), ""))]
        values = rows["value"]
        if values.dtype.kind == "f" and (values > 0).sum() >= 5 and values.min() >= 0:
            largest[area := rows["area"].iloc[values.argmax()]] += 1
            summed[area] += values.max() >= 100 and abs(values.sum() / values.max() - 2) < 4e-4
    return ids[ids.isin([area for area, times in summed.items() if 3 * times >= largest[area]])]


def _by_shape(places: pd.DataFrame, listed_here: pd.Index) -> tuple[pd.Index, pd.Index]:
    """The areas that are made of others, and those outside the cube that do not fit with its own.

    Two vintages of zones overlap, and with no declared level a place with no shape may be of either.
    """
    shapes, here = places["geometry"], among(places.index, listed_here)
    size = pd.Series(levels.sizes(shapes), places.index)
    inside = levels.containing(shapes, shapes)
    smaller = inside[size[inside["place"]].to_numpy() < size[inside["parent"]].to_numpy()]
    smaller = smaller[among(smaller["place"], listed_here)]
    parts = size[smaller["place"]].groupby(smaller["parent"].to_numpy()).agg(["sum", "count"])
    wholes = parts.index[(parts["count"] > 1) & (parts["sum"] > size[parts.index] / 2)]
    own = places.index[here].difference(wholes)
    overlap = pd.concat(
        [inside["place"][among(inside["parent"], own)], inside["parent"][among(inside["place"], own)]]
    )
    form = pd.Series(shapely.get_dimensions(shapes.to_numpy()), places.index)
    unlike = places["level"].isna() & ~form.isin(form[here].mode())
    return wholes.astype("str"), places.index[(unlike | among(places.index, overlap)) & ~here]


def area_draft(survey: Survey, ids: pd.Index, panel: bool) -> Draft:
    """These areas as nodes, with the parents that are declared, nested in the cube, or found by place."""
    structure, geography = survey.cube.structure, survey.geography
    sites = levels.dissolved(site_table(ids, geography, structure.labels), geography)
    parents, labels = (
        levels.parents_of(sites, survey.level, survey.parents, geography),
        dict(structure.labels),
    )
    nodes = area_nodes(ids, survey.periods, panel)
    for dimension, codes in describing(survey.cube).items():
        parents[words.short(structure, dimension)] = codes.reindex(ids)
    table = survey.cube.table
    for attribute in structure.attributes:
        if (
            attribute in table
            and table[attribute].dtype.kind != "f"
            and words.says(structure, attribute, words.PLACES)
        ):
            pairs = table[[structure.area_dimension, attribute]].dropna().drop_duplicates().astype("str")
            codes = pairs.set_index(structure.area_dimension)[attribute]
            if codes.index.is_unique and 1 < codes.reindex(ids).nunique() <= len(ids) / 2:
                values = readable(codes.reindex(nodes["site"]).set_axis(nodes.index), structure)
                nodes[carried_name(words.short(structure, attribute))] = values
    parents = levels.finest_first(parents)
    return Draft("panel" if panel else "areas", structure, nodes, sites, parents, survey.periods, (), labels)


def carried_name(name: str) -> str:
    """A name for a column of nodes that does not hide one of the graph's own."""
    return f"{name}_" if name in ("node", "site", "period", "time", "geometry") else name


def values_at(column: Column, nodes: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """The column's value for each node, and whether the node has no observation at all."""
    rows = column.rows
    cells = pd.MultiIndex.from_frame(rows[["area", "period"]])
    at = cells.get_indexer(pd.MultiIndex.from_frame(nodes[["site", "period"]]))
    values = pd.Series(rows["value"].array.take(at, allow_fill=True), nodes.index)
    return readable(values, column.structure), pd.Series(at < 0, nodes.index)
