import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from pyproj import Geod

from kgml.base.errors import DataError, UsageError
from kgml.loaders import amenities
from kgml.loaders.reading import Reading


def test_the_nearest_point_agrees_with_trying_every_one(tmp_path):
    stations, homes = np.random.default_rng(0).uniform([10, 60], [12, 61], (2, 40, 2))
    table = pd.DataFrame({"name": "a", "역경도": [*stations[:, 0], None], "역위도": [*stations[:, 1], None]})
    table.to_csv(tmp_path / "stations.csv", index=False)
    held = amenities.load([tmp_path / "stations.csv"], Reading())
    found = held.surfaces()[0].sample(gpd.GeoSeries([*shapely.points(homes), None], crs=4326))
    nearest = [Geod(ellps="WGS84").inv(*np.tile(home, (40, 1)).T, *stations.T)[2].min() for home in homes]
    np.testing.assert_allclose(found["distance-to-stations"], [*nearest, np.nan])
    assert "1 rows have no coordinates" in held.notes()[0].text


def test_lines_and_areas_are_measured_to_their_edge(tmp_path):
    shapes = gpd.GeoSeries(
        [shapely.box(0, 0, 100, 100), shapely.LineString([(1000, -500), (1000, 500)])], crs=5179
    )
    shapes.translate(1e6, 2e6).to_file(tmp_path / "water.gpkg")
    places = gpd.GeoSeries([*shapely.points([(50, 50), (50, 400)]), shapely.box(700, 0, 900, 10)], crs=5179)
    found = (
        amenities.load([tmp_path / "water.gpkg"], Reading()).surfaces()[0].sample(places.translate(1e6, 2e6))
    )
    assert found["distance-to-water"].tolist() == pytest.approx(np.array([0, 300, 200]) / 0.9996, abs=0.02)


def test_bad_files_are_refused(tmp_path):
    (tmp_path / "a.csv").write_text("name,value\nx,1\n")
    with pytest.raises(DataError, match="no places"):
        amenities.load([tmp_path / "a.csv"], Reading())
    for name in ("b.csv", "b.tsv"):
        (tmp_path / name).write_text("lon,lat\n1,2\n")
    with pytest.raises(UsageError, match="Rename"):
        amenities.load([tmp_path / "b.csv", tmp_path / "b.tsv"], Reading())
