"""Graphs and tables of places as files, in the format of the suffix."""

import io
from collections.abc import Iterator, Mapping
from functools import reduce
from operator import add
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from kgml.base import spreadsheet
from kgml.base.errors import DataError, UsageError, listed
from kgml.base.files import writing_file
from kgml.kg import convert
from kgml.kg.cube import Cube, Structure
from kgml.kg.geography import WGS84, Geography
from kgml.kg.graph import GeoGraph
from kgml.kg.ids import among
from kgml.kg.projection import Projection
from kgml.kg.terms import local_name
from kgml.kg.vocabulary import (
    DEFAULT_BASE,
    DISTANCE,
    FOCAL,
    LINK,
    LINK_KIND,
    LINKED,
    NEIGHBOUR,
    PROV,
    RECORD,
    REF_AREA,
    REF_PERIOD,
    SITE,
    TYPE,
    WEIGHT,
    XSD,
)
from kgml.kg.writer import SUFFIXES, Block, Column, Names, describe, iris, numbers, texts, write_rdf
from kgml.kg.writer.names import keyed, point_keys

SHAPE_SUFFIXES = (".gpkg", ".geojson", ".geoparquet", ".parquet")
TABLE_SUFFIXES = (".csv", *SHAPE_SUFFIXES)
GRAPH_SUFFIXES = (".graphml", *SHAPE_SUFFIXES, *SUFFIXES)


def suffix_among(path: Path, known: tuple[str, ...]) -> str:
    """The path's format, or an error. Call it to refuse a name before long work."""
    name = path.name.lower()
    inner = Path(name.removesuffix(".gz")).suffix
    suffix = inner if inner in SUFFIXES else Path(name).suffix
    if suffix not in known:
        raise UsageError(f"{path} does not name a format to write. End it in one of: {listed(known, 20)}.")
    return suffix


def write_frame(
    frame: gpd.GeoDataFrame, path: Path, layers: Mapping[str, gpd.GeoDataFrame] | None = None
) -> None:
    """Write the columns as GeoPackage, GeoJSON or GeoParquet. A GeoPackage takes further `layers`."""
    suffix = suffix_among(path, SHAPE_SUFFIXES)
    with writing_file(path) as partial:
        if suffix.endswith("parquet"):
            frame.to_parquet(partial, index=False)
            return
        for name, layer in {"nodes": frame, **((layers or {}) if suffix == ".gpkg" else {})}.items():
            # Column names there ignore case, and two are the format's own.
            shapes, table = layer.geometry, pd.DataFrame(layer.drop(columns=layer.geometry.name))
            table = table.astype(dict.fromkeys(table.select_dtypes("category"), "str"))
            table.columns = convert.distinct(list(table), ["fid", "geom", "geometry"])
            if fault := _write_layer(gpd.GeoDataFrame(table, geometry=shapes), partial, name):
                raise DataError(f"{path} could not be written: {fault}. Is the disk full?")


def _write_layer(layer: gpd.GeoDataFrame, path: Path, name: str) -> str | None:
    """Say what went wrong, if anything did. GDAL writes the end of a file as it closes, and hides a fault there."""
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError

    if path.suffix.lower() != ".gpkg":
        layer.to_file(text := io.BytesIO(), driver="GeoJSON", layer=name, index=False)
        path.write_bytes(text.getbuffer())
        return None
    try:
        layer.to_file(path, layer=name, index=False)
        found = pyogrio.read_info(path, layer=name)
    except (DataLayerError, DataSourceError) as error:
        return str(error)[-120:]
    whole = found["features"] == len(layer) and found["capabilities"]["fast_spatial_filter"]
    return None if whole else "its end is missing"


def write_table(table: pd.DataFrame, graph: GeoGraph, path: Path) -> None:
    """Write a table with a "site" column. Formats for shapes get each site's; .parquet is plain."""
    suffix = suffix_among(path, TABLE_SUFFIXES)
    if suffix in (".csv", ".parquet"):
        spreadsheet.write_table(table, path)
    else:
        shapes = graph.sites.geometry.reindex(table["site"]).to_numpy()
        write_frame(gpd.GeoDataFrame(table, geometry=shapes, crs=WGS84), path)


