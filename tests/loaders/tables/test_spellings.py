import numpy as np
import pandas as pd
import pytest

from kgml.base.errors import DataError
from kgml.loaders.tables.read import read_sheets
from kgml.loaders.tables.spellings import parse_dates, parse_numbers
from tests.tabular import write


def column(*cells):
    return pd.Series(cells, index=range(2, len(cells) + 2), dtype="str", name="c")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "1,234", "7"], [1234.5, 1234, 7]),
        (["1.234,5", "0,25"], [1234.5, 0.25]),
        (["1 234,5", "1\u202f000"], [1234.5, 1000]),
        (["1'234.5", "+3", ".5", "1.5E+03"], [1234.5, 3, 0.5, 1500]),
        (["−3", "(4.5)", "6-", "１２"], [-3, -4.5, -6, 12]),
        (["£1,200", "-£3", "4"], [1200, -3, 4]),
        (["12%", "0.5 %"], [12, 0.5]),
        (["84.9 ㎡", "59㎡"], [84.9, 59]),
        (["0", "*", "..", ":", "n/a", "[x]", "#DIV/0!", "<5", None], [0] + [np.nan] * 8),
        (["0.1", "9.629050706834368"], [0.1, 9.629050706834368]),
    ],
)
def test_numbers(cells, expected):
    np.testing.assert_array_equal(parse_numbers(column(*cells), "line"), expected)


@pytest.mark.parametrize(
    ("cells", "decimal", "message"),
    [
        (["1", "about 2"], ".", 'line 3: "about 2" in column "c" is not a number'),
        (["1", "inf"], ".", 'line 3: "inf"'),
        (["1", "1e999"], ".", "too large"),
        (["1.5", "2.5", "3,5"], ".", 'line 4: "3,5" .* another decimal mark'),
        (["7", "1.234"], None, 'line 3: "1.234" .* decimals or thousands'),
        (["7", "1,234"], None, "decimals or thousands"),
        (["2,5", "1.234"], ".", "decimals or thousands"),
        (["12%", "0.12"], ".", "not a number"),
        (["$5", "€5"], ".", "not a number"),
    ],
)
def test_doubtful_numbers_are_refused(cells, decimal, message):
    with pytest.raises(DataError, match=message):
        parse_numbers(column(*cells), "line", decimal)


@pytest.mark.parametrize(("other", "expected"), [("0,5", 1234), ("0.5", 1.234)])
def test_other_columns_settle_the_decimal_mark(tmp_path, other, expected):
    table = read_sheets(write(tmp_path, "t.csv", f"a;b\n1.234;{other}\n"))[0].table()
    assert table.numbers("a").tolist() == [expected]


@pytest.mark.parametrize(
    "cells",
    [
        ["1996-04-23", "1996-02-03T10:00:00Z"],
        ["23/04/1996", "03/02/1996"],
        ["4/23/1996", "2/3/1996 10:00 PM"],
        ["23.04.1996", "3.2.1996"],
        ["1996/4/23", "1996. 2. 3."],
        ["23 Apr 1996", "February 3, 1996"],
        ["1996년 4월 23일", "19960203"],
        ["960423", "960203.0"],
        ["35178", "35098"],
    ],
)
def test_dates(cells):
    days = parse_dates(column(*cells, "-"), "line")
    assert days.dt.strftime("%Y-%m-%d").fillna("").tolist() == ["1996-04-23", "1996-02-03", ""]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2024", "01/02/2024"], 'line 3: "01/02/2024" .* may be 2024-02-01 or 2024-01-02'),
        (["13/01/2024", "14/01/2024", "01/15/2024"], 'line 4: "01/15/2024"'),
        (["2024-02-30"], "is not a date"),
        (["50123"], "may be 2005-01-23 or 2037-03-24"),
    ],
)
def test_doubtful_dates_are_refused(cells, message):
    with pytest.raises(DataError, match=message):
        parse_dates(column(*cells), "line")
