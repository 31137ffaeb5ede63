"""`cubes`, `inspect` and `pull`: find a cube, look at it, and take its values."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from kgml.base.errors import DataError, UsageError
from kgml.base.progress import Note, tell
from kgml.base.spreadsheet import write_table
from kgml.kg import tidy
from kgml.kg.cube import Cube
from kgml.kg.geography import Geography
from kgml.kg.periods import parse_periods
from kgml.kg.projection import Selection
from kgml.kg.projector.levels import ancestors, classify
from kgml.kg.slices import read_slice
from kgml.kg.source import Source
from kgml.kg.terms import folded, local_name
from kgml.kg.vocabulary import SITE, UNIT
from kgml.loaders.reading import Reading
from kgml.loaders.sources import open_sources

_EXAMPLES = 4


def cubes(words: str = "", **options: Any) -> pd.DataFrame:
    """The cubes of `source` whose title or IRI has all the words. Columns name, title and iri."""
    source = open_sources(Reading.parse(options)).source
    wanted = folded(words).split()
    rows = [
        (local_name(iri), title, iri)
        for iri, title in sorted(source.titles().items())
        if all(word in folded(f"{title} {iri}") for word in wanted)
    ]
    tell(*source.notes())
    return pd.DataFrame(rows, columns=["name", "title", "iri"], dtype="str")


@dataclass(frozen=True)
class Component:
    role: str
    name: str
    """What --measure, --where, --area and --time take."""
    label: str
    count: int
    """Of distinct codes, or of a measure's values."""
    examples: str
    iri: str


@dataclass(frozen=True)
class Inspection:
    """What a cube holds. `observations`, `areas` and `periods` are counts."""

    iri: str
    title: str
    observations: int
    area_dimension: str | None
    areas: int
    period_dimension: str | None
    periods: int
    dimensions: tuple[str, ...]
    measures: tuple[str, ...]
    attributes: tuple[str, ...]
    levels: dict[str, int]
    """How many of the areas are at each level."""
    areas_with_geometry: int
    licence: str | None
    publisher: str | None
    components: tuple[Component, ...]
    notes: tuple[Note, ...]

    def summary(self) -> str:
        facts = {
            "Observations": f"{self.observations:,}",
            "Areas": f"{self.areas:,}, of which {self.areas_with_geometry:,} have a geometry",
            "Levels": ", ".join(f"{level} ({count:,})" for level, count in self.levels.items()),
            "Periods": f"{self.periods:,}",
            "Publisher": self.publisher,
            "Licence": self.licence,
        }
        lines = [f"{name:<14}{fact}" for name, fact in facts.items() if fact]
        return "\n".join([*dict.fromkeys([self.title, self.iri]), "", *lines])

    def to_frame(self) -> pd.DataFrame:
        """A row per component."""
        return pd.DataFrame(map(asdict, self.components), columns=list(Component.__annotations__))

    def __repr__(self) -> str:
        return f"{self.summary()}\n\n{self.to_frame().drop(columns='iri').to_string(index=False)}"


def _component(cube: Cube, term: str, role: str) -> Component:
    structure, column = cube.structure, cube.table[term].dropna()
    if column.dtype.kind == "f":
        units = cube.values(term)[UNIT].dropna().unique() if role == "measure" else []
        count, shown = len(column), f"{column.min():,.10g} to {column.max():,.10g}" if len(column) else ""
        shown += f" ({', '.join(sorted(map(structure.label, units))[:_EXAMPLES])})" if len(units) else ""
    elif role == "period" and (
        periods := [p.text for p in parse_periods(cube.codes(term), structure.labels).values()]
    ):
        count, shown = column.nunique(), " to ".join(dict.fromkeys([periods[0], periods[-1]]))
    else:
        codes = cube.codes(term)
        count = len(column) if role == "measure" else len(codes)
        shown = ", ".join([*map(structure.label, codes[:_EXAMPLES]), *["..."][: len(codes) > _EXAMPLES]])
    return Component(role, local_name(term), structure.label(term), count, shown, term)


