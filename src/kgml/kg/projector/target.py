"""Which column is the target, and which of its values are not values."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from kgml.base.errors import DataError, UsageError, listed
from kgml.kg.cube import Structure
from kgml.kg.ids import among
from kgml.kg.projection import Selection
from kgml.kg.projector import words
from kgml.kg.projector.account import Account, choices, counted, flag, spelled
from kgml.kg.projector.columns import Column
from kgml.kg.slices import resolve_measure
from kgml.kg.vocabulary import UNIT


def choose_measure(structure: Structure, held: Sequence[str], selection: Selection, account: Account) -> str:
    """The measure asked for, the loader's, the only one, or the only one that is not a count."""
    if selection.measure is not None:
        return resolve_measure(structure, selection.measure)
    if structure.default_measure in held:
        return str(structure.default_measure)
    others = [measure for measure in held if not words.says(structure, measure, words.COUNTS)]
    if len(held) == 1 or len(others) == 1:
        return (others or held)[0]
    held = [measure for measure in structure.measures if measure in held]
    account.ask(f'"{structure.title}" has {len(held)} measures.', choices("measure", held, structure.labels))
    return held[0]


def choose_column(columns: Sequence[Column], account: Account) -> Column:
    """Of one measure's columns, the one with the total code of each open dimension."""
    structure = columns[0].structure
    for dimension in columns[0].codes:
        codes = sorted({column.codes[dimension] for column in columns} - {""})
        if len(codes) > 1:
            components = {*structure.dimensions, *structure.attributes}
            name = spelled(dimension, components, {**structure.labels, UNIT: "unit"})
            total = None if words.is_unit(dimension) else words.total_code(structure, codes)
            if total is None:
                problem = f'"{structure.title}" has {len(codes):,} values per area, because {name} is open.'
                account.ask(problem, choices("where", codes, structure.labels, f"{name}="))
            else:
                account.note(
                    "slice", f"{name} is {structure.label(total)}, the total.", f"--where {name}=CODE"
                )
            codes = [total or codes[0]]
        if codes:
            columns = [column for column in columns if column.codes[dimension] == codes[0]]
    return columns[0]


def name_conflicts(column: Column, name: str, areas: pd.Index, account: Account) -> None:
    conflicts = column.conflicts
    if len(conflicts) and len(conflicts := conflicts[among(conflicts["area"], areas)]):
        account.record("conflicts", conflicts.assign(indicator=name))
        cells = conflicts.groupby(["area", "period"])["value"].agg(" and ".join)
        shown = listed(
            (f"{column.structure.label(area)} ({values})" for (area, _), values in cells.items()), 3
        )
        account.note("conflicts", f"{name} has different values for the same area, read as missing: {shown}.")


def refuse_conflicts(column: Column) -> None:
    """Stop where most areas have several values: the cube has a dimension that it does not declare."""
    conflicts = column.conflicts
    if len(conflicts.drop_duplicates(["area", "period"])) > len(column.rows) / 2:
        area = conflicts["area"].iloc[0]
        values = listed(conflicts["value"][conflicts["area"] == area], 4)
        raise DataError(
            f'"{column.structure.title}" has several values for most areas, and no dimension tells them apart: '
            f"{column.structure.label(area)} has {values}. They are never averaged. If a column holds the area "
            "or the period, name it with --area or --time; if an attribute differs, fix it with --where."
        )


def sentinels(values: pd.Series) -> list[float]:
    """Zeros and codes such as -999 that lie far from all other values."""
    if values.dtype.kind != "f":
        return []
    distinct, counts = np.unique(values.dropna(), return_counts=True)
    found = []
    for side, times in ((distinct, counts), (distinct[::-1], counts[::-1])):
        inner = 0
        while inner < min(3, len(side)) and _may_be_code(side[inner], times[inner]):
            inner += 1
        for cut in range(inner, 0, -1):
            rest = side[cut : cut + 21]
            # The next few values say how far apart real ones lie at this end.
            if len(rest) >= 5 and abs(rest[0] - side[cut - 1]) > 12 * abs(np.diff(rest).mean()):
                found += side[:cut].tolist()
                break
    return found


def _may_be_code(value: float, times: int) -> bool:
    nines = re.fullmatch(r"-?(9{2,}[789]?|8{3,}|7{3,}|6{4,})(\.9+)?", f"{value:.15g}")
    return bool(nines) or (times > 1 and value in (0, -1, -2, -8, -9))


def without_sentinels(values: pd.Series, label: str, selection: Selection, account: Account) -> pd.Series:
    """Apply --missing, or ask for it."""
    given = [text for text in selection.missing if text.casefold() != "none"]
    if not selection.missing and (found := sentinels(values)):
        rest = values[~values.isin(found)]
        spikes = " and ".join(f"{counted((values == code).sum(), 'value')} of {code:.15g}" for code in found)
        options = {" ".join(flag("missing", f"{code:.15g}") for code in found): "they mean no value"}
        account.ask(
            f'"{label}" has {spikes}, far from the others ({rest.min():,.6g} to {rest.max():,.6g}).',
            {**options, "--missing none": "they are real"},
        )
        return values.mask(values.isin(found))
    if not given:
        return values
    codes: list = given
    if values.dtype.kind == "f":
        codes = pd.to_numeric(pd.Series(given), errors="coerce").tolist()
        if np.isnan(codes).any():
            raise UsageError(
                f'"{label}" holds numbers, so --missing takes a number or none, not {listed(given)}.'
            )
    blank = values.isin(codes)
    account.note(
        "missing", f"{counted(blank.sum(), 'value')} of {listed(given)} read as missing.", "--missing"
    )
    return values.mask(blank)


def with_zeros(
    values: pd.Series, absent: np.ndarray, column: Column, selection: Selection, account: Account
) -> pd.Series:
    """Apply --absent to the nodes that have no observation, or ask for it."""
    if not absent.any() or values.dtype.kind != "f":
        return values
    gaps = counted(absent.sum(), "gap")
    if selection.absent is None and column.may_omit_zeros(values):
        account.ask(
            f'"{column.label}" is a count with {gaps} and no zeros, so the gaps may be zeros.',
            {"--absent zero": "there are none there", "--absent missing": "the count is not known"},
        )
    elif selection.absent == "zero":
        account.note("absent", f"{gaps} in the target read as zero.", "--absent")
        return values.mask(absent, 0.0)
    return values
