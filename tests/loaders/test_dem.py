import tracemalloc

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from rasterio.features import geometry_mask
from rasterio.transform import Affine, xy

from kgml.base.errors import DataError, UsageError
from kgml.loaders import heights
from kgml.loaders.files import load_files
from kgml.loaders.reading import Reading

CRS, WEST, NORTH = "EPSG:5179", 1_000_000, 1_700_000
HILLS = np.random.default_rng(0).uniform(-5, 60, (40, 50)).astype("float32")


def from_origin(west, north, wide, high):
    return Affine(wide, 0, west, 0, -high, north)


GRID = from_origin(WEST, NORTH, 30, 30)


def write(path, values, transform=GRID, crs=CRS, driver="GTiff", **more):
    bands = values.reshape(-1, *values.shape[-2:])
    shape = {"count": len(bands), "height": bands.shape[1], "width": bands.shape[2], "dtype": values.dtype}
    with rasterio.open(path, "w", driver, crs=crs, transform=transform, **shape, **more) as file:
        file.write(bands)
    return path


def sample(paths, places, **options):
    return load_files(paths, Reading.parse(options)).surfaces()[0].sample(places)


def centres(rows, columns):
    return gpd.GeoSeries.from_xy(*xy(GRID, rows, columns), crs=CRS)


@pytest.fixture(autouse=True)
def small_windows(monkeypatch):
    monkeypatch.setattr(heights, "WINDOW", 16)


def test_slope_is_horns(tmp_path):
    (a, b, c), (d, e, f), (g, h, i) = HILLS[15:18, 31:34].astype(float)
    rise = np.hypot(c + 2 * f + i - a - 2 * d - g, g + 2 * h + i - a - 2 * b - c) / (8 * 30 / 0.9996)
    found = sample([write(tmp_path / "a.tif", HILLS)], centres([16], [32]))
    assert found.iloc[0].tolist() == pytest.approx([e, np.degrees(np.arctan(rise))], rel=1e-5)


def test_slope_in_degrees_of_longitude_is_per_metre(tmp_path):
    ramp = np.tile(np.arange(20, dtype="int16") * 10, (20, 1))
    path = write(tmp_path / "a.tif", ramp, from_origin(10, 60.01, 0.001, 0.001), "EPSG:4326")
    found = sample([path], gpd.GeoSeries.from_xy([10.0105, 10.0005], [60.0005, 60.0095], crs=4326))
    # At 60 degrees north, a degree of longitude is 55,800 m.
    assert found["slope"].tolist() == pytest.approx([np.degrees(np.arctan(10 / 55.8))] * 2, rel=1e-3)


@pytest.mark.parametrize("declared", [-9999, None])
def test_nodata_is_never_a_height(tmp_path, declared):
    flat = np.full((5, 5), -2, dtype="float32")
    flat[2, 2] = -9999
    places = pd.concat(
        [centres([2, 2, 9], [2, 1, 9]), centres([2], [2]).buffer(50), gpd.GeoSeries([None], crs=CRS)]
    )
    found = sample([write(tmp_path / "a.tif", flat, nodata=declared)], places)
    assert found.fillna(99).to_numpy().tolist() == [[99, 99], [-2, 0], [99, 99], [-2, 0], [99, 99]]


def test_areas_take_the_mean_of_their_pixels(tmp_path):
    areas = [*centres([20, 22, 0], [20, 25, 0]).buffer(520), centres([3], [4]).translate(8, 8).buffer(2)[0]]
    means = [HILLS[~geometry_mask([area], HILLS.shape, GRID)].mean(dtype=float) for area in areas[:3]]
    found = sample([write(tmp_path / "a.tif", HILLS)], gpd.GeoSeries(areas, crs=CRS))
    assert found["altitude"].tolist() == pytest.approx([*means, HILLS[3, 4]], rel=1e-4)


def test_tiles_in_other_formats_are_one_raster(tmp_path):
    west = write(tmp_path / "west.img", HILLS[:, :26], driver="HFA")
    east = write(
        tmp_path / "east.asc", HILLS[:, 25:], from_origin(WEST + 750, NORTH, 30, 30), driver="AAIGrid"
    )
    coarse = write(tmp_path / "coarse.tif", np.zeros((4, 5), "int16"), from_origin(WEST, NORTH, 300, 300))
    places = pd.concat([centres([7] * 5, [0, 24, 25, 26, 49]), centres([20], [25]).buffer(400)])
    whole = sample([write(tmp_path / "whole.tif", HILLS)], places)
    pd.testing.assert_frame_equal(sample([west, east, coarse], places), whole, rtol=1e-5)


