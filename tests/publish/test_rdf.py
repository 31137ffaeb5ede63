import re
import shutil
from pathlib import Path

import geopandas as gpd
import numpy as np
import owlready2
import pytest
import rdflib

import kgml
from kgml.explain.registry import EXPLAINERS
from kgml.kg import vocabulary
from kgml.kg.terms import local_name
from kgml.kg.vocabulary import KGML, MLS, PROV, QB
from kgml.publish.rdf.identifiers import ONTOLOGY, term_labels
from tests.integrity import violated
from tests.runs import planted_run

pytestmark = pytest.mark.xdist_group("publish")
ROOT = Path(__file__).parents[2]
ZONE = "http://statistics.gov.scot/id/statistical-geography/S01007700"


def queries(page):
    return re.findall(r"```sparql\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    """A small run with every explainer's output, and its RDF."""
    folder = tmp_path_factory.mktemp("everything")
    run = planted_run(folder / "run", sites=24, model="ols,gwr,gcn", folds=2, split="random,holdout")
    kgml.explain(run, method="all", set={"shap.orders": 1, "ale.bins": 3})
    assert {method for _, method in run.explanations} == set(EXPLAINERS)
    kgml.publish(run, folder / "results.ttl", base="https://example.org/data/")
    return run, folder / "results.ttl"


def pulled(name, path):
    table = kgml.pull(name, source=path)
    return table.assign(
        **{
            c: table[c].astype("str").map(local_name, na_action="ignore")
            for c in table
            if table[c].dtype.kind != "f"
        }
    )


def test_the_readme_query_gives_the_strongest_attributions(dundee_run, tmp_path):
    kgml.publish(dundee_run, tmp_path / "results.ttl")
    rows = list(rdflib.Graph().parse(tmp_path / "results.ttl").query(queries("README.md")[0]))
    values = dundee_run.explanations["xgboost", "shap"].values.query("node == @ZONE")
    top = values.loc[values["value"].abs().nlargest(3).index]
    labels = {name: indicator.label for name, indicator in dundee_run.graph.indicators.items()}
    assert [(str(r.feature), float(r.attribution)) for r in rows] == [
        (labels.get(name, name), value) for name, value in zip(top["feature"], top["value"], strict=True)
    ]
    assert float(rows[0].predicted) == dundee_run.to_geopandas().loc[ZONE, "predicted"]
    back = kgml.pull("predictions", source=tmp_path / "results.ttl").set_index("area")
    assert back["value"].to_dict() == dundee_run.to_geopandas()["predicted"].to_dict()
    assert back["unit"].iloc[0].endswith("pounds-gbp")


def test_the_manuals_queries_on_a_served_run(dundee_run, dundee):
    from SPARQLWrapper import JSON, SPARQLWrapper

    cheap, behind = queries("docs/publishing.md")
    with kgml.serve(dundee_run, dundee(), port=0) as server:
        client = SPARQLWrapper(server.url, returnFormat=JSON)
        client.setQuery(cheap)
        rows = client.queryAndConvert()["results"]["bindings"]
        traced = kgml.query(behind, source=server.url).set_index("name")["value"]
        with pytest.raises(kgml.DataError, match="access is refused"):
            kgml.publish(dundee_run, to=server.page + "store", base="urn:other:")
    below = dundee_run.to_geopandas().query("observed < lower")
    assert sorted(row["name"]["value"] for row in rows) == sorted(below["name"]) != []
    assert traced.astype(float).to_dict() == dundee_run.graph.features.loc[ZONE].dropna().to_dict()


def test_every_explainers_output_reads_back_equal(everything):
    run, path = everything
    cubes = {name: pulled(name, path) for name in ("attributions", "coefficients", "local-coefficients")}
    cubes |= {name: pulled(name, path) for name in ("importances", "effects", "edge-masks", "base-values")}
    for (model, method), explanation in run.explanations.items():
        own = {n: c[(c["model"] == model) & (c["method"] == method)] for n, c in cubes.items()}
        edges, base = own.pop("edge-masks"), own.pop("base-values")
        (found,) = [cube for cube in own.values() if len(cube)]
        pairs = [(found.rename(columns={"area": "node"}), explanation.values)]
        if explanation.edges is not None:
            named = {
                "area": "node",
                "focal place": "focal",
                "linked place": "neighbour",
                "linked": "neighbour",
            }
            pairs.append((edges.rename(columns=named), explanation.edges))
        if explanation.base is not None:
            assert base.set_index("area")["value"].to_dict() == explanation.base.to_dict()
        for read, written in pairs:
            keys = [key for key in ("node", "feature", "focal", "neighbour") if key in written]
            first, second = (
                t.astype(dict.fromkeys(keys, "str")).sort_values([*keys, "value"]) for t in (read, written)
            )
            assert first[keys].to_numpy().tolist() == second[keys].to_numpy().tolist()
            np.testing.assert_array_equal(first["value"], second["value"])


@pytest.mark.parametrize(
    "options",
    [{"kind": "panel"}, {"kind": "records", "by": "group"}, {"task": "above-mean"}],
    ids=lambda options: next(iter(options.values())),
)
def test_other_kinds_of_run_are_well_formed_and_stable(tmp_path, options, cli):
    run = planted_run(tmp_path / "run", sites=30, model="ols", folds=2, **options)
    kgml.explain(run, method="shap,coefficients")
    for name in ("first.nt", "second.nt"):
        kgml.publish(run, tmp_path / name)
    text = (tmp_path / "first.nt").read_text()
    assert text == (tmp_path / "second.nt").read_text()
    assert ("obsStatus-F" in text) == (options.get("kind") == "panel")
    assert cli("validate", tmp_path / "first.nt").code == 0


def test_the_integrity_constraints_hold_as_sparql_too(everything, tmp_path, cli):
    assert cli("validate", everything[1]).code == 0
    run = planted_run(tmp_path / "run", sites=12, model="ols", folds=2)
    kgml.explain(run, node="site-00001")
    kgml.publish(run, tmp_path / "small.nt")
    graph = rdflib.Graph().parse(tmp_path / "small.nt")
    assert violated(graph) == []
    graph.remove(
        (next(graph.subjects(rdflib.URIRef(KGML + "predicted"))), rdflib.URIRef(KGML + "model"), None)
    )
    assert 11 in violated(graph)


def test_every_term_is_in_the_ontology(everything):
    used = {str(term) for triple in rdflib.Graph().parse(everything[1]) for term in triple}
    used |= {value for value in vars(vocabulary).values() if isinstance(value, str)}
    assert {term for term in used if term.startswith(KGML)} <= set(term_labels())


@pytest.mark.skipif(not shutil.which("java"), reason="the reasoner needs Java")
@pytest.mark.parametrize("sound", [True, False])
def test_a_reasoner_finds_published_results_consistent(tmp_path, sound):
    run = planted_run(tmp_path / "run", sites=12, model="ols", folds=2)
    kgml.explain(run, node="site-00001")
    iri = kgml.publish(run, tmp_path / "small.nt").run
    graph = rdflib.Graph().parse(tmp_path / "small.nt").parse(ONTOLOGY, format="xml")
    axioms = f"""
        @prefix owl: <http://www.w3.org/2002/07/owl#> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
        <{PROV}Activity> a owl:Class ; owl:disjointWith <{PROV}Entity> .
        <{PROV}wasGeneratedBy> a owl:ObjectProperty ; rdfs:domain <{PROV}Entity> ; rdfs:range <{PROV}Activity> .
        <{PROV}used> a owl:ObjectProperty ; rdfs:domain <{PROV}Activity> ; rdfs:range <{PROV}Entity> .
        <{QB}dataSet> a owl:ObjectProperty ; rdfs:range <{QB}DataSet> .
    """
    graph.parse(data=axioms if sound else f"{axioms} <{iri}> a <{MLS}Model> .", format="turtle")
    # Data Cubes type their components in RDFS, which OWL 2 DL has no place for.
    graph.remove((None, rdflib.RDFS.range, rdflib.RDFS.Resource))
    graph.serialize(tmp_path / "all.nt", format="nt", encoding="utf-8")
    assert owlready2.World().get_ontology(ONTOLOGY.as_uri()).load().search_one(iri=KGML + "predicted").label
    world = owlready2.World()
    world.get_ontology((tmp_path / "all.nt").as_uri()).load()
    if sound:
        owlready2.sync_reasoner(world, debug=0, ignore_unsupported_datatypes=True)
        assert not list(world.inconsistent_classes())
    else:
        with pytest.raises(owlready2.OwlReadyInconsistentOntologyError):
            owlready2.sync_reasoner(world, debug=0, ignore_unsupported_datatypes=True)


@pytest.mark.parametrize("suffix", [".gpkg", ".geoparquet"])
def test_layers_hold_predictions_and_attributions(everything, tmp_path, suffix):
    run, path = everything[0], tmp_path / f"results{suffix}"
    kgml.publish(run, path)
    layer = (gpd.read_file(path, layer="nodes") if suffix == ".gpkg" else gpd.read_parquet(path)).set_index(
        "node"
    )
    assert layer["predicted"].to_dict() == run.to_geopandas()["predicted"].to_dict()
    strong = run.explanations[run.best, "shap"].values.query("feature == 'strong'").set_index("node")["value"]
    assert layer["shap: strong"].to_dict() == strong.to_dict()
    assert layer.geometry.geom_equals(run.graph.sites.geometry).all()


def test_published_results_are_features_for_other_cubes_but_not_for_their_own(dundee_run, dundee, tmp_path):
    kgml.publish(dundee_run, tmp_path / "results.ttl")
    sources = [dundee(), tmp_path / "results.ttl"]
    own = kgml.project("house-sales-prices", source=sources)
    assert list(own.graph.features) == list(dundee_run.graph.features)
    for cube in ("house-sales-prices", "urban-rural-classification"):
        features = kgml.project(cube, source=sources, features="predictions").graph.features
        assert features.iloc[:, 0].to_dict() == dundee_run.to_geopandas()["predicted"].to_dict()
