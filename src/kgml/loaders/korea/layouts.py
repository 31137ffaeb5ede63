"""MOLIT's layouts, as tables whose columns have one set of names."""

import re
import shlex
import xml.etree.ElementTree as ET
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import pandas as pd

from kgml.base.errors import DataError, UsageError, listed, unknown
from kgml.loaders import unpack
from kgml.loaders.reading import Reading
from kgml.loaders.tables.read import Sheet, Table, key, read_sheets

# Each field's headers in downloads, then its tags in the API. Its own name serves too.
FIELDS = {
    "district": ("시군구",),
    "district-code": ("지역코드", "sggCd", "법정동시군구코드"),
    "dong": ("법정동", "umdNm"),
    "lot": ("번지", "지번", "jibun"),
    "lot-main": ("본번", "bonbun", "법정동본번코드"),
    "lot-sub": ("부번", "bubun", "법정동부번코드"),
    "complex": ("단지명", "아파트", "아파트명", "aptNm"),
    "road": ("도로명", "roadNm"),
    "road-main": ("도로명건물본번호코드", "roadNmBonbun"),
    "road-sub": ("도로명건물부번호코드", "roadNmBubun"),
    "area": ("전용면적(㎡)", "전용면적", "excluUseAr"),
    "price": ("거래금액(만원)", "거래금액", "dealAmount"),
    "price-won": ("거래금액(원)",),
    "year-month": ("계약년월",),
    "year": ("년", "dealYear"),
    "month": ("월", "dealMonth"),
    "day": ("계약일", "일", "dealDay"),
    "date": ("계약일자",),
    "floor": ("층",),
    "built": ("건축년도", "건축연도", "buildYear"),
    "cancelled": ("해제사유발생일", "해제여부", "cdealType", "cdealDay"),
    "type": ("주택유형",),
}
_OWN = {key(header): field for field, headers in FIELDS.items() for header in headers}
_FIELD = _OWN | {key(field): field for field in FIELDS}
_DEALS = {"price", "price-won", "year-month", "day"}
_AXES = ("longitude", "latitude", "x", "y", "ignore")
_UNUSED = ("NO", "동", "매수자", "매도자", "거래유형", "중개사소재지", "등기일자")
# What else MOLIT publishes in the same form: the words of its notice, and its own headers and tags.
_OTHER_KINDS = {
    "rents": ("전월세", "전월세구분", "보증금(만원)", "월세금(만원)", "보증금액", "deposit", "monthlyRent"),
    "sales of officetels": ("오피스텔", "offiNm", "단지"),
    "sales of row houses": ("연립다세대", "대지권면적(㎡)", "대지권면적", "mhouseNm"),
    "sales of detached houses": ("단독다가구", "연면적(㎡)", "연면적", "totalFloorAr"),
    "sales of presale rights": ("분양", "분양권및입주권", "ownershipGbn"),
    "sales of land or business premises": ("토지", "용도지역", "계약면적", "jimok", "landUse"),
}


@dataclass(frozen=True, eq=False)
class Part:
    """A sheet or a page. Sales that are alike count apart within one download, and once across several."""

    table: Table
    columns: Mapping[str, str]
    """The header of each field."""
    download: str
    path: Path


def _given(reading: Reading) -> dict[str, str]:
    """The field of each header that --column names. Either order, HEADER=NAME or NAME=HEADER, is plain."""
    pairs = [
        (b, a) if key(a) in _FIELD and key(b) not in _FIELD else (a, b) for a, b in reading.column.items()
    ]
    return {key(header): _FIELD.get(key(name), name) for header, name in pairs if key(name) not in _AXES}


def fields_of(headers: Iterable[str], reading: Reading) -> dict[str, str]:
    """The header of each field. One that --column names wins, then the first."""
    given = _given(reading)
    found = {_FIELD[key(h)]: h for h in reversed(list(headers)) if key(h) in _FIELD and key(h) not in given}
    for header in (header for header in headers if key(header) in given):
        if given[key(header)] not in FIELDS:
            raise unknown("MOLIT column", given[key(header)], [*FIELDS, *(h[0] for h in FIELDS.values())])
        found[given[key(header)]] = header
    return found


def header_line(sheet: Sheet, reading: Reading) -> int | None:
    """The first row with four of MOLIT's headers, one of them about a deal. Notices have some too."""
    known = _OWN | _given(reading)
    for line, row in sheet.top.items():
        fields = {known.get(key(cell)) for cell in row} & set(FIELDS)
        if len(fields) >= 4 and fields & _DEALS and fields & {"district", "dong"}:
            return line
    return None


def _check_kind(table: Table, columns: Mapping[str, str], sheet: str) -> None:
    notice = "".join(key("".join(row)) for row in table.above if key(row[0]).startswith("실거래구분")) or key(
        sheet
    )
    headers = {key(header) for header in table.cells if header not in columns.values()}
    types = (
        set(table.text(columns["type"]).dropna().unique()) - {"아파트", "-"} if "type" in columns else set()
    )
    found = [
        kind for kind, (word, *own) in _OTHER_KINDS.items() if word in notice or headers & set(map(key, own))
    ]
    if found or types:
        what = f"{found[0]} ({_OTHER_KINDS[found[0]][0]})" if found else f"sales of {listed(sorted(types))}"
        raise DataError(f"{table.source} holds {what}, not apartment sales. Download 아파트(매매) instead.")


