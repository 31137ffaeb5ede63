import gzip
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pyoxigraph
import pytest
import rdflib
import shapely
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kgml.base.errors import DataError, UsageError
from kgml.kg.cube import OBSERVATION, Cube, Structure
from kgml.kg.geography import Geography
from kgml.kg.terms import local_name
from kgml.kg.vocabulary import LABEL, MEASURE_TYPE, QB, RECORD, SITE, STATUS, TYPE, XSD
from kgml.kg.writer import Names, describe, iris, numbers, texts, write_rdf
from kgml.loaders.rdf import files
from kgml.loaders.reading import Reading

FORMATS = ["nt", "nq", "ttl", "trig", "rdf", "jsonld", "nt.gz", "ttl.gz"]
EX = "http://example.org/"
AWKWARD = 'a "quoted" \\ <b>&amp;\n\r\t구역 😀 \u2028'


def frame(columns):
    return pd.DataFrame(
        {c: v if isinstance(v, np.ndarray) else pd.Categorical(v) for c, v in columns.items()}
    )


def wide():
    structure = Structure(
        EX + "wide",
        (EX + "zone", EX + "year"),
        (EX + "rent", EX + "grade"),
        (STATUS, EX + "note", EX + "weight"),
        EX + "zone",
        EX + "year",
        EX + "rent",
        labels={EX + "wide": AWKWARD, EX + "rent": "Rent", EX + "euro": "Euro"},
        translations={"en": {EX + "rent": "Rent"}, "ko": {EX + "rent": "임대료"}},
        units={EX + "rent": EX + "euro"},
        datatypes={EX + "year": XSD + "gYear", EX + "note": XSD + "string"},
        licence=EX + "licence",
        publisher="An office",
    )
    columns = {
        OBSERVATION: [EX + f"obs/{n}" for n in "abcd"],
        EX + "zone": [EX + "z/1", EX + "z/2", EX + "z/1", EX + "z/a&b"],
        EX + "year": ["2015", "2015", "2016", "2016"],
        EX + "rent": np.array([0.1 + 0.2, np.nan, -np.inf, 5e-324]),
        EX + "grade": ["1", None, "2", "1"],
        STATUS: [None, EX + "withheld", None, None],
        EX + "note": [AWKWARD, None, None, "NaN"],
        EX + "weight": np.array([1.0, np.nan, 3.0, 2.0**53]),
    }
    return Cube(structure, frame(columns))


def typed():
    """One measure per observation, and zone 2 lacks the median."""
    structure = Structure(EX + "typed", (EX + "zone",), (EX + "count", EX + "median"), (), EX + "zone")
    columns = {
        OBSERVATION: [EX + f"obs/t{n}" for n in range(4)],
        EX + "zone": [EX + "z/1", EX + "z/1", EX + "z/2", EX + "z/3"],
        MEASURE_TYPE: [EX + "count", EX + "median", EX + "count", EX + "median"],
        EX + "count": np.array([3, np.nan, 0, np.nan]),
        EX + "median": np.array([np.nan, 1.5e300, np.nan, np.nan]),
    }
    return Cube(structure, frame(columns))


def located():
    structure = Structure(EX + "sales", (RECORD,), (EX + "price",), (SITE,), default_measure=EX + "price")
    ids = [EX + "sale/1", EX + "sale/2"]
    columns = {OBSERVATION: ids, RECORD: ids, SITE: [EX + "site", None], EX + "price": np.array([1.0, 2.0])}
    return Cube(structure, frame(columns))


def places():
    table = pd.DataFrame(
        {
            "code": ["1", "2", None],
            "name": [AWKWARD, None, None],
            "level": ["zones", "zones", "site"],
            "geometry": [
                shapely.box(0.1 + 0.2, 1 / 3, 129.1234567890123, 2),
                None,
                shapely.Point(1e-7 / 3, -5),
            ],
        },
        index=[EX + "z/1", EX + "z/2", EX + "site"],
    )
    within = pd.DataFrame({"place": [EX + "site"], "parent": [EX + "z/1"]})
    touching = pd.DataFrame({"place": [EX + "z/1", EX + "z/2"], "neighbour": [EX + "z/2", EX + "z/1"]})
    return Geography.of(table, within, touching)


