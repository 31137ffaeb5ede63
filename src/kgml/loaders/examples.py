"""Offline examples, written as RDF on first use from the data that libpysal ships."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

import geopandas as gpd
import pandas as pd

from kgml.base.errors import DataError, unknown
from kgml.kg.cube import Cube, Structure
from kgml.kg.geography import Geography
from kgml.kg.source import Origin
from kgml.kg.vocabulary import DEFAULT_BASE, REF_AREA, REF_PERIOD
from kgml.loaders.cache import cache_folder, cached, code_key
from kgml.loaders.files import origin

_BASE = f"{DEFAULT_BASE}example/"
_YEAR = "http://reference.data.gov.uk/id/year/"

# By column: the measure's name, label and unit.
_GEORGIA = {
    "PctBach": ("graduates", "Share with a bachelor's degree", "percent"),
    "TotPop90": ("population", "Population", "people"),
    "PctRural": ("rural", "Share living in rural areas", "percent"),
    "PctEld": ("elderly", "Share aged 65 or over", "percent"),
    "PctFB": ("foreign-born", "Share born abroad", "percent"),
    "PctPov": ("poverty", "Share below the poverty line", "percent"),
    "PctBlack": ("black", "Share who are Black", "percent"),
}
_INCOME = {"income": ("income", "Income per person", "US dollars")}

# The data has FIPS codes and no names. These are in the order of their codes.
_COUNTIES = """Appling Atkinson Bacon Baker Baldwin Banks Barrow Bartow Ben_Hill Berrien Bibb Bleckley Brantley
Brooks Bryan Bulloch Burke Butts Calhoun Camden Candler Carroll Catoosa Charlton Chatham Chattahoochee
Chattooga Cherokee Clarke Clay Clayton Clinch Cobb Coffee Colquitt Columbia Cook Coweta Crawford Crisp Dade
Dawson Decatur DeKalb Dodge Dooly Dougherty Douglas Early Echols Effingham Elbert Emanuel Evans Fannin Fayette
Floyd Forsyth Franklin Fulton Gilmer Glascock Glynn Gordon Grady Greene Gwinnett Habersham Hall Hancock
Haralson Harris Hart Heard Henry Houston Irwin Jackson Jasper Jeff_Davis Jefferson Jenkins Johnson Jones Lamar
Lanier Laurens Lee Liberty Lincoln Long Lowndes Lumpkin McDuffie McIntosh Macon Madison Marion Meriwether
Miller Mitchell Monroe Montgomery Morgan Murray Muscogee Newton Oconee Oglethorpe Paulding Peach Pickens
Pierce Pike Polk Pulaski Putnam Quitman Rabun Randolph Richmond Rockdale Schley Screven Seminole Spalding
Stephens Stewart Sumter Talbot Taliaferro Tattnall Taylor Telfair Terrell Thomas Tift Toombs Towns Treutlen
Troup Turner Twiggs Union Upson Walker Walton Ware Warren Washington Wayne Webster Wheeler White Whitfield
Wilcox Wilkes Wilkinson Worth"""


@dataclass(frozen=True)
class Example:
    iri: str
    title: str
    measures: Mapping[str, tuple[str, str, str]]
    """The first is the target."""
    read: Callable[[Path], tuple[pd.DataFrame, Geography]]
    """From libpysal's folder: columns area, year and those of `measures`, and the places."""
    defaults: Mapping[str, str] = field(default_factory=dict)


def _georgia(folder: Path) -> tuple[pd.DataFrame, Geography]:
    # UTM zone 16: with it, each county holds its own latitude and longitude.
    shapes = gpd.read_file(folder / "georgia" / "G_utm.shp").set_crs("EPSG:26916").sort_values("AreaKey")
    codes = shapes.AreaKey.astype("str")
    names = [name.replace("_", " ") for name in _COUNTIES.split()]
    shapes = shapes.assign(area=f"{_BASE}county/" + codes, year=1990, code=codes, name=names, level="county")
    return shapes, Geography.of(shapes.set_index("area"))


def _us_income(folder: Path) -> tuple[pd.DataFrame, Geography]:
    shapes = gpd.read_file(folder / "us_income" / "us48.shp").set_crs("EPSG:4269")
    shapes = shapes.set_index(f"{_BASE}state/" + shapes.STATE_ABBR)
    states = shapes.assign(code=shapes.STATE_FIPS, name=shapes.STATE_NAME, level="state")
    parent = f"{_BASE}division/" + shapes.SUB_REGION.str.lower().str.replace(" ", "-")
    divisions = pd.DataFrame({"name": shapes.SUB_REGION.array, "level": "division"}, index=parent.array)
    parents = pd.DataFrame({"place": shapes.index, "parent": parent.array})
    wide = pd.read_csv(folder / "us_income" / "usjoin.csv")
    wide["area"] = wide.pop("STATE_FIPS").map(pd.Series(shapes.index, index=shapes.STATE_FIPS.astype(int)))
    table = wide.drop(columns="Name").melt("area", var_name="year", value_name="income")
    return table, Geography.union([Geography.of(states, parents), Geography.of(divisions.drop_duplicates())])


EXAMPLES = {
    "georgia": Example(f"{_BASE}georgia", "Counties of Georgia, 1990 census", _GEORGIA, _georgia),
    "us-income": Example(
        f"{_BASE}us-income", "Income in 48 US states, 1929-2009", _INCOME, _us_income, {"period": "all"}
    ),
}


def _cube(example: Example, rows: pd.DataFrame) -> Cube:
    labels = {example.iri: example.title, REF_AREA: "Area", REF_PERIOD: "Year"}
    table = pd.DataFrame(
        {REF_AREA: rows["area"], REF_PERIOD: _YEAR + rows["year"].astype("str")}, dtype="category"
    )
    units = {}
    for column, (name, label, unit) in example.measures.items():
        measure = f"{_BASE}measure/{name}"
        table[measure], units[measure] = (
            rows[column].astype("float64"),
            f"{_BASE}unit/{unit.replace(' ', '-')}",
        )
        labels |= {measure: label, units[measure]: unit}
    measures = tuple(units)
    dimensions = (REF_AREA, REF_PERIOD)
    structure = Structure(
        example.iri, dimensions, measures, (), *dimensions, measures[0], labels, units=units
    )
    return Cube(structure, table.reset_index(drop=True))


def example_file(name: str) -> Path:
    """The N-Triples file of an example."""
    if name not in EXAMPLES:
        raise unknown("example", f"example:{name}", (f"example:{known}" for known in EXAMPLES))
    version = hashlib.sha256(str(code_key()).encode()).hexdigest()[:8]
    path = cache_folder() / "examples" / version / f"{name}.nt"

    def written() -> Origin:
        from kgml.kg.writer import write_rdf

        # Importing libpysal takes seconds, and its own loader may download.
        spec = find_spec("libpysal")
        if spec is None or spec.origin is None:
            raise DataError("The examples are made from the data of libpysal. Run: pip install libpysal")
        rows, geography = EXAMPLES[name].read(Path(spec.origin).parent / "examples")
        try:
            write_rdf(path, [_cube(EXAMPLES[name], rows)], geography)
        except OSError as error:
            raise DataError(
                f"{path} cannot be written: {error}. Set KGML_CACHE to another folder."
            ) from error
        return origin(path)

    kept = cached(Origin, ["example", str(path)], written)
    if not path.exists() or origin(path) != kept:
        cached(Origin, ["example", str(path)], written, refresh=True)
    return path
