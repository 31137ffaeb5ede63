"""Every command in turn, through the command line and through its Python twin, from small inputs to very large."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.job import Clock, Job, command

# A verb, its one positional argument if it has one, and its keywords.
Step = tuple[str, Any, dict[str, Any]]
_COUNT = "SELECT (COUNT(*) AS ?n) { ?o a <http://purl.org/linked-data/cube#Observation> }"


def write_areas(count: int, folder: Path) -> None:
    """Polygons of some 30 points, with 12 features and a price that one in twenty lacks."""
    import geopandas as gpd
    import numpy as np
    import shapely

    random = np.random.default_rng(0)
    side = 1000 * count**0.5
    seeds = random.uniform(0, side, (count, 2))
    cells = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(seeds), ordered=True))
    cells = shapely.segmentize(shapely.clip_by_rect(cells, 0, 0, side, side), 150)
    x = random.normal(size=(count, 12)) + np.sin(seeds @ random.normal(0, 1e-4, (2, 12)))
    price = 12 + 0.2 * x[:, 0] + 0.1 * x[:, 1] * x[:, 2] + 0.2 * np.sin(seeds[:, 0] / 9000)
    price = np.exp(price + random.normal(0, 0.1, count)).round()
    table = {f"feature_{letter}": column.round(3) for letter, column in zip("abcdefghijkl", x.T, strict=True)}
    table |= {
        "code": [f"Z{n:07}" for n in range(count)],
        "price": np.where(random.random(count) < 0.05, np.nan, price),
    }
    gpd.GeoDataFrame(table, geometry=cells, crs="EPSG:27700").to_parquet(folder / "areas.parquet")


def write_sales(count: int, folder: Path) -> None:
    from benchmarks import synthetic

    synthetic.write_sales(folder, count, count // 50)


def _learning(target: dict[str, Any], folder: Path, light: bool) -> list[Step]:
    run, few = folder / "run", {"model": "ols,xgboost", "split": "holdout"} if light else {}
    return [
        ("project", None, target | {"output": folder / "graph.parquet"}),
        ("train", None, target | few | {"transform": "log", "output": run}),
        ("explain", run, {"model": "ols"} if light else {}),
        ("diagnose", run, {}),
        ("report", run, {}),
        ("publish", run, {"output": folder / "results.ttl"}),
    ]


def on_areas(folder: Path, light: bool) -> list[Step]:
    rdf, run = folder / "areas.nt", folder / "run"
    return [
        ("ingest", folder / "areas.parquet", {"output": rdf}),
        ("cubes", None, {"source": rdf}),
        ("inspect", rdf, {}),
        ("pull", rdf, {"output": folder / "pulled.csv"}),
        ("validate", rdf, {}),
        ("query", _COUNT, {"source": rdf}),
        *_learning({"cube": rdf, "measure": "price"}, folder, light),
        ("predict", run, {"output": folder / "new.csv"}),
        ("ablate", run, {"model": "xgboost", "drop": "feature_a"}),
        ("disparity", run, {"across": "feature_a", "pair": "xgboost,ols"}),
    ]


def on_sales(folder: Path) -> list[Step]:
    rdf, lots = folder / "sales.nt", folder / "synthetic_locations.csv"
    return [
        ("ingest", folder / "synthetic_sales.csv", {"locations": lots, "output": rdf}),
        ("cubes", None, {"source": rdf}),
        ("pull", rdf, {"output": folder / "pulled.parquet"}),
        *_learning({"cube": rdf}, folder, light=True),
    ]


def _by_command(verb: str, argument: Any, keywords: dict[str, Any]) -> None:
    flags = (part for key, value in keywords.items() for part in (f"--{key}", value))
    command(verb, *([] if argument is None else [argument]), *flags)


def _by_python(verb: str, argument: Any, keywords: dict[str, Any]) -> None:
    import kgml

    getattr(kgml, verb)(*([] if argument is None else [argument]), **keywords)


def _in_turn(
    door: Callable[..., None], steps: Callable[[Path], Sequence[Step]], folder: Path, clock: Clock
) -> None:
    for verb, argument, keywords in steps(folder):
        with clock(step=verb):
            door(verb, argument, keywords)
    for name in ("areas.nt", "sales.nt", "results.ttl"):
        (folder / name).unlink(missing_ok=True)


def _areas_job(count: int, door: str) -> Job:
    light = count > 10_000
    return Job(
        f"{'long-' * light}areas-{count}-{door}",
        f"{count:,} areas, {door.upper()}{'†' * light}",
        partial(_in_turn, _by_command if door == "cli" else _by_python, partial(on_areas, light=light)),
        prepare=partial(write_areas, count),
    )


JOBS = [
    *(_areas_job(count, door) for count in (700, 7_000, 70_000) for door in ("cli", "api")),
    _areas_job(200_000, "cli"),
    *(
        Job(
            f"long-sales-{count}",
            f"{count:,} sales, CLI†",
            partial(_in_turn, _by_command, on_sales),
            prepare=partial(write_sales, count),
        )
        for count in (200_000, 2_000_000)
    ),
]
