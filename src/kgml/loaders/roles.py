"""Which dimension of a cube is the area and which the period, for every kind of source.

The evidence is tried in order: the user's flag, the source's declaration, the dimension's name, its values.
"""

import re
import unicodedata
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from itertools import islice

import pandas as pd

from kgml.base.errors import UsageError
from kgml.kg.cube import Cube, Structure
from kgml.kg.terms import is_iri, local_name, resolve
from kgml.loaders.reading import Reading

# The distinct codes of each dimension: all of them, or a sample.
Codes = Mapping[str, Collection[str]]

_SAMPLE = 200
_AREA_WORDS = re.compile(
    r"areas?|areacd|refarea|geo|geoid|geocode|geograph\w*|geografi\w*|spatial|regi(on|one|ons|ao|o)|countr(y|ies)"
    r"|count(y|ies)|district\w*|distrito|municip\w*|provinc\w*|territo\w*|zones?|datazone|wards?|tracts?|fips|nuts"
    r"|lau|[lm]soa|lad|council|borough|constituency|parish|neighbou?rhood|postcode|zip|city|town|place|location"
    r"|locality|states?|prefecture|commune|comune|comarca|departement|pays|pais|land|bundesland|kreis|landkreis"
    r"|gemeinde|bezirk|[ck]antons?|gemeente|wijk|buurt|kommun[e]?|kunta|alue|시군구|시도|읍면동|행정동|법정동|지역|행정구역"
    r"|raum|gebiet|stadtteil|quartier|arrondissement|codgeo|regios|gemeenten|comuni|concelho|freguesia|fylke|maakunta"
    r"|okresy?|obec|obce|kraje?|uzemi|gmina|powiat|wojewodztwo|obcina|judet|地域|都道府県|市区町村|地区"
)
# "Type of area" and "country of birth" classify; they do not say where a value was observed.
_NOT_AREA_WORDS = re.compile(
    r"types?|class\w*|level|kind|size|category|birth|citizenship|origin|partner|use|cover|health|marital"
    r"|subject|policy|floor|work|death|occurrence|km|ha|hectares|sq|sqkm"
)
_AREA_CODE = re.compile(
    r"[EWSNKewsnk]\d{8}|.*/(statistical-geography|geonames\.org|sws\.geonames\.org|nuts|countr(y|ies)|regions?"
    r"|municipality|territorio|CL_GEO|CL_AREA|geo)[/#].+"
)
_PERIOD_WORDS = re.compile(
    r"time|period[eo]?|refperiod|timeperiod|years?|yr|date|datecode|quarter|month|week|temporal|jahr|zeit|datum"
    r"|annee|an[nio]?o|anyo|jaar|perioden|tid|vuosi|fecha|tiempo|연도|년도|시점|기간|기준연도"
    r"|zeitraum|berichtsjahr|stichtag|quartal|kwartaal|kvartal|trimestre|rok|obdobi|ar|時間軸|年次|年度|年"
)
_NOT_PERIOD_WORDS = re.compile(
    r"birth|built|construc\w*|age|aged|format|base|arrival|entry|type|travel|full|part|duration|length|cohort"
)
_YEAR = re.compile(r"(?<!\d)(1[6-9]|2[01])\d\d")


def _words(dimension: str, labels: Mapping[str, str]) -> list[str]:
    text = f"{local_name(dimension)} {labels.get(dimension, '')}"
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    plain = "".join(c for c in unicodedata.normalize("NFD", text) if not unicodedata.combining(c))
    return re.findall(r"[^\W\d_]+", unicodedata.normalize("NFC", plain).casefold())


def _named(
    dimension: str, labels: Mapping[str, str], wanted: re.Pattern, unwanted: re.Pattern | None
) -> bool:
    words = _words(dimension, labels)
    return any(map(wanted.fullmatch, words)) and not (unwanted and any(map(unwanted.fullmatch, words)))


