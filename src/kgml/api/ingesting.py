"""`ingest`: any sources as RDF Data Cubes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from kgml.base.errors import DataError, UsageError
from kgml.base.files import writing_file
from kgml.base.progress import Note, tell
from kgml.base.settings import several
from kgml.base.spreadsheet import spreadsheet_csv
from kgml.kg.cube import Cube, Structure
from kgml.kg.geography import Geography
from kgml.kg.source import Surface
from kgml.kg.terms import local_name
from kgml.kg.vocabulary import REF_AREA, SITE
from kgml.kg.writer import rdf_suffix, write_rdf
from kgml.loaders.files import claim, visible_files
from kgml.loaders.korea.molit import SALES, unplaced
from kgml.loaders.reading import Reading
from kgml.loaders.sources import open_sources
from kgml.loaders.unpack import stem_of


@dataclass(frozen=True, eq=False)
class Ingested:
    """What was written."""

    output: Path
    cubes: pd.DataFrame
    """Columns iri, title, observations and measures."""
    places: int
    unmatched: Path | None
    """The file of addresses that have no coordinates, if any have none."""
    notes: tuple[Note, ...]

    def __repr__(self) -> str:
        return f"{self.output}, with {self.places:,} places\n{self.cubes.to_string(index=False)}"

    def _repr_html_(self) -> str:
        return self.cubes.to_html(index=False)


def surface_cube(surface: Surface, geography: Geography, sites: pd.Index) -> Cube:
    """A surface's values at each place that has any. A site that has none says so, and takes no area's."""
    values = surface.sample(geography.places.geometry.dropna())
    values = values[values.notna().any(axis=1) | values.index.isin(sites)]
    indicators = surface.indicators
    measures = {name: indicator.measure or name for name, indicator in indicators.items()}
    iri = next(iter(indicators.values())).cube or "-".join(measures)
    units = {measures[name]: i.unit for name, i in indicators.items() if i.unit}
    labels = {measures[name]: i.label for name, i in indicators.items()} | {iri: local_name(iri)}
    labels |= {i.unit: i.unit_label for i in indicators.values() if i.unit and i.unit_label}
    structure = Structure(
        iri, (REF_AREA,), tuple(measures.values()), (), REF_AREA, labels=labels, units=units
    )
    table = values.rename(columns=measures).rename_axis(REF_AREA).reset_index()
    return Cube(structure, table.astype({REF_AREA: "category"}))


def _sampled(surfaces: Sequence[Surface], cubes: Sequence[Cube], geography: Geography) -> Iterator[Cube]:
    sites = pd.Index([site for cube in cubes if SITE in cube.table for site in cube.codes(SITE)])
    for surface in surfaces:
        cube = surface_cube(surface, geography, sites)
        if cube.table[list(cube.structure.measures)].isna().all(axis=None):
            raise DataError(
                f"None of the places in the sources has a value of {' or '.join(surface.indicators)}. Give "
                "located sales, a grid or --boundaries for the same region, and check --crs."
            )
        yield cube


def _write_unmatched(cubes: Sequence[Cube], output: Path) -> Path | None:
    addresses = [unplaced(cube) for cube in cubes if cube.structure.iri == SALES.iri]
    if not addresses or addresses[0].empty:
        return None
    path = output.with_name(f"{stem_of(output)}-unmatched.csv")
    # An earlier list may have been filled in since, so it is never replaced.
    content, copy = spreadsheet_csv(addresses[0]).encode("utf-8-sig"), 1
    while path.exists() and path.read_bytes() != content:
        copy += 1
        path = output.with_name(f"{stem_of(output)}-unmatched-{copy}.csv")
    with writing_file(path) as partial:
        partial.write_bytes(content)
    return path


def _without(output: Path, item: Any, reading: Reading) -> list[Any]:
    """A source, less the output: what an earlier call left in a folder is out of date."""
    if not isinstance(item, str):
        return [item]
    path, target = Path(item).expanduser(), output.resolve()
    if path.resolve() == target:
        raise UsageError(f"{output} is one of the files to read. Give -o another name.")
    if not (target.exists() and target.is_relative_to(path.resolve())):
        return [item]
    return [
        file
        for file in visible_files(path, reading)
        if file.resolve() != target and claim(file, reading).loader
    ]


def ingest(*files: Any, output: Path | str, **options: Any) -> Ingested:
    """Write every cube and place of the files, folders or DataFrames to one RDF file.

    DEMs and `near` become cubes of their own, over the sites, cells and areas that have geometry. The
    addresses of sales with no coordinates are listed beside the output, in NAME-unmatched.csv.
    """
    output = Path(output).expanduser()
    rdf_suffix(output)
    sources = [item for given in (*files, options.pop("source", None) or []) for item in several(given)]
    if not sources:
        raise UsageError("Name the files to ingest, as in: kgml ingest sales.csv -o sales.ttl")
    reading = Reading.parse(options)
    sources = [found for item in sources for found in _without(output, item, reading)]
    source = open_sources(Reading.parse(options | {"source": sources})).source
    cubes = [source.read(iri).in_order() for iri in sorted(source.titles())]
    geography = source.geography()
    notes = list(source.notes())
    tell(*notes)
    # A surface takes the place of the cube that it gave when one of the sources was written.
    sampled = list(_sampled(source.surfaces(), cubes, geography))
    cubes = list({cube.structure.iri: cube for cube in (*cubes, *sampled)}.values())
    if not cubes and geography.places.empty:
        raise DataError("The sources hold no observations and no places.")
    write_rdf(output, cubes, geography)
    if unmatched := _write_unmatched(cubes, output):
        notes.append(
            Note("unmatched", f"Fill in 경도 and 위도 in {unmatched}, and give it too", "--locations FILE")
        )
        tell(notes[-1])
    rows = [
        (s.iri, s.title, len(cube.table), ", ".join(map(local_name, s.measures)))
        for cube in cubes
        for s in [cube.structure]
    ]
    table = pd.DataFrame(rows, columns=["iri", "title", "observations", "measures"])
    return Ingested(output, table, len(geography.places), unmatched, tuple(notes))
