"""Nodes that are located observations, such as sales."""

import numpy as np
import pandas as pd
import shapely

from kgml.base.errors import DataError, listed
from kgml.kg.cube import Cube, Structure
from kgml.kg.geography import Geography
from kgml.kg.indicator import Indicator
from kgml.kg.projector import levels, naming, words
from kgml.kg.projector.account import Account, counted
from kgml.kg.projector.areas import carried_name
from kgml.kg.projector.columns import NONE, Column, finite, readable
from kgml.kg.projector.draft import Draft, Feature, site_table, timeline
from kgml.kg.terms import folded
from kgml.kg.vocabulary import RECORD, SITE, UNIT

TIME = "time"


def record_table(cube: Cube) -> pd.DataFrame:
    """A row for each record, by id. The measures of one record may come as several observations."""
    structure = cube.structure
    columns = dict.fromkeys((*structure.dimensions, *structure.attributes, *structure.measures, SITE))
    table = cube.table[[term for term in columns if term in cube.table]].dropna(subset=[RECORD])
    table = table.set_index(pd.Index(table[RECORD].astype("str"), name=None)).drop(columns=RECORD)
    if table.index.has_duplicates:
        table = table.drop(columns=UNIT, errors="ignore")
        clash = table.groupby(level=0).nunique().gt(1).any(axis=1)
        if clash.any():
            raise DataError(
                f'"{structure.title}" has different values for the same record: {listed(clash.index[clash], 3)}. '
                "They are never averaged. Give each record an id of its own."
            )
        table = table.groupby(level=0).first()
    return table.rename_axis(None).sort_index()


def own_column(structure: Structure, table: pd.DataFrame, measure: str) -> Column:
    units = table[UNIT][table[measure].notna()].dropna().unique() if UNIT in table else []
    unit = structure.units.get(measure) or (units[0] if len(units) == 1 else NONE)
    return Column(structure, measure, {UNIT: unit}, (), pd.DataFrame(), np.arange(0))


def sites_of(table: pd.DataFrame, structure: Structure, geography: Geography) -> pd.Series:
    """Each record's site, if it has a shape. Sites at the very same point are one, under the first id."""
    term = SITE if SITE in table else structure.area_dimension
    if term is None:
        return pd.Series(index=table.index, dtype="str")
    given = table[term].astype("str")
    shapes = geography.places.geometry.reindex(given.dropna().unique()).sort_index()
    shapes = shapes[shapes.notna() & ~shapes.is_empty]
    first = shapes.index.to_series().groupby(list(shapely.bounds(shapes.to_numpy()).T)).transform("first")
    return first.reindex(given).set_axis(table.index).astype("str")


def describe_unplaced(
    table: pd.DataFrame, placed: pd.Series, structure: Structure, measure: str, account: Account
) -> None:
    """Count the records with no place, and compare their medians with those of the rest."""
    numbers = table[[m for m in structure.measures if m in table]].select_dtypes("float")
    names = [words.short(structure, term) for term in numbers]
    there, lost = numbers[placed].median(), numbers[~placed].median()
    account.record(
        "unplaced",
        pd.DataFrame({"measure": names, "median_placed": there.array, "median_unplaced": lost.array}),
    )
    shift = ((lost - there).abs() / numbers.std()).dropna().sort_values(ascending=False, kind="stable")
    shown = [term for term in dict.fromkeys([measure, *shift.index[shift > 0.1]]) if term in shift][:3]
    differences = "; ".join(
        f"{words.short(structure, t)} {_figure(lost[t])} against {_figure(there[t])}" for t in shown
    )
    text = f"{(~placed).sum():,} of {counted(len(table), 'record')} have no place."
    account.note("left out", f"{text} Their medians differ: {differences}." if shown else text, "--locations")


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:.4g}"


def _named_after(pairs: pd.DataFrame, sites: pd.DataFrame) -> pd.Series:
    """A site that has only its coordinates for a name takes the commonest name among its records."""
    counts = (
        pairs.astype("str").value_counts(sort=False).sort_index().sort_values(ascending=False, kind="stable")
    )
    names = counts.index.to_frame(index=False).drop_duplicates("site").set_index("site").iloc[:, 0]
    return names.reindex(sites.index).where(sites["name"] == sites["code"]).fillna(sites["name"])


def record_draft(table: pd.DataFrame, site: pd.Series, structure: Structure, geography: Geography) -> Draft:
    """The records as nodes. Their measures are features, and their attributes can group them."""
    dimension = structure.period_dimension
    period = table[dimension].astype("str").fillna(NONE) if dimension else pd.Series(NONE, table.index, "str")
    periods = timeline(list(period.unique()), structure)
    nodes, used = pd.DataFrame({"site": site, "period": period}), {TIME} if periods else set()

    features = []
    for measure in sorted(m for m in structure.measures if m in table):
        column, values = own_column(structure, table, measure), readable(finite(table[measure]), structure)
        name = naming.unused(words.short(structure, measure), used)
        features.append(Feature(name, column.indicator(), values, structure, column))
    if periods:
        time = period.map({code: span.middle for code, span in periods.items()}).astype(float)
        features.append(Feature(TIME, Indicator("Time", unit_label="years"), time))
    used = set(map(folded, nodes)) | used
    for term in sorted(table.columns.difference([*structure.measures, SITE, UNIT, str(dimension)])):
        nodes[naming.unused(carried_name(words.short(structure, term)), used)] = readable(
            finite(table[term]), structure
        )

    sites = site_table(pd.Index(site.unique()).sort_values(), geography, structure.labels)
    if "complex" in nodes:
        sites["name"] = _named_after(nodes[["site", "complex"]], sites)
    areas = geography.places.index[shapely.get_dimensions(geography.places.geometry.to_numpy()) == 2]
    level, pairs = levels.classify(
        areas.union(geography.parents["parent"].unique()), geography, structure.labels
    )
    parents = levels.parents_of(sites, level, pairs, geography)
    return Draft("records", structure, nodes, sites, parents, periods, tuple(features), structure.labels)
