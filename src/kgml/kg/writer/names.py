"""The IRIs that plain names and observations get. They depend on nothing but the base and the names."""

import hashlib
import re
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyoxigraph

from kgml.base.errors import UsageError
from kgml.kg.cube import OBSERVATION, Cube, Structure
from kgml.kg.terms import as_iri, is_iri, local_name
from kgml.kg.vocabulary import DEFAULT_BASE, MEASURE_TYPE, SITE, UNIT
from kgml.kg.writer.blocks import TEXT, Column, iris
from kgml.kg.writer.syntaxes import joined, xml_name

# The usual terms, which need no look from Python: well-formed IRIs, and names with nothing to escape.
_PATH = r"(?:[\w.~!$&'()*+,;=:@/?가-힣-]|%[0-9A-Fa-f]{2})*"
_SOUND_IRI = rf"^(?:https?://[\w.-]+(?::\d+)?/|urn:){_PATH}(?:#{_PATH})?$"
_SOUND_NAME = r"^[\w.~-]+$"
_HEX = np.frombuffer(b"".join(b"%02x" % byte for byte in range(256)), dtype=np.uint16)


def well_formed(term: str) -> bool:
    """Whether a strict parser takes the term as an IRI."""
    try:
        return is_iri(term) and bool(pyoxigraph.NamedNode(term))
    except ValueError:
        return False


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def hashes(values: Any, salt: str) -> np.ndarray:
    """A 64-bit SipHash of each string, the same on every machine."""
    return pd.util.hash_array(np.asarray(values, dtype=object), hash_key=_digest(salt)[:16], categorize=False)


def _hexadecimal(keys: np.ndarray) -> pa.Array:
    digits = pa.py_buffer(_HEX[keys.astype(">u8").view(np.uint8)])
    return pa.FixedSizeBinaryArray.from_buffers(pa.binary(16), len(keys), [None, digits]).cast(TEXT)


def record_iris(prefix: str, keys: np.ndarray, *, settings: np.ndarray, traits: np.ndarray) -> pd.Index:
    """IRIs that sort by a hash of each record's place and time, then of its traits, and only then by its key.

    Nodes stand in the order of their ids, and folds and random draws follow that order. The key takes in the
    price, which must not move a node.
    """
    lead = _hexadecimal(settings >> 32 << 32 | traits >> 32)
    return pd.Index(pd.array(joined([prefix, lead, keyed("", keys)]), dtype="str"))


def keyed(prefix: str, keys: np.ndarray) -> pa.Array:
    """`prefix` and each 64-bit key in hexadecimal. A key that comes again is followed by -2, -3 and so on."""
    parts = [prefix, _hexadecimal(keys)]
    if not pd.Index(keys).is_unique:
        count = pd.Series(keys).groupby(keys).cumcount().to_numpy() + 1
        parts.append(pc.if_else(count > 1, joined(["-", pa.array(count).cast(TEXT)]), ""))
    return joined(parts)


def point_keys(table: pd.DataFrame, dimensions: tuple[str, ...]) -> np.ndarray:
    """A hash of each row's codes, whatever the order of rows and dimensions."""
    keys = np.zeros(len(table), dtype=np.uint64)
    for dimension in dimensions:
        column = pd.Categorical(table[dimension])
        keys += np.append(hashes(column.categories.astype("str"), dimension), np.uint64(0))[column.codes]
    return keys


@dataclass(frozen=True)
class Names:
    """Areas, periods and units are named alike in every cube, so that they join. The rest is a cube's own."""

    base: str = DEFAULT_BASE
    for_xml: bool = False
    """RDF/XML can write only predicates that end in an XML name."""

    def __post_init__(self) -> None:
        if not well_formed(self.base + "a/b") or not self.base.endswith(("/", "#", ":")):
            raise UsageError(
                f'The base "{self.base}" should be an IRI that ends in "/", as in https://example.org/data/.'
            )

    def term(self, term: str, kind: str) -> str:
        """`as_iri`, where text that only looks like an IRI is a name too."""
        if is_iri(term) and not well_formed(term):
            return f"{self.base}{kind}/{quote(term, safe='')}"
        return as_iri(term, kind, self.base)

    def terms(self, values: Any, kind: str) -> Column:
        """`term` for a column."""
        column = iris(values)
        given: pa.Array = column.values
        sound = pc.match_substring_regex(given, _SOUND_IRI)
        if sound.false_count == 0:
            return column
        minted = pc.if_else(sound, given, joined([f"{self.base}{kind}/", given]))
        rest = pc.invert(pc.or_(sound, pc.match_substring_regex(given, _SOUND_NAME))).fill_null(False)
        others = pa.array([self.term(term, kind) for term in given.filter(rest).to_pylist()], TEXT)
        return replace(column, values=pc.replace_with_mask(minted, rest, others))

    def cube(self, structure: Structure) -> str:
        return self.term(structure.iri, "cube")

    def scope(self, structure: Structure) -> str:
        """The part of an IRI that says whose observation, component or code it is."""
        iri = self.cube(structure)
        if iri.startswith(self.base) and not re.search("[#?]", iri[len(self.base) :]):
            return iri[len(self.base) :].removeprefix("cube/")
        return f"{quote(local_name(iri), safe='')}-{_digest(iri)[:8]}"

    def component(self, structure: Structure, term: str) -> str:
        """The IRI of a dimension, measure or attribute."""
        iri = self.term(term, f"component/{self.scope(structure)}")
        return iri + "_" if self.for_xml and iri != term and not xml_name(iri) else iri

    def kind(self, structure: Structure, component: str) -> str:
        """What `term` and `terms` are told of a component's values."""
        shared = {structure.area_dimension: "area", SITE: "area", structure.period_dimension: "period"}
        own = f"code/{self.scope(structure)}/{quote(local_name(component), safe='')}"
        return "unit" if component == UNIT else shared.get(component, own)

    def observations(self, cube: Cube) -> Column:
        """The IRI of each row: its own, or one made from its codes."""
        table, structure = cube.table, cube.structure
        own = iris(table[OBSERVATION]).expanded() if OBSERVATION in table else None
        if own is not None:
            kept = pc.equal(self.terms(own, "observation").values, own).fill_null(False)
            if kept.false_count == 0:
                return Column(own)
        dimensions = structure.dimensions + ((MEASURE_TYPE,) if MEASURE_TYPE in table else ())
        minted = keyed(f"{self.base}observation/{self.scope(structure)}/", point_keys(table, dimensions))
        return Column(minted if own is None else pc.if_else(kept, own, minted))
