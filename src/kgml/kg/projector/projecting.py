"""The steps of a projection, in order."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from kgml.base.errors import DataError
from kgml.base.progress import Note, step, tell
from kgml.kg.indicator import Indicator
from kgml.kg.projection import Credit, Projection, Selection
from kgml.kg.projector import drafting, features, linking, restating, rolling, screening, words
from kgml.kg.projector.account import Account, counted, flag
from kgml.kg.projector.draft import Draft, Feature
from kgml.kg.source import Source


def project(source: Source, cube: str, selection: Selection, *, past_only: bool = False) -> Projection:
    """Project a cube. With `past_only`, and always in a panel, no feature comes from a later period."""
    structure, account = source.structure(cube), Account()
    if not structure.located and structure.area_dimension is None:
        raise DataError(
            f'"{structure.title}" has no area dimension and no coordinates, so it makes no graph. '
            "If a dimension does hold places, name it with --area; kgml pull gives the cube as a table."
        )
    with step("Projecting"):
        start = (drafting.from_records if structure.located else drafting.from_areas)(
            source, cube, selection, account
        )
        draft, target = start.draft, start.target
        past_only = draft.kind == "panel" or (
            bool(draft.periods) and (past_only or _rolls_into_panel(start, selection))
        )
        offered, spare = _offers(source, start, selection, past_only, account)
        indicator = start.column.indicator(draft.nodes["period"].iloc[0] if draft.kind == "areas" else None)
        targets = [target]
        if selection.per:
            target, indicator = screening.divide(
                target, indicator, [*offered, *spare], selection.per, account, selection.transform == "logged"
            )
            targets.append(target)
        if not target.notna().any():
            raise DataError(
                f'"{indicator.label}" has no value at any node. Check --measure, --missing and --per.'
            )
        used, carried = screening.screen(offered, draft, start.column, targets, selection, account)
        if start.roll_to:
            statistic, panel = (
                str(selection.statistic),
                draft.kind == "panel" or _rolls_into_panel(start, selection),
            )
            used, carried = (
                [feature for feature in used if feature.name != "time" or draft.kind != "records"],
                [],
            )
            draft, used, target = rolling.roll_up(
                draft, used, target, start.geography, start.roll_to, statistic, panel, account
            )
            indicator = _rolled(indicator, statistic, draft)
        screening.describe(used, draft, selection, past_only, account)
        rule = linking.choose_rule(draft, start.geography, selection)
        graph = linking.build_graph(draft, used, carried, rule, start.geography)
        linking.describe_edges(graph, account)
    notes = (
        *source.notes(),
        *_headlines(draft, target, indicator, start.roll_to or start.level),
        *account.notes,
    )
    tell(*notes)
    cubes = {s.iri: s for s in (structure, *(feature.structure for feature in used if feature.structure))}
    return Projection(
        graph,
        target.reindex(graph.index).rename(None),
        indicator,
        notes,
        tuple(Credit(s.iri, s.title, s.licence, s.publisher) for s in cubes.values()),
        tuple(source.origins()),
        account.tables,
        past_only,
    )


def _rolls_into_panel(start: drafting.Start, selection: Selection) -> bool:
    period = (selection.period or "").strip().casefold()
    return start.roll_to is not None and (period == "all" or ".." in period)


def _offers(
    source: Source, start: drafting.Start, selection: Selection, past_only: bool, account: Account
) -> tuple[list[Feature], list[Feature]]:
    """The features on offer, and the target cube's other slices where other cubes make them needless."""
    draft, structure, own = start.draft, start.draft.structure, []
    named = features.named_cubes(source, selection.features)
    asked = bool(selection.features) and (named is None or structure.iri in named)
    # The columns of a wide table are different things. A bare count beside a median is the same thing again.
    distinct = [
        m for m in structure.measures if m != start.column.measure and not words.is_generic(structure, m)
    ]
    joiner = features.Joiner(draft)
    alone = not any(joiner.match(column) for column in start.columns) and not named
    if draft.kind != "records" and (alone or asked or distinct or selection.per or selection.keep):
        own = features.cube_columns(source, structure.iri, draft, account, whole=asked)
        own = [column for column in own if not restating.is_target(column, start.column)]
    surfaces = features.sample_surfaces(source, draft)
    # What is rolled up takes the mean of its nodes' features, not a statistic of finer areas.
    joining = selection.model_copy(update={"statistic": None}) if start.roll_to else selection
    joined = features.join_columns(
        [*own, *start.columns],
        draft,
        start.geography,
        joining,
        account,
        past_only=past_only,
        surfaces=surfaces,
    )
    spare = [f for f in joined if f.indicator.cube == structure.iri and f.indicator.measure not in distinct]
    if alone or asked:
        spare = []
    elif draft.kind != "records" and (
        spare or start.column.varying or len(structure.measures) > len(distinct) + 1
    ):
        spare = [feature for feature in spare if feature.name not in selection.keep]
        title = words.short_title(structure)
        account.note(
            "left out", f"The other slices of {title}, the target's own cube.", flag("features", "*")
        )
    return [*draft.features, *surfaces, *(feature for feature in joined if feature not in spare)], spare


def _rolled(indicator: Indicator, statistic: str, draft: Draft) -> Indicator:
    period = (draft.nodes["period"].iloc[0] or None) if draft.kind == "areas" else None
    indicator = replace(indicator, label=f"{indicator.label} ({statistic})", period=period)
    return replace(indicator, unit=None, unit_label=None) if statistic == "count" else indicator


def _headlines(draft: Draft, target: pd.Series, indicator: Indicator, level: str) -> Sequence[Note]:
    texts = [period.text for period in draft.periods.values()]
    when = "" if not texts else f", {texts[0]}" if len(texts) == 1 else f", {texts[0]} to {texts[-1]}"
    unit = f", in {indicator.unit_label}" if indicator.unit_label else ""
    sites = f"{len(draft.sites):,} {level if level in ('areas', 'sites') else f'areas of {level}'}"
    nodes = {
        "areas": sites,
        "panel": f"{len(draft.nodes):,}: {sites} in {counted(len(texts), 'period')}",
        "records": f"{counted(len(draft.nodes), 'record')} at {sites}",
    }[draft.kind]
    known = "all" if target.notna().all() else f"{target.count():,}"
    return [
        Note("target", f"{indicator.label}{when}{unit}.", "--measure, --period, --where"),
        Note("nodes", f"{nodes}, {known} with a value.", "--level"),
    ]
