"""Periods as publishers spell them, placed on one line of decimal years."""

import calendar
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache
from urllib.parse import unquote

from kgml.base.errors import UsageError, listed
from kgml.kg.terms import folded, is_iri, local_name


@dataclass(frozen=True, order=True)
class Period:
    """From `start` up to `end`, in decimal years of twelve equal months: July 2015 starts at 2015.5."""

    start: float
    end: float
    text: str
    """A short spelling, which `parse_period` reads back."""

    @property
    def middle(self) -> float:
        return (self.start + self.end) / 2

    @property
    def months(self) -> float:
        """The length, rounded so that all days have the same one, as do all weeks."""
        length = (self.end - self.start) * 12
        return round(length) if length > 0.9 else round(length * 4) / 4


_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: n for n, name in enumerate(_NAMES.split(), 1) for size in (3, 4, 9)}
_PARTS = {"h": 6, "s": 6, "t": 3, "q": 3, "k": 3, "kw": 3, "m": 1, "mm": 1}
_APRIL = 4


def _at(year: int, month: int = 1) -> float:
    return (year * 12 + month - 1) / 12


def _moment(day: date) -> float:
    return (day.year * 12 + day.month - 1 + (day.day - 1) / calendar.monthrange(day.year, day.month)[1]) / 12


def _years(first: str, last: str | None = None) -> Period:
    """Two consecutive years are one financial year, from April. A longer span is whole calendar years."""
    a = int(first)
    if last is None:
        return Period(a, a + 1, first)
    b = int(last) if len(last) == 4 else a + (int(last) - a) % 100
    if not a <= b <= a + (100 if len(last) == 4 else 20):
        raise ValueError(last)
    if b == a + 1:
        return Period(_at(a, _APRIL), _at(b, _APRIL), f"{a}-{b}")
    return Period(a, b + 1, f"{a}-{b}" if b > a else first)


def _part(year: str, letter: str, number: str, first_month: int = 1) -> Period:
    months, n = _PARTS[letter], int(number)
    if not 1 <= n <= 12 // months:
        raise ValueError(number)
    start = first_month + (n - 1) * months
    name = {6: f"H{n}", 3: f"Q{n}", 1: f"{n:02}"}[months]
    text = f"{year}-{name}" if first_month == 1 else f"{year}-{int(year) + 1}-{name}"
    return Period(_at(int(year), start), _at(int(year), start + months), text)


def _days(first: date, count: int, text: str | None = None) -> Period:
    return Period(_moment(first), _moment(first + timedelta(count)), text or first.isoformat())


def _day(year: str, month: str, day: str) -> Period:
    return _days(date(int(year), int(month), int(day)), 1)


def _week(year: str, week: str) -> Period:
    return _days(date.fromisocalendar(int(year), int(week), 1), 7, f"{year}-W{int(week):02}")


