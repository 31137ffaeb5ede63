import pandas as pd
import pytest

from kgml.base.errors import DataError, UsageError
from kgml.kg.vocabulary import STATUS, UNIT
from tests.tabular import cube_of, opened, squares, told, values, write

LONG = """id,ward_code,ward_name,district,year,sex,value
1,W01,Aird,North,2019,Male,10
2,W01,Aird,North,2019,Female,11
3,W01,Aird and Ness,North,2020,MALE,12
4,W02,Brae,North,2019,Male,13
5,W03,Cove,South,2020,Female,*
"""


def test_a_long_table(tmp_path):
    found = opened(write(tmp_path, "people.csv", LONG))
    cube = found.source.read(found.target())
    structure = cube.structure
    assert (structure.area_dimension, structure.period_dimension) == ("ward_code", "year")
    assert (structure.title, structure.measures, len(cube.table)) == ("people", ("value",), 5)
    assert values(cube, "value") == {
        ("W01", "2019", "Male"): 10,
        ("W01", "2019", "Female"): 11,
        ("W01", "2020", "Male"): 12,
        ("W02", "2019", "Male"): 13,
    }
    geography = found.source.geography()
    assert geography.places.loc["W02", "name"] == "Brae"
    assert geography.places.loc["South", "level"] == "district"
    assert geography.parents.to_numpy().tolist() == [["W01", "North"], ["W02", "North"], ["W03", "South"]]


def test_every_container_gives_the_same_cube(tmp_path):
    path = write(tmp_path, "people.csv", LONG)
    frame = pd.read_csv(path, na_values="*")
    frame.to_parquet(tmp_path / "people.parquet")
    frame.to_excel(tmp_path / "people.xlsx")
    forms = [frame, frame.set_index(["ward_code", "year"]), frame.iloc[::-1, ::-1], frame.convert_dtypes()]
    for form in (*forms, tmp_path / "people.parquet", tmp_path / "people.xlsx"):
        assert values(cube_of(form), "value") == values(cube_of(path), "value")


def test_indicators_become_measures_and_bounds_do_not(tmp_path):
    text = (
        "country,year,indicator,unit,value,lower,upper,flag\n"
        "NA,2020,Income,USD,5,4,6,p\nNA,2020,Life,years,60,59,61,\nZA,2020,Income,USD,7,6,8,\n"
    )
    cube = cube_of(write(tmp_path, "t.csv", text))
    assert cube.structure.measures == ("Income", "Life")
    assert set(cube.structure.attributes) == {UNIT, STATUS, "lower", "upper"}
    assert values(cube, "Income") == {("NA", "2020"): 5, ("ZA", "2020"): 7}
    assert cube.values("Life")[UNIT].tolist() == ["years"]


def test_a_column_for_each_year(tmp_path):
    found = opened(write(tmp_path, "t.csv", "fips,name,2019,2020,Total\n01001,Aird,1,2,3\n01003,Brae,,4,4\n"))
    cube = found.source.read(found.target())
    assert values(cube, "value") == {("01001", "2019"): 1, ("01001", "2020"): 2, ("01003", "2020"): 4}
    assert cube.structure.measures == ("value",)
    assert "Left out: Total" in told(found.source)


def test_sizes_and_counts_are_not_taken_for_areas_or_years(tmp_path):
    text = "zone,area,rural_population,homes,kind\nZ1,120,2001,1990,town\nZ2,13,2002,1991,farm\nZ3,14,2003,1992,town\n"
    cube = cube_of(write(tmp_path, "t.csv", text))
    assert cube.structure.dimensions == ("zone",)
    assert cube.structure.measures == ("area", "rural_population", "homes", "kind")
    assert cube.table["kind"].dtype == "category"


def test_numbers_can_be_a_dimension_and_a_quarter_joins_its_year(tmp_path):
    rows = [f"{zone},2020,{q},{age},{age + q}" for zone in "AB" for q in (1, 2) for age in (20, 30)]
    cube = cube_of(write(tmp_path, "t.csv", "\n".join(["zone,year,quarter,age,value", *rows])))
    assert len(found := values(cube, "value")) == 8
    assert found["B", "2020-Q2", "30"] == 32


