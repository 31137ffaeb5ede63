import gzip

import pyoxigraph as ox
import pytest
import rdflib
from hypothesis import given, settings
from hypothesis import strategies as st

from kgml.base.errors import DataError
from kgml.loaders.rdf import content, parsing
from kgml.loaders.rdf.lines import read_block
from kgml.loaders.rdf.terms import from_oxigraph
from kgml.loaders.rdf.triples import Triples

XML = '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:e="http://e/">\n'
LINE = '<http://e/s> <http://e/p> "é" .\n'
ONE = {("http://e/s", "http://e/p", '"é"')}


def statements(triples):
    return set(zip(*(triples.text(column) for column in (triples.s, triples.p, triples.o)), strict=True))


@pytest.fixture
def read(tmp_path):
    def reader(name, text, encoding=None):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return statements(parsing.read([tmp_path / name], encoding))

    return reader


def joined(*parts, most=4):
    return st.lists(st.sampled_from(parts), max_size=most).map("".join)


IRIS = joined("a", "é", "한", "%20", " ", "|", "#", r"\u00E9", r"\U0001F600", "(", "_:", '"').map(
    "<http://e/{}>".format
)
BLANKS = st.sampled_from(["_:a", "_:a.b", "_:1", "_:a-", "_:é"])
TEXTS = joined(
    "a",
    " ",
    "\t",
    ".",
    "<",
    ">",
    "#",
    "@en",
    "^^",
    r"\"",
    r"\\",
    r"\n",
    r"\'",
    r"\u0022",
    r"\\u0041",
    "😀",
    "\x0b",
)
SUFFIXES = st.sampled_from(
    ["", "@en", "@EN-gb", "^^<http://www.w3.org/2001/XMLSchema#string>", "^^<http://e/T>"]
)
LITERALS = st.builds('"{}"{}'.format, TEXTS, SUFFIXES)
GAPS = st.sampled_from([" ", " ", " ", "\t", "  "])
ENDS = st.sampled_from(
    [" .\n", " .\n", ".\n", " .\r\n", " . # a <note> .\n", " <http://e/g> .\n", " _:g .\n\n"]
)
LINES = st.tuples(IRIS | BLANKS, GAPS, IRIS, GAPS, IRIS | BLANKS | LITERALS, ENDS).map("".join)


def by_oxigraph(block):
    return {
        tuple(map(from_oxigraph, quad.triple)) for quad in ox.parse(block, ox.RdfFormat.N_QUADS, lenient=True)
    }


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(LINES, min_size=1, max_size=8))
def test_columns_agree_with_pyoxigraph(lines):
    block = "".join(lines).encode()
    assert statements(Triples.union(read_block(block))) == by_oxigraph(block)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    LINES,
    st.integers(0, 80),
    st.integers(0, 2),
    st.sampled_from(["", '"', "\\", ">", " ", ".", "@", "\r", "u"]),
)
def test_a_damaged_line_is_read_as_pyoxigraph_reads_it_or_refused(line, at, cut, added):
    at %= len(line)
    block = f"{line[:at]}{added}{line[at + cut :]}\n".encode()
    try:
        found = statements(Triples.union(read_block(block)))
    except SyntaxError:
        with pytest.raises(SyntaxError):
            list(ox.parse(block, ox.RdfFormat.N_QUADS))
    else:
        assert found == by_oxigraph(block)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.nt", "\ufeff" + LINE.replace("\n", "\r\n")),
        ("a.nt", "# head\n\n" + LINE * 2 + LINE.strip()),
        ("a.nt", (LINE * 2).replace("\n", "\r")),
        ("a.nt", LINE.encode("utf-16")),
        ("a.nt", '@prefix e: <http://e/> . e:s e:p "é" .'),
        ("a.NQ.gz", gzip.compress(LINE.replace(" .", " <http://e/g> .").encode())),
        ("a.ttl", gzip.compress(("\ufeff" + LINE).encode())),
        ("a.n3", 'PREFIX e: <http://e/>\ne:s e:p """é""" .'),
        ("a.trig", f"<http://e/g> {{ {LINE} }} <http://e/h> {{ {LINE} }}"),
        ("a.rdf", f'\n<?xml version="1.0"?>{XML}<rdf:Description rdf:about="http://e/s" e:p="é"/></rdf:RDF>'),
        (
            "a.xml",
            f'<?xml version="1.0" encoding="ISO-8859-1"?>{XML}'
            '<rdf:Description rdf:about="http://e/s" e:p="é"/></rdf:RDF>'.encode("latin-1"),
        ),
        (
            "a.owl",
            f'<!DOCTYPE rdf:RDF [<!ENTITY e "http://e/">]>{XML}'
            '<rdf:Description rdf:about="&e;s" e:p="é"/></rdf:RDF>',
        ),
        ("a.json", '\ufeff{"@context": {"@vocab": "http://e/"}, "@id": "http://e/s", "p": "é"}'),
    ],
    ids=lambda value: value if isinstance(value, str) and value.startswith("a.") else "",
)
def test_every_form_gives_the_same_triple(read, name, text):
    assert read(name, text) == ONE


