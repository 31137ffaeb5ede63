"""A cube as a plain long table, and the places where its observations contradict each other."""

from collections.abc import Iterable
from itertools import islice

import pandas as pd
from pandas.api.types import union_categoricals

from kgml.base.errors import listed
from kgml.base.progress import Note
from kgml.kg.cube import Cube, Structure
from kgml.kg.terms import local_name
from kgml.kg.vocabulary import UNIT

_FIXED = ("area", "period", "measure", "unit", "value", "class")


def _headers(terms: Iterable[str]) -> dict[str, str]:
    """Each component's last segment. Where that is taken, its whole term."""
    headers: dict[str, str] = {}
    for term in terms:
        options = (local_name(term), term, f"{term}_2")
        headers[term] = next(name for name in options if name not in (*_FIXED, *headers.values()))
    return headers


def _stacked(columns: list[pd.Series]) -> pd.Series:
    if all(column.dtype.kind == "f" for column in columns):
        return pd.concat(columns, ignore_index=True)
    coded = [pd.Categorical(column) for column in columns]
    coded = [codes.rename_categories(codes.categories.astype("str")) for codes in coded]
    return pd.Series(union_categoricals(coded, sort_categories=True))


def tidy(cube: Cube) -> pd.DataFrame:
    """A row per value, sorted: area, period, the other dimensions, measure, unit, value, then the attributes.

    Where some measures are numbers and others classes, the classes have a column of their own, "class".
    """
    structure = cube.structure
    others = [d for d in structure.other_dimensions if d != UNIT]
    attributes = [a for a in structure.attributes if a != UNIT and a in cube.table]
    headers = _headers([*others, *attributes])
    measures = [m for m in structure.measures if m in cube.table]
    numeric = {m for m in measures if cube.table[m].dtype.kind == "f"}
    mixed = 0 < len(numeric) < len(measures)
    parts = []
    for measure in measures:
        rows = cube.values(measure).dropna(subset=measure)
        none = pd.Series(pd.Categorical.from_codes([-1], []).repeat(len(rows)), rows.index)
        value = {"value": rows[measure]}
        if mixed:
            empty = pd.Series(float("nan"), rows.index)
            value = (
                value | {"class": none} if measure in numeric else {"value": empty, "class": rows[measure]}
            )
        parts.append(
            {
                "area": rows.get(structure.area_dimension, none),
                "period": rows.get(structure.period_dimension, none),
                **{headers[d]: rows[d] for d in others},
                "measure": pd.Series(pd.Categorical([measure]).repeat(len(rows))),
                "unit": rows[UNIT],
                **value,
                **{headers[a]: rows[a] for a in attributes},
            }
        )
    if not parts:
        return pd.DataFrame(columns=list(_FIXED[:5]))
    table = pd.DataFrame({name: _stacked([part[name] for part in parts]) for name in parts[0]})
    keys = list(table.columns[: table.columns.get_loc("value")])
    return table.sort_values([*keys, "value"] if table.duplicated(keys).any() else keys, ignore_index=True)


def conflicts(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of a tidy table that give different values for one cell."""
    keys = list(table.columns[: table.columns.get_loc("value")])
    values = [column for column in ("value", "class") if column in table]
    repeated = table[table.duplicated(keys, keep=False)].drop_duplicates(keys + values)
    return repeated.loc[repeated.duplicated(keys, keep=False), keys + values]


def conflict_note(clashing: pd.DataFrame, structure: Structure) -> Note:
    keys = list(clashing.columns[: clashing.columns.get_loc("value")])
    cells = clashing.groupby(keys, observed=True, dropna=False, sort=True)
    shown = []
    for key, rows in islice(cells, 3):
        codes = ", ".join(structure.label(code) for code in key if isinstance(code, str))
        held = rows["class" if rows["value"].isna().all() else "value"]
        shown.append(f"{codes} ({listed(held, 4)})")
    return Note(
        "conflicts",
        f"{cells.ngroups:,} cells have more than one value, and each value is kept: {'; '.join(shown)}.",
    )


def labelled(table: pd.DataFrame, structure: Structure) -> pd.DataFrame:
    """A tidy table with labels for terms. Names repeat, so the area keeps its term and gains "area_name"."""

    def named(column: pd.Series) -> pd.Series:
        return column.map(structure.label, na_action="ignore").astype("category")

    coded = [name for name in table.columns[1:] if table[name].dtype == "category"]
    result = table.assign(**{name: named(table[name]) for name in coded})
    result.insert(1, "area_name", named(table["area"]), allow_duplicates=True)
    return result
