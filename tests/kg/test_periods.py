import pytest

from kgml.base.errors import UsageError
from kgml.kg.periods import choose_periods, following, parse_period, parse_periods

UK = "http://reference.data.gov.uk/id/"


@pytest.mark.parametrize(
    ("text", "start", "end", "spellings"),
    [
        (
            "2015",
            2015,
            2016,
            [UK + "year/2015", "Y2015", "http://x.org/time/Y2015", "2015Z", "2015.0", "2015-A1"],
        ),
        ("2015", 2015, 2016, [UK + "gregorian-interval/2015-01-01T00:00:00/P1Y", "2015년", "2015+01:00"]),
        (
            "2019-2020",
            2019.25,
            2020.25,
            [UK + "government-year/2019-2020", "2019/20", "2019-20", "FY2019/2020"],
        ),
        ("2011-2012", 2011.25, 2012.25, ["2011/12", "http://x.org/financial-year/2011-12"]),
        ("2013-2015", 2013, 2016, [UK + "gregorian-interval/2013-01-01T00:00:00/P3Y", "2013 to 2015"]),
        ("2017-Q3", 2017.5, 2017.75, [UK + "quarter/2017-Q3", "2017Q3", "Q3 2017", "2017-07-01/P3M"]),
        ("2017-2018-Q1", 2017.25, 2017.5, [UK + "government-quarter/2017-2018/Q1"]),
        ("2017-H2", 2017.5, 2018, [UK + "half/2017-H2", "2017-S2"]),
        (
            "2011-12",
            2011 + 11 / 12,
            2012,
            [UK + "month/2011-12", "2011M12", "201112", "Dec 2011", "2011-12Z"],
        ),
        (
            "2023-04-16",
            2023 + 3.5 / 12,
            2023 + (3 + 16 / 30) / 12,
            ["20230416", "2023-04-16T10:00:00Z", "2023.4.16"],
        ),
        ("2024-W01", 2024, 2024 + 7 / 31 / 12, [UK + "week/2024-W01", "2024W1"]),
        ("2013-01-01/P2Y", 2013, 2015, [UK + "gregorian-interval/2013-01-01T00:00:00/P2Y"]),
    ],
)
def test_spellings(text, start, end, spellings):
    for code in (text, *spellings):
        period = parse_period(code)
        assert (period.text, period.start, period.end) == (text, pytest.approx(start), pytest.approx(end)), (
            code
        )


@pytest.mark.parametrize(
    "code", ["", "all", "S01006506", "5001", "2015-Q5", "2015-02-30", "16-24", "total 2015"]
)
def test_other_codes_are_no_periods(code):
    assert parse_period(code) is None


def test_a_label_serves_where_the_code_does_not():
    assert parse_period("http://x.org/time/t17", "2017").text == "2017"
    assert parse_period("2011-12", "2011/2012").text == "2011-2012"


def test_codes_read_together_are_financial_years():
    assert [p.text for p in parse_periods(["2011-12", "2010-11"]).values()] == ["2010-2011", "2011-2012"]
    assert [p.text for p in parse_periods(["2011-12", "2011-11"]).values()] == ["2011-11", "2011-12"]


def test_choosing():
    years = [f"{UK}government-year/{y}-{y + 1}" for y in range(2010, 2015)]
    assert choose_periods("all", years[::-1], {}) == years
    assert choose_periods("2012/13", years, {}) == choose_periods("2012", years, {}) == [years[2]]
    assert choose_periods("2011..2013", years, {}) == years[1:4]
    assert choose_periods("2013-2014..", years, {}) == years[3:]
    spans = ["2004-2006", "2005-2007", "2006-2008"]
    assert choose_periods("2004-2006..2005-2007", spans, {}) == spans[:2]
    assert choose_periods("Wave 2", ["w1", "w2"], {"w2": "Wave 2"}) == ["w2"]
    with pytest.raises(UsageError, match="It has 2004-2006, 2005-2007, 2006-2008"):
        choose_periods("1999", spans, {})


@pytest.mark.parametrize(
    ("text", "after"),
    [
        ("2020", "2021"),
        ("2020-Q4", "2021-Q1"),
        ("2020-12", "2021-01"),
        ("2019-2020", "2020-2021"),
        ("2019-2020-Q4", "2020-2021-Q1"),
        ("2019-2020-Q3", "2019-2020-Q4"),
        ("2004-2006", "2005-2007"),
        ("2020-W53", "2021-W01"),
        ("2020-02-29", "2020-03-01"),
    ],
)
def test_the_following_period(text, after):
    assert following(parse_period(text)) == parse_period(after)