def test_another_encoding_must_be_named_and_leaves_utf8_alone(read):
    for name in ("a.nt", "a.ttl"):
        with pytest.raises(DataError, match=r"line 2: the text is not UTF-8.*--encoding"):
            read(name, ("\n" + LINE).encode("cp1252"))
        assert read(name, LINE.encode("cp1252"), "cp1252") == read(name, LINE, "cp1252") == ONE


def test_a_malformed_language_tag_is_kept(read):
    text = '{"@id": "http://e/s", "http://e/p": {"@value": "é", "@language": "en_GB"}}'
    assert read("a.jsonld", text) == {("http://e/s", "http://e/p", '"é"@en_gb')}


def test_blank_nodes_belong_to_their_file(tmp_path):
    paths = [tmp_path / name for name in ("a.nt", "b.nt", "c.ttl")]
    for path in paths:
        path.write_text('_:x <http://e/p> "1" .\n_:x  <http://e/q> "2" .\n' + LINE)
    triples = parsing.read([*paths, paths[0]])
    assert len(statements(triples)) == 7
    assert sorted(triples.pairs("http://e/q")["s"]) == sorted(
        triples.pairs("http://e/p").filter(o='"1"')["s"]
    )


def test_blocks_join_up(read, monkeypatch):
    text = "".join(f'_:b{n % 7} <http://e/p> "{n} {"x" * n}" .\n' for n in range(60))
    whole = read("a.nt", text)
    monkeypatch.setattr(content, "BLOCK", 100)
    assert read("a.nt", text) == whole
    assert len(whole) == len(read("a.ttl", text)) == 60
    with pytest.raises(DataError, match=r"a\.nt, line 61: "):
        read("a.nt", text + "<http://e/s> <http://e/p> 5 .\n")


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("a.nt", LINE + LINE.replace(" .", "") + LINE * 3 + "# note\n" + LINE.replace(" ", "  "), 2),
        ("a.nt", LINE * 2 + LINE[:20], 3),
        ("a.nt", LINE + '"s" <http://e/p> "o" .\n', 2),
        ("a.nq", LINE + "<http://e/s> <http://e/p> <http://e/o <http://e/g> .\n", 2),
        ("a.ttl", LINE * 3 + "e:s e:p 1 .", 4),
        ("a.ttl", LINE + "<http://e/s> <http://e/p> <http://e/o ;\n <http://e/q> , <http://e/r> .", 2),
        ("a.rdf", XML + "<e:a>\n<e:b>1</e:c></e:a></rdf:RDF>", 3),
        ("a.rdf", XML + "<e:a>\n<e:b>1</e:b>", 3),
        ("a.rdf", XML + "<e:a/>\n<x:b/>\n</rdf:RDF>", 3),
        ("a.jsonld", '{"@id": "http://e/s",\n"http://e/p": 1,}', 2),
    ],
    ids=lambda value: "",
)
def test_broken_rdf_names_file_and_line(read, name, text, line):
    with pytest.raises(DataError, match=f"{name}, line {line}: not valid RDF"):
        read(name, text)


