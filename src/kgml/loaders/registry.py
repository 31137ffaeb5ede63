"""The file loaders, in the order in which they are offered each file.

A loader is a module with two functions:

    claims(path: Path, reading: Reading) -> bool      quick, and by content
    load(paths: Sequence[Path], reading: Reading) -> Holdings      all the files that it claimed, together

It may have a third, which names the other files that it reads with one, so that the cache watches them:

    sidecars(path: Path, reading: Reading) -> Iterable[Path]

An entry's traits are the suffixes that it is offered, before any ".gz"; with none, it is offered any file.
"""

from kgml.base.registry import Entry, Registry

_TEXT = (".csv", ".tsv", ".tab", ".txt")
_BOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_LAYERS = (".shp", ".gpkg", ".geojson", ".json", ".fgb", ".gml", ".kml", ".zip")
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
        "vector": Entry("kgml.loaders.vector", "Layers of shapes", _LAYERS),
        "dem": Entry("kgml.loaders.dem", "Elevation rasters"),
    },
)
