"""The nodes and the target of a cube, with the columns that may become features."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from kgml.base.errors import DataError, UsageError, listed
from kgml.kg.geography import Geography
from kgml.kg.ids import among
from kgml.kg.projection import Selection
from kgml.kg.projector import areas, features, linking, records, rolling, target
from kgml.kg.projector.account import Account, counted, flag
from kgml.kg.projector.columns import Column
from kgml.kg.projector.draft import Draft
from kgml.kg.slices import read_slice
from kgml.kg.source import Source
from kgml.kg.terms import folded


@dataclass(frozen=True, eq=False)
class Start:
    draft: Draft
    target: pd.Series
    column: Column
    columns: list[Column]
    """Of the other cubes."""
    geography: Geography
    level: str
    """What the sites are called."""
    roll_to: str | None


def from_areas(source: Source, cube: str, selection: Selection, account: Account) -> Start:
    survey, column = areas.find_target(source, cube, selection, account)
    chosen, panel = areas.choose_level(survey, selection.level), len(survey.periods) > 1

    def outline(survey: areas.Survey, account: Account) -> tuple[Draft, str | None]:
        draft = areas.area_draft(survey, areas.members(survey, chosen, account), panel)
        if draft.sites.geometry.isna().any() and linking.uses_shapes(
            linking.choose_rule(draft, survey.geography, selection)
        ):
            draft = areas.area_draft(survey, _placed(draft, survey.observed, account), panel)
        if selection.level is None or areas.named_levels(survey, selection.level):
            return draft, None
        return draft, rolling.find_level(
            draft, selection.level, sorted(survey.level[survey.observed].unique())
        )

    def values(draft: Draft, roll_to: str | None, account: Account) -> pd.Series:
        found, absent = areas.values_at(column, draft.nodes)
        found = target.without_sentinels(found, column.label, selection, account)
        if roll_to and not selection.statistic:
            rolling.ask_statistic(roll_to, found, account)
        return target.with_zeros(found, absent.to_numpy(), column, selection, account)

    # Questions come before the other cubes are fetched.
    trial = Account(questions=account.questions)
    draft, roll_to = outline(survey, trial)
    found = values(draft, roll_to, trial)
    trial.settle()
    reading = Account()
    columns = features.read_columns(source, draft, selection, reading)
    geography, more = source.geography(), _more_areas(columns, draft, survey)
    if len(more) or len(geography.places) != len(survey.geography.places):
        survey = areas.survey_of(
            survey.cube, survey.observed, list(survey.periods), geography, selection, more
        )
        draft, roll_to = outline(survey, trial := Account())
        found = values(draft, roll_to, trial)
        trial.settle()
    account.absorb(trial, reading)
    target.name_conflicts(column, "The target", draft.sites.index, account)
    return Start(draft, found, column, columns, geography, " and ".join(chosen), roll_to)


def _more_areas(columns: list[Column], draft: Draft, survey: areas.Survey) -> pd.Index:
    """Where no geography lists the level's members, those that other cubes of the same areas have."""
    more = survey.observed[:0]
    if not survey.narrowed and not among(draft.sites.index, survey.geography.places.index).any():
        for observations in {column.structure.iri: column.observations for column in columns}.values():
            theirs = pd.Index(observations["area"].unique().astype("str"))
            if among(theirs, draft.sites.index).mean() >= 0.6:
                more = more.union(theirs.difference(survey.level.index))
    return more


def _placed(draft: Draft, observed: pd.Index, account: Account) -> pd.Index:
    """The areas that have a shape, or a parent whose other areas show roughly where they are."""
    sites, lost = draft.sites, np.isnan(linking.positions(draft)[:, 0])
    if len(rough := sites["name"][sites.geometry.isna() & ~lost]):
        text = (
            f"{counted(len(rough), 'area')} with no shape, put at the middle of a parent: {listed(rough, 6)}."
        )
        account.note("shapes", text, "--boundaries, --aliases")
    if len(names := sites["name"][lost]):
        account.leave_out_areas(list(names.index), list(names), "no shape")
        text = f"{counted(len(names), 'area')} with no shape: {listed(names, 6)}."
        account.note("left out", text, "--boundaries, --aliases, or --edges none to keep them")
    if among(sites.index[~lost], observed).sum() < 2:
        raise DataError(
            "Fewer than two of the target's areas have a shape. Add --boundaries, or give --edges none."
        )
    return sites.index[~lost]


def read_records(
    source: Source, cube: str, selection: Selection, account: Account, *, measure: str | None = None
) -> tuple[pd.DataFrame, pd.Series]:
    """The records that have a place, and their sites. With --edges none, a cube with no places will do."""
    read = read_slice(source, cube, period=selection.period, where=selection.where)
    structure, table = read.structure, records.record_table(read)
    site = records.sites_of(table, structure, source.geography())
    if site.isna().all():
        if folded(selection.edges or "") != "none" or table.empty:
            raise DataError(
                f'None of the {counted(len(table), "record")} of "{structure.title}" has a place. Give their '
                "coordinates with --locations FILE, or learn without places with --edges none."
            )
        return table, table.index.to_series()
    if site.hasnans:
        records.describe_unplaced(
            table, site.notna(), structure, measure or str(structure.default_measure), account
        )
    return table[site.notna()], site.dropna()


def from_records(source: Source, cube: str, selection: Selection, account: Account) -> Start:
    structure = source.structure(cube)
    measure = target.choose_measure(structure, structure.measures, selection, account)
    table, site = read_records(source, cube, selection, account, measure=measure)
    geography = source.geography()
    draft = records.record_draft(table, site, structure, geography)
    own = next((f for f in draft.features if f.indicator.measure == measure), None)
    if own is None or own.column is None:
        raise DataError(
            f'No record of "{structure.title}" has {structure.label(measure)}. Choose another --measure.'
        )
    values = target.without_sentinels(own.values, own.column.label, selection, account)
    if selection.level and not selection.statistic:
        rolling.ask_statistic(rolling.find_level(draft, selection.level), values, account)
    elif selection.statistic and not selection.level:
        if not (names := [*draft.parents, *draft.nodes.select_dtypes("category")]):
            raise UsageError("--statistic rolls records up to areas, and there are none. Add --boundaries.")
        account.ask("--statistic needs areas to roll up to.", {flag("level", name): "" for name in names})
    account.settle()
    columns = features.read_columns(source, draft, selection, account)
    if len((known := source.geography()).places) != len(geography.places):
        draft = records.record_draft(table, site, structure, known)
    draft = replace(draft, features=tuple(f for f in draft.features if f.indicator.measure != measure))
    roll_to = rolling.find_level(draft, selection.level) if selection.level else None
    return Start(draft, values, own.column, columns, known, "sites", roll_to)