def test_a_name_that_two_states_use_is_two_areas(tmp_path):
    text = "state,county,n\nIowa,Lee,1\nIowa,Polk,2\nTexas,Lee,3\nTexas,Bell,4\nOhio,Knox,5\n"
    found = values(cube_of(write(tmp_path, "t.csv", text)), "n")
    assert (len(found), found["Lee, Iowa"], found["Lee, Texas"]) == (5, 1, 3)


def test_flags_name_the_area_and_the_time(tmp_path):
    path = write(tmp_path, "t.csv", "n,wave,ort,region\n1,w1,Aue,N\n2,w2,Aue,N\n3,w1,Ulm,S\n")
    structure = cube_of(path, area="ort", time="wave").structure
    assert (structure.area_dimension, structure.period_dimension) == ("ort", "wave")
    with pytest.raises(UsageError, match='no dimension "orte"'):
        cube_of(path, area="orte")


def test_a_stray_word_is_refused_and_its_column_can_be_ignored(tmp_path):
    path = write(tmp_path, "t.csv", "zone,a,b\nA,1,5\nB,2,6\nC,tbc,7\nD,4,8\n")
    with pytest.raises(DataError, match=r'line 4: "tbc" .* --column a=ignore'):
        cube_of(path)
    assert cube_of(path, column="a=ignore").structure.measures == ("b",)


def test_a_row_with_no_area_is_refused(tmp_path):
    with pytest.raises(DataError, match='line 3: the column "zone" is empty'):
        cube_of(write(tmp_path, "t.csv", "zone,year,n\nA,2019,1\n,2020,2\n"))


def test_sheets_with_areas_are_cubes(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"Notes": ["Read me"]}).to_excel(book, sheet_name="About", index=False)
        for name in ("Jobs", "Homes"):
            pd.DataFrame({"zone": ["A", "B"], "n": [1, 2]}).to_excel(book, sheet_name=name, index=False)
    found = opened(tmp_path / "book.xlsx")
    assert sorted(found.source.titles().values()) == ["book-Homes", "book-Jobs"]
    with pytest.raises(UsageError, match=r"--source \S+book.xlsx --cube book-Homes"):
        found.target()


@pytest.mark.parametrize("name", ["l.gpkg", "l.shp", "l.geojson", "l.parquet", "l.csv", None])
def test_a_layer_is_a_cube_with_shapes(tmp_path, name):
    layer = squares("EPSG:3857", GEOID=["01", "02", "03"], NAME=["Aird", "Brae", "Cove"], jobs=[5.5, 6, 7])
    if name:
        save = {"l.parquet": layer.to_parquet, "l.csv": layer.to_csv}.get(name, layer.to_file)
        save(tmp_path / name)
    found = opened(tmp_path / name if name else layer, crs="EPSG:3857" if name == "l.csv" else None)
    assert values(found.source.read(found.target()), "jobs") == {"01": 5.5, "02": 6, "03": 7}
    place = found.source.geography().places.loc["02"]
    assert (place["name"], place.geometry.bounds) == ("Brae", pytest.approx((1, 50, 2, 51)))


def test_a_layer_with_no_crs_needs_one(tmp_path):
    squares("EPSG:3857", code=["A", "B"], n=[1, 2]).to_file(tmp_path / "l.shp")
    (tmp_path / "l.prj").unlink()
    with pytest.raises(UsageError, match="--crs"):
        opened(tmp_path / "l.shp")
    places = opened(tmp_path / "l.shp", crs="EPSG:3857").source.geography().places
    assert places.total_bounds == pytest.approx([0, 50, 2, 51], abs=1e-6)


def test_a_layer_loses_no_feature_and_follows_no_pointer(tmp_path):
    text = squares(code=["A", "B"], n=[1, 2]).to_json()
    with pytest.raises(DataError, match="2 shapes, but only 1"):
        opened(write(tmp_path, "l.geojson", text.replace('"Feature"', '"feature "', 1)))
    with pytest.raises(DataError, match="only points to other data"):
        opened(write(tmp_path, "l.gml", "<OGRVRTDataSource></OGRVRTDataSource>"))


def test_a_table_with_no_header_loses_no_row(tmp_path):
    with pytest.raises(DataError, match="Add a header"):
        cube_of(write(tmp_path, "t.csv", "S01000001,12.5,300\nS01000002,13,400\n"))
