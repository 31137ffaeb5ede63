"""Why one place got its prediction. The page fills the same two specifications for any place that is clicked."""

import numpy as np
import pandas as pd

from kgml.base.errors import UsageError
from kgml.kg.ids import positions
from kgml.publish.figures import style, words
from kgml.publish.figures.figure import Figure
from kgml.publish.figures.results import Explained, Results
from kgml.publish.figures.style import Spec, mark, number

MOST_LINKS = 40
NAMED_FEATURES = 6
OTHER = "another"


def _name(results: Results, node: int) -> str:
    graph = results.graph
    name, period = results.site_names.iloc[graph.site_positions[node]], graph.nodes["period"].iloc[node]
    return words.clean(
        name if graph.kind == "areas" or pd.isna(period) else f"{name}, {graph.labels.get(period, period)}"
    )


def effect_bars(results: Results, each: Explained) -> Spec:
    change = words.Change.of(results.task, each.explanation.scale)
    return style.bars(
        f"effect on the prediction{change.in_unit}" if each.signed else each.explanation.quantity
    )


def top_features(results: Results, each: Explained, node: int, top: int = 20) -> Figure:
    change, effects = words.Change.of(results.task, each.explanation.scale), each.wide.iloc[node]
    effects = effects[effects.abs().nlargest(top).index]
    value = change.shown(effects.to_numpy())
    table = pd.DataFrame({"label": results.row_labels(effects.index), "value": value})
    table["text"] = [words.amount(each_value, signed=each.signed) + change.unit for each_value in value]
    table["colour"] = style.by_sign(value) if each.signed else style.BLUE
    title = f"{_name(results, node)}: top features ({each.name})"
    return Figure(title, "These describe the model, not causes.", effect_bars(results, each), table)


def links(results: Results, each: Explained) -> pd.DataFrame:
    """The strongest edges of every subgraph, by node. Columns node, focal and neighbour are positions: of a
    node, and of two sites."""
    graph, edges = results.graph, each.explanation.edges
    if edges is None:
        raise UsageError(f"{each.name} has no subgraphs. `kgml explain --method gnnexplainer` makes them.")
    table = pd.DataFrame({"node": positions(edges["node"], graph.index), "value": edges["value"].to_numpy()})
    for end in ("focal", "neighbour"):
        # An end is a site, or a node.
        site = positions(edges[end], graph.sites.index)
        if (site < 0).any():
            site = np.where(site < 0, graph.site_positions[positions(edges[end], graph.index)], site)
        table[end] = site
    table["feature"] = pd.Categorical(edges["top_feature"])
    table = table[table["focal"] != table["neighbour"]]
    table = table.iloc[np.argsort(table["node"] - table["value"] / 2)]
    return table[table.groupby("node").cumcount() < MOST_LINKS]


def _laid_out() -> list[Spec]:
    """Distances shrink to their roots, so that one far neighbour leaves room for the near ones. Places with no
    geometry go round a circle."""
    steps: list[Spec] = []
    for end in ("", "2"):
        root = f"pow(pow(datum.dx{end}, 2) + pow(datum.dy{end}, 2) + 1e-9, 0.25)"
        for axis, turn in {"x": "cos", "y": "sin"}.items():
            circle = f"(datum.site{end} != datum.own) * {turn}(2.4 * datum.site{end})"
            place = f"isValid(datum.dx{end}) ? datum.d{axis}{end} / {root} : {circle}"
            steps.append({"calculate": place, "as": axis + end})
    steps.append({"calculate": "max(abs(datum.x), abs(datum.y), abs(datum.x2), abs(datum.y2))", "as": "far"})
    steps.append({"joinaggregate": [{"op": "max", "field": "far", "as": "top_far"}]})
    steps += [{"calculate": f"datum.{n} / (datum.top_far || 1)", "as": n} for n in ("x", "y", "x2", "y2")]
    return [
        *steps,
        {"window": [{"op": "first_value", "field": "feature", "as": "top"}], "groupby": ["site"]},
        {"window": [{"op": "distinct", "field": "top", "as": "met"}]},
        {"joinaggregate": [{"op": "min", "field": "met", "as": "rank"}], "groupby": ["top"]},
        {"calculate": f"datum.rank > {NAMED_FEATURES} ? '{OTHER}' : datum.top", "as": "shown"},
    ]


def subgraph_spec() -> Spec:
    """Rows are the edges, strongest first: columns site, name, feature, dx and dy of the neighbour; site2, dx2
    and dy2 of the focal end; value; and own, the explained site, which the first row is and offsets are from."""
    x, y = (number(name, axis=None, scale={"domain": [-1.12, 1.12], "reverse": name == "y"}) for name in "xy")
    scales = {"opacity": [0.12, 0.95], "strokeWidth": [0.8, 3]}
    key = {"orient": "bottom", "symbolType": "stroke", "tickCount": 3, "direction": "vertical"}
    by_strength = {
        channel: number("value", "edge mask", scale={"zero": False, "range": ends}, legend=key)
        for channel, ends in scales.items()
    }
    edges = mark("rule", {"x2": {"field": "x2"}, "y2": {"field": "y2"}, **by_strength}, color=style.INK)
    legend = {
        "orient": "bottom",
        "direction": "vertical",
        "title": "top feature of each place",
        "labelBaseline": "middle",
        "rowPadding": 4,
    }
    colour: Spec = {"field": "shown", "type": "nominal", "sort": None, "legend": legend}
    colour["scale"] = {"range": [*style.CLASSES[:NAMED_FEATURES], style.BLANK]}
    dots = mark(
        "circle", {"color": colour, "tooltip": {"field": "name"}}, size=150, opacity=1, stroke="white"
    )
    own = {"transform": [{"filter": "!isValid(datum.value)"}]}
    ring = mark("point", size=420, color=style.INK, strokeWidth=2, opacity=1)
    halo = mark(
        "text",
        {"text": {"field": "name"}},
        dy=-20,
        fontWeight="bold",
        stroke="white",
        strokeWidth=6,
        strokeJoin="round",
    )
    name = mark("text", {"text": {"field": "name"}}, dy=-20, fontWeight="bold")
    layers = [
        {"transform": [{"filter": "isValid(datum.value)"}], **edges},
        dots,
        own | ring,
        own | halo,
        own | name,
    ]
    return {
        "width": 360,
        "height": 360,
        "transform": _laid_out(),
        "encoding": {"x": x, "y": y},
        "layer": layers,
    }


def subgraph(results: Results, each: Explained, node: int) -> Figure:
    own, edges = results.graph.site_positions[node], links(results, each)
    edges = edges[edges["node"] == node]
    sources, targets = (np.concatenate([[own], edges[end]]) for end in ("neighbour", "focal"))
    offsets = np.hstack(
        [results.atlas.centres[end] - results.atlas.centres[own] for end in (sources, targets)]
    )
    table = pd.DataFrame(offsets, columns=["dx", "dy", "dx2", "dy2"]).assign(
        site=sources, site2=targets, own=own
    )
    table["name"] = results.site_names.iloc[sources].map(words.clean).to_numpy()
    tops = each.wide.iloc[node].idxmax(), *edges["feature"]
    table["feature"] = [words.two_lines(results.label(str(top))) for top in tops]
    table["value"] = [np.nan, *edges["value"]]
    title = f"{_name(results, node)}: subgraph ({each.name})"
    return Figure(
        title, "A darker link matters more. Directions are true; distances are not.", subgraph_spec(), table
    )
