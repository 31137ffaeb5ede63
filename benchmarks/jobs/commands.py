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


def _learning(target: dict[str, Any], run: Path, models: str | None) -> list[Step]:
    return [
        ("project", None, target | {"output": run.with_name("graph.parquet")}),
        ("train", None, target | {"transform": "log", "output": run} | ({"model": models} if models else {})),
        ("predict", run, {"output": run.with_name("new.csv")}),
        ("explain", run, {}),
        ("diagnose", run, {}),
    ]


def on_areas(folder: Path, models: str | None = None, *, analyses: bool = True) -> list[Step]:
    rdf, run = folder / "areas.nt", folder / "run"
    experiments: list[Step] = [
        ("ablate", run, {"model": "xgboost", "drop": "feature_a"}),
        ("disparity", run, {"across": "feature_a", "pair": "xgboost,ols"}),
    ]
    return [
        ("ingest", folder / "areas.parquet", {"output": rdf}),
        ("cubes", None, {"source": rdf}),
        ("inspect", rdf, {}),
        ("pull", rdf, {"output": folder / "pulled.csv"}),
        ("validate", rdf, {}),
        ("query", _COUNT, {"source": rdf}),
        *_learning({"cube": rdf, "measure": "price"}, run, models),
        *(experiments if analyses else ()),
        ("report", run, {}),
        ("publish", run, {"output": folder / "results.ttl"}),
    ]


def on_sales(folder: Path, models: str | None = None) -> list[Step]:
    rdf, run = folder / "sales.nt", folder / "run"
    steps: list[Step] = [
        (
            "ingest",
            folder / "synthetic_sales.csv",
            {"locations": folder / "synthetic_locations.csv", "output": rdf},
        ),
        ("cubes", None, {"source": rdf}),
        ("pull", rdf, {"output": folder / "pulled.parquet"}),
        *_learning({"cube": rdf}, run, models),
        ("report", run, {}),
        ("publish", run, {"output": folder / "results.ttl"}),
    ]
    return [step for step in steps if step[0] != "predict"]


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


_DOORS = {"cli": _by_command, "api": _by_python}
_FEW = "ols,xgboost"
JOBS = [
    *(
        Job(
            f"{'long-' * (count > 10_000)}areas-{count}-{name}",
            f"{count:,} areas, {name.upper()}",
            partial(_in_turn, door, on_areas),
            prepare=partial(write_areas, count),
        )
        for count in (700, 7_000, 70_000)
        for name, door in _DOORS.items()
    ),
    Job(
        "long-areas-200000",
        "200,000 areas, CLI†",
        partial(_in_turn, _by_command, partial(on_areas, models=_FEW, analyses=False)),
        prepare=partial(write_areas, 200_000),
    ),
    *(
        Job(
            f"long-sales-{count}",
            f"{count:,} sales, CLI†",
            partial(_in_turn, _by_command, partial(on_sales, models=_FEW)),
            prepare=partial(write_sales, count),
        )
        for count in (200_000, 2_000_000)
    ),
]