def write_graph(projection: Projection, path: Path, base: str = DEFAULT_BASE) -> None:
    """Write nodes, target, features and edges. GeoParquet lists each node's neighbours; GeoJSON has none."""
    suffix, graph = suffix_among(path, GRAPH_SUFFIXES), projection.graph
    if suffix in SUFFIXES:
        names = Names(base)
        cube, extra = _as_cube(projection, names), [*_provenance(projection, names), *_links(graph, names)]
        write_rdf(path, [cube], as_geography(graph, _touching(graph)), extra=extra, base=base)
    elif suffix == ".graphml":
        with writing_file(path) as partial, partial.open("w", encoding="utf-8") as file:
            file.writelines(_graphml(*convert.flat_tables(graph, projection.target)))
    else:
        nodes = convert.to_geopandas(graph, projection.target)
        node, neighbours = convert.distinct(["node", "neighbours"], list(nodes))
        if suffix.endswith("parquet"):
            weights, ids = graph.site_topology.weights, graph.site_topology.ids.to_numpy(object)
            lists = pd.Series(np.split(ids[weights.indices], weights.indptr[1:-1]))
            nodes[neighbours] = lists.to_numpy()[graph.site_topology.vertex]
        layers = {"edges": convert.edge_lines(graph)} if suffix == ".gpkg" else None
        write_frame(nodes.reset_index(names=node), path, layers)


