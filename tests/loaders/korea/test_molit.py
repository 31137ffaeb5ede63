import csv
import io
import itertools

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kgml.base.errors import DataError, KgmlError, UsageError
from kgml.kg.terms import local_name
from kgml.loaders.files import load_files
from kgml.loaders.korea import molit
from kgml.loaders.reading import Reading

HEADER = [
    "NO",
    "시군구",
    "번지",
    "본번",
    "부번",
    "단지명",
    "전용면적(㎡)",
    "계약년월",
    "계약일",
    "거래금액(만원)",
    "층",
    "건축년도",
    "도로명",
    "해제사유발생일",
]
NOTICE = [["□ 검색조건"], ["실거래구분 : 아파트(매매)"], ["시군구 : 전체"], [""]]
PINE = [
    "강원도 가상시 솔동",
    "1-24",
    "0001",
    "0024",
    "솔마을",
    "84.9387",
    "202302",
    "06",
    "124,100",
    "8",
    "2020",
    "솔로 19",
    "-",
]
HILL = [
    "강원도 가상시 솔동",
    "산5",
    "0005",
    "0000",
    "언덕",
    "59.9",
    "202312",
    "31",
    "9,500",
    "-1",
    "1991",
    "언덕길 2-1",
    "-",
]
LAKE = [
    "경기도 수원시 권선구 물동",
    "7",
    "0007",
    "0000",
    "호수 1차",
    "46",
    "202301",
    "01",
    "900",
    "2",
    "0000",
    " ",
    "-",
]


def changed(row, **fields):
    names = ["district", "lot", "main", "sub", "complex", "area", "month", "day", "price", "floor", "built"]
    return [fields.get(name, cell) for name, cell in zip([*names, "road", "cancelled"], row, strict=True)]


@pytest.fixture
def write(tmp_path):
    numbers = itertools.count()

    def file(*rows, header=HEADER, notice=NOTICE, encoding="cp949", separator=","):
        text = io.StringIO()
        numbered = [[n, *row] for n, row in enumerate(rows)] if header[0] == "NO" else rows
        csv.writer(text, delimiter=separator).writerows([*notice, header, *numbered])
        (path := tmp_path / f"{next(numbers)}.csv").write_bytes(text.getvalue().encode(encoding))
        return path

    return file


def sales(*paths, **options):
    table = load_files(paths, Reading.parse(options)).read(molit.SALES.iri).table
    return table.rename(columns=local_name).astype({"record": "str"}).sort_values("price", ignore_index=True)


def test_values_units_and_labels(write):
    path = write(PINE, HILL, LAKE, changed(PINE, floor="9", cancelled="20230301"))
    table = sales(path)
    assert table["price"].tolist() == [9_000_000, 95_000_000, 1_241_000_000]
    assert table["date"].tolist() == ["2023-01-01", "2023-12-31", "2023-02-06"]
    assert table[["area", "floor", "age"]].fillna(-99).to_numpy().tolist() == [
        [46, 2, -99],
        [59.9, -1, 32],
        [84.9387, 8, 3],
    ]
    assert table["lot"].tolist() == ["7", "산5", "1-24"]
    assert table["record"][2] == "urn:kgml:data:sale/0304dcdd1b2cc98f82f3391e3941c9e7"
    held = load_files([path], Reading(language="ko"))
    structure = held.cubes[0].structure
    price = structure.default_measure
    assert (structure.label(price), structure.label(structure.units[price])) == ("거래금액", "원")
    assert structure.translations["en"][price] == "price"
    assert "1 cancelled" in held.notes()[0].text


def test_copies_saved_again_give_the_same_sales(write, tmp_path):
    clean = sales(write(PINE, HILL, LAKE))
    excel = [changed(PINE, lot="01월 24일", main="1", sub="24", day="6", price="124100"), HILL, LAKE]
    commas = [changed(PINE, area="84,9387"), changed(HILL, area="59,9"), LAKE]
    pd.DataFrame([[1, *row] for row in excel], columns=HEADER).to_excel(
        tmp_path / "a.xlsx", index=False, startrow=3
    )
    copies = [
        write(*excel, notice=[], encoding="utf-8-sig"),
        write(*commas, separator=";", encoding="utf-8"),
        write(LAKE, HILL, changed(PINE, lot="Jan-24", month="2023-02"), separator="\t", encoding="utf-16"),
        tmp_path / "a.xlsx",
    ]
    for path in copies:
        pd.testing.assert_frame_equal(sales(path), clean)


def test_overlapping_downloads_do_not_double_a_sale(write):
    renamed = changed(PINE, district="강원특별자치도 가상시 솔동", complex="새이름")
    early, late = write(PINE, PINE, HILL), write(renamed, renamed, LAKE)
    both = sales(early, late)
    assert len(both) == both["record"].nunique() == 4
    assert set(both["record"]) == {*sales(early)["record"], *sales(late)["record"]}
    pd.testing.assert_frame_equal(both, sales(write(LAKE, renamed, renamed), write(HILL, PINE, PINE)))


