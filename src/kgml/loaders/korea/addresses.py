"""Korean addresses: their parts as tables give them, and the forms in which they are compared."""

import re
from collections.abc import Callable, Mapping

import pandas as pd

from kgml.loaders.tables.read import Table

ADDRESS = ["district", "lot", "complex", "road"]
# By the first two digits of a district's code. Two provinces have a new name and a new code.
_PROVINCES = {
    **{"11": "서울특별시", "26": "부산광역시", "27": "대구광역시", "28": "인천광역시", "29": "광주광역시"},
    **{"30": "대전광역시", "31": "울산광역시", "36": "세종특별자치시", "41": "경기도", "42": "강원도"},
    **{"43": "충청북도", "44": "충청남도", "45": "전라북도", "46": "전라남도", "47": "경상북도"},
    **{"48": "경상남도", "50": "제주특별자치도", "51": "강원특별자치도", "52": "전북특별자치도"},
}
_SHORT = {name: name[0] + name[2] if len(name) == 4 else name[:2] for name in _PROVINCES.values()}
_PROVINCE = re.compile(
    rf"({'|'.join(sorted(set(_SHORT.values())))})(?:특별시|광역시|특별자치시|특별자치도|시|도)?"
)
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"


def by_value(text: pd.Series, change: Callable[[pd.Series], pd.Series]) -> pd.Series:
    """`change` applied once to each distinct value."""
    position, distinct = pd.factorize(text)
    return pd.Series(change(pd.Series(distinct)).array.take(position, allow_fill=True), index=text.index)


def _tidy(text: pd.Series) -> pd.Series:
    text = text.str.replace(r"\s{2,}|[\t\r\n]", " ", regex=True).str.strip()
    return text.mask(text.str.lower().isin(["", "-", "null", "nan"]))


def _numbered(main: pd.Series, sub: pd.Series) -> pd.Series:
    """ "12-3" from "0012" and "0003"."""
    main, sub = (_tidy(part.str.replace(r"^0+|\.0+$", "", regex=True)) for part in (main, sub))
    return main + ("-" + sub).fillna("")


def _lots(table: Table, columns: Mapping[str, str], parts: pd.DataFrame) -> pd.Series:
    """A spreadsheet turns the lot 1-24 into a date, so its two numbers are preferred where they are given."""
    lot = parts["lot"].str.replace(r"^산 ", "산", regex=True).str.replace(r"-0+$| ?번지$", "", regex=True)
    spoilt = lot.str.contains(rf"(?i)월|/|^\d{{4}}-\d\d-\d\d|{_MONTHS.replace(' ', '|')}")
    rebuilt = _numbered(parts["lot-main"], parts["lot-sub"])
    if (lost := spoilt & rebuilt.isna()).any():
        problem = "is a lot that a spreadsheet made a date. Import the column as text, or keep 본번 and 부번."
        raise table.refusal(columns["lot"], table.text(columns["lot"])[lost.idxmax()], problem)
    # A prefix, such as 산 for a hill lot, is in the written lot alone.
    return rebuilt.where(rebuilt.notna() & (spoilt | ~lot.str.match(r"\D")), lot)


def read_addresses(table: Table, columns: Mapping[str, str]) -> pd.DataFrame:
    """The `ADDRESS` of each row, as categoricals. Where only its code names a district, the code stands in."""
    fields = [*ADDRESS, "district-code", "dong", "lot-main", "lot-sub", "road-main", "road-sub"]
    given = pd.DataFrame({f: table.text(columns[f]) for f in fields if f in columns}, index=table.cells.index)
    if given.columns.empty:
        return given.reindex(columns=ADDRESS).astype("str").astype("category")
    position = given.groupby(list(given), dropna=False, sort=False).ngroup()
    parts = given[~position.duplicated()].apply(_tidy).reindex(columns=fields).astype("str")
    code = parts["district-code"].str[:5]
    district = parts["district"].fillna(code.str[:2].map(_PROVINCES).astype("str") + " " + code)
    named = district.str.contains(r"[동읍면리가로]$")
    number = _numbered(parts["road-main"], parts["road-sub"])
    found = {
        "district": district.where(named | parts["dong"].isna(), district + " " + parts["dong"]),
        "lot": _lots(table, columns, parts),
        "complex": parts["complex"],
        "road": parts["road"] + (" " + number).fillna(""),
    }
    rows = {field: pd.Categorical(text).take(position.to_numpy()) for field, text in found.items()}
    return pd.DataFrame(rows, index=given.index)


def split_addresses(whole: pd.Series) -> pd.DataFrame:
    """District and lot, or district and road, from addresses written out. What follows the number is lost."""
    parts = _tidy(whole).str.replace(r"([로길]) (\d+\S*길) ", r"\1\2 ", regex=True)
    parts = parts.str.extract(r"^(?:(.*?) )?(\S*[동리가로길]) ?(산 ?)?(\d+(?:-\d+)?)(?:번지)?(?:[ ,(].*)?$")
    above, name, hill, number = (parts[i].astype("str") for i in range(4))
    # A few neighbourhoods, such as 세종로, are named as roads are. Only the header can tell.
    on_road = name.str.contains("길$" if "지번" in str(whole.name) else "[로길]$")
    lot, road = hill.str.strip().fillna("") + number, name + " " + number
    district = (above + " ").fillna("") + name
    return pd.DataFrame({"district": district, "lot": lot.mask(on_road), "road": road.where(on_road)})


def _district_parts(district: str) -> tuple[str | None, str, str | None]:
    """Province, city and neighbourhood. 강원도 is 강원특별자치도, and 수원시 권선구 is 수원권선구."""
    first, _, rest = district.partition(" ")
    province = _PROVINCE.fullmatch(_SHORT.get(first, first))
    rest = re.sub(r"시 (\S+구\b)", r"\1", rest if province else district)
    city, dong = re.match(r"(\S+[시군구]|\d{5})\b", rest), re.search(r"\S*[동읍면리가로]$", rest)
    return province[1] if province else None, city[1] if city else "", dong[0] if dong else None


def address_keys(addresses: pd.DataFrame) -> pd.DataFrame:
    """Columns province, city, dong, lot, number (the lot without 산), complex and road, as they are compared."""
    text = addresses[ADDRESS].astype("str")
    districts = text["district"].dropna().unique()
    parts = pd.DataFrame(
        map(_district_parts, districts), districts, ["province", "city", "dong"], dtype="str"
    )
    lot, road = text["lot"].where(text["lot"].str.contains(r"\d")), text["road"]
    keys = parts.reindex(text["district"]).set_axis(text.index)
    return keys.assign(
        lot=lot,
        number=lot.str.removeprefix("산"),
        complex=text["complex"].str.normalize("NFKC").str.replace(" ", "").str.lower(),
        road=road.str.replace(" ", "").where(road.str.contains(r"[로길] ?\d+(?:-\d+)?$")),
    )