def _part(table: Table, reading: Reading, path: Path, sheet: str = "") -> Part:
    columns = fields_of(list(table.cells), reading)
    _check_kind(table, columns, sheet)
    have = set(columns) | {new for old, new in (("price-won", "price"), ("date", "day")) if old in columns}
    if {"district-code", "dong"} <= have:
        have.add("district")
    strange = [h for h in table.cells if h not in columns.values() and h not in _UNUSED]
    lacking = [field for field in ("district", "area", "price", "day") if field not in have]
    # These may be left out, but not renamed unnoticed.
    hints = {"floor": "층", "built": "건축|준공", "cancelled": "해제|취소|cancel"}
    lacking += [f for f, hint in hints.items() if f not in have and any(re.search(hint, h) for h in strange)]
    if lacking:
        hints |= {"area": "면적", "price": "가격|금액|가$"}
        guesses = {f: next((h for h in strange if re.search(hints.get(f, f), h)), "HEADER") for f in lacking}
        flags = " ".join(f"--column {shlex.quote(f'{header}={field}')}" for field, header in guesses.items())
        raise UsageError(
            f"{table.source} looks like MOLIT sales, but lacks {listed(FIELDS[f][0] for f in lacking)}. "
            + (f"It has {listed(strange)}. " if strange else "")
            + f"If renamed, say so: {flags}"
            + (" (price is in 10,000 won, and price-won in won)" if "price" in lacking else "")
            + (". For flats to predict, keep the column and leave it empty." if lacking == ["price"] else "")
        )
    return Part(table, columns, str(path), path)


def sheet_parts(path: Path, reading: Reading) -> Iterator[Part]:
    for sheet in read_sheets(path, reading.encoding):
        if line := header_line(sheet, reading):
            yield _part(sheet.table(line), reading, path, sheet.name)


def is_answer(path: Path, reading: Reading) -> bool:
    """Whether a file is an answer of the API: sales, none, or an error."""
    start = unpack.read_head(path, reading.encoding)
    tags = r"<(거래금액|dealAmount|보증금액|deposit|items ?/|items>\s*</items)>|</header>\s*</response>"
    return "<OpenAPI_ServiceResponse" in start or bool("<response" in start and re.search(tags, start))


def _answer(path: Path, reading: Reading) -> ET.Element:
    text = unpack.decoded(unpack.read_bytes(path), path, reading.encoding)
    if "<!DOCTYPE" in text:
        raise DataError(f"{path} has a DOCTYPE, which the API never sends. Save its answer as it comes.")
    try:
        # A browser's copy of the page has a sentence before the XML.
        root = ET.fromstring(text[text.index("<") :])
    except ET.ParseError as error:
        raise DataError(f"{path} is not whole XML: {error}. Fetch it again.") from None
    code = (root.findtext(".//returnReasonCode") or root.findtext(".//resultCode") or "0").strip()
    if code.strip("0") or root.tag != "response":
        reason = (
            root.findtext(".//returnAuthMsg") or root.findtext(".//resultMsg") or root.findtext(".//errMsg")
        )
        raise DataError(f"{path} is the API's error {code} ({reason}), and holds no sales. Fetch it again.")
    return root


def page_parts(paths: Sequence[Path], reading: Reading) -> Iterator[Part]:
    """The pages of one district and month are one download, which must reach its `totalCount`."""
    pages = []
    for path in paths:
        root = _answer(path, reading)
        items = [{tag.tag: (tag.text or "").strip() or None for tag in item} for item in root.iter("item")]
        total, number = (
            re.sub(r"\D", "", root.findtext(f".//{tag}") or "") for tag in ("totalCount", "pageNo")
        )
        if not items:
            continue
        cells = pd.DataFrame(items, index=range(1, len(items) + 1), dtype="str")
        part = _part(Table(str(path), cells), reading, path)
        first = [
            cells[part.columns[f]].iloc[0] for f in ("district-code", "year", "month") if f in part.columns
        ]
        size = root.findtext(".//numOfRows") or ""
        pages.append(((" ".join(map(str, first)), int(total or len(items))), (size, int(number or 1)), part))
    for (query, total), group in groupby(sorted(pages, key=lambda page: page[:2]), key=lambda page: page[0]):
        parts = {page: part for _, page, part in group}
        # The same answer may have been saved in pages of several sizes. One whole set is enough.
        sets = [[parts[page] for page in alike] for _, alike in groupby(parts, key=lambda page: page[0])]
        best = max(sets, key=lambda found: sum(len(part.table.cells) for part in found))
        if (count := sum(len(part.table.cells) for part in best)) < total:
            raise DataError(
                f"The API's answer for {query} has {total:,} sales, but {listed(p.path for p in best)} "
                f"hold{'s' * (len(best) == 1)} {count:,} (page {listed(n for _, n in parts)}). "
                "Fetch the missing pages."
            )
        yield from (replace(part, download=f"{query} {total}") for part in best)