def test_a_download_that_is_cut_short_or_an_error_page_is_refused(read):
    with pytest.raises(DataError, match="fetch it again"):
        read("a.nt.gz", gzip.compress((LINE * 100).encode())[:-12])
    with pytest.raises(DataError, match="not RDF"):
        read("a.ttl", "<!DOCTYPE html><html><body>Not found</body></html>")


def test_reading_fetches_nothing(read, tmp_path):
    (other := tmp_path / "other.json").write_text('{"@context": {"@vocab": "http://e/"}}')
    with pytest.raises(DataError, match="fetches nothing"):
        read("a.jsonld", f'{{"@context": "{other.as_uri()}", "p": 1}}')
    with pytest.raises(DataError, match="fetches nothing"):
        read(
            "a.rdf",
            f'<!DOCTYPE r [<!ENTITY x SYSTEM "{other.as_uri()}">]>{XML}<e:a><e:p>&x;</e:p></e:a></rdf:RDF>',
        )


def test_input_past_a_limit_is_refused(read, monkeypatch):
    n = content.MAX_DEPTH + 1
    nested = {
        "a.jsonld": '{"http://e/p":' * n + "1" + "}" * n,
        "a.rdf": XML + "<e:a><e:p>" * n + "</e:p></e:a>" * n + "</rdf:RDF>",
        "a.ttl": "<a:s> <a:p> " + "<<( <a:s> <a:p> " * n + "1" + " )>>" * n + " .",
    }
    for name, text in nested.items():
        with pytest.raises(DataError, match="nested more than"):
            read(name, text)
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
    with pytest.raises(DataError, match="XML entity of more than"):
        read("a.rdf", f'<!DOCTYPE r [<!ENTITY e0 "x">{entities}]>{XML}</rdf:RDF>')
    with pytest.raises(DataError, match="16 MB"):
        read("a.ttl", '<a:s> <a:p> "' + "x" * 17_000_000 + '" .')
    monkeypatch.setattr("kgml.loaders.unpack._ALWAYS", 1000)
    with pytest.raises(DataError, match="times its size"):
        read("a.nt.gz", gzip.compress(b"\n" * 2_000_000))
    monkeypatch.setattr(content, "BLOCK", 100)
    monkeypatch.setattr(content, "MAX_LINE", 500)
    with pytest.raises(DataError, match="has a line of more than"):
        read("a.nt", "x" * 900)


def test_graphs_in_memory():
    text = f'<http://e/g> {{ {LINE} }} <http://e/s> <http://e/q> "x"@EN, 1.5, <http://e/o> .'
    store = ox.Store()
    store.load(text, ox.RdfFormat.TRIG)
    objects = ('"x"@en', '"1.5"^^http://www.w3.org/2001/XMLSchema#decimal', "http://e/o")
    expected = ONE | {("http://e/s", "http://e/q", o) for o in objects}
    assert statements(parsing.from_quads(store)) == expected
    assert statements(parsing.from_rdflib(rdflib.Dataset().parse(data=text, format="trig"))) == expected
    assert statements(parsing.from_rdflib(rdflib.Graph().parse(data=LINE, format="nt"))) == ONE


@pytest.mark.parametrize(
    "wkt",
    [
        "POINT (129 35)",
        "POINT (35 129)",
        "<http://www.opengis.net/def/crs/OGC/1.3/CRS84> POINT (129 35)",
        "<http://www.opengis.net/def/crs/EPSG/0/4326> POINT (35 129)",
        "<http://www.opengis.net/def/crs/EPSG/0/4326> POINT (129 35)",
        "<http://www.opengis.net/def/crs/EPSG/0/5179> POINT (1668000 1137000)",
        "SRID=5179;POINT (1137000 1668000)",
    ],
)
def test_each_crs_has_its_own_axis_order_and_an_empty_literal_is_no_fault(wkt):
    from kgml.loaders.rdf.shapes import shapes_of

    as_wkt = "http://www.opengis.net/ont/geosparql#asWKT"
    shapes, notes = shapes_of(Triples.of(["urn:a", "urn:b"], [as_wkt] * 2, [f'"{wkt}"', '""']), None)
    assert [(round(point.x, 1), round(point.y, 1)) for point in shapes] == [(129, 35)]
    assert notes == []
