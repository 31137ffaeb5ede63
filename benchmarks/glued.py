"""The peer of the whole process: the script that an analyst would write for Scotland without kgml.

It prints GraphSAGE's pooled five-fold R², and writes predictions and gradient x input as N-Triples. It takes
one backward pass a fold, which is cheaper than kgml's exact own-node derivative, and makes no intervals.
"""

import sys
from collections.abc import Iterable
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import torch
from libpysal.graph import Graph
from torch_geometric.nn import GraphSAGE

QB, SDMX = "http://purl.org/linked-data/cube#", "http://purl.org/linked-data/sdmx/2009/dimension#"
GEO, OUT = "http://www.opengis.net/ont/geosparql#", "https://example.org/"
VALUES = f"""SELECT ?o ?area ?value {{ ?o <{QB}measureType> ?m ; ?m ?value ; <{SDMX}refArea> ?area }}"""
SHAPES = f"""SELECT ?area ?wkt {{ ?area <{GEO}hasGeometry> ?g . ?g <{GEO}asWKT> ?wkt }}"""


def read(parser: str, path: str) -> tuple[Iterable[Any], Iterable[Any]]:
    if parser == "pyoxigraph":
        import pyoxigraph

        store = pyoxigraph.Store()
        store.bulk_load(path=path)
        return tuple(
            [[term.value for term in row] for row in store.query(query)] for query in (VALUES, SHAPES)
        )
    import rdflib

    graph, term = rdflib.Graph().parse(path), rdflib.URIRef
    typed, area = graph.subject_objects(term(QB + "measureType")), term(SDMX + "refArea")
    values = [[str(o), str(graph.value(o, area)), str(graph.value(o, measure))] for o, measure in typed]
    return values, [list(map(str, row)) for row in graph.query(SHAPES)]


def write(parser: str, path: str, rows: Iterable[tuple[str, str, float]]) -> None:
    if parser == "pyoxigraph":
        from pyoxigraph import Literal, Triple, serialize
        from pyoxigraph import NamedNode as Iri
    else:
        from rdflib import Literal
        from rdflib import URIRef as Iri
    terms = [
        Iri(iri)
        for iri in (QB + "dataSet", SDMX + "refArea", OUT + "feature", OUT + "value", OUT + "results")
    ]
    triples = (
        (subject, predicate, value)
        for n, (area, feature, number) in enumerate(rows)
        for subject in [Iri(f"{OUT}observation/{n}")]
        for predicate, value in zip(terms, (terms[4], Iri(area), Iri(feature), Literal(number)), strict=False)
    )
    if parser == "pyoxigraph":
        serialize((Triple(*triple) for triple in triples), path)
        return
    import rdflib

    graph = rdflib.Graph()
    graph += triples
    graph.serialize(path, format="nt", encoding="utf-8")


def fit(x: torch.Tensor, edges: torch.Tensor, y: torch.Tensor, known: np.ndarray) -> GraphSAGE:
    validation, train = np.split(known, [len(known) // 8])
    model = GraphSAGE(x.shape[1], 32, 2, 1)
    optimiser, best, state, waited = torch.optim.Adam(model.parameters(), 0.01), np.inf, None, 0
    while waited < 20:
        optimiser.zero_grad()
        error = (model(x, edges)[:, 0] - y) ** 2
        loss, waited = error[validation].mean().item(), waited + 1
        if loss < best:
            best, state, waited = loss, {k: v.clone() for k, v in model.state_dict().items()}, 0
        error[train].mean().backward()
        optimiser.step()
    model.load_state_dict(state)
    return model


def main(parser: str, source: str, output: str) -> None:
    values, shapes = read(parser, source)
    table = pd.DataFrame(values, columns=["o", "area", "value"]).astype({"value": float})
    table["name"] = table["o"].str.replace(r"/S\d{8}/", "/", regex=True)
    zones = gpd.GeoSeries.from_wkt(pd.Series(dict(shapes)))
    wide = table.pivot(index="area", columns="name", values="value").reindex(zones.index)
    price = np.log(wide.filter(regex="house-sales-prices.*median").iloc[:, 0])
    features = wide.drop(columns=wide.filter(like="house-sales-prices").columns)
    x = torch.tensor(
        ((features - features.mean()) / features.std()).fillna(0).to_numpy(), dtype=torch.float32
    )
    edges = torch.tensor(
        np.array(Graph.build_contiguity(zones, rook=False).sparse.nonzero()), dtype=torch.long
    )
    y = torch.tensor(((price - price.mean()) / price.std()).fillna(0).to_numpy(), dtype=torch.float32)

    torch.manual_seed(0)
    labelled = np.random.default_rng(0).permutation(np.flatnonzero(price.notna()))
    predicted, attributions = np.zeros(len(x)), np.zeros(x.shape)
    for test in [*np.array_split(labelled, 5), np.flatnonzero(price.isna())]:
        inputs = x.clone().requires_grad_()
        out = fit(x, edges, y, labelled[~np.isin(labelled, test)])(inputs, edges)[test, 0]
        out.sum().backward()
        predicted[test], attributions[test] = out.detach(), (inputs.grad * x)[test]
    results = pd.DataFrame(attributions, zones.index, features.columns)
    results[OUT + "predicted"] = np.exp(predicted * price.std() + price.mean())
    write(parser, output, ((area, feature, value) for (area, feature), value in results.stack().items()))
    print(1 - ((predicted - y.numpy())[labelled] ** 2).mean())


if __name__ == "__main__":
    main(*sys.argv[1:])