def rows(cube):
    table = cube.table.astype(object).where(cube.table.notna(), None)
    return sorted(table.to_dict("records"), key=lambda row: row[OBSERVATION])


def triples(path):
    return {(q.subject.value, q.predicate.value, q.object) for q in pyoxigraph.parse(path=path)}


@pytest.mark.parametrize("suffix", FORMATS)
def test_cubes_and_places_read_back_equal(tmp_path, suffix):
    path, cubes = tmp_path / f"out.{suffix}", [wide(), typed(), located()]
    write_rdf(path, cubes, places(), graph=EX + "graph")
    held = files.load([path], Reading())
    for cube in cubes:
        back = held.read(cube.structure.iri)
        assert rows(back) == rows(cube)
        for field in ("dimensions", "measures", "attributes", "area_dimension", "period_dimension", "units"):
            assert getattr(back.structure, field) == getattr(cube.structure, field)
        for field in ("default_measure", "datatypes", "licence", "publisher"):
            assert getattr(back.structure, field) == getattr(cube.structure, field)
        assert cube.structure.labels.items() <= back.structure.labels.items()
    assert held.structure(EX + "wide").translations["ko"] == {EX + "rent": "임대료"}
    found, written = held.geography(), places()
    for column in ("name", "level"):
        assert found.places[column].reindex(written.places.index).equals(written.places[column])
    assert found.places.geometry.dropna().to_wkb().equals(written.places.geometry.dropna().to_wkb())
    assert found.parents.equals(written.parents)
    assert found.neighbours.equals(written.neighbours)


def test_gaps_break_no_integrity_constraint(tmp_path, cli):
    write_rdf(tmp_path / "out.ttl", [wide(), typed(), located()], places())
    outcome = cli("validate", tmp_path / "out.ttl")
    assert outcome.code == 0, outcome.out + outcome.err
    graph = rdflib.Graph().parse(tmp_path / "out.ttl")
    lacking = f"""PREFIX qb: <{QB}> ASK {{ ?o qb:dataSet <{EX}typed>; <{EX}zone> ?z .
        <{EX}typed> qb:structure/qb:component/qb:measure ?m
        FILTER NOT EXISTS {{ ?other <{EX}zone> ?z; qb:measureType ?m; ?m [] }} }}"""
    assert not graph.query(lacking).askAnswer


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("suffix", ["nt", "ttl", "rdf", "jsonld"])
def test_a_second_parser_agrees(tmp_path, suffix):
    write_rdf(path := tmp_path / f"out.{suffix}", [wide(), typed()], places())
    graph = rdflib.Graph().parse(path)
    assert len(graph) == len(triples(path))
    assert str(graph.value(rdflib.URIRef(EX + "obs/a"), rdflib.URIRef(EX + "note"))) == AWKWARD
    assert graph.value(rdflib.URIRef(EX + "obs/a"), rdflib.URIRef(EX + "rent")).toPython() == 0.1 + 0.2


@settings(max_examples=25, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.tuples(st.text(min_size=1), st.floats()), min_size=1, max_size=30, unique_by=lambda r: r[0]),
    st.sampled_from(["nt", "trig", "jsonld"]),
)
def test_any_code_label_and_double_survives(tmp_path, pairs, suffix):
    codes, values = [code for code, _ in pairs], np.array([value for _, value in pairs])
    structure = Structure("any", ("code",), ("value",), labels={code: code + "!" for code in codes})
    write_rdf(path := tmp_path / f"out.{suffix}", [Cube(structure, frame({"code": codes, "value": values}))])
    said = {(s, local_name(p)): o.value for s, p, o in triples(path)}
    observed = [(iri, said[s, "value"]) for (s, p), iri in said.items() if p == "code"]
    found = {said[iri, "label"]: repr(float(value)) for iri, value in observed}
    assert found == {code + "!": repr(value) for code, value in pairs}


def plain(name, zones, values):
    structure = Structure(name, ("zone",), ("값 (%)",), area_dimension="zone", units={"값 (%)": name})
    return Cube(structure, frame({"zone": zones, "값 (%)": np.array(values, dtype=float)}))