def _mostly(codes: Collection[str], test: Callable[[str], object]) -> bool:
    sample = list(islice(sorted(map(str, codes)), 0, None, max(1, len(codes) // _SAMPLE)))
    return bool(sample) and sum(bool(test(code)) for code in sample) >= 0.8 * len(sample)


def chosen(given: str | None, codes: Codes, labels: Mapping[str, str]) -> str | None:
    """The dimension that a flag names. It is meant for one of many cubes; `check_flags` holds that one to it."""
    try:
        return resolve(given, codes, labels, "dimension") if given else None
    except UsageError:
        return None


def _filed_as_area(code: str) -> bool:
    """Whether an IRI lies in a folder that is named for a kind of area, as in .../canton/3."""
    folder = re.split(r"[/#]", code.rstrip("/#"))[-2] if "/" in code.partition("://")[2] else ""
    return "." not in folder and _named(folder, {}, _AREA_WORDS, _NOT_AREA_WORDS)


def _finest(found: Collection[str], codes: Codes) -> str | None:
    return min(found, key=lambda dimension: (-len(codes[dimension]), dimension), default=None)


def area_dimension(
    codes: Codes,
    labels: Mapping[str, str] | None = None,
    *,
    given: str | None = None,
    declared: Collection[str] = (),
    places: Collection[str] = (),
) -> str | None:
    """The dimension that holds the area. Of several, the one with the most codes.

    `given` is --area, `declared` the dimensions that the source marks as spatial, and `places` the codes
    that are known to have a geometry.
    """
    names = labels or {}
    found = (
        [d for d in codes if d in declared]
        or [d for d in codes if _named(d, names, _AREA_WORDS, _NOT_AREA_WORDS)]
        or [d for d in codes if _mostly(codes[d], lambda c: c in places or _AREA_CODE.fullmatch(c))]
        or [
            d
            for d in codes
            if not _named(d, names, _NOT_AREA_WORDS, None) and _mostly(codes[d], _filed_as_area)
        ]
    )
    return chosen(given, codes, names) or _finest(found, codes)


def period_dimension(
    codes: Codes,
    labels: Mapping[str, str] | None = None,
    *,
    given: str | None = None,
    declared: Collection[str] = (),
    ranged: Collection[str] = (),
) -> str | None:
    """The dimension that holds the period. Of several, the one with the most codes.

    `given` is --time, `declared` the dimensions that the source marks as time, and `ranged` those typed as dates.
    A name counts only if the codes mention years, so "time of day" is no period, and nor is "year of birth".
    """
    from kgml.kg.periods import parse_period

    names = labels or {}

    def dated(code: str) -> bool:
        return _YEAR.search(f"{code} {names.get(code, '')}") is not None

    def is_period(code: str) -> bool:
        return dated(code) and parse_period(code, names.get(code)) is not None

    open_to = [d for d in codes if not _named(d, names, _NOT_PERIOD_WORDS, None)]
    found = (
        [d for d in codes if d in declared]
        or [d for d in open_to if d in ranged]
        or [d for d in open_to if _named(d, names, _PERIOD_WORDS, None) and _mostly(codes[d], dated)]
        or [d for d in open_to if not _named(d, names, _AREA_WORDS, None) and _mostly(codes[d], is_period)]
    )
    return chosen(given, codes, names) or _finest(found, codes)


def check_flags(structure: Structure, reading: Reading) -> None:
    """Refuse an --area or --time that names no dimension of the cube that it was meant for."""
    for given in filter(None, (reading.area, reading.time)):
        resolve(given, [*structure.dimensions, *structure.attributes], structure.labels, "dimension")


def unnested(cube: Cube, declared: Collection[str] = ()) -> tuple[Cube, pd.DataFrame]:
    """Make an attribute of each coarser area dimension, such as the region beside a district.

    Also returns what those say of the hierarchy: columns place, parent and level (the dimension's name).
    """
    structure, area = cube.structure, cube.structure.area_dimension
    links = [pd.DataFrame(columns=["place", "parent", "level"], dtype="str")]
    coarser = []
    for other in structure.other_dimensions if area else ():
        codes = cube.codes(other)
        if area_dimension({other: codes}, structure.labels, declared=declared) is None:
            continue
        pairs = cube.table[[area, other]].dropna().drop_duplicates().astype("str")
        if len(codes) < len(pairs) and pairs[area].is_unique:
            coarser.append(other)
            # A bare code could be taken for that of an area at another level.
            distinct = all(map(is_iri, codes)) or not pairs[other].isin(pairs[area]).any()
            named = pairs.set_axis(["place", "parent"], axis=1).assign(level=local_name(other))
            links += [named[named.place != named.parent]] if distinct else []
    dimensions = tuple(d for d in structure.dimensions if d not in coarser)
    structure = replace(structure, dimensions=dimensions, attributes=(*structure.attributes, *coarser))
    return replace(cube, structure=structure), pd.concat(links, ignore_index=True)
