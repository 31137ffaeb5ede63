"""What the names of measures and codes say about them."""

import re
from itertools import takewhile

import pandas as pd

from kgml.kg.cube import Structure
from kgml.kg.terms import folded, local_name


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


COUNTS = _set("count counts number num numero número nombre anzahl aantal antal frequency")
# Statistics of one distribution.
SUMMARIES = _set(
    "mean average avg median quartile quantile percentile lower upper min max minimum maximum "
    "confidence ci interval bound limit lcl ucl moe margin error se sd stdev"
)
# Ways to rescale or rank a figure.
RESCALINGS = _set(
    "ratio rate percent percentage pct share proportion index rank decile quintile vigintile log ln"
)
PLACES = _set(
    "area geo geography region state province provincia county district council borough country nation "
    "city town municipality municipio comarca ward zone canton department prefecture 시도 시군구"
)
_FILLERS = _set("a an the of in by for and de del la per value values obs observation measure")
_PADDING = _set("indicators dataset data cube")
_GENERIC = COUNTS | SUMMARIES | RESCALINGS | _FILLERS | _set("score total amount figure estimate")
_TOTALS = _set(
    "all total totals totaal totale totalt todos ensemble insgesamt gesamt overall 전체 합계 총계 계 "
    "todas tous toutes tutti tutte alle zusammen celkem spolu ogółem razem skupaj ukupno yhteensä összesen "
    "σύνολο всего 総数 合計 計 总计"
)
_TOTAL_CODES = (
    _TOTALS | _set("t _t tot sex-t persons") | {"both sexes", "ambos sexos", "begge kjønn", "i alt"}
)
_TOTAL_AREAS = (
    _TOTALS | _set("state national world _t 전국 全国") | {"all areas", "all regions", "all countries"}
)
_LONGEST = 32


def words(text: str) -> list[str]:
    """The words of a label, a slug or a camelCase name."""
    return re.findall(r"[^\W_]+", folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)))


def _names(structure: Structure, term: str) -> set[str]:
    return {folded(local_name(term)), folded(structure.label(term))}


def says(structure: Structure, term: str | None, vocabulary: frozenset[str]) -> bool:
    """Whether the term's name or label has one of these words."""
    names = () if term is None else (local_name(term), structure.label(term))
    return any(vocabulary.intersection(words(name)) for name in names)


def is_generic(structure: Structure, measure: str) -> bool:
    """Whether a measure is a bare statistic, such as "count", that does not say of what."""
    name = short(structure, measure)
    return len(name) > 2 and _GENERIC.issuperset(words(name))


def is_unit(dimension: str) -> bool:
    return "".join(words(local_name(dimension))) in ("unit", "units", "unitmeasure", "unitofmeasure")


def total_code(structure: Structure, codes: list[str]) -> str | None:
    """The one code that stands for all the others, if there is one."""
    exact = [code for code in codes if _names(structure, code) & _TOTAL_CODES]
    found = exact or [code for code in codes if any(map(_begins_as_total, _names(structure, code)))]
    if not found:
        # Codes may all begin with their list's name, as in sex-all and sex-male.
        parts = [words(local_name(code)) for code in codes]
        shared = len(list(takewhile(lambda alike: len(set(alike)) == 1, zip(*parts, strict=False))))
        found = [c for c, own in zip(codes, parts, strict=True) if " ".join(own[shared:]) in _TOTAL_CODES]
    return found[0] if len(found) == 1 else None


def _begins_as_total(name: str) -> bool:
    parts = words(name)
    return bool(parts) and parts[0] in _TOTALS and not {"other", "except", "excluding"} & set(parts)


def are_totals(names: pd.Series) -> pd.Series:
    """Whether each name of an area stands for all of them."""
    names = names.str.strip().str.lower()
    return names.isin(_TOTAL_AREAS) | names.str.startswith("total ")


def subject(text: str) -> tuple[frozenset[str], frozenset[str]]:
    """What a label is about, and the statistic that it takes of it. Units in brackets are ignored."""
    variant = {"variant"} if re.search(r"\((?:ex|in)cl|\([^()]*adjusted", text, re.IGNORECASE) else set()
    text = re.sub(r"\([^()]*[^()\d\s–/-][^()]*\)|\d+(\.\d+)?\s*%", " ", text)
    found = {
        "quantile" if re.fullmatch(r"p\d\d|q[1-3]|\d+(th|st|rd)", word) else word for word in words(text)
    }
    statistic = frozenset(found & (COUNTS | SUMMARIES | RESCALINGS))
    return frozenset(found - statistic - _FILLERS), statistic | variant


def short(structure: Structure, term: str) -> str:
    """A term's own last segment, or its label where that segment is an opaque code."""
    name, label = local_name(term), structure.label(term)
    readable = re.search(r"[^\W\d_A-Z]{3}", name) and not re.search(r"[0-9a-f]{16}", name)
    return (
        name
        if readable or label == name
        else _slug(re.sub(r"\s*\([^()]*\)\s*$", "", label) or label, 48) or name
    )


def short_title(structure: Structure) -> str:
    """A few words for a cube: of "A series: Crime indicators", "crime"."""
    name = re.split(r"---|: ", short(structure, structure.iri))[-1]
    name = re.sub(r"(\.(csv|tsv|txt|xlsx?|ods|parquet|json|gz))+$", "", name)
    return _slug(" ".join(word for word in words(name) if word not in _PADDING), _LONGEST) or name


def _slug(text: str, longest: int) -> str:
    slug = "-".join(words(text))
    return slug if len(slug) <= longest else slug[: longest + 1].rpartition("-")[0] or slug[:longest]