def test_more_tiles_than_are_kept_open(tmp_path):
    (tmp_path / "tiles").mkdir()
    for top, left in np.ndindex(4, 5):
        part, grid = (
            HILLS[top * 10 :, left * 10 :][:10, :10],
            from_origin(WEST + left * 300, NORTH - top * 300, 30, 30),
        )
        write(tmp_path / "tiles" / f"{top}-{left}.tif", part, grid)
    places = centres(*np.indices(HILLS.shape).reshape(2, -1))
    whole = sample([write(tmp_path / "whole.tif", HILLS)], places)
    pd.testing.assert_frame_equal(sample([tmp_path / "tiles"], places), whole, rtol=1e-5)


def test_a_raster_larger_than_memory_is_read_by_windows(tmp_path, monkeypatch):
    monkeypatch.setattr(heights, "WINDOW", 512)
    side, path = 200_000, tmp_path / "vast.tif"
    layout = {"tiled": True, "blockxsize": 512, "blockysize": 512, "sparse_ok": True, "bigtiff": "yes"}
    grid = from_origin(WEST, NORTH, 1, 1)
    with rasterio.open(path, "w", "GTiff", side, side, 1, CRS, grid, "float32", -9999, **layout) as file:
        for at in (0, side - 50):
            file.write(HILLS, 1, window=((at, at + 40), (at, at + 50)))
    points = gpd.GeoSeries.from_xy(*xy(grid, [3, side - 47], [3, side - 47]), crs=CRS)
    tracemalloc.start()
    found = sample([path], pd.concat([points, points.buffer(0.8)]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found["altitude"].tolist() == pytest.approx([HILLS[3, 3]] * 4)
    assert peak < 50e6


def test_bad_rasters_are_refused(tmp_path):
    tile = write(tmp_path / "a.tif", HILLS)
    pointer = (
        f'<VRTDataset rasterXSize="50" rasterYSize="40"><SourceFilename>{tile}</SourceFilename></VRTDataset>'
    )
    (tmp_path / "pointer.tif").write_text(pointer)
    (tmp_path / "cut.tif").write_bytes(tile.read_bytes()[:3000])
    write(tmp_path / "photo.tif", np.zeros((3, 4, 4), "uint8"))
    write(tmp_path / "masked.tif", HILLS)
    (tmp_path / "masked.tif.msk").write_text(pointer)
    cases = {"pointer": "not followed", "masked": "not followed", "cut": "cannot be read", "photo": "3 bands"}
    for name, words in cases.items():
        with pytest.raises(DataError, match=words):
            sample([tmp_path / f"{name}.tif"], centres([39], [0]))


def test_a_missing_system_is_asked_for(tmp_path):
    path = write(tmp_path / "a.asc", HILLS, crs=None, driver="AAIGrid")
    for options in ({}, {"crs": "EPSG:4326"}):
        with pytest.raises(UsageError, match="--crs"):
            sample([path], centres([1], [2]), **options)
    assert sample([path], centres([1], [2]), crs=CRS)["altitude"][0] == pytest.approx(HILLS[1, 2])


def test_real_altitudes_agree_with_rasterio(data, monkeypatch):
    monkeypatch.setattr(heights, "WINDOW", 512)
    path = data / "korea/dem/busan_dem_90m.tif"
    table = pd.read_csv(data / "korea/hedonic/busan_2019.csv.gz")[["Longitude", "Latitude"]].drop_duplicates()
    points = gpd.GeoSeries.from_xy(table["Longitude"], table["Latitude"], crs=4326)
    with rasterio.open(path) as file:
        expected = np.concatenate(list(file.sample(shapely.get_coordinates(points.to_crs(file.crs)))))
    assert (expected == -9999).sum() == 1
    np.testing.assert_array_equal(
        sample([path], points)["altitude"], np.where(expected == -9999, np.nan, expected)
    )
