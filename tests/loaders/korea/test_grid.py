import re
import unicodedata

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

import kgml
from kgml.base.errors import DataError
from kgml.kg.terms import local_name
from kgml.loaders.files import load_files
from kgml.loaders.korea.cells import CODE, CRS, corners
from kgml.loaders.reading import Reading

ROWS = [
    "2023^마라4388^to_in_001^13",
    "2023^마라4388^to_in_007^N/A",
    "2023^마라4389^to_in_001^0",
    "2024^마라4389^to_in_001^",
    "2023^마라43a88b^to_in_001^5",
]


def read(*paths):
    held = load_files(paths, Reading())
    tables = {local_name(cube.structure.iri): cube.table.rename(columns=local_name) for cube in held.cubes}
    named = {
        n: t.astype(object).map(lambda v: local_name(v) if isinstance(v, str) else v)
        for n, t in tables.items()
    }
    return {name: table.astype(object).fillna("-").to_numpy().tolist() for name, table in named.items()}


def test_cp949_codes_that_look_odd_in_any_encoding(tmp_path):
    from benchmarks.synthetic import write_surroundings

    grid, _ = write_surroundings(tmp_path, 1000)
    assert kgml.cubes(source=grid)["name"].tolist() == ["sgis-1km"]


def test_codes_at_every_size():
    codes = pd.Series(["가가", "다사46", "다바8516", "다바00a25b", "다바00ba25ab", "다사468423"])
    assert corners(codes).to_numpy().tolist() == [
        [700_000, 1_300_000, 100_000],
        [940_000, 1_960_000, 10_000],
        [985_000, 1_816_000, 1000],
        [900_000, 1_825_500, 500],
        [900_500, 1_825_250, 250],
        [946_800, 1_942_300, 100],
    ]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.from_regex(CODE, fullmatch=True) | st.text("다아0a9b٣", max_size=8))
def test_any_code_lies_in_its_block(code):
    if re.fullmatch(CODE, code):
        (x, y, size), (west, south, _) = corners(pd.Series([code, code[:2]])).to_numpy()
        assert west <= x <= x + size <= west + 100_000
        assert south <= y <= y + size <= south + 100_000


@pytest.mark.parametrize(
    "content",
    [
        "\n".join(ROWS).encode(),
        "\r\n".join(["연도,격자,항목,값", *ROWS[::-1], ROWS[0]]).replace("^", ",").encode("cp949"),
        unicodedata.normalize("NFD", "\n".join(ROWS)).encode(),
    ],
)
def test_masked_empty_and_zero_stay_distinct(tmp_path, content):
    (tmp_path / "a.txt").write_bytes(content)
    assert read(tmp_path / "a.txt") == {
        "sgis-500m": [["마라43a88b", "2023", 5]],
        "sgis-1km": [
            ["마라4388", "2023", "masked", "men", 13, "-"],
            ["마라4389", "2023", "-", "-", 0, "-"],
            ["마라4389", "2024", "empty", "-", "-", "-"],
        ],
    }


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("2023^마라438^to_in_001^1", 'line 6: "마라438"'),
        ("2023^마라4388^to_in_001^14", "13 in .* and 14 in"),
        ("2023^마라4390^to_in", "too few fields"),
    ],
)
def test_bad_rows_are_named(tmp_path, row, words):
    (tmp_path / "a.txt").write_text("\n".join([*ROWS, row]), "utf-8")
    with pytest.raises(DataError, match=words):
        read(tmp_path / "a.txt")


def test_a_damaged_first_row_is_not_taken_for_a_header(tmp_path):
    (tmp_path / "a.txt").write_text("\n".join(["2023^oops^to_in_001^1", *ROWS]), "utf-8")
    with pytest.raises(DataError, match='line 1: "oops"'):
        read(tmp_path / "a.txt")


def test_shapefiles_without_their_encoding_and_with_shared_borders(tmp_path):
    cells = {
        "gid": ["다사468423", "다사468424", "다사468425"],
        "lbl": [None, "N/A", "7.00"],
        "val": [np.nan, 0, 7],
    }
    layer = gpd.GeoDataFrame(cells, geometry=[shapely.box(0, 0, 1, 1)] * 3, crs=CRS)
    for name, part in (("west", layer[:2]), ("east", layer[1:])):
        (tmp_path / name).mkdir()
        part.to_file(tmp_path / name / "nlsp_021001001.shp")
        (tmp_path / name / "nlsp_021001001.cpg").unlink()
    expected = [["다사468423", "empty", "-"], ["다사468424", "masked", "-"], ["다사468425", "-", 7]]
    assert read(tmp_path) == {"ngii-100m": expected}


def test_codes_reproduce_every_real_polygon(data):
    path = data / "korea/grid/ngii_100m_seoul_gwanak/nlsp_021001001.shp"
    drawn = gpd.read_file(path).set_index("gid").geometry
    made = load_files([path], Reading()).geography().places.set_index("code").to_crs(CRS).geometry
    assert len(made) == len(drawn) == 3130
    assert shapely.hausdorff_distance(made[drawn.index].to_numpy(), drawn.to_numpy()).max() < 1e-6


def test_real_sgis_files(data):
    paths = sorted((data / "korea/grid").glob("*.txt"))
    rows = pd.concat(pd.read_csv(path, sep="^", header=None) for path in paths)
    (cube,) = load_files(paths, Reading()).cubes
    assert len(cube.table) == 44_374
    assert cube.table[cube.structure.default_measure].sum() == rows.loc[rows[2] == "to_in_001", 3].sum()
