"""An RDF term as one string.

An IRI is itself, a blank node is `_:label`, and a literal is `"text"`, `"text"@tag` or `"text"^^datatype`.
Nothing is escaped: the text ends at the last quote.
"""

import re

import polars as pl
import pyarrow.compute as pc
import pyoxigraph as ox

from kgml.kg.vocabulary import XSD

STRING = XSD + "string"

# The common part of the N-Triples grammar. What falls outside it is left to pyoxigraph.
_HEX = "[0-9A-Fa-f]"
_CHARACTER = rf"(?:[0-9A-Ca-cEeFf]{_HEX}|[Dd][0-7]){_HEX}{{2}}"
_UCHAR = rf"\\(?:u{_CHARACTER}|U0000{_CHARACTER}|U000[1-9A-Fa-f]{_HEX}{{4}})"
IRI = rf'<[A-Za-z](?:[^\x00-\x20<>"\\]|{_UCHAR})*>'
BLANK = r"_:[A-Za-z0-9_](?:[A-Za-z0-9_.-]*[A-Za-z0-9_-])?"
LITERAL = rf'"(?:[^"\\\n\r]|\\[tbnrf"\'\\]|{_UCHAR})*"(?:@[A-Za-z]+(?:-[A-Za-z0-9]+)*|\^\^{IRI})?'

_ESCAPE = re.compile(r"\\(?:u(.{4})|U(.{8})|(.))")
_CONTROLS = dict(zip("tbnrf", "\t\b\n\r\f", strict=True))


def literal(text: str, datatype: str | None = None, language: str | None = None) -> str:
    if language:
        return f'"{text}"@{language.lower()}'
    return f'"{text}"' if datatype in (None, STRING) else f'"{text}"^^{datatype}'


def from_oxigraph(term: object) -> str:
    if isinstance(term, ox.NamedNode):
        return term.value
    if isinstance(term, ox.Literal):
        return literal(term.value, term.datatype.value, term.language)
    # A quoted triple is a resource that nothing here looks into.
    return str(term) if isinstance(term, ox.BlankNode) else "_:quoted"


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda m: _CONTROLS.get(m[3], m[3]) or chr(int(m[1] or m[2], 16)), text)


def _suffixed(literals: pl.Series) -> pl.Series:
    """Tags in lower case, and datatypes without their opening bracket. xsd:string is left unsaid."""
    halves = pl.Series(pc.split_pattern(literals.to_arrow(), '"', max_splits=1, reverse=True).flatten())
    text, suffix = halves.gather_every(2), halves.gather_every(2, 1)
    spelled = {
        one: literal("", language=one[1:])[1:] if one[0] == "@" else literal("", one.removeprefix("^^<"))[1:]
        for one in suffix.unique()
    }
    return text + suffix.replace_strict(spelled)


def from_ntriples(written: pl.Series) -> pl.Series:
    """Terms from their N-Triples spelling."""
    terms = written.str.strip_prefix("<").str.strip_suffix(">")
    if len(at := (written.str.starts_with('"') & ~written.str.ends_with('"')).arg_true()):
        terms = terms.scatter(at, _suffixed(terms.gather(at)))
    if len(at := terms.str.contains("\\", literal=True).arg_true()):
        terms = terms.scatter(at, [_unescaped(term) for term in terms.gather(at)])
    return terms


def is_literal(terms: pl.Series) -> pl.Series:
    return terms.str.starts_with('"')


def texts(terms: pl.Series) -> pl.Series:
    """The text of each literal. Other terms stay as they are."""
    if not len(at := is_literal(terms).arg_true()):
        return terms
    return terms.clone().scatter(at, terms.gather(at).str.replace(r'"[^"]*$', "").str.strip_prefix('"'))


def datatypes(terms: pl.Series) -> pl.Series:
    """The datatype of each literal, with xsd:string for tagged text. Null for other terms."""
    named = terms.str.extract(r'"\^\^([^"]*)$').fill_null(STRING)
    return named.set(~is_literal(terms), None)


def languages(terms: pl.Series) -> pl.Series:
    return terms.str.extract(r'"@([^"]*)$').fill_null("")


def text(term: str) -> str:
    return term[1 : term.rindex('"')] if term.startswith('"') else term
