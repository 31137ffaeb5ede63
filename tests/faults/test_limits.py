"""Input past a limit is refused by a process that has 1 GB to spare and 10 s. See docs/limits.md."""

import gzip
import io
import json
import zipfile
from contextlib import suppress
from pathlib import Path

import geopandas as gpd
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import rasterio
import shapely

import kgml
from kgml.base import memory
from kgml.base.errors import KgmlError, UsageError
from tests.cubes import PREFIXES, rents
from tests.faults.processes import command, refused
from tests.servers import Reply, stand_in

CAPPED = {"memory_bytes": 1_000_000_000, "cpu_s": 10}
XML = '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:e="http://e/">'
DEEP = 200_000


def bomb(line, gigabytes=8):
    """A gzip file may be many members, end to end."""
    return gzip.compress(line * (2**23 // len(line))) * (128 * gigabytes)


def zipped(name, content, stated_size=None):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
        archive.filelist[0].file_size = stated_size or archive.filelist[0].file_size
    return buffer.getvalue()


def far_corner():
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "area"
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def many_rows():
    part = pa.table({"area": pa.nulls(2**24, pa.bool_())})
    with pq.ParquetWriter(buffer := io.BytesIO(), part.schema) as writer:
        for _ in range(13):
            writer.write_table(part)
    return buffer.getvalue()


ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
PAST_A_LIMIT = {
    "blank.nt.gz": (lambda: bomb(b"#" + b"x" * 4094 + b"\n"), "times its size"),
    "line.ttl.gz": (lambda: bomb(b"x" * 64), "has a line of more than"),
    "rows.csv.gz": (lambda: bomb(b"area,value\n"), "times its size"),
    "blank.jsonld.gz": (lambda: bomb(b" " * 64), "times its size"),
    "huge.xlsx": (lambda: zipped("xl/workbook.xml", "", 2**31), "unpacks to more than"),
    "huge.zip": (lambda: zipped("a.shp", "", 2**31), "unpacks to more than"),
    "corner.xlsx": (far_corner, "corner.xlsx"),
    "rows.parquet": (many_rows, "The limits are"),
    "wide.csv": (lambda: "a," * 25_000 + "a\n", "The limits are"),
    "deep.jsonld": (lambda: '{"http://e/p":' * DEEP + "1" + "}" * DEEP, "nested"),
    "deep.rdf": (lambda: XML + "<e:a><e:p>" * DEEP + "</e:p></e:a>" * DEEP + "</rdf:RDF>", "nested"),
    "deep.ttl": (lambda: "<a:s> <a:p> " + "<<( <a:s> <a:p> " * DEEP + "1" + " )>>" * DEEP + " .", "nested"),
    "deep.jsonstat": (lambda: "[" * DEEP + "]" * DEEP, "nested"),
    "deep.geojson": (
        lambda: '{"type":"FeatureCollection","features":' + "[" * DEEP + "]" * DEEP + "}",
        "deep",
    ),
    "laughs.rdf": (lambda: f'<!DOCTYPE r [<!ENTITY e0 "x">{ENTITIES}]>{XML}&e12;</rdf:RDF>', "XML entity"),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_a_file_past_a_limit_is_refused_quickly(name, monkeypatch):
    monkeypatch.setenv("KGML_MEMORY_GB", "1000")
    make, words = PAST_A_LIMIT[name]
    Path(name).write_bytes(content if isinstance(content := make(), bytes) else content.encode())
    assert refused(command("inspect", name, **CAPPED), words)


def test_an_answer_past_the_limit_is_refused_quickly():
    with stand_in(lambda _: Reply(b"", headers={"Content-Length": 2**40})) as server:
        assert refused(command("inspect", f"{server.url}/a.nt", **CAPPED), "more than the limit")
        assert refused(command("query", "ASK {}", "--source", server.url, **CAPPED), "more than the limit")


def pointing_files(url):
    """Files that ask their reader to fetch something, in each way that their formats have."""
    layer = gpd.GeoDataFrame({"code": ["Z000"]}, geometry=[shapely.box(0, 0, 1, 1)], crs=4326)
    link = {"note": "x" * 300, "type": "link", "properties": {"href": url, "type": "proj4"}}
    linked = json.dumps({"crs": link, **json.loads(layer.to_json())})
    vector = f'<OGRVRTDataSource><OGRVRTLayer name="a"><SrcDataSource>{url}</SrcDataSource></OGRVRTLayer></OGRVRTDataSource>'  # noqa: E501
    raster = f"""<VRTDataset rasterXSize="9" rasterYSize="9"><SRS>EPSG:4326</SRS>
        <Metadata><MDI key="INTERNAL_MASK_FLAGS_1">2</MDI></Metadata>
        <GeoTransform>0,1,0,9,0,-1</GeoTransform><VRTRasterBand dataType="Byte" band="1"><SimpleSource>
        <SourceFilename>/vsicurl/{url}</SourceFilename></SimpleSource></VRTRasterBand></VRTDataset>"""
    overview = f'<Metadata domain="OVERVIEWS"><MDI key="OVERVIEW_FILE">/vsicurl/{url}</MDI></Metadata>'
    layer.to_file("schema.gml")
    include = f'<xs:include schemaLocation="{url}"/><xs:import'
    grid = {"width": 9, "height": 9, "count": 1, "dtype": "uint8", "crs": "EPSG:4326"}
    for name in ("masked.tif", "overviews.tif"):
        with rasterio.open(name, "w", **grid, transform=rasterio.Affine(1, 0, 0, 0, -1, 9)) as file:
            file.write(np.ones((1, 9, 9), "uint8"))
    beside = {
        "schema.xsd": Path("schema.xsd").read_text().replace("<xs:import", include, 1),
        "masked.tif.msk": raster,
        "overviews.tif.ovr": raster,
        "overviews.tif.aux.xml": f"<PAMDataset>{overview}</PAMDataset>",
    }
    named = {
        "context.jsonld": json.dumps({"@context": url, "p": 1}),
        "import.jsonld": json.dumps({"@context": {"@version": 1.1, "@import": url}, "p": 1}),
        "entity.rdf": f'<!DOCTYPE r [<!ENTITY x SYSTEM "{url}">]>{XML}<e:a><e:p>&x;</e:p></e:a></rdf:RDF>',
        "doctype.rdf": f'<!DOCTYPE r SYSTEM "{url}">{XML}</rdf:RDF>',
        "imports.ttl": f"<urn:o> <http://www.w3.org/2002/07/owl#imports> <{url}> .",
        "table.json": json.dumps({"@context": "http://www.w3.org/ns/csvw", "url": url, "tableSchema": url}),
        "collection.json": json.dumps({"class": "collection", "link": {"item": [{"href": url}]}}),
        "crs.geojson": linked,
        "crs.geojsonl": linked,
        "crs.zip": zipped("a.geojson", linked),
        "crs.fgb.gz": gzip.compress(linked.encode()),
        "vector.gml": vector,
        "vector.zip": zipped("a.shp", vector),
        "link.kml": f"<kml><Document><NetworkLink><Link><href>{url}</href></Link></NetworkLink></Document></kml>",
        "raster.vrt": raster,
        "raster.tif": raster,
    }
    for name, content in (beside | named).items():
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [*named, "schema.gml", "masked.tif", "overviews.tif"]


def test_reading_a_file_fetches_nothing(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("GDAL_HTTP_TIMEOUT", "2")
    Path("few.ttl").write_text(PREFIXES + rents(2))
    with stand_in(lambda _: Reply(status=404)) as server:
        for name in pointing_files(f"{server.url}/fetched"):
            as_layer = not name.endswith(("ld", ".rdf", ".ttl", ".tif", ".json"))
            given = {"boundaries": name} if as_layer else {"source": name}
            with suppress(KgmlError):
                kgml.ingest("few.ttl", **given, output="out.nt")
            assert server.requests == [], name


def test_the_least_of_the_cgroups_above_a_process_counts(tmp_path, monkeypatch):
    limits = {"job/memory.max": 2000, "job/step/memory.max": "max", "memory/memory.limit_in_bytes": 3000}
    for name, limit in limits.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(f"{limit}\n")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "cgroup")
    for membership, expected in (("0::/job/step\n", 2000), ("4:memory:/docker/1\n3:cpu:/job\n", 3000)):
        (tmp_path / "cgroup").write_text(membership)
        assert memory.memory_limit() == expected


@pytest.mark.parametrize("name", ["dump.nt", "dump.ttl.gz"])
def test_a_dump_that_cannot_fit_is_not_begun(name, monkeypatch):
    lines = "".join(f'<urn:s:{n * 7919 % 10**6:06}> <urn:p> "{n:06}" .\n' for n in range(200_000)).encode()
    Path(name).write_bytes(gzip.compress(lines, 1) if name.endswith("gz") else lines)
    monkeypatch.setenv("KGML_MEMORY_GB", "0.01")
    with pytest.raises(
        UsageError, match=r"about 0\.01\d GB for some 0\.2 million statements.*0\.01 GB.*--source"
    ):
        kgml.inspect(name)


@pytest.mark.parametrize(
    ("gigabytes", "message"),
    [
        (0.001, "The panel needs .* 200 areas in 40 periods.*--period"),
        (0.004, "The graph needs .* 8,000 nodes with 50 features.*--features"),
        (0.01, "Training needs .* 8,000 nodes with 50 features.*--drop"),
    ],
)
def test_a_graph_that_cannot_fit_is_not_made(gigabytes, message, monkeypatch):
    chance, areas = np.random.default_rng(0), [f"S01{n:06}" for n in range(200)]
    panel = pd.DataFrame({"area": areas * 40, "year": np.arange(1970, 2010).repeat(200)})
    wide = pd.DataFrame(chance.random((200, 50))).add_prefix("x").assign(area=areas)
    monkeypatch.setenv("KGML_MEMORY_GB", str(gigabytes))
    with pytest.raises(UsageError, match=message):
        kgml.train(panel.assign(y=chance.random(8000)), source=wide, period="all", static="all", model="ols")
    assert not Path("run").exists()


def test_a_table_that_cannot_fit_is_not_parsed(monkeypatch):
    Path("long.csv").write_text("area,value\n" + "S01000001,1\n" * 100_000)
    monkeypatch.setenv("KGML_MEMORY_GB", "0.005")
    with pytest.raises(UsageError, match=r"Reading long\.csv needs about"):
        kgml.inspect("long.csv")
    assert kgml.inspect("rents.ttl").observations == 120