def _escaped(values: pd.Series) -> pd.Series:
    text = values.astype("str").str.replace(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", "\ufffd", regex=True)
    for character in '&<>"\t\n\r':
        text = text.str.replace(character, f"&#{ord(character)};")
    return text


def _graphml(nodes: pd.DataFrame, edges: pd.DataFrame) -> Iterator[str]:
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
    parts = {
        "node": (nodes, {"id": nodes.index.to_series()}),
        "edge": (
            edges[["distance", "weight", "kind"]],
            {"source": edges["neighbour"], "target": edges["focal"]},
        ),
    }
    for tag, (table, _) in parts.items():
        for n, (name, dtype) in enumerate(
            zip(_escaped(table.columns.to_series()), table.dtypes, strict=True)
        ):
            kind = {"f": "double", "b": "boolean"}.get(dtype.kind, "string")
            yield f'<key id="{tag[0]}{n}" for="{tag}" attr.name="{name}" attr.type="{kind}"/>\n'
    yield '<graph edgedefault="directed">\n'
    for tag, (table, ends) in parts.items():
        for start in range(0, len(table), 20_000):
            rows = slice(start, start + 20_000)
            attributes = (f' {key}="' + _escaped(ids.iloc[rows]) + '"' for key, ids in ends.items())
            cells = [f"<{tag}" + reduce(add, attributes) + ">"]
            for n, (_, values) in enumerate(table.iloc[rows].items()):
                text = values.astype("str").str.lower() if values.dtype.kind in "fb" else _escaped(values)
                cells.append((f'<data key="{tag[0]}{n}">' + text + "</data>").fillna(""))
            yield "".join(np.column_stack([*cells, np.full(len(cells[0]), f"</{tag}>\n")]).ravel())
    yield "</graph>\n</graphml>\n"


def _measures(projection: Projection, names: Names) -> dict[str, str]:
    """The IRI of each feature, then of the target."""
    columns = convert.distinct([*projection.graph.features, "target"])
    scope = f"component/{local_name(_cube_iri(projection, names))}"
    return {name: names.term(name.replace("://", " "), scope) for name in columns}


def _cube_iri(projection: Projection, names: Names) -> str:
    return names.term(f"{local_name(projection.indicator.cube or 'areas')}-graph", "cube")


def _as_cube(projection: Projection, names: Names) -> Cube:
    """One observation for each node, with a measure for the target and for each feature."""
    graph, measures = projection.graph, _measures(projection, names)
    *features, target = measures
    located = graph.kind == "records"
    keys = (
        {RECORD: graph.index.to_series(), SITE: graph.nodes["site"]}
        if located
        else {REF_AREA: graph.nodes["site"]}
    )
    if (dated := graph.nodes["period"] != "").any():
        keys[REF_PERIOD] = graph.nodes["period"].where(dated)
        # Read back, the dates give the time again.
        features = [name for name in features if not (located and name == "time")]
    values = {**{name: graph.features[name] for name in features}, target: projection.target}
    indicators = {**graph.indicators, target: projection.indicator}
    indicators = {measures[name]: indicators[name] for name in values if name in indicators}
    iri, units = _cube_iri(projection, names), {m: i.unit for m, i in indicators.items() if i.unit}
    labels = {i.unit: i.unit_label for i in indicators.values() if i.unit and i.unit_label}
    labels |= {code: graph.labels[code] for code in graph.nodes["period"].unique() if code in graph.labels}
    labels |= {measure: indicator.label for measure, indicator in indicators.items()}
    structure = Structure(
        iri,
        tuple(key for key in keys if key != SITE),
        tuple(measures[name] for name in values),
        (SITE,) * located,
        None if located else REF_AREA,
        REF_PERIOD if REF_PERIOD in keys else None,
        measures[target],
        labels | {iri: f"The graph of {projection.indicator.label}"},
        units=units,
    )
    table = {key: codes.astype("category") for key, codes in keys.items()} | {
        measures[n]: v for n, v in values.items()
    }
    return Cube(structure, pd.DataFrame(table).reset_index(drop=True))


def _provenance(projection: Projection, names: Names) -> Iterator[Block]:
    measures = _measures(projection, names)
    sources = [names.term(credit.iri, "cube") for credit in projection.credits]
    yield describe(_cube_iri(projection, names), {PROV + "wasDerivedFrom": [iris(cube) for cube in sources]})
    for name, indicator in {**projection.graph.indicators, list(measures)[-1]: projection.indicator}.items():
        if indicator.cube and name in measures:
            yield describe(
                measures[name], {PROV + "wasDerivedFrom": iris(names.term(indicator.cube, "cube"))}
            )


def _touching(graph: GeoGraph) -> pd.DataFrame:
    """The sites that share a border and do not overlap."""
    borders = graph.edges[graph.edges["kind"] == "border"].rename(columns={"focal": "place"})
    shapes = (graph.sites.geometry.reindex(borders[end]).to_numpy() for end in ("place", "neighbour"))
    return borders[shapely.touches(*shapes)]


def as_geography(graph: GeoGraph, neighbours: pd.DataFrame | None = None) -> Geography:
    """The sites and their parents."""
    sites = graph.sites
    pairs = pd.DataFrame(sites[list(graph.levels)]).melt(
        ignore_index=False, var_name="level", value_name="parent"
    )
    pairs = pairs.dropna().reset_index(names="place")
    above = pairs.drop_duplicates("parent").set_index("parent")[["level"]]
    above = above[~among(above.index, sites.index)].assign(
        name=lambda table: table.index.map(dict(graph.labels))
    )
    places = pd.concat([pd.DataFrame(sites[["code", "name", "geometry"]]), above])
    return Geography.of(places, pairs, neighbours)


def _links(graph: GeoGraph, names: Names) -> Iterator[Block]:
    edges, kind = graph.edges, "observation" if graph.rule.among_nodes and graph.kind == "records" else "area"
    if len(edges):
        focal, neighbour = (
            names.terms(edges[end].astype("category"), kind) for end in ("focal", "neighbour")
        )
        yield describe(focal, {NEIGHBOUR: neighbour})
        link = {TYPE: iris(LINK), FOCAL: focal, LINKED: neighbour, LINK_KIND: texts(edges["kind"])}
        link |= {
            DISTANCE: numbers(edges["distance"], XSD + "double"),
            WEIGHT: numbers(edges["weight"], XSD + "double"),
        }
        yield describe(Column(keyed(f"{names.base}link/", point_keys(edges, ("focal", "neighbour")))), link)
