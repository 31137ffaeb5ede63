"""The file loaders, in the order in which they are offered each file.

A loader is a module with two functions:

    claims(path: Path, reading: Reading) -> bool      quick, and by content
    load(paths: Sequence[Path], reading: Reading) -> Holdings      all the files that it claimed, together

An entry's traits are the suffixes that it is offered, after any ".gz"; with none, it is offered every file.
"""

from kgml.base.registry import Entry, Registry

_TEXT = (".csv", ".tsv", ".txt")
_BOOKS = (".xlsx", ".xls", ".ods")
_RDF = (".nt", ".nq", ".ttl", ".n3", ".trig", ".rdf", ".owl", ".xml", ".jsonld", ".json")

LOADERS = Registry(
    "loader",
    {
        "molit": Entry("kgml.loaders.korea.molit", "MOLIT apartment sales", (*_TEXT, *_BOOKS, ".xml")),
        "grid": Entry("kgml.loaders.korea.grid", "SGIS and NGII grids", (*_TEXT, ".shp")),
        "json-stat": Entry("kgml.loaders.jsonstat", "JSON-stat 1 and 2", (".json", ".jsonstat")),
        "csvw": Entry("kgml.loaders.csvw", "CSV on the Web", (".csv", ".json")),
        "rdf": Entry("kgml.loaders.rdf.files", "RDF Data Cubes, cube.link and GeoSPARQL", _RDF),
        "scotland": Entry("kgml.loaders.scotland", "Scottish portal downloads", (*_TEXT, *_BOOKS)),
        "sdmx-csv": Entry("kgml.loaders.sdmx", "SDMX-CSV", _TEXT),
        "table": Entry("kgml.loaders.tables.files", "Long and wide tables", (*_TEXT, *_BOOKS, ".parquet")),
        "vector": Entry("kgml.loaders.vector", "Layers of shapes", (".shp", ".gpkg", ".geojson", ".json")),
        "dem": Entry("kgml.loaders.dem", "Elevation rasters"),
    },
)
