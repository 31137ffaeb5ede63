"""Every figure that a run's data allow, each with a name for its file."""

from collections.abc import Iterator, Sequence

import numpy as np

from kgml.publish.figures import analyses, attributions, maps, places, scores
from kgml.publish.figures.figure import Figure
from kgml.publish.figures.layers import Layers
from kgml.publish.figures.results import Results

Named = Iterator[tuple[str, Figure]]

# An explanation of no more nodes than this was asked for them one by one.
FEW_NODES = 12
MAPS_OF_A_KIND = {"coefficient": 12, "attribution": 3, "feature": 0, "lower": 0, "upper": 0}


def of_scores(results: Results) -> Named:
    for split in results.run.splits:
        yield f"scores-{split}", scores.model_scores(results, split=split)
    if "comparisons" in results.tables:
        yield "comparison", analyses.comparison(results)
    if results.task.classes:
        yield "class-scores", scores.class_scores(results)


def of_fit(results: Results) -> Named:
    yield "predicted-against-actual", scores.predicted_against_actual(results)
    for measure in ("loss", "accuracy"):
        if f"train_{measure}" in results.tables.get("history", ()):
            yield f"learning-{measure}", scores.learning_curves(results, measure=measure)


def of_explanations(results: Results) -> Named:
    if len(results.tables.get("drivers", ())):
        yield "drivers", attributions.drivers(results)
    for each in results.explanations:
        name, values = each.key, each.explanation.values
        if each.kind == "attributions" and len(each.covered) <= FEW_NODES:
            continue
        if each.kind == "attributions" and each.signed:
            yield f"beeswarm-{name}", attributions.beeswarm(results, each)
        elif each.kind == "terms":
            yield f"coefficients-{name}", attributions.coefficients(results, each)
        elif each.kind == "curves":
            if values["at"].notna().any():
                yield f"effects-{name}", attributions.effect_curves(results, each)
            if "term" in values:
                yield f"class-effects-{name}", attributions.class_effects(results, each)
        elif each.kind != "local coefficients":
            yield f"importance-{name}", attributions.importances(results, each)


def of_places(results: Results, asked: Sequence[int] = ()) -> Named:
    """The nodes that are asked for, and those that were explained one by one."""
    graph = results.graph
    for each in results.explanations:
        if each.kind != "attributions":
            continue
        for node in each.covered if len(each.covered) <= FEW_NODES else np.intersect1d(asked, each.covered):
            code = graph.sites["code"].iloc[graph.site_positions[node]]
            place = code if graph.kind == "areas" and isinstance(code, str) else graph.index[node][-60:]
            name = f"{each.key}-{place}"
            yield f"top-features-{name}", places.top_features(results, each, node)
            if each.explanation.edges is not None:
                yield f"subgraph-{name}", places.subgraph(results, each, node)


def of_diagnosis(results: Results) -> Named:
    if "local_moran" in results.tables:
        yield "moran", analyses.moran(results)


def of_ablation(results: Results) -> Named:
    if "ablation" in results.tables:
        for model in results.tables["ablation"]["model"].unique():
            yield f"ablation-{model}", analyses.ablation(results, model)


def of_disparity(results: Results) -> Named:
    if "disparity" in results.tables:
        for column, group in results.tables["disparity"][["column", "group"]].drop_duplicates().to_numpy():
            name = f"disparity-{column}-{group}".removesuffix("-(all)")
            yield name, analyses.disparity(results, column, group)


def of_groups(results: Results) -> Named:
    if results.groups:
        yield "group-scores", scores.group_scores(results)


def of_graph(results: Results) -> Named:
    if results.atlas.placed and len(results.graph.edges):
        yield "graph", maps.graph_map(results)


def of_layers(layers: Layers) -> Named:
    """The data, the best model's results, and every model's local coefficients. The page has them all."""
    results, counts = layers.results, dict[tuple[str, ...], int]()
    for layer in layers.all if results.atlas.placed else ():
        key = layer.kind, layer.model, layer.method
        counts[key] = counts.get(key, 0) + 1
        wanted = layer.model in ("", results.models[0]) or layer.kind in ("coefficient", "local-r2")
        few = layer.kind == "attribution" and np.isfinite(layer.values).sum() <= FEW_NODES
        if wanted and not few and counts[key] <= MAPS_OF_A_KIND.get(layer.kind, 1):
            method = layer.method if layer.kind == "attribution" else ""
            name = "-".join(filter(None, ["map", layer.kind, layer.model, method, layer.feature]))
            yield name, maps.layer_map(results, layers.spots, layer)


def of_everything(layers: Layers) -> Named:
    kinds = of_scores, of_fit, of_explanations, of_places, of_ablation, of_groups, of_diagnosis, of_disparity
    for kind in (*kinds, of_graph):
        yield from kind(layers.results)
    yield from of_layers(layers)
