"""Every column of the sources that can describe the nodes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from kgml.base.memory import memory_limit, require_memory
from kgml.base.progress import step
from kgml.kg.cube import Cube, Structure
from kgml.kg.geography import Geography
from kgml.kg.ids import among
from kgml.kg.projection import Selection
from kgml.kg.projector import levels, naming, words
from kgml.kg.projector.account import Account, flag
from kgml.kg.projector.columns import Column, finite, spread
from kgml.kg.projector.draft import Draft, Feature, timeline
from kgml.kg.projector.joining import Joiner, gathered, pick_periods
from kgml.kg.projector.target import name_conflicts
from kgml.kg.source import Source
from kgml.kg.terms import folded

MOST_COLUMNS = 150
_PROBED_SITES = 60
_BYTES_A_VALUE = 18


def named_cubes(source: Source, patterns: Sequence[str]) -> set[str] | None:
    """The cubes that --features names. None where any may be wanted: no pattern, or one that names no cube."""
    found = [
        {
            cube
            for cube, title in source.titles().items()
            if naming.matches(pattern, naming.cube_names(Structure(cube, (), (), labels={cube: title})))
        }
        for pattern in patterns
    ]
    return set().union(*found) if found and all(found) else None


def read_columns(source: Source, draft: Draft, selection: Selection, account: Account) -> list[Column]:
    """The columns of the other cubes that may cover the sites, in the periods that the nodes can use."""
    named = found = named_cubes(source, selection.features)
    if found is None:
        places = {*draft.sites.index.tolist(), *draft.parents.stack().dropna().unique()}
        # Finer areas are known only once they are read.
        found = set(source.titles() if selection.statistic else source.covering(places))
    cubes = sorted(found - {draft.structure.iri})
    columns = []
    with step("Reading features", len(cubes)) as advance:
        for cube in cubes:
            columns += cube_columns(source, cube, draft, account, whole=named is not None)
            advance(1)
    return columns


def cube_columns(source: Source, cube: str, draft: Draft, account: Account, *, whole: bool) -> list[Column]:
    structure = source.structure(cube)
    title = words.short_title(structure)
    if structure.located or structure.area_dimension is None:
        account.leave_out([title], "it holds records" if structure.located else "it has no area dimension")
        return []
    if draft.structure.iri in structure.learned_from and not whole:
        account.leave_out([title], "it is a model's result that was learned from the target's cube")
        return []
    columns = spread(_read_periods(source, structure, draft))
    if len(columns) > MOST_COLUMNS and not whole:
        margins = _margins(columns)
        margins = margins if len(margins) <= MOST_COLUMNS else []
        if len(columns) > len(margins) and len(columns[0].varying) > 0:
            reason = (
                f"{len(columns) - len(margins):,} of its {len(columns):,} slices are too many to take unasked"
            )
            account.leave_out([title], reason, flag("features", title))
            return margins
    return columns


def _margins(columns: list[Column]) -> list[Column]:
    """The columns that are broken down by one dimension at most."""
    structure, dimensions = columns[0].structure, {d for column in columns for d in column.varying}
    totals = {d: words.total_code(structure, sorted({c.codes[d] for c in columns})) for d in dimensions}
    return [column for column in columns if sum(column.codes[d] != totals[d] for d in column.varying) <= 1]


def _read_periods(source: Source, structure: Structure, draft: Draft) -> Cube:
    """Only the periods that some node will use. A look at a few sites shows which each column has."""
    cube, dimension = structure.iri, structure.period_dimension
    if dimension is None or len(codes := list(source.periods(cube))) <= 1:
        return source.read(cube)
    wanted, nearest = draft.spans()[1], draft.kind == "records"

    def picks(held: list[str]) -> set[str | None]:
        periods = timeline(held, structure)
        return {
            c
            for past in (True, False)
            for c in pick_periods(wanted, periods, past_only=past, nearest=nearest)
        }

    needed = picks(codes)
    if set(codes) - needed:
        some = np.unique(np.linspace(0, len(draft.sites) - 1, _PROBED_SITES).astype(int))
        sample = replace(draft, sites=draft.sites.iloc[some], parents=draft.parents.iloc[some])
        places = sorted({*sample.sites.index, *sample.parents.stack().dropna()})
        joiner = Joiner(sample)
        for column in spread(source.read(cube, {str(structure.area_dimension): places})):
            if found := joiner.match(column):
                needed |= picks(found[2])
    return source.read(cube, {dimension: sorted(code for code in codes if code in needed)})


def join_columns(
    columns: Sequence[Column],
    draft: Draft,
    geography: Geography,
    selection: Selection,
    account: Account,
    *,
    past_only: bool,
    surfaces: Sequence[Feature] = (),
    check: bool = True,
) -> list[Feature]:
    """Each column as a feature, less those with nothing for the nodes. `check` refuses an unknown --static."""
    joiner, zeros = Joiner(draft), selection.absent == "zero"
    _check_room(joiner, columns)
    taken = [feature.name for feature in (*draft.features, *surfaces)]
    names = naming.name_columns(columns, taken, draft.structure.iri)
    everything = any(folded(pattern) == "all" for pattern in selection.static)
    offered = [
        Feature(n, c.indicator(), pd.Series(), c.structure) for n, c in zip(names, columns, strict=True)
    ]
    patterns = [pattern for pattern in selection.static if folded(pattern) != "all"]
    static = naming.pick(
        patterns, [*offered, *draft.features, *surfaces], "feature or cube" if check else None
    )
    features, apart, future, rolled, children = [], [], [], [], None
    for name, column in zip(names, columns, strict=True):
        if selection.statistic and draft.kind != "records" and (joiner.match(column) or [1])[0] is not None:
            children = _children(draft, geography) if children is None else children
            if finer := gathered(column, children, selection.statistic):
                column = finer
                rolled.append(name)
        strict = past_only and not everything and name not in static
        feature = joiner.join(column, name, past_only=strict, zeros=zeros)
        if feature is None:
            apart.append(column)
        elif strict and feature.values.isna().all():
            future.append(name)
        else:
            features.append(feature)
            if column.structure.iri != draft.structure.iri:
                name_conflicts(column, name, draft.sites.index, account)
    used = {feature.indicator.cube for feature in features} | {draft.structure.iri}
    unjoined = sorted({words.short_title(c.structure) for c in apart if c.structure.iri not in used})
    account.leave_out(
        unjoined, "no area there is one of the nodes or contains one", "--statistic, for finer areas"
    )
    account.leave_out(future, "known only for periods after the nodes' own", "--static CUBE, or --static all")
    if rolled:
        account.note(
            "joined",
            f"{len(rolled):,} features are the {selection.statistic} over finer areas.",
            "--statistic",
        )
    return features


def _check_room(joiner: Joiner, columns: Sequence[Column]) -> None:
    nodes = len(joiner.draft.nodes)
    # Only a column of these areas becomes a feature, and finding which those are takes a while.
    if _BYTES_A_VALUE * nodes * len(columns) > memory_limit():
        count = sum(joiner.match(column) is not None for column in columns)
        require_memory(
            "The graph",
            _BYTES_A_VALUE * nodes * count,
            f"{nodes:,} nodes with {count:,} features",
            "name fewer cubes (--features), or take fewer periods (--period) or larger areas (--level)",
        )


def _children(draft: Draft, geography: Geography) -> pd.Series:
    """The site that holds each smaller place, by declaration or else by a point inside it."""
    declared = levels.ancestors(pd.Index(geography.parents["place"].unique()), geography.parents)
    declared = declared[among(declared["parent"], draft.sites.index)]
    shapes = geography.places.geometry.dropna()
    shapes = shapes[~among(shapes.index, draft.sites.index) & ~among(shapes.index, declared["place"])]
    found = levels.containing(shapes, draft.sites.geometry)
    size = levels.sizes
    found = found[size(shapes[found["place"]]) < size(draft.sites.geometry[found["parent"]])]
    pairs = pd.concat([declared, found]).sort_values(["place", "parent"]).drop_duplicates("place")
    return pairs.set_index("place")["parent"]


def sample_surfaces(source: Source, draft: Draft) -> list[Feature]:
    features, used = [], {folded(feature.name) for feature in draft.features}
    placed = draft.sites.geometry.dropna()
    for surface in source.surfaces() if len(placed) else ():
        sampled = surface.sample(placed).reindex(draft.nodes["site"]).set_axis(draft.nodes.index)
        for name, indicator in surface.indicators.items():
            features.append(Feature(naming.unused(name, used), indicator, finite(sampled[name])))
    return features
