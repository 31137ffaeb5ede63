"""A layer, or the graph, on the map."""

import numpy as np
import pandas as pd

from kgml.base.errors import UsageError
from kgml.kg.ids import positions
from kgml.publish.figures import style
from kgml.publish.figures.atlas import Atlas
from kgml.publish.figures.figure import Figure
from kgml.publish.figures.layers import Layer, Spots
from kgml.publish.figures.results import Results, sample
from kgml.publish.figures.style import Spec, mark, number

MOST_EDGES = 40_000
MOST_GROUND_DOTS = 10_000
NO_VALUE = "no value"


def framed(box: tuple[float, ...], layers: list[Spec], side: int = 560, **params: object) -> Spec:
    """Layers in the sheet's coordinates, showing the parameter "box"."""
    width, height = box[2] - box[0], box[3] - box[1]
    scale = "min(width / (box[2] - box[0]), height / (box[3] - box[1]))"
    shift = f"[width / 2 - {scale} * (box[0] + box[2]) / 2, height / 2 - {scale} * (box[1] + box[3]) / 2]"
    return {
        "width": max(round(side * width / max(width, height)), 200),
        "height": max(round(side * height / max(width, height)), 200),
        "params": [{"name": name, "value": value} for name, value in {"box": list(box), **params}.items()],
        "projection": {"type": "identity", "scale": {"expr": scale}, "translate": {"expr": shift}},
        "layer": layers,
    }


def at(x: str = "x", y: str = "y") -> Spec:
    return {"longitude": number(x), "latitude": number(y)}


def _sites(atlas: Atlas, encoding: Spec, transform: list[Spec], **looks: object) -> list[Spec]:
    if not atlas.placed:
        raise UsageError("These places have no geometry, so there is no map. Train with --boundaries.")
    border = {
        "stroke": style.INK,
        "strokeOpacity": 0.35,
        "strokeWidth": 0.4 if len(atlas.centres) < 1500 else 0.1,
    }
    size = round((2 * atlas.dot_radius) ** 2, 1)
    kinds = {
        "datum.geometry": mark("geoshape", encoding, clip=True, **border, **looks),
        "!datum.geometry": mark(
            "circle",
            encoding | at(),
            clip=True,
            size=size,
            opacity=1,
            **border | {"strokeWidth": 0.3},
            **looks,
        ),
    }
    return [
        {"data": {"name": "shapes"}, "transform": [{"filter": test}, *transform], **layer}
        for test, layer in kinds.items()
    ]


def choropleth(atlas: Atlas, labels: list[str], colours: list[str]) -> Spec:
    """Rows have a site and its band: a position among `labels` and `colours`."""
    lookup = {"lookup": "id", "from": {"data": {"name": "rows"}, "key": "site", "fields": ["band"]}}
    named: list[Spec] = [lookup, {"filter": "isValid(datum.band)"}]
    legend = {
        "orient": "right",
        "symbolType": "square",
        "symbolStrokeWidth": 0,
        "labelExpr": "labels[datum.value]",
    }
    scale = {"domain": list(range(len(labels))), "range": colours}
    colour = {"field": "band", "type": "nominal", "title": None, "scale": scale, "legend": legend}
    return framed(atlas.box, _sites(atlas, {"color": colour}, named), labels=labels)


def layer_map(results: Results, spots: Spots, layer: Layer, period: int | None = None) -> Figure:
    """By default, in the latest period that has values."""
    by_period = layer.values.reshape(len(spots.periods), -1)
    period = int(np.flatnonzero(np.isfinite(by_period).any(axis=1))[-1]) if period is None else period
    values = by_period[period]
    labels, colours = list(layer.legend.labels), list(layer.legend.colours)
    band = np.where(np.isnan(values), len(labels), np.searchsorted(layer.legend.breaks, values, "right"))
    if np.isnan(values).any():
        labels, colours = [*labels, NO_VALUE], [*colours, style.BLANK]
    about = ", ".join(filter(None, [layer.maker, spots.periods[period]]))
    table = pd.DataFrame({"site": np.arange(len(values)), "value": values, "band": band})
    spec = choropleth(results.atlas, labels, colours)
    return Figure(
        f"{layer.heading} ({about})" if about else layer.heading, "", spec, table, results.atlas.shapes
    )


def graph_map(results: Results) -> Figure:
    """Each pair of neighbours once. Links that the rule did not make, such as an island's, stand out."""
    graph, atlas = results.graph, results.atlas
    ids = graph.index if graph.rule.among_nodes else graph.sites.index
    ends = np.sort([positions(graph.edges[end], ids) for end in ("focal", "neighbour")], axis=0)
    ends = graph.site_positions[ends] if graph.rule.among_nodes else ends
    _, first = np.unique(ends[0] * len(ids) + ends[1], return_index=True)
    first = first[(ends[0, first] != ends[1, first]) & np.isfinite(atlas.centres[ends[:, first]]).all((0, 2))]
    drawn = first[sample(len(first), MOST_EDGES)]
    kinds = graph.edges["kind"].astype("str").iloc[drawn]
    counts, links = kinds.value_counts(), list[Spec]()
    for kind, count in counts.items():
        lines = atlas.centres[ends[:, drawn[(kinds == kind).to_numpy()]].T].astype(int).tolist()
        geometry = {"type": "MultiLineString", "coordinates": lines}
        width = 1.6 if links else float(np.clip(25 / np.sqrt(count), 0.25, 1))
        links.append({"type": "Feature", "geometry": geometry, "kind": f"{kind} ({count:,})", "width": width})
    colours = dict(
        zip((link["kind"] for link in links), (style.BLUE, style.RED, *style.CLASSES[2:]), strict=False)
    )
    stroke = {
        "stroke": style.coloured("kind", colours, symbolType="stroke"),
        "strokeWidth": number("width", scale=None),
    }
    edges = {"data": {"name": "links"}, **mark("geoshape", stroke, filled=False, clip=True)}
    ground = _sites(atlas, {}, [], color=style.FAINT if len(atlas.points) else style.BLANK)
    if not len(atlas.points) and len(atlas.centres) > MOST_GROUND_DOTS:
        ground = []
    part = f" A sample of {len(drawn):,} is drawn." if len(drawn) < len(first) else ""
    caption = f"{len(first):,} links join {len(graph.sites):,} places.{part}"
    table = counts.rename("links").reset_index()
    return Figure(
        "The graph", caption, framed(atlas.box, [*ground, edges]), table, atlas.shapes, {"links": links}
    )
