"""Any label or code stays itself: in each RDF syntax, through SPARQL, and in the report."""

import json
from dataclasses import replace
from html.parser import HTMLParser

import pandas as pd
import pyoxigraph as ox
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import kgml
from kgml.base.errors import DataError
from kgml.kg.cube import Cube, Structure
from kgml.kg.indicator import Indicator
from kgml.kg.projection import Projection
from kgml.kg.terms import local_name
from kgml.kg.vocabulary import LABEL, REF_AREA, XSD
from kgml.kg.writer import write_rdf
from kgml.loaders.rdf.files import load
from kgml.loaders.reading import Reading
from kgml.models.planted import planted
from kgml.queries.binder import Term, pattern
from kgml.queries.results import STRING
from kgml.study.settings import Study
from kgml.study.training import write_run
from tests.properties.fuzzing import fuzz

E = "http://e/"
MARKUP = [
    "</script>",
    "<!--",
    "<img src=x onerror=alert(1)>",
    "{{ 7 * 7 }}",
    "]]>",
    "&amp;",
    '"""',
    "\\u0041",
    "'",
]
MARKUP += [
    "\r",
    "\n",
    "\u2028",
    " ",
    "..",
    "%2F",
    "#",
    "http://e/ x",
    "_:b",
    "} DROP ALL #",
    "<<(",
    "$x",
    "\x85",
]
TEXTS = st.lists(st.sampled_from(MARKUP) | st.characters(codec="utf-8"), min_size=1, max_size=4).map("".join)


@pytest.mark.parametrize("suffix", ["nq", "ttl", "rdf", "jsonld"])
@fuzz(2)
@given(texts=st.lists(TEXTS, min_size=8, max_size=8, unique=True))
@example(texts=MARKUP)
def test_labels_and_codes_survive_rdf_and_sparql(tmp_path, suffix, texts):
    areas = [f"{E}area/{n}" for n in range(len(texts))]
    table = pd.DataFrame({REF_AREA: areas, E + "literal": texts, E + "named": texts}, dtype="category")
    labels, datatypes = dict(zip(areas, texts, strict=True)), {E + "literal": XSD + "string"}
    structure = Structure(
        E + "cube", tuple(table), (E + "value",), (), REF_AREA, labels=labels, datatypes=datatypes
    )
    try:
        write_rdf(path := tmp_path / f"cube.{suffix}", [Cube(structure, table.assign(**{E + "value": 1.5}))])
    except DataError as error:
        assert suffix == "rdf" and "control character" in str(error)
        return
    (cube,) = load([path], Reading()).cubes
    found = cube.table.set_index(REF_AREA).loc[areas]
    assert found[E + "literal"].tolist() == texts
    assert [local_name(code) for code in found[E + "named"]] == texts
    assert all(cube.structure.labels[area] == text for area, text in labels.items() if text.strip())
    store = ox.Store()
    store.load(path=path)
    for area, text in labels.items():
        query = pattern("SELECT ?area { ?area $label $text }", label=Term(LABEL), text=Term(text, STRING))
        assert area in [row["area"].value for row in store.query(query.text)]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.elements, self.texts, self.data, self._in_json = [], [], [], False
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, [name for name, _ in attributes if name != "class"]))
        self._in_json = ("type", "application/json") in attributes

    def handle_endtag(self, tag):
        self._in_json = False

    def handle_data(self, text):
        self.data.append(json.loads(text)) if self._in_json else self.texts.append(text)


def page_with(text, folder):
    graph, target = planted("areas", 60)
    first = graph.features.columns[0]
    graph = replace(
        graph,
        sites=graph.sites.assign(name=text, code=text + graph.sites.index),
        features=graph.features.rename(columns={first: first + text}),
    )
    indicator = Indicator(f"A{text}Z", unit_label=text)
    run = write_run(Study(model="ols", folds=2), Projection(graph, target, indicator), folder)
    kgml.explain(run)
    kgml.report(run)
    return Page((folder / "report.html").read_bytes().decode())


@pytest.fixture(scope="module")
def plain_page(tmp_path_factory):
    return page_with("plain", tmp_path_factory.mktemp("run"))


@fuzz(1)
@given(text=TEXTS)
@example(text="".join(MARKUP))
def test_labels_stay_text_in_the_report(tmp_path_factory, plain_page, text):
    page = page_with(text, tmp_path_factory.mktemp("run"))
    assert page.elements == plain_page.elements
    assert len(page.data) == len(plain_page.data)
    assert any(f"A{text}Z" in shown for shown in page.texts)
