import shlex

import geopandas as gpd
import pandas as pd
import pytest

from kgml.base.errors import DataError, UsageError
from kgml.kg.vocabulary import RECORD, SITE
from tests.tabular import cube_of, opened, told, values, write

SALES = """No,parcel_id,Price,Year,sdate,wall,district,address,Longitude,Latitude
1,900,100,1978,960423,brick,East,1 Main St,129.1,35.1
2,901,200,1957,970421,wood,East,2 Main St,129.1,35.1
3,902,200,1957,970421,wood,East,3 Main St,129.1,35.1
4,903,300,2001,930104,brick,East,4 Main St,129.2,35.2
5,904,400,2001,981005,brick,West,5 Main St,0,0
"""
LUCAS = (
    "+proj=lcc +lat_0=39.6666666666667 +lon_0=-82.5 +lat_1=41.7 +lat_2=40.4333333333333 "
    "+x_0=600000 +y_0=0 +ellps=GRS80"
)


@pytest.fixture
def sales(tmp_path):
    return write(tmp_path, "sales.csv", SALES)


def test_sales_are_records_at_sites(sales):
    found = opened(sales)
    cube = found.source.read(found.target())
    structure, table = cube.structure, cube.table
    assert structure.measures == ("Price", "Year", "wall", "district")
    assert (structure.period_dimension, structure.default_measure) == ("sdate", "Price")
    assert table["sdate"].tolist()[:2] == ["1996-04-23", "1997-04-21"]
    assert (table[RECORD].nunique(), table[SITE].nunique(), table[SITE].isna().sum()) == (5, 2, 1)
    point = found.source.geography().places.geometry[table[SITE][3]]
    assert (point.x, point.y) == (129.2, 35.2)
    assert "No, parcel_id" in told(found.source)


def test_ids_depend_on_the_row_alone(sales):
    frame = pd.read_csv(sales)
    prices = values(cube_of(sales), "Price", RECORD)
    assert values(cube_of(frame.iloc[::-1, ::-1].assign(No=range(5))), "Price", RECORD) == prices
    assert values(cube_of(frame.iloc[3:]), "Price", RECORD).items() <= prices.items()
    assert prices.keys().isdisjoint(cube_of(frame.assign(Year=1999)).codes(RECORD))


def test_a_year_is_the_time_only_when_named(sales):
    frame = pd.read_csv(sales).drop(columns="sdate")
    assert cube_of(frame).structure.period_dimension is None
    assert cube_of(frame, time="year").codes("Year") == ["1957", "1978", "2001"]


def test_two_dates_need_a_choice(sales):
    frame = pd.read_csv(sales).assign(date_built="1990-01-01", contract_date="1996-01-01")
    with pytest.raises(UsageError, match=r"--time contract_date \(or sdate\)"):
        cube_of(frame)


def test_points_of_areas_make_a_cube_of_areas(tmp_path):
    text = "code,year,lon,lat,jobs\nA,2019,1,50,5\nA,2020,1,50,6\nB,2019,2,51,7\nB,2020,2,51,8\n"
    found = opened(write(tmp_path, "t.csv", text))
    assert values(found.source.read(found.target()), "jobs")["B", "2020"] == 8
    assert found.source.geography().places.geometry["B"].coords[0] == (2, 51)


def test_a_geodataframe_of_points_is_the_same(sales):
    frame = pd.read_csv(sales).iloc[:4]
    points = gpd.points_from_xy(frame.Longitude, frame.Latitude, crs="EPSG:4326").to_crs("EPSG:5179")
    layer = gpd.GeoDataFrame(frame.drop(columns=["Longitude", "Latitude"]), geometry=points)
    assert cube_of(layer).table[SITE].tolist() == cube_of(frame).table[SITE].tolist()


def test_projected_coordinates():
    frame = pd.DataFrame({"price": [1, 2], "x": 1_143_412, "y": 1_688_325})
    with pytest.raises(UsageError, match=r"not degrees.*--crs"):
        cube_of(frame)
    point = opened(frame, crs="EPSG:5179").source.geography().places.geometry.iloc[0]
    assert (point.x, point.y) == pytest.approx((129.075, 35.18), abs=1e-4)
    with pytest.raises(UsageError, match="outside the area"):
        cube_of(frame, crs="EPSG:27700")
    with pytest.raises(UsageError, match="not a known system"):
        cube_of(frame, crs="EPSG:0")


@pytest.mark.parametrize(
    ("columns", "crs"),
    [({"lon": 35.18, "lat": 129.075}, None), ({"x": 1_688_325, "y": 1_143_412}, "EPSG:5179")],
)
def test_swapped_axes_are_caught_with_flags_that_work(columns, crs):
    frame = pd.DataFrame({"price": [1, 2], **columns})
    with pytest.raises(DataError, match="swapped") as caught:
        cube_of(frame, crs=crs)
    flags = shlex.split(str(caught.value).partition("give ")[2])[1::2]
    point = opened(frame, crs=crs, column=flags).source.geography().places.geometry.iloc[0]
    assert (point.x, point.y) == pytest.approx((129.075, 35.18), abs=1e-4)


def test_one_bad_coordinate_is_named(tmp_path):
    with pytest.raises(DataError, match=r'line 5: "352" in column "Latitude" is not on the globe'):
        cube_of(write(tmp_path, "t.csv", SALES.replace("35.2", "352")))


@pytest.mark.parametrize(
    ("name", "rows", "sites"), [("busan_2019.csv.gz", 30_896, 2_000), ("daejeon_2019_en.xlsx", 16_191, 336)]
)
def test_hedonic_tables(data, name, rows, sites):
    cube = cube_of(data / "korea" / "hedonic" / name)
    assert (cube.table[RECORD].nunique(), cube.table[SITE].nunique()) == (rows, sites)
    assert cube.structure.period_dimension is None
    assert {"Property Prices", "Year"} <= set(cube.structure.measures)
    assert {"Index", "Longitude"}.isdisjoint(cube.structure.measures)


def test_lucas_county(data):
    path = data / "lucas-county" / "houses.csv.gz"
    cube, raw = cube_of(path, crs=LUCAS), pd.read_csv(path)
    assert cube.table["price"].tolist() == raw["price"].tolist()
    assert cube.table["sdate"].str.replace("-", "").str[2:].astype(int).tolist() == raw["sdate"].tolist()
    assert cube.codes("wall") == sorted(raw["wall"].unique())
