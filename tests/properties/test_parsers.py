"""kgml's own parsers, against an oracle where there is one. Any input gives an answer or one of kgml's errors."""

import calendar
import csv
import re
import unicodedata
from contextlib import suppress
from datetime import date, timedelta

import pandas as pd
import pyoxigraph as ox
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from kgml.base.errors import KgmlError
from kgml.kg.periods import choose_periods, following, parse_period, parse_periods
from kgml.loaders.files import load_files
from kgml.loaders.korea.cells import CODE, corners
from kgml.loaders.korea.layouts import FIELDS
from kgml.loaders.rdf.lines import read_block
from kgml.loaders.rdf.terms import from_oxigraph
from kgml.loaders.rdf.triples import Triples
from kgml.loaders.reading import Reading
from tests.properties.fuzzing import fuzz

NODES = st.text("aé한%20/#", max_size=3).map(
    lambda end: f"http://e/{end.replace('%', '%25').replace('#', '')}"
)
IRIS = NODES.map(ox.NamedNode)
RESOURCES = IRIS | st.sampled_from(["a", "b1", "a.b"]).map(ox.BlankNode)
LITERALS = (
    st.builds(ox.Literal, st.text(max_size=8))
    | st.builds(ox.Literal, st.text(max_size=8), language=st.sampled_from(["en", "ko-kr"]))
    | st.builds(ox.Literal, st.text(max_size=8), datatype=IRIS)
)
QUADS = st.lists(
    st.builds(ox.Quad, RESOURCES, IRIS, RESOURCES | LITERALS, st.none() | RESOURCES), min_size=1, max_size=4
)
PIECES = [*(bytes([byte]) for byte in b'<>"\\ \t\r\n.#@^_:u0-\0\xff'), b"", b"\\u003E", b"\\uD800", b"--ltr"]
EDITS = st.lists(st.tuples(st.integers(0, 999), st.integers(0, 3), st.sampled_from(PIECES)), max_size=3)


@fuzz(40)
@given(QUADS, EDITS)
def test_n_quads_are_read_as_pyoxigraph_reads_them(quads, edits):
    block = ox.serialize(quads, format=ox.RdfFormat.N_QUADS)
    for at, cut, added in edits:
        block = block[: at % (len(block) + 1)] + added + block[at % (len(block) + 1) + cut :]
    block += b"\n"
    try:
        found = Triples.union(read_block(block))
    except (SyntaxError, UnicodeDecodeError):
        with pytest.raises((SyntaxError, UnicodeDecodeError)):
            list(ox.parse(block.decode(), ox.RdfFormat.N_QUADS))
    else:
        expected = {
            tuple(map(from_oxigraph, q.triple)) for q in ox.parse(block, ox.RdfFormat.N_QUADS, lenient=True)
        }
        assert set(zip(*map(found.text, (found.s, found.p, found.o)), strict=True)) == expected