def test_a_later_cancellation_removes_the_sale_but_not_its_twin(write):
    gone = [changed(row, cancelled="24.01.05") for row in (PINE, HILL)]
    assert sales(write(PINE, HILL, LAKE), write(*gone, PINE))["complex"].tolist() == ["호수 1차", "솔마을"]


def test_renamed_columns_are_asked_for(write):
    header = [{"거래금액(만원)": "가격", "해제사유발생일": "취소일"}.get(name, name) for name in HEADER]
    path = write(PINE, changed(HILL, cancelled="20240101"), header=header)
    with pytest.raises(UsageError, match="--column '가격=price' --column '취소일=cancelled'"):
        sales(path)
    for price in ("가격=price", "가격=거래금액(만원)", "price=가격"):
        assert sales(path, column=[price, "취소일=cancelled"])["price"].tolist() == [1_241_000_000]
    with pytest.raises(UsageError, match="median price 124,100 won"):
        sales(write(PINE, header=header), column=["가격=price-won", "취소일=cancelled"])


def test_the_old_workbook_takes_its_month_from_its_name(tmp_path):
    header = ["시군구", "번지", "단지명", "전용면적(㎡)", "계약일", "거래금액(만원)", "층", "건축년도"]
    with pd.ExcelWriter(path := tmp_path / "2008년_2월_전국.xlsx") as book:
        for name, days, price in (("가", "1~10", "1,000"), ("나", "21~29", "2,000")):
            row = [f" 강원도 {name}시 솔동", "1", "솔", "60", days, price, "3", "1982"]
            pd.DataFrame([row], columns=header).to_excel(book, sheet_name=name, index=False, startrow=7)
    assert sales(path)[["date", "span"]].to_numpy().tolist() == [
        ["2008-02-05", "1~10"],
        ["2008-02-25", "21~29"],
    ]
    with pytest.raises(UsageError, match="file's name"):
        sales(path.rename(tmp_path / "sales.xlsx"))


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"day": "30"}, 'line 7: "30" in column "계약일"'),
        ({"month": "202313"}, "not a year and month"),
        ({"price": "12억"}, "not a number"),
        ({"price": "124.1"}, "거래금액"),
        ({"area": "0"}, "floor area"),
        ({"lot": "Jan-24", "main": ""}, "spreadsheet made a date"),
    ],
)
def test_bad_cells_are_named(write, fields, words):
    with pytest.raises(DataError, match=words):
        sales(write(HILL, changed(PINE, **fields)))


def test_other_kinds_are_refused_by_name(write):
    with pytest.raises(DataError, match="rents"):
        sales(write(PINE, header=[name.replace("거래금액", "보증금") for name in HEADER], notice=[]))
    with pytest.raises(DataError, match="officetels"):
        sales(write(PINE, notice=[["실거래구분 : 오피스텔(매매)"]]))
    with pytest.raises(DataError, match="no sales"):
        sales(write())


@settings(max_examples=25, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(
        st.sampled_from([*HEADER[1:], "가격", "", "보증금(만원)", "년"]),
        min_size=13,
        max_size=13,
        unique=True,
    )
)
def test_any_header_is_read_or_refused(write, header):
    path = write(PINE, HILL, header=["NO", *header])
    try:
        assert not molit.claims(path, Reading()) or len(molit.load([path], Reading()).cubes[0].table) <= 2
    except KgmlError as error:
        assert path.name in str(error)


ENGLISH = (
    "<item><aptNm>솔마을</aptNm><buildYear>2020</buildYear><cdealType>{}</cdealType><dealAmount> 124,100</dealAmount>"
    "<dealDay>6</dealDay><dealMonth>2</dealMonth><dealYear>2023</dealYear><excluUseAr>84.9387</excluUseAr>"
    "<floor>8</floor><jibun>1-24</jibun><sggCd>51999</sggCd><umdNm>솔동</umdNm></item>"
)
KOREAN = (
    "<item><거래금액> 9,500</거래금액><건축년도>1991</건축년도><년>2023</년><법정동> 솔동</법정동><아파트>언덕</아파트>"
    "<월>12</월><일>31</일><전용면적>59.9</전용면적><지번>산5</지번><지역코드>42999</지역코드><층>-1</층></item>"
)


def page(path, items, number=1, total=1):
    counts = f"<numOfRows>2</numOfRows><pageNo>{number}</pageNo><totalCount>{total}</totalCount>"
    head = "<header><resultCode>000</resultCode></header>"
    path.write_text(f"<response>{head}<body><items>{items}</items>{counts}</body></response>", "utf-8")
    return path


