import csv
import gzip
import io
import unicodedata
import zipfile
from datetime import date

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kgml.base.errors import DataError, UsageError
from kgml.loaders import unpack
from kgml.loaders.tables.read import head, read_sheets
from tests.tabular import write

CLEAN = 'code,name,price\nA1,"Aird, North",1200.5\nA2,Brae,7\nA3,Cove,8\n'
ROWS = [["A1", "Aird, North", "1200.5"], ["A2", "Brae", "7"], ["A3", "Cove", "8"]]
FORMS = {
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "byte-order mark": "\ufeff" + CLEAN,
    "semicolons": "code;name;price\nA1;Aird, North;1200.5\nA2;Brae;7\nA3;Cove;8\n",
    "tabs": "code\tname\tprice\nA1\tAird, North\t1200.5\nA2\tBrae\t7\nA3\tCove\t8\n",
    "separator line": "sep=,\n" + CLEAN,
    "spaces": 'code , name, price\nA1, "Aird, North", 1200.5\n A2, "Brae", 7\nA3,\xa0Cove,8 \n',
    "titles": "Prices\nExported,2024\n\n" + CLEAN,
    "padded titles": "Prices,,\n,,\n" + CLEAN + ",,\n,,\n",
    "empty rows": CLEAN.replace("A2", "\n   \nA2"),
    "empty last column": CLEAN.replace("\n", ",\n"),
    "total and footnote": CLEAN + "Total,,1215.5\n\nSource: a survey\n",
    "header again": CLEAN.replace("A3", "code,name,price\nA3"),
}


def table_of(path, encoding=None):
    return read_sheets(path, encoding)[0].table()


@pytest.mark.parametrize("form", FORMS)
def test_each_way_of_saving_gives_the_same_cells(tmp_path, form):
    cells = table_of(write(tmp_path, "t.csv", FORMS[form])).cells
    assert (list(cells), cells.to_numpy().tolist()) == (["code", "name", "price"], ROWS)


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("부산광역시 해운대구", "cp949"),
        ("Sariñena y Logroño", "cp1252"),
        ("Île-de-France", "cp1252"),
        ("해운대구", "utf-16"),
        ("Gië Térä-Daçdäbî", "utf-8"),
        ("−3", "utf-8"),
    ],
)
def test_usual_encodings_need_no_option(tmp_path, name, encoding):
    path = write(tmp_path, "t.csv", f"name,n\n{name},1\n", encoding)
    assert table_of(path).cells["name"].tolist() == [name]


def test_encoding_can_be_named_and_accents_are_composed(tmp_path):
    path = write(tmp_path, "t.csv", "name,n\nМосква,1\n", "cp1251")
    assert table_of(path, "cp1251").cells.iloc[0, 0] == "Москва"
    with pytest.raises(DataError, match="is not in utf-8"):
        table_of(path, "utf-8")
    with pytest.raises(UsageError, match="no encoding"):
        table_of(path, "klingon")
    path = write(tmp_path, "u.csv", unicodedata.normalize("NFD", "name,n\n해운대,1\n"))
    assert table_of(path).cells.iloc[0, 0] == "해운대"


def test_lines_are_those_of_the_file(tmp_path):
    table = table_of(write(tmp_path, "t.csv", 'Title\n\na,b,c\n1,"two\nlines",3\n\n4,x,oops\n'))
    assert table.cells.index.tolist() == [4, 7]
    assert table.above == (("Title",),)
    with pytest.raises(DataError, match=r't\.csv, line 7: "oops" in column "c"'):
        table.numbers("c")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "A4,Dale, South,9\n", "line 5 has more fields"),
        (CLEAN + "A4,Da", "line 5 has 2 of the header's 3"),
        (CLEAN.replace(",7", ',"7'), "line 3: a quote is opened"),
        (CLEAN.replace("Brae", '"Brae'), "line 3: a quote is opened"),
        ("a,b,a\n1,2,3\n", 'two columns are called "a"'),
        ("\n\n", "is empty"),
    ],
)
def test_damage_is_named(tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        table_of(write(tmp_path, "t.csv", text))


def test_a_total_that_recurs_is_data(tmp_path):
    table = table_of(write(tmp_path, "t.csv", "sex,area,n\nMale,A,1\nTotal,A,2\nMale,B,3\nTotal,B,4\n"))
    assert len(table.cells) == 4


def test_head_of_a_long_gzipped_file(tmp_path):
    path = tmp_path / "t.csv.gz"
    path.write_bytes(gzip.compress(("구,값\n" + "해운대구,1\n" * 20_000).encode("cp949")))
    assert head(path)[0].find_header(["값", "구"]) == 1
    assert len(head(path)[0].cells) == 100
    assert len(table_of(path).cells) == 20_000
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(DataError, match="fetch it again"):
        table_of(path)


def test_every_sheet_of_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Data")
    for row in (["Title"], [], ["code", "n", "day"], ["007", 12.0, date(2020, 2, 3)], ["A", 0.1, None]):
        sheet.append(row)
    book.save(tmp_path / "b.xlsx")
    notes, data = read_sheets(tmp_path / "b.xlsx")
    assert (notes.name, data.name) == ("Sheet", "Data")
    cells = data.table().cells.fillna("")
    assert cells.to_dict("index") == {
        4: {"code": "007", "n": "12", "day": "2020-02-03"},
        5: {"code": "A", "n": "0.1", "day": ""},
    }


def test_input_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(unpack, "MAX_UNPACKED", 100_000)
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"a,b\n" * 50_000))
    with zipfile.ZipFile(tmp_path / "b.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", " " * 200_000)
    for name in ("t.csv.gz", "b.xlsx"):
        with pytest.raises(DataError, match="unpacks to more than"):
            read_sheets(tmp_path / name)


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(
    rows=st.lists(
        st.lists(st.text('ab,;"\n\t é가', max_size=6), min_size=2, max_size=2), min_size=1, max_size=5
    ),
    separator=st.sampled_from(",;\t"),
)
def test_whatever_the_csv_module_writes_is_read_back(tmp_path_factory, rows, separator):
    rows = [[f"k{n}", *(f"<{cell}>" for cell in row), "1"] for n, row in enumerate(rows)]
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([["key", "a", "b", "n"], *rows])
    path = write(tmp_path_factory.mktemp("csv"), "t.csv", text.getvalue())
    assert table_of(path).cells.to_numpy().tolist() == rows