def _read(cube: Any, options: dict[str, Any]) -> tuple[Source, Cube, pd.DataFrame, list[Note]]:
    """The source, the slice that the options name, its tidy table, and what there is to say of it."""
    asked = Selection.parse({name: options.pop(name, None) for name in ("measure", "period", "where")})
    opened = open_sources(Reading.parse({**options, "cube": cube}))
    read = read_slice(
        opened.source, opened.target(), measure=asked.measure, period=asked.period, where=asked.where
    )
    table = tidy.tidy(read)
    clashing = tidy.conflicts(table)
    return opened.source, read, table, [tidy.conflict_note(clashing, read.structure)] if len(clashing) else []


def inspect(cube: Any = None, **options: Any) -> Inspection:
    """The size, components, levels and licence of a cube, or of the slice that `measure`, `period` and `where` name."""
    source, read, _, notes = _read(cube, options)
    structure, geography = read.structure, source.geography()
    areas = pd.Index(read.codes(structure.area_dimension), dtype="str")
    levels = classify(areas, geography, structure.labels)[0].value_counts().to_dict() if len(areas) else {}
    named = {structure.area_dimension: "area", structure.period_dimension: "period"}
    roles = {d: named.get(d, "dimension") for d in structure.dimensions}
    roles |= dict.fromkeys(structure.measures, "measure") | dict.fromkeys(structure.attributes, "attribute")
    tell(*(notes := [*source.notes(), *notes]))
    return Inspection(
        iri=structure.iri,
        title=structure.title,
        observations=len(read.table),
        area_dimension=structure.area_dimension,
        areas=len(areas),
        period_dimension=structure.period_dimension,
        periods=len(read.codes(structure.period_dimension)),
        dimensions=structure.dimensions,
        measures=structure.measures,
        attributes=structure.attributes,
        levels=levels,
        areas_with_geometry=int(geography.places.geometry.reindex(areas).notna().sum()),
        licence=structure.licence,
        publisher=structure.publisher,
        components=tuple(_component(read, term, role) for term, role in roles.items() if term in read.table),
        notes=tuple(notes),
    )


def _places_of(cube: Cube, geography: Geography) -> Geography:
    """The cube's areas and sites, the other members of their levels, and all that contains those."""
    places = geography.places
    used = places.index.isin(
        [*cube.codes(cube.structure.area_dimension), *cube.codes(SITE if SITE in cube.table else None)]
    )
    ids = places.index[used | places["level"].isin(places["level"][used].dropna())]
    ids = ids.union(ancestors(ids, geography.parents)["parent"].unique())
    parents, neighbours = (
        pairs[pairs["place"].isin(ids)] for pairs in (geography.parents, geography.neighbours)
    )
    return Geography.of(places[places.index.isin(ids)], parents, neighbours)


def pull(
    cube: Any = None, *, output: str | Path | None = None, labels: bool = False, **options: Any
) -> pd.DataFrame:
    """A cube, or the slice that `measure`, `period` and `where` name, with a row per value.

    The columns are area, period, the other dimensions, measure, unit, value and the attributes. They hold
    IRIs, or with `labels` names. `output` is a .csv or .parquet file, or an RDF file, which gets the areas too.
    """
    path = None if output is None else Path(output).expanduser()
    as_rdf = path is not None and path.suffix.lower() not in (".csv", ".parquet")
    if path is not None and as_rdf:
        from kgml.kg.writer import rdf_suffix, write_rdf

        try:
            rdf_suffix(path)
        except UsageError as error:
            raise UsageError(f"{error} For a table, end it in .csv or .parquet.") from None
    source, read, table, notes = _read(cube, options)
    if read.table.empty:
        raise DataError(
            f'"{read.structure.title}" has no observations in that slice. `kgml inspect` lists its codes.'
        )
    if path is not None and str(path.resolve()) in {origin.location for origin in source.origins()}:
        raise UsageError(f"{path} is one of the sources. Write to another file.")
    table = tidy.labelled(table, read.structure) if labels else table
    if path is not None and as_rdf:
        write_rdf(path, [read.in_order()], _places_of(read, source.geography()))
    elif path is not None:
        write_table(table, path)
    tell(*source.notes(), *notes)
    return table