def test_api_pages_are_the_same_sales_as_downloads(write, tmp_path):
    first = page(tmp_path / "a.xml", ENGLISH.format(" ") + ENGLISH.format("O"), 1, 3)
    second = page(tmp_path / "b.xml", ENGLISH.format(" "), 2, 3)
    others = page(tmp_path / "c.xml", KOREAN), page(tmp_path / "d.xml", "", total=0)
    columns = ["record", "date", "price", "area", "floor", "age"]
    expected = sales(write(PINE, PINE, HILL))[columns]
    pd.testing.assert_frame_equal(sales(first, second, *others)[columns], expected)
    copy = page(tmp_path / "copy.xml", ENGLISH.format(" ") + ENGLISH.format("O"), 1, 3)
    with pytest.raises(DataError, match=r"has 3 sales.* 2 \(page 1\)"):
        sales(first, copy)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "<OpenAPI_ServiceResponse><returnReasonCode>30</returnReasonCode></OpenAPI_ServiceResponse>",
            "error 30",
        ),
        ("<response><header><resultCode>99</resultCode></header></response>", "error 99"),
        ("<response><body><items>" + KOREAN, "not whole"),
        ("<!DOCTYPE r [<!ENTITY a 'b'>]><response>" + KOREAN + "</response>", "DOCTYPE"),
        ("<response><item><deposit>1</deposit></item></response>", "rents"),
    ],
)
def test_bad_answers_are_refused(tmp_path, text, words):
    (tmp_path / "a.xml").write_text(text, "utf-8")
    with pytest.raises(DataError, match=words):
        sales(tmp_path / "a.xml")


def placed(write, header, *rows, source=None):
    table = write(*rows, header=header.split(), notice=[], encoding="utf-8")
    found = sales(source or write(PINE, HILL, LAKE), locations=table)
    return {name: local_name(site)[:5] for name, site in found[["complex", "site"]].dropna().to_numpy()}


def test_locations_by_lot_complex_and_road(write):
    pine, hill, lake = (128.1, 37.5), (128.2, 37.5), (127.0, 37.2)
    by_lot = [["강원특별자치도 가상시 솔동", "1", "24", *pine], ["경기 수원권선구 물동", "7", "0", *lake]]
    unmarked = ["강원도 가상시 솔동", "5", "0", *hill]
    assert placed(write, "시군구 본번 부번 경도 위도", *by_lot, unmarked) == {
        "솔마을": "128.1",
        "호수 1차": "127.0",
    }
    named = [*unmarked, "언덕"]
    assert placed(write, "시군구 본번 부번 lon lat 단지명", named) == {"언덕": "128.2"}
    assert placed(write, "단지명 longitude latitude", ["호수1차", *lake]) == {"호수 1차": "127.0"}
    written = [["강원 가상시 솔로 19 (솔동)", *pine], ["강원도 가상시 솔동 산 5번지", *hill]]
    assert placed(write, "주소 경도 위도", *written) == {"솔마을": "128.1", "언덕": "128.2"}


def test_doubtful_locations_place_nothing(write):
    elsewhere = ["강원도 다른시 솔동", "1-24", "솔마을", 128.1, 37.5]
    twice = [["경기도 수원시 권선구 물동", "7", "", lon, 37.2] for lon in (127.0, 127.1)]
    assert placed(write, "시군구 번지 단지명 경도 위도", elsewhere, *twice) == {}
    with pytest.raises(DataError, match="not in Korea"):
        placed(write, "단지명 경도 위도", ["솔마을", 28.1, 37.5])
    with pytest.raises(DataError, match="not a table of locations"):
        placed(write, "이름 값", ["솔마을", 1])


def test_api_sales_and_own_coordinates_are_placed(write, tmp_path):
    answer = page(tmp_path / "a.xml", ENGLISH.format(" "))
    row = ["강원도 가상시 솔동", "1-24", 128.1, 37.5]
    assert placed(write, "시군구 번지 경도 위도", row, source=answer) == {"솔마을": "128.1"}
    geocoded = write([*PINE, 128.3, 37.5], [*HILL, "", ""], header=[*HEADER, "경도", "위도"])
    assert placed(write, "단지명 경도 위도", ["언덕", 128.2, 37.5], source=geocoded) == {
        "솔마을": "128.3",
        "언덕": "128.2",
    }


@pytest.mark.parametrize(
    ("name", "options", "count", "total"),
    [
        ("raw_apt_sale_sujeong_2025_2026.csv", {}, 1_795, 208_885_643),
        ("busan_2023.xlsx", {}, 24_956, 989_461_893),
        ("national_201910.csv", {"column": ["가격=price", "면적=area"]}, 42_758, 1_356_248_012),
        ("raw_national_200811.xls", {}, 23_947, 343_555_340),
        ("api_ko_11110_201912.xml", {}, 57, 4_447_960),
    ],
)
def test_real_downloads(data, name, options, count, total):
    table = sales(data / "korea/molit" / name, **options)
    assert (len(table), table["record"].nunique(), table["price"].sum()) == (count, count, total * 10_000)


def test_real_rents_are_refused(data):
    with pytest.raises(DataError, match="rents"):
        sales(data / "korea/molit/raw_apt_rent_jungwon_2025_2026.csv")
