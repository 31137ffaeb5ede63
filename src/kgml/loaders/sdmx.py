"""SDMX-CSV 1 and 2, with codes, labels or both."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from kgml.base.errors import DataError
from kgml.kg.cube import Cube, Structure
from kgml.kg.source import Holdings
from kgml.kg.vocabulary import STATUS, UNIT
from kgml.loaders.merge import merge_holdings
from kgml.loaders.multipliers import is_multiplier, multiplied, multiplier_note, power_of
from kgml.loaders.reading import Reading
from kgml.loaders.tables.areal import require_codes
from kgml.loaders.tables.columns import Column, cube_iri
from kgml.loaders.tables.long import labelled, named_places, with_roles
from kgml.loaders.tables.read import Sheet, Table, head, key, read_sheets

_VALUE, _TIME = "OBS_VALUE", "TIME_PERIOD"
_ENVELOPE = {
    "dataflow",
    "structure",
    "structureid",
    "structurename",
    "action",
    "lastupdate",
    "serieskey",
    "obskey",
}
_LABELLED = re.compile(r"(?!\d{4}-\S+T\d\d:)[\w@$.-]+: ?\S")
_ATTRIBUTE = re.compile(r"(?i)obs_.*|.*_status|unit_mult(iplier)?|decimals|comment.*|time_format|base_per")


def _id(header: str) -> str:
    return header.partition(": ")[0].partition("[")[0].strip()


def _header(sheet: Sheet) -> int | None:
    for line, row in sheet.top.items():
        names = {key(_id(cell)) for cell in row}
        if key(_VALUE) in names and names & {"dataflow", "structureid"}:
            return line
    return None


def claims(path: Path, reading: Reading) -> bool:
    return any(map(_header, head(path, reading.encoding)))


def _components(table: Table) -> Iterator[tuple[str, str, str | None]]:
    """Each component's id, its column and the column of its labels, which follows it in SDMX-CSV 2."""
    columns = [column for column in table.cells if key(_id(column)) not in _ENVELOPE]
    if table.find("STRUCTURE_NAME") and len(columns) % 2 == 0:
        yield from ((_id(code), code, label) for code, label in zip(columns[::2], columns[1::2], strict=True))
    else:
        yield from ((_id(column), column, None) for column in columns)


def _coded(table: Table, column: str, label: str | None, labels: dict[str, str]) -> pd.Series:
    """The codes of a column. The labels in its cells, as in "AT:Austria", or beside it go into `labels`."""
    codes = Column(table, column).codes
    text = codes.cat.categories
    if label:
        labels |= table.text(label).groupby(codes, observed=True).first().dropna().to_dict()
    elif (both := list(filter(_LABELLED.match, text))) and 2 * len(both) >= len(text):
        parts = {cell: cell.partition(":") for cell in both}
        labels |= {code: name.strip() for code, _, name in parts.values()}
        codes = codes.map({cell: parts.get(cell, [cell])[0] for cell in text}).astype("category")
    return codes


def _cube(table: Table, flow: str, reading: Reading) -> Holdings:
    name, _, title = flow.partition(": ")
    iri = cube_iri(name.rpartition(":")[2].partition("(")[0])
    titles = table.text(named).dropna() if (named := table.find("STRUCTURE_NAME")) else []
    labels = {iri: title or next(iter(titles), name)}
    data, dimensions = {}, []
    code_labels: dict[str, dict[str, str]] = {}
    components = list(_components(table))
    ids = [key(component[0]) for component in components]
    # Attributes follow the value, unless the columns were put in another order.
    ordered = key(_TIME) not in ids[ids.index(key(_VALUE)) :]
    for term, column, label in components:
        labels[term] = label or column.partition(": ")[2] or term
        if key(term) == key(_VALUE):
            data[_VALUE] = table.numbers(column)
            continue
        data[term] = _coded(table, column, label, code_labels.setdefault(term, {}))
        if not (ordered and _VALUE in data) and not _ATTRIBUTE.fullmatch(term) and data[term].notna().any():
            dimensions.append(term)
    require_codes(table, {term: data[term] for term in dimensions})
    attributes = {term: data.pop(term) for term in list(data) if term not in (*dimensions, _VALUE)}
    every = {key(term): values for term, values in (data | attributes).items()}
    notes = list(table.notes)
    for term in list(filter(is_multiplier, attributes)):
        codes = attributes.pop(term).cat
        powers = np.array([*(power_of(code, table.source) for code in codes.categories), 0])[codes.codes]
        data[_VALUE] = pd.Series(multiplied(data[_VALUE].to_numpy(), powers), data[_VALUE].index)
        notes += [multiplier_note(labels[iri])] if powers.any() else []
    for term, names in ((UNIT, ("unitmeasure", "unit")), (STATUS, ("obsstatus", "obsflag"))):
        if found := next((name for name in names if name in every), None):
            attributes = {t: v for t, v in attributes.items() if key(t) != found} | {term: every[found]}
    structure = Structure(iri, tuple(dimensions), (_VALUE,), tuple(attributes), labels=labels)
    cube = labelled(Cube(structure, pd.DataFrame(data | attributes).reset_index(drop=True)), code_labels)
    spatial = [term for term in dimensions if key(term) in ("refarea", "geo")]
    cube = with_roles(cube, reading, spatial, [term for term in dimensions if key(term) == key(_TIME)])
    area = cube.structure.area_dimension
    return Holdings((cube,), named_places(cube.codes(area), code_labels.get(area or "", {})), tuple(notes))


def load(paths: Sequence[Path], reading: Reading) -> Holdings:
    parts = []
    for path in paths:
        sheet = read_sheets(path, reading.encoding)[0]
        table = sheet.table(_header(sheet))
        flows = next(c for c in table.cells if key(_id(c)) in ("dataflow", "structureid"))
        if table.cells.empty:
            raise DataError(f"{path} has no observations below its header. Download it again.")
        require_codes(table, {flows: table.cells[flows]})
        if (action := table.find("ACTION")) and (table.cells[action] == "D").any():
            raise table.refusal(
                action, "D", "deletes earlier data. Download the whole dataset, not its changes."
            )
        for flow, cells in table.cells.groupby(flows):
            parts.append(_cube(replace(table, cells=cells), flow, reading))
    return merge_holdings(parts)
