"""Terms: IRIs, or the plain names and codes of a source that has no IRIs."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from urllib.parse import quote, unquote

from kgml.base.errors import UsageError, listed, unknown
from kgml.kg.vocabulary import DEFAULT_BASE

# A name such as "age:16-24" is no IRI: only these forms count.
IRI_PATTERN = r"^(?:[A-Za-z][A-Za-z0-9+.-]*://|urn:|tag:|mailto:)[^\x00-\x20<>\"{}|\\^`]*$"
_IRI = re.compile(IRI_PATTERN)
# Fragments that only tell a thing from the page about it.
BARE_FRAGMENTS = ("#id", "#this", "#ds", "#dataset")
# In these lists, "id" is Indonesia or an identifier.
_LISTS = ("country", "countries", "geo", "language", "ns", "def", "ontology", "vocab")


def is_iri(term: str) -> bool:
    return _IRI.fullmatch(term) is not None


def as_iri(term: str, kind: str, base: str = DEFAULT_BASE) -> str:
    """The term itself if it is an IRI, else one minted as base + kind + "/" + term."""
    return term if is_iri(term) else f"{base}{kind}/{quote(term, safe='')}"


def local_name(term: str) -> str:
    """The last segment of an IRI, unescaped: of ".../11001#id" too, "11001". A plain name is its own."""
    if not is_iri(term):
        return term
    *above, last = re.split(r"[/#]", term.rstrip("/#"))
    if term.endswith(BARE_FRAGMENTS) and above[-1] and above[-1] not in _LISTS:
        last = above[-1]
    return unquote(last.rpartition(":")[2] if last.startswith("urn:") else last)


def folded(name: str) -> str:
    """A name as it is compared: without regard to case, Unicode form or outer spaces."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def resolve(given: str, terms: Iterable[str], labels: Mapping[str, str], what: str) -> str:
    """The one term that `given` names, by IRI, last segment or label."""
    terms = list(terms)
    if given in terms:
        return given
    wanted = folded(given.strip().removeprefix("<").removesuffix(">") if "://" in given else given)
    for name in (str, local_name, lambda term: labels.get(term, "")):
        found = [term for term in terms if folded(name(term)) == wanted]
        if len(found) == 1:
            return found[0]
        if found:
            raise UsageError(f'"{given}" names more than one {what}. Choose one: {listed(found)}.')
    raise unknown(what, given, terms if is_iri(given) else map(local_name, terms))