@fuzz(10)
@given(st.integers(700_000, 1_399_999), st.integers(1_300_000, 2_099_999))
def test_a_grid_code_names_the_cell_that_holds_its_point(x, y):
    def axis(metres, digits, halves):
        side = 100_000 // 10**digits
        quarter = metres % side * 4 // side
        return f"{metres % 100_000:05}"[:digits] + ("ab"[quarter // 2] + "ab"[quarter % 2])[:halves]

    block = "가나다라마바사"[x // 100_000 - 7] + "가나다라마바사아"[y // 100_000 - 13]
    sizes = {
        block + axis(x, digits, halves) + axis(y, digits, halves): 100_000 / 10**digits / 2**halves
        for digits in range(1, 5)
        for halves in range(3)
    }
    assert all(re.fullmatch(CODE, code) for code in sizes)
    expected = [[x // size * size, y // size * size, size] for size in sizes.values()]
    assert corners(pd.Series(list(sizes), dtype="str")).to_numpy().tolist() == expected


def moment(day):
    return day.year + (day.month - 1 + (day.day - 1) / calendar.monthrange(day.year, day.month)[1]) / 12


DAYS = st.dates(date(1000, 1, 8), date(2990, 1, 1))
SPELLINGS = [
    *("{y}", "{y}-{m:02}", "{y}M{m:02}", "{y}-Q{q}", "Q{q} {y}", "{y}-S{h}", "{day}", "{y}{m:02}{d:02}"),
    *(
        "{week_year}-W{week:02}",
        "{y}년 {m}월 {d}일",
        "{day:%B} {y}",
        "{day}T00:00:00Z",
        "{y}/{m}/{d}",
        "{y}-{m:02}-01/P1M",
    ),
]


@fuzz(100)
@given(DAYS, st.sampled_from(SPELLINGS), st.sampled_from(["", "http://e/id/"]))
def test_a_period_holds_its_day_and_meets_the_next(day, spelling, prefix):
    year, week, _ = day.isocalendar()
    parts = {
        "y": day.year,
        "m": day.month,
        "d": day.day,
        "q": (day.month + 2) // 3,
        "h": (day.month + 5) // 6,
    }
    text = spelling.format(day=day, week_year=year, week=week, **parts)
    period = parse_period(prefix + text if " " not in text and text.count("/") < 2 else text)
    assert period.start - 1e-9 <= moment(day) < moment(day + timedelta(1)) <= period.end + 1e-9
    assert parse_period(period.text) == period
    assert following(period).start == pytest.approx(period.end, abs=1e-9, rel=0)


TOKENS = [
    "2015",
    "1999",
    "2999",
    "1000",
    "12",
    "01",
    "31",
    "00",
    "53",
    "9",
    "999",
    "٢",
    "-",
    "/",
    ".",
    " ",
    "..",
    "P",
]
TOKENS += [
    "Y",
    "M",
    "D",
    "W",
    "Q",
    "H",
    "T",
    "fy",
    "may",
    "년",
    "월",
    "Z",
    "2015-01-31",
    "2015-04-01",
    "/P",
    "http://e/",
]
CODES = st.lists(st.sampled_from(TOKENS), min_size=1, max_size=6).map("".join) | st.builds(
    "{}/P{}{}{}{}".format, DAYS, *[st.integers(0, 40) | st.integers(0, 10**30), st.sampled_from("YMWD")] * 2
)


@fuzz(100)
@given(st.lists(CODES, min_size=1, max_size=3), CODES)
@example(["2015-01-31/P0D"], "2015")
def test_any_text_is_a_sound_period_or_none(codes, asked):
    for period in parse_periods(codes).values():
        assert period.start < period.end
        assert period.months >= 0
        again = parse_period(period.text)
        assert (again.start, again.end) == pytest.approx((period.start, period.end), abs=1e-9, rel=0)
        after = following(period)
        assert after is None or after.start > period.start
    with suppress(KgmlError):
        assert set(choose_periods(asked, codes, {})) <= set(codes)


SALE = {
    "district": "강원도 가상시 솔동",
    "lot": "1-24",
    "complex": "솔마을",
    "area": "84.9",
    "year-month": "202302",
}
SALE |= {"day": "6", "price": "124,100", "floor": "8", "built": "2020", "cancelled": "-"}
RESPELLINGS = [
    str,
    " {} ".format,
    " ".join,
    "{}\n".format,
    lambda header: unicodedata.normalize("NFD", header),
    lambda header: header.replace("(", " （").replace(")", "）").replace("㎡", "m²"),
    lambda header: header.replace("㎡", "m2"),
]


@fuzz(6)
@given(st.data())
def test_molit_headers_in_any_order_and_spelling_give_the_same_sale(tmp_path_factory, data):
    fields = data.draw(st.permutations(list(SALE)))
    headers = [data.draw(st.sampled_from(RESPELLINGS))(data.draw(st.sampled_from(FIELDS[f]))) for f in fields]
    damaged = data.draw(st.none() | st.integers(0, len(fields) - 1))
    if damaged is not None:
        headers[damaged] = data.draw(st.text(max_size=4))
    notice = [["□ 검색조건"]] * data.draw(st.integers(0, 3))
    with (path := tmp_path_factory.mktemp("molit") / "a.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([*notice, headers, [SALE[field] for field in fields]])
    try:
        cubes = load_files([path], Reading()).cubes
    except KgmlError:
        assert damaged is not None
        return
    for cube in cubes:
        if damaged is None or cube.structure.located:
            row = cube.table.rename(columns=lambda term: term.rpartition("/")[2]).iloc[0]
            assert (row["price"], row["area"], row["date"]) == (1_241_000_000, 84.9, "2023-02-06")
    assert cubes or damaged is not None
