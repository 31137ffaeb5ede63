"""Edges among many areas and many sales, and the Scottish projection."""

import json
from pathlib import Path
from typing import Any

from benchmarks.job import Clock, Job, command, scotland

AREAS = 200_000
SALES, SITES = 217_598, 4_000


def make_areas(folder: Path) -> None:
    import geopandas as gpd
    import numpy as np
    import shapely

    seeds = shapely.multipoints(np.random.default_rng(0).uniform([127, 35], [129, 37], (AREAS, 2)))
    cells = shapely.get_parts(shapely.voronoi_polygons(seeds))
    gpd.GeoDataFrame(geometry=cells, crs=4326).to_parquet(folder / "areas.parquet")


def contiguity_kgml(folder: Path, clock: Clock) -> int:
    import geopandas as gpd

    import kgml.kg.convert  # noqa: F401
    from kgml import GeoGraph

    frame = gpd.read_parquet(folder / "areas.parquet")
    with clock():
        graph = GeoGraph.from_geopandas(frame)
    return int((graph.edges["kind"] == "border").sum())


def contiguity_libpysal(folder: Path, clock: Clock) -> int:
    import geopandas as gpd
    from libpysal.graph import Graph

    frame = gpd.read_parquet(folder / "areas.parquet")
    with clock():
        graph = Graph.build_contiguity(frame, rook=False)
    return int(graph.nonzero)


def sale_points() -> Any:
    import numpy as np

    random = np.random.default_rng(0)
    shares = random.lognormal(size=SITES)
    return random.uniform(0, 30_000, (SITES, 2))[random.choice(SITES, SALES, p=shares / shares.sum())]


def knn_kgml(folder: Path, clock: Clock) -> float:
    import pandas as pd

    from kgml.kg.edges import EdgeRule, link_points

    points = pd.DataFrame(sale_points(), [f"{n:06}" for n in range(SALES)], ["x", "y"])
    with clock():
        edges = link_points(points, EdgeRule("knn"))
    return float(edges["distance"].sum())


def knn_libpysal(folder: Path, clock: Clock) -> float:
    """`Graph.build_knn` refuses points that coincide, so this is the older class."""
    import numpy as np
    from libpysal.weights import KNN

    xy = sale_points()
    with clock():
        weights = KNN(xy, k=8, silence_warnings=True).sparse
    focal, neighbour = weights.nonzero()
    return float(np.hypot(*(xy[focal] - xy[neighbour]).T).sum())


def project_api(folder: Path, clock: Clock) -> int:
    from kgml.kg.projection import Selection
    from kgml.kg.projector import project
    from kgml.loaders.reading import Reading
    from kgml.loaders.sources import open_sources

    opened = open_sources(Reading(cube="house-sales-prices", source=(str(scotland()),)))
    with clock():
        return len(project(opened.source, opened.target(), Selection()).graph)


def project_command(folder: Path, clock: Clock) -> int:
    arguments = (
        "--cube",
        "house-sales-prices",
        "--source",
        scotland(),
        "-o",
        folder / "graph.gpkg",
        "--json",
    )
    with clock():
        return json.loads(command("project", *arguments))["nodes"]


def make_scotland(folder: Path) -> None:
    scotland()


JOBS = [
    Job(
        "contiguity",
        f"Queen contiguity of {AREAS:,} areas",
        contiguity_kgml,
        {"libpysal": contiguity_libpysal},
        make_areas,
    ),
    Job("knn", f"8 nearest among {SALES:,} sales at {SITES:,} sites", knn_kgml, {"libpysal": knn_libpysal}),
    Job("project", "Scotland: from loaded cubes to the graph", project_api, prepare=make_scotland, limit_s=2),
    Job(
        "project-command",
        "Scotland: kgml project from a cold cache to a GeoPackage",
        project_command,
        prepare=make_scotland,
        limit_s=30,
    ),
]