@pytest.mark.parametrize("suffix", ["ttl", "rdf"])
def test_plain_areas_join_and_other_names_stay_apart(tmp_path, suffix):
    zones = ["A 1", "http://example.org/100%"]
    write_rdf(
        path := tmp_path / f"out.{suffix}",
        [plain("one", zones, [1, 2]), plain("two", zones, [3, 4])],
        base=EX,
    )
    one, two = files.load([path], Reading()).cubes
    assert one.codes(one.structure.area_dimension) == two.codes(two.structure.area_dimension)
    assert list(map(local_name, one.codes(one.structure.area_dimension))) == zones
    assert [c.structure.label(*c.structure.measures) for c in (one, two)] == ["값 (%)"] * 2
    assert [[*c.structure.units.values()] for c in (one, two)] == [[EX + "unit/one"], [EX + "unit/two"]]


def test_minted_observations_depend_on_their_codes_alone():
    def minted(zones):
        return Names().observations(plain("one", zones, range(len(zones)))).values.to_pylist()

    a, b = minted(["A", "B"])
    assert a == "urn:kgml:data:observation/one/6f6c70662b94fe26"
    assert minted(["C", "B", "A"])[1:] == [b, a]
    assert minted(["A", "A"]) == [a, a + "-2"]


@pytest.mark.parametrize("suffix", ["nq", "trig", "jsonld"])
def test_extra_blocks_longer_than_a_chunk(tmp_path, suffix):
    count = 9000
    subjects = [None if n == 5 else EX + (f"s/{n}" if n % 7 else f"t/{n}.") for n in range(count)]
    values = np.where(np.arange(count) % 3, np.arange(count) / 8, np.nan)
    words = pd.Categorical([None, "x"] * (count // 2))
    moment = datetime(2020, 1, 2, tzinfo=UTC)
    extra = [
        describe(subjects, {EX + "v": numbers(values), LABEL: texts(words, language="en")}),
        describe(EX + "run", {TYPE: [iris(EX + "A"), iris(EX + "B")], EX + "at": moment, EX + "no": None}),
        describe(EX + "run", {EX + "used": iris([EX + "a", None]), EX + "used2": iris([None, None])}),
        describe([], {EX + "v": 1}),
    ]
    write_rdf(path := tmp_path / f"out.{suffix}", [], extra=extra, graph=EX + "g")
    found = triples(path)
    pairs = [(s, v) for s, v in zip(subjects, values, strict=True) if s and not np.isnan(v)]
    assert {(s, float(o.value)) for s, p, o in found if p == EX + "v"} == set(pairs)
    assert sum(o == pyoxigraph.Literal("x", language="en") for *_, o in found) == count // 2 - 1
    about = {o.value for s, _, o in found if s == EX + "run"}
    assert about == {EX + "A", EX + "B", EX + "a", "2020-01-02T00:00:00+00:00"}
    assert {quad.graph_name.value for quad in pyoxigraph.parse(path=path)} == {EX + "g"}


def test_the_same_input_gives_the_same_bytes(tmp_path):
    for name in ("a.nt.gz", "b.nt.gz", "c.nt"):
        write_rdf(tmp_path / name, [wide()], places())
    assert (tmp_path / "a.nt.gz").read_bytes() == (tmp_path / "b.nt.gz").read_bytes()
    assert gzip.decompress((tmp_path / "a.nt.gz").read_bytes()) == (tmp_path / "c.nt").read_bytes()


def test_a_failure_leaves_the_old_file(tmp_path):
    (path := tmp_path / "out.rdf").write_text("old")
    with pytest.raises(DataError, match="control character"):
        write_rdf(path, [wide()], extra=[describe(EX + "a", {LABEL: "bell \x07"})])
    with pytest.raises(DataError, match="cannot write the property"):
        write_rdf(path, [], extra=[describe(EX + "a", {EX + "2015": 1})])
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out.rdf", "old")]


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [("a.csv", {}, "RDF format"), ("a.nt", {"base": "data/"}, "base"), ("a.nq", {"graph": "a b"}, "graph")],
)
def test_bad_calls_are_refused(tmp_path, name, options, words):
    with pytest.raises(UsageError, match=words):
        write_rdf(tmp_path / name, [], **options)