def _interval(start: str, *amounts: str | None) -> Period:
    first = date.fromisoformat(start)
    years, months, weeks, days = (int(amount or 0) for amount in amounts)
    months, days = 12 * years + months, 7 * weeks + days
    year = str(first.year)
    if first.day == 1 and not days:
        if months in (1, 3, 6) and (first.month - 1) % months == 0:
            return _part(year, {1: "m", 3: "q", 6: "h"}[months], str((first.month - 1) // months + 1))
        if (first.month, months) == (_APRIL, 12):
            return _years(year, str(first.year + 1))
        if first.month == 1 and months % 12 == 0 and months not in (0, 24):
            return _years(year, str(first.year + months // 12 - 1))
    if not months and days <= 1:
        return _days(first, 1)
    length = "".join(f"{n}{unit}" for n, unit in ((months // 12, "Y"), (months % 12, "M"), (days, "D")) if n)
    end = (_moment(first + timedelta(days)) * 12 + months) / 12
    return Period(_moment(first), end, f"{start}/P{length}")


def _between(first: str, last: str) -> Period:
    a, b = date.fromisoformat(first), date.fromisoformat(last)
    if b < a:
        raise ValueError(last)
    return _days(a, (b - a).days + 1, f"{first}/{last}")


_Y = r"([12]\d{3})"
_DATE = r"([12]\d{3}-\d\d-\d\d)"
_CLOCK = r"(?:[t ]\d\d?:\d\d(?::\d\d(?:\.\d+)?)?)?"
_ZONE = r"(?:z|[+-]\d\d:\d\d)?"
_GAP = r"[-_/. ]?"
_SPELLINGS: tuple[tuple[re.Pattern[str], Callable[..., Period]], ...] = tuple(
    (re.compile(pattern), build)
    for pattern, build in (
        (rf"(?:y|cy|year)?{_GAP}{_Y}(?:\.0+|-?a1?|jj00|[년年]|{_ZONE})", _years),
        (rf"{_Y}年度", lambda year: _years(year, str(int(year) + 1))),
        (rf"{_Y}[-/.]\s?(\d\d?)[-/.]\s?(\d\d?)\.?{_CLOCK}{_ZONE}", _day),
        (rf"{_Y}(\d\d)(\d\d)", _day),
        (rf"{_Y}{_GAP}m(\d\d){_GAP}d(\d\d)", _day),
        (rf"{_Y}[년年] ?(\d\d?)[월月] ?(\d\d?)[일日]", _day),
        (rf"{_Y}(?:[-.]|(?=\d\d))(\d\d?){_ZONE}", lambda year, month: _part(year, "m", month)),
        (rf"(?:fy ?)?{_Y} ?(?:[-–/_]|to) ?(\d{{4}}|\d\d)", _years),
        (rf"{_Y}/(\d\d?)", lambda year, month: _part(year, "m", month)),
        (rf"{_Y}[년年] ?(\d\d?)[월月]", lambda year, month: _part(year, "m", month)),
        (rf"y?{_Y}{_GAP}([hstqkm]|mm)(\d\d?)", _part),
        # Written with a gap, KW is the German calendar week.
        (rf"{_Y}(kw)(0\d)", _part),
        (rf"([hstq])(\d){_GAP}{_Y}", lambda letter, number, year: _part(year, letter, number)),
        (rf"{_Y}[-/](?:\d\d){{1,2}}{_GAP}([hq])(\d)", lambda year, letter, n: _part(year, letter, n, _APRIL)),
        (rf"{_Y}{_GAP}w(\d\d?)", _week),
        (rf"([a-z]{{3,9}}){_GAP}{_Y}", lambda month, year: _part(year, "m", str(_MONTHS[month]))),
        (rf"{_Y}{_GAP}([a-z]{{3,9}})", lambda year, month: _part(year, "m", str(_MONTHS[month]))),
        (rf"{_DATE}{_CLOCK}{_ZONE}/p(?:(\d+)y)?(?:(\d+)m)?(?:(\d+)w)?(?:(\d+)d)?(?:t\w+)?", _interval),
        (rf"{_DATE}{_CLOCK}{_ZONE}/{_DATE}{_CLOCK}{_ZONE}", _between),
    )
)


@lru_cache(maxsize=1 << 16)
def _spelled(text: str) -> Period | None:
    for pattern, build in _SPELLINGS:
        if match := pattern.fullmatch(folded(text)):
            try:
                return build(*match.groups())
            except (ValueError, KeyError, OverflowError):
                continue
    return None


def parse_period(code: str, label: str | None = None) -> Period | None:
    """The period that a code spells, else the one that its label does, else None.

    "2011-12" is December, as in XSD, unless its IRI or label says that it is a financial year.
    """
    spellings = [code]
    if is_iri(code):
        last = local_name(code)
        if re.search(r"(government|financial|fiscal|academic)-?year", code, re.IGNORECASE):
            last = re.sub(r"^(\d{4})-(\d\d)$", r"\1/\2", last)
        # An interval, such as 2015-01-01T00:00:00/P3Y, takes two segments.
        pair = "/".join(unquote(code).rstrip("/").split("/")[-2:])
        spellings = [pair, last]
    found = next(filter(None, map(_spelled, spellings)), None)
    labelled = _spelled(label) if label else None
    if found and labelled and (found.months, labelled.months) == (1, 12) and _looks_financial(code):
        return labelled
    return found or labelled


def _looks_financial(code: str) -> bool:
    match = re.fullmatch(r"(\d{4})-(\d\d)", local_name(code))
    return match is not None and (int(match[1]) + 1) % 100 == int(match[2])


def parse_periods(codes: Iterable[str], labels: Mapping[str, str] | None = None) -> dict[str, Period]:
    """The codes that are periods, earliest first. Read together, 2010-11 and 2011-12 are years."""
    codes, labels = list(codes), labels or {}
    if len(codes) > 1 and all(map(_looks_financial, codes)):
        found = {code: _spelled(local_name(code).replace("-", "/")) for code in codes}
    else:
        found = {code: parse_period(code, labels.get(code)) for code in codes}
    known = {code: period for code, period in found.items() if period} or _mentioned_years(codes, labels)
    return dict(sorted(known.items(), key=lambda item: (item[1].end, item[1].start, item[0])))


def years_in(text: str) -> list[str]:
    """The years that a code or label mentions, also where zeros pad one out."""
    return re.findall(r"(?<!\d)((?:1[89]|2[01])\d\d)(?:0{4,})?(?!\d)", text)


def _mentioned_years(codes: list[str], labels: Mapping[str, str]) -> dict[str, Period]:
    """Codes in words that are not known, such as "jaar_2015", if each has a year of its own."""
    found = [years_in(local_name(code)) or years_in(labels.get(code, "")) for code in codes]
    if any(len(years) != 1 for years in found) or len({years[0] for years in found}) < len(codes):
        return {}
    return {code: _years(years[0]) for code, years in zip(codes, found, strict=True)}


def _next_day(day: date, before: date) -> date:
    """As far after `day` as that is after `before`: in months, if both have the same place in theirs."""
    at_ends = all((one + timedelta(1)).day == 1 for one in (day, before))
    if day.day != before.day and not at_ends:
        return day + (day - before)
    year, month = divmod(2 * (day.year * 12 + day.month) - (before.year * 12 + before.month) - 1, 12)
    last = calendar.monthrange(year, month + 1)[1]
    return date(year, month + 1, last if at_ends else min(day.day, last))


def following(period: Period, before: Period | None = None) -> Period | None:
    """The next period of the same kind. Spans of several years move on by one year.

    Days move on as they did from `before`, since a yearly count is often dated 1 January or 31 December.
    """
    if before and all(re.fullmatch(_DATE, one.text) for one in (period, before)):
        return _days(_next_day(date.fromisoformat(period.text), date.fromisoformat(before.text)), 1)
    if re.fullmatch(r"\d{4}-(\d\d-\d\d|W\d\d)", period.text):
        weekly = "W" in period.text
        day = date.fromisoformat(period.text) + timedelta(7 if weekly else 1)
        return _week(*map(str, day.isocalendar()[:2])) if weekly else _days(day, 1)
    start = period.start * 12 + min(period.months, 12)
    year, month = divmod(round(start), 12)
    if year < 1000 or abs(start - round(start)) > 1e-6:
        return None
    if quarter := re.fullmatch(r"\d{4}-\d{4}-([HQ])\d", period.text):
        number = (month - _APRIL + 1) % 12 // int(period.months) + 1
        return _part(str(year - (month < _APRIL - 1)), quarter[1].lower(), str(number), _APRIL)
    return _interval(f"{year}-{month + 1:02}-01", None, str(period.months), None, None)


def choose_periods(given: str, codes: Iterable[str], labels: Mapping[str, str]) -> list[str]:
    """The codes that --period names, earliest first: one, all that start within one, "A..B" or "all".

    Either end of a range may be left open.
    """
    codes = sorted(codes)
    periods = parse_periods(codes, labels)
    if folded(given) == "all":
        return [*periods, *(code for code in codes if code not in periods)]

    def named(text: str) -> list[str]:
        for name in (str, local_name, lambda code: labels.get(code, "")):
            if found := [code for code in codes if folded(name(code)) == folded(text)]:
                return found
        spelled = parse_period(text.strip())
        return [code for code, period in periods.items() if period == spelled]

    def span(text: str) -> Period | None:
        if not text.strip():
            return Period(-1e9, 1e9, "")
        return next((periods.get(code) for code in named(text)), None) or parse_period(text.strip())

    chosen = named(given)
    first, dots, last = given.partition("..")
    last = last if dots else first
    if not chosen and given.strip() and (a := span(first)) and (b := span(last)):
        end = b.end if named(last) else 1e9
        chosen = [code for code, p in periods.items() if a.start <= p.start < b.end and p.end <= end]
    if chosen:
        return chosen
    texts = [period.text for period in periods.values()] or [local_name(code) for code in codes]
    held = listed(texts) if len(texts) <= 8 else f"{len(texts):,} periods, from {texts[0]} to {texts[-1]}"
    raise UsageError(
        f'--period "{given}" matches none of the cube\'s periods. It has {held or "none"}. '
        "Give one, a range A..B, or all."
    )
