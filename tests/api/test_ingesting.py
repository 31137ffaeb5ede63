import shutil

import numpy as np
import pandas as pd
import pytest
import rasterio
from pyproj import Transformer
from rasterio.transform import Affine

import kgml
from benchmarks.synthetic import write_sales
from kgml.base.errors import DataError, UsageError
from kgml.kg.projection import Selection
from kgml.kg.projector import project
from kgml.loaders.reading import Reading
from kgml.loaders.sources import open_sources
from tests.servers import oxigraph


def projected(selection=None, **options):
    opened = open_sources(Reading.parse({"cube": "sales"} | options))
    return project(opened.source, opened.target(), Selection.parse(selection or {}))


def assert_same(one, other):
    for part in ("features", "nodes", "sites", "edges"):
        pd.testing.assert_frame_equal(getattr(one.graph, part), getattr(other.graph, part), check_exact=True)
    pd.testing.assert_series_equal(one.target, other.target, check_exact=True)
    assert one.indicator == other.indicator
    for name, ours in one.graph.indicators.items():
        theirs = other.graph.indicators[name]
        assert (ours.label, ours.measure, ours.unit_label) == (
            theirs.label,
            theirs.measure,
            theirs.unit_label,
        )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Sales, most of their lots, a grid of two years, and a DEM with a hole, as one folder of downloads."""
    folder, random = tmp_path_factory.mktemp("downloads"), np.random.default_rng(0)
    _, locations = write_sales(folder, 400, 90)
    lots = pd.read_csv(locations)[5:]
    lots.to_csv(locations, index=False)
    x, y = Transformer.from_crs(4326, 5179, always_xy=True).transform(lots["경도"], lots["위도"])
    cells = sorted(
        {f"마라{int(a) // 1000 % 100:02}{int(b) // 1000 % 100:02}" for a, b in zip(x, y, strict=True)}
    )
    rows = [f"{year}^{cell}^to_in_001^{random.integers(9000)}" for year in (2012, 2020) for cell in cells[1:]]
    (folder / "grid.txt").write_text("\n".join(rows), "utf-8")
    heights, grid = random.uniform(0, 90, (400, 400)), Affine(0.001, 0, 128.9, 0, -0.001, 35.4)
    heights[rasterio.transform.rowcol(grid, *lots[["경도", "위도"]].iloc[0])] = -9999
    with rasterio.open(
        folder / "dem.tif", "w", "GTiff", 400, 400, 1, "EPSG:4326", grid, "float32", -9999
    ) as file:
        file.write(heights, 1)
    return folder


@pytest.mark.parametrize("selection", [{}, {"level": "grid-1km", "statistic": "median"}])
def test_the_rdf_gives_the_same_graph_as_the_raw_files(folder, tmp_path, selection):
    (stops := tmp_path / "bus stops.csv").write_text("lon,lat\n129.0,35.1\n129.1,35.2\n")
    kgml.ingest(folder, near=stops, output=tmp_path / "all.ttl")
    raw = projected(selection, source=folder, near=stops)
    assert {"altitude", "slope", "population", "distance-to-bus stops"} <= set(raw.graph.features)
    assert selection or raw.graph.features["altitude"].isna().any()
    assert_same(raw, projected(selection, source=tmp_path / "all.ttl"))


def test_the_command_writes_valid_cubes(folder, tmp_path, cli):
    outcome = cli("ingest", folder, "-o", tmp_path / "all.nq.gz", "--json")
    counts = {cube["title"]: cube["observations"] for cube in outcome.json["cubes"]}
    assert list(counts) == ["Apartment sales", "SGIS 1km grid", "terrain"]
    assert counts["Apartment sales"] == 400
    assert cli("validate", tmp_path / "all.nq.gz").code == 0


def test_unmatched_addresses_can_be_filled_in_and_given_back(folder, tmp_path):
    sales, lots = folder / "synthetic_sales.csv", folder / "synthetic_locations.csv"
    listed = kgml.ingest(sales, locations=lots, output=tmp_path / "a.nt").unmatched
    addresses = pd.read_csv(listed)
    assert len(addresses) == 5
    assert addresses["지번주소"].str.fullmatch(r"부산광역시 가상\d+구 합성\d+동 \d(-\d)?").all()
    assert addresses["도로명주소"].str.fullmatch(r"부산광역시 가상\d+구 합성로1번길 \d").all()
    addresses.assign(경도=[129.0, 129.1, 129.2, 129.3, None], 위도=35.1).to_csv(listed, index=False)
    filled = listed.read_bytes()
    again = kgml.ingest(sales, locations=[lots, listed], output=tmp_path / "a.nt").unmatched
    assert pd.read_csv(again)["단지명"].tolist() == addresses["단지명"][4:].tolist()
    assert listed.read_bytes() == filled


def test_a_dataframe_of_located_rows(tmp_path):
    table = pd.DataFrame({"lon": [1.0, 2.0, 3.0], "lat": [50.0, 51.0, 50.5], "rent": [5.5, 7.5, None]})
    written = kgml.ingest(table, output=tmp_path / "a.jsonld")
    assert (written.cubes["observations"].tolist(), written.places, written.unmatched) == ([3], 3, None)


def test_bad_calls_write_nothing(folder, tmp_path):
    with pytest.raises(DataError, match="None of the places"):
        kgml.ingest(folder / "dem.tif", output=tmp_path / "a.nt")
    with pytest.raises(UsageError, match="RDF format"):
        kgml.ingest(folder, output=tmp_path / "a.csv")
    with pytest.raises(UsageError, match="Name the files"):
        kgml.ingest(output=tmp_path / "a.nt")
    with pytest.raises(UsageError, match="one of the files"):
        kgml.ingest(tmp_path / "a.nt", output=tmp_path / "a.nt")
    assert not list(tmp_path.iterdir())


def test_a_folder_can_be_ingested_into_itself_twice(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    first = kgml.ingest(copy, output=copy / "all.nt").output.read_bytes()
    assert kgml.ingest(copy, output=copy / "all.nt").output.read_bytes() == first


def test_busan_from_raw_files_rdf_and_a_server(data, tmp_path, cli):
    korea, output = data / "korea", tmp_path / "busan.ttl"
    files = [korea / "molit/busan_2023.xlsx", *korea.glob("grid/*_1K_*"), korea / "dem/busan_dem_90m.tif"]
    lots = korea / "places/busan_lots_derived.csv"
    kgml.ingest(*files, locations=lots, output=output)
    assert cli("validate", output).code == 0
    raw = projected(source=files, locations=lots)
    assert (len(raw.graph), raw.indicator.label) == (19_431, "price")
    assert list(raw.graph.features) == ["age", "altitude", "area", "floor", "population", "slope", "time"]
    assert any("5,525 of 24,956" in note.text and "age" in note.text for note in raw.account)
    assert_same(raw, projected(source=output))
    with oxigraph(output) as server:
        assert_same(raw, projected(source=server.query))
