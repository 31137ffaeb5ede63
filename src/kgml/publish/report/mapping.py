"""What the interactive map needs: shapes, names, layers and subgraphs, within a limit on their size."""

from collections import Counter
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from kgml.kg.graph import GeoGraph
from kgml.publish.figures import places, style, words
from kgml.publish.figures.layers import Layer, Layers
from kgml.publish.figures.results import Explained, Results
from kgml.publish.report import blobs
from kgml.publish.report.blobs import Blobs

# No layer is added once the page's data are this large. Scripts and text take one megabyte more.
MOST_BYTES = 8_000_000
# A panel keeps this many of its latest periods before any long list of features.
_RECENT = 5
_MOST_SUBGRAPHS = 10_000
_MANY = ("attribution", "coefficient", "feature")
_ROUGH = ("attribution", "coefficient", "local-r2", "residual", "interval")


def _whereabouts(graph: GeoGraph) -> pd.Series:
    """For each site, its district, or its parent at the widest level that tells places apart."""
    if "district" in graph.nodes:
        return graph.nodes["district"].groupby(graph.site_positions).first().reindex(range(len(graph.sites)))
    parent = pd.Series("", graph.sites.index)
    for level in graph.levels[::-1]:
        if (parent := graph.sites[level].astype("str")).nunique() > 20:
            break
    return parent.map(graph.labels)


def _sites(results: Results, store: Blobs) -> dict[str, Any]:
    graph, atlas = results.graph, results.atlas
    codes = graph.sites["code"].mask(graph.sites["code"] == results.site_names)
    columns = (results.site_names, codes, _whereabouts(graph))
    names = [column.astype("str").fillna("").tolist() for column in columns]
    arrays = {
        "centres": atlas.centres,
        "steps": np.diff(atlas.points, axis=0, prepend=0).T,
        "ringSizes": atlas.ring_sizes,
        "ringSites": atlas.ring_sites,
    }
    sheet = {"box": atlas.box, "top": atlas.top, "unit": atlas.unit, "radius": atlas.dot_radius}
    pieces = {name: store.add(blobs.of_numbers(array)) for name, array in arrays.items()}
    return {**sheet, **pieces, "placed": atlas.placed, "names": store.add(blobs.of_json(names))}


def _explanation(layers: Layers, each: Explained, store: Blobs) -> dict[str, Any]:
    results = layers.results
    about = {"model": each.model, "method": each.method, "name": each.name, "signed": each.signed}
    about["bars"] = places.effect_bars(results, each)
    if each.explanation.edges is not None:
        links = places.links(results, each)
        # A site shows the subgraph of its latest sale.
        nodes = each.covered[results.graph.nodes["time"].to_numpy()[each.covered].argsort(kind="stable")]
        latest = pd.Series(nodes).groupby(layers.spots.of_node[nodes]).last()
        links = links[links["node"].isin(latest.tail(_MOST_SUBGRAPHS))]
        feature = links["feature"].cat
        columns = [layers.spots.of_node[links["node"]], links["focal"], links["neighbour"], feature.codes]
        about["links"] = [store.add(blobs.of_numbers(np.asarray(column))) for column in columns]
        about["weights"] = store.add(blobs.of_numbers(links["value"].to_numpy(), rough=True))
        about["features"] = [words.two_lines(results.label(name)) for name in feature.categories]
    return about


def _by_need(layers: Layers) -> list[tuple[int, int]]:
    """Each layer and period that has values, the most needed first."""
    best, ranks, needs = layers.results.models[0], Counter[tuple[str, ...]](), {}
    for number, layer in enumerate(layers.all):
        ranks[key := (layer.kind, layer.model, layer.method)] += 1
        known = np.isfinite(layer.values).reshape(len(layers.spots.periods), -1).any(axis=1)
        main = layer.kind not in _MANY and layer.model in ("", best)
        for age, period in enumerate(np.flatnonzero(known)[::-1].tolist()):
            early = age == 0 or (main and age < _RECENT)
            needs[number, period] = (not early, not main, age * (not early), ranks[key])
    return sorted(needs, key=needs.__getitem__)


def _described(results: Results, layer: Layer) -> dict[str, Any]:
    kept = ("kind", "title", "heading", "maker", "model", "method", "feature", "unit", "signed", "classes")
    about = {name: getattr(layer, name) for name in kept} | {
        "legend": asdict(layer.legend),
        "pieces": {},
        "omitted": [],
    }
    return about | {"row": words.two_lines(results.label(layer.feature)), "rough": layer.kind in _ROUGH}


def map_data(results: Results, store: Blobs) -> dict[str, Any]:
    """Call it last: the layers take what room is left."""
    layers = Layers(results)
    sites = _sites(results, store)
    attributions = [each for fit in layers.fits for each in fit.explanations if each.kind == "attributions"]
    explanations = [_explanation(layers, each, store) for each in attributions]
    described = [_described(results, layer) for layer in layers.all]
    for number, period in _by_need(layers):
        if store.size > MOST_BYTES and described[0]["pieces"]:
            described[number]["omitted"].append(period)
            continue
        values = layers.all[number].values.reshape(len(layers.spots.periods), -1)[period]
        piece = blobs.of_numbers(values, rough=described[number]["rough"])
        described[number]["pieces"][period] = store.add(piece)
    drivers = results.tables.get("drivers")
    return {
        "sites": sites,
        "periods": layers.spots.periods,
        "models": [fit.name for fit in layers.fits],
        "layers": described,
        "omitted": sum(len(layer["omitted"]) for layer in described),
        "explanations": explanations,
        "drivers": [] if drivers is None else drivers["feature"].tolist(),
        "subgraph": places.subgraph_spec(),
        "colours": {
            name.lower(): getattr(style, name) for name in ("BLANK", "BLUE", "INK", "RAISES", "LOWERS")
        },
    }
