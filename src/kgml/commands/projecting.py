"""kgml project."""

from typing import Annotated, Any

from kgml.commands.options import GRAPH_FLAGS, One, command, flag, switch
from kgml.commands.screen import Screen


@command(*GRAPH_FLAGS)
def project(
    screen: Screen,
    output: Annotated[
        One, flag("FILE", "A .gpkg, .graphml, .parquet, .geojson or RDF file.", "--output", "-o")
    ] = None,
    base: Annotated[One, flag("IRI", "Begins the IRIs that RDF output needs minted.")] = None,
    details: Annotated[bool, switch("--details", "List every feature, and all that was left out.")] = False,
    **options: Any,
) -> None:
    """Turn a cube into an attributed graph, and say what was chosen, joined and left out.

    Example: kgml project --cube example:georgia -o georgia.gpkg
    """
    from kgml.api.projecting import project

    projection = project(output=output, base=base, **options)
    graph = projection.graph
    for name, table in projection.tables.items() if details else ():
        screen.table(table.drop(columns="cube", errors="ignore"), name.replace("_", " ").capitalize())
    screen.say(
        f"\n{len(graph):,} nodes, {graph.features.shape[1]:,} features, {len(graph.edges):,} directed edges."
    )
    screen.say(
        f"Written to {output}"
        if output
        else "Add -o graph.gpkg to write it, or --details to list the features."
    )
    screen.result(
        {
            "output": output,
            "kind": graph.kind,
            "target": projection.indicator,
            "nodes": len(graph),
            "observed": projection.target.count(),
            "sites": len(graph.sites),
            "features": list(graph.features.columns),
            "levels": graph.levels,
            "rule": graph.rule.name,
            "directed_edges": graph.edges["kind"].value_counts().sort_index().to_dict(),
            "crs": graph.crs,
            "account": projection.account,
            "tables": projection.tables,
        }
    )
