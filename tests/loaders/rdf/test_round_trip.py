"""Any cube that is written reads back equal, in every syntax and whatever the order of triples and files."""

import random

import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import kgml
from kgml.kg.cube import OBSERVATION, Cube, Structure
from kgml.kg.geography import Geography
from kgml.kg.vocabulary import MEASURE_TYPE, RECORD, SITE, STATUS, UNIT, XSD
from kgml.kg.writer import write_rdf
from kgml.loaders.rdf.files import load
from kgml.loaders.reading import Reading

E = "http://e/"
AREAS = [E + name for name in ("a/01", "a/Sariñena", "a/x(1)", "a/%20")]
TEXTS = st.text(st.sampled_from(list("aZ é한😀\"'\\\n\t<>&#.@^;")), min_size=1, max_size=6)
NUMBERS = st.floats(allow_infinity=False) | st.integers(-(2**53), 2**53).map(float)
QUICK = {"derandomize": True, "deadline": None, "suppress_health_check": list(HealthCheck)}


@st.composite
def holdings(draw):
    located, typed = draw(st.sampled_from([(False, False), (False, True), (True, False)]))
    count = draw(st.integers(1, 4))

    def column(values):
        return draw(st.lists(values, min_size=count, max_size=count))

    where = RECORD if located else E + "where"
    table = {
        where: [f"{E}sale/{n}" for n in range(count)] if located else AREAS[:count],
        E + "when": column(st.sampled_from(["2019", "2020"])),
        E + "kind": column(TEXTS),
        **({SITE: AREAS[:count]} if located else {}),
        STATUS: [E + "p", *column(st.sampled_from([E + "e", None]))[1:]],
        UNIT: [E + "euro", *column(st.sampled_from([E + "won", None]))[1:]],
        E + "class": column(st.sampled_from(["1", "02", "rural", "NaN"])),
    }
    table = pd.DataFrame(table, dtype="str")
    table[E + "value"], table[E + "bound"] = column(NUMBERS), [0.5, *column(NUMBERS)[1:]]
    if typed:
        table[MEASURE_TYPE] = E + "value"
        classes = table[:1].assign(**{MEASURE_TYPE: E + "class", E + "value": np.nan})
        table = pd.concat([table.assign(**{E + "class": None}), classes], ignore_index=True)
    labels = {term: draw(TEXTS) for term in (E + "cube", E + "value", E + "p")}
    structure = Structure(
        E + "cube",
        (where, E + "when", E + "kind"),
        (E + "value", E + "class"),
        (*[SITE][:located], STATUS, UNIT, E + "bound"),
        None if located else where,
        E + "when",
        draw(st.sampled_from([None, E + "value"])),
        labels,
        {"ko": {E + "value": draw(TEXTS)}},
        {E + "value": E + "pound"},
        {E + "when": XSD + "gYear", E + "kind": XSD + "string"},
        E + "licence",
        draw(TEXTS),
    )
    x, y = draw(st.floats(-170, -2)), draw(st.floats(1, 80))
    places = pd.DataFrame(
        {
            "code": [draw(TEXTS), None, "01", None],
            "name": [None] * 4,
            "level": ["zone", draw(TEXTS), None, None],
            "geometry": [shapely.box(x, y, x + 1, y + 1), shapely.Point(x, y), None, None],
        },
        AREAS,
    )
    parents = pd.DataFrame({"place": AREAS[:2], "parent": AREAS[2:]})
    neighbours = pd.DataFrame({"place": AREAS[:1], "neighbour": AREAS[1:2]})
    coded = {name: "category" for name in table if table[name].dtype.kind != "f"}
    return Cube(structure, table.astype(coded)), Geography.of(places, parents, neighbours)


def assert_equal(held, cube, geography):
    def plain(table):
        table = table.drop(columns=OBSERVATION, errors="ignore").sort_index(axis=1)
        table = table.astype({name: "str" for name in table if table[name].dtype == "category"})
        return table.sort_values(list(table), ignore_index=True)

    (found,) = held.cubes
    assert found.structure == cube.structure
    pd.testing.assert_frame_equal(plain(found.table), plain(cube.table), check_exact=True)
    places, expected = held.places.places, geography.places
    pd.testing.assert_frame_equal(pd.DataFrame(places.to_wkb()), pd.DataFrame(expected.to_wkb()))
    pd.testing.assert_frame_equal(held.places.parents, geography.parents)
    pd.testing.assert_frame_equal(held.places.neighbours, geography.neighbours)
    assert not held.remarks


@pytest.mark.parametrize("suffix", ["nt", "nq.gz", "ttl", "trig", "rdf", "jsonld"])
@settings(max_examples=8, **QUICK)
@given(holdings())
def test_round_trip(tmp_path, suffix, written):
    cube, geography = written
    write_rdf(path := tmp_path / f"cube.{suffix}", [cube], geography, graph=E + "graph")
    assert_equal(load([path], Reading()), cube, geography)


@settings(max_examples=8, **QUICK)
@given(holdings(), st.integers(0, 99))
def test_order_repeats_and_files_change_nothing(tmp_path, written, seed):
    cube, geography = written
    write_rdf(tmp_path / "cube.nt", [cube], geography)
    lines = (tmp_path / "cube.nt").read_bytes().splitlines(keepends=True)
    lines += lines[::3]
    random.Random(seed).shuffle(lines)
    paths = [tmp_path / "a.nt", tmp_path / "b.ttl", tmp_path / "c.nq"]
    for n, path in enumerate(paths):
        path.write_bytes(b"".join(lines[n::3]))
    assert_equal(load(paths, Reading()), cube, geography)
    assert kgml.validate(paths).failed == ()
