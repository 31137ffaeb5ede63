import pandas as pd
import pyoxigraph as ox
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kgml.base.errors import DataError, UsageError
from kgml.kg.vocabulary import XSD
from kgml.queries import results
from kgml.queries.binder import Term, pattern, placed
from kgml.queries.sparql import Query

FORMATS = {ox.QueryResultsFormat.JSON: results.from_json, ox.QueryResultsFormat.TSV: results.from_tsv}
AWKWARD = st.text(
    st.sampled_from('"\\\t\n\r u0<>^@_:{}$#é😀\x00\x0b\u2028') | st.characters(codec="utf-8"), max_size=12
)


def asked(query):
    """The result as each parser reads it, which must be the same."""
    first, second = (
        parse(ox.Store().query(query).serialize(format=syntax)) for syntax, parse in FORMATS.items()
    )
    assert first.equals(second)
    return first


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(AWKWARD, min_size=1, max_size=5), st.sampled_from([results.STRING, "@fr-ca", "urn:type"]))
def test_any_text_survives_a_query_and_its_result(texts, kind):
    terms = [Term(text, kind) for text in (*texts, "GRAPH ?_ { ?a ?b ?c }", "\\u0022")]
    query = placed(
        pattern("SELECT ?v ?none { VALUES ?v { $terms } }", terms=terms), default=False, named=True
    )
    assert asked(query.text)["v"].to_list() == [{"value": term.value, "kind": kind} for term in terms]


def test_only_terms_can_be_bound():
    with pytest.raises(DataError, match="not an IRI"):
        pattern("$s ?p ?o", s=Term("http://example.org/a> ?p ?o . <urn:b"))
    with pytest.raises(TypeError):
        pattern("$s ?p ?o", s="<urn:a>")


def test_columns_get_their_types():
    table = results.typed(
        asked(f"""PREFIX xsd: <{XSD}> SELECT * {{ VALUES (?a ?b ?c ?d ?e ?f ?g ?h) {{
            ("01001" 9007199254740993 1.5 true "2015-01-02"^^xsd:date <urn:a> 1 "x"^^xsd:integer)
            ("NA" UNDEF "-INF"^^xsd:double UNDEF UNDEF UNDEF "one" 2) }} }}""")
    )
    expected = {
        "a": ["01001", "NA"],
        "b": pd.array([9007199254740993, None]),
        "c": [1.5, -float("inf")],
        "d": pd.array([True, None]),
        "e": pd.to_datetime(["2015-01-02", None]),
        "f": ["urn:a", None],
        "g": ["1", "one"],
        "h": ["x", "2"],
    }
    pd.testing.assert_frame_equal(table, pd.DataFrame(expected))


@pytest.mark.parametrize("rows", ["", "UNDEF", "UNDEF <urn:a> UNDEF"])
def test_empty_results_and_rows(rows):
    assert asked(f"SELECT ?v {{ VALUES ?v {{ {rows} }} }}").shape == (len(rows.split()), 1)


@pytest.mark.parametrize(
    "body",
    [
        b"?a\t?b\n<urn:a>\t1",
        b"?a\t?b\n<urn:a>\n",
        b"?a\t?b\n<urn:a>\t1\t2\n",
        b"?a\n<urn:a>\n## Query cancelled\n",
        b"?a\n<urn:a>\n<html><body>Error</body></html>\n",
        b'?a\n"open\n',
        b"",
    ],
)
def test_broken_tsv(body):
    with pytest.raises(results.Malformed):
        results.from_tsv(body)


@pytest.mark.parametrize(
    "body", [b"", b"[]", b'{"error": "no"}', b'{"head": {"vars": ["a"]}}', b"[" * 100_000, b"\xff"]
)
def test_broken_json(body):
    with pytest.raises(results.Malformed):
        results.from_json(body)


def test_a_query_can_go_inside_another():
    query = Query.parse(
        "# ASK\nPREFIX select: <urn:from#>\nselect ?from FROM select:g FROM NAMED <urn:h>"
        ' { BIND("FROM <urn:x>" AS ?from) } # end'
    )
    assert query.form == "SELECT" and not query.federated
    assert query.dataset.text.split() == ["FROM", "select:g", "FROM", "NAMED", "<urn:h>"]
    assert results.typed(asked(query.inside("count"))).to_numpy().tolist() == [[1]]


@pytest.mark.parametrize("text", ["DROP ALL", "DELETE { ?s ?p ?o } WHERE { SELECT * { ?s ?p ?o } }"])
def test_updates_are_refused(text):
    with pytest.raises(UsageError, match="Updates"):
        Query.parse(text)
