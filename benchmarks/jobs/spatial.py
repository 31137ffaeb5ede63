"""Spatial diagnostics and regressions against PySAL, on synthetic points.

Each clock runs from arrays in memory to the answer, weights included. Imports are outside it, and so is
numba's compilation, which happens once after installing.
"""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.job import WORK, Clock, Job, command

SALES = 217_598


def _make(rows: int, sites: int, folder: Path) -> None:
    """Points in towns. One slope drifts across the map, one ripples and one is steady."""
    import numpy as np

    from kgml.models.planted import planted

    random = np.random.default_rng(0)
    towns = random.uniform(0, 30_000, (40, 2))
    places = towns[random.integers(40, size=sites)] + random.normal(0, 2000, (sites, 2))
    site = np.append(np.arange(sites), random.integers(sites, size=rows - sites))
    xy, x = places[site], random.normal(size=(rows, 3))
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    east, north = xy.T / 30_000
    slopes = np.column_stack([1 + east + north, np.sin(9 * east) * np.cos(7 * north), np.full(rows, 0.5)])
    y = 0.5 * np.sin(6 * north) + np.sum(slopes * x, axis=1) + random.normal(size=rows)
    table = np.column_stack([xy + np.array([500_000, 6_000_000]), y, x])
    np.save(folder / "points.npy", table)
    np.savetxt(folder / "points.csv", table, delimiter=",", header="x,y,price,a,b,c", comments="")
    _fit("gwr", {}, *planted())


def _arrays(folder: Path) -> tuple[Any, Any, Any]:
    import numpy as np

    table = np.load(folder / "points.npy")
    return table[:, :2].copy(), table[:, 2:3].copy(), table[:, 3:].copy()


def _graph(xy: Any, y: Any, x: Any, rule: str) -> tuple[Any, Any]:
    import numpy as np
    import pandas as pd

    from kgml.kg.edges import EdgeRule, link_sites
    from kgml.kg.graph import GeoGraph

    places, site = np.unique(xy @ [1, 1j], return_inverse=True)
    ids = pd.RangeIndex(10**7, 10**7 + len(xy)).astype("str")
    sites = pd.DataFrame({"x": places.real, "y": places.imag}, ids[: len(places)])
    nodes = pd.DataFrame({"site": ids[site], "period": "2020", "time": 2020.5}, ids)
    parsed = EdgeRule.parse(rule)
    graph = GeoGraph(
        "records", nodes, pd.DataFrame(x, ids, list("abc")), sites, link_sites(sites, parsed), parsed
    )
    return graph, pd.Series(y[:, 0], ids)


def _fit(name: str, settings: dict, graph: Any, target: Any) -> Any:
    from kgml.models.base import Context, Labels
    from kgml.models.registry import configured

    return configured(name, settings).fit(graph, Labels(target, target[:0]), Context())


def _weights(xy: Any) -> Any:
    from libpysal.weights import KNN

    weights = KNN.from_array(xy, k=8, silence_warnings=True)
    weights.transform = "r"
    return weights


def _dependence(folder: Path, clock: Clock) -> list[float]:
    import numpy as np

    from kgml.analysis.diagnostics.dependence import dependence_tests
    from kgml.base.workers import Workers
    from kgml.models.design import Design
    from kgml.models.spatial.weights import weights_among

    arrays = _arrays(folder)
    with clock():
        graph, target = _graph(*arrays, "nearest:8")
        x = Design.fit(graph.features).matrix(graph.features)
        weights = weights_among(graph, np.arange(len(graph)))
        tests = dependence_tests(target.to_numpy(), x, weights, threads=Workers().threads)
    return [*tests["statistic"].drop(1), tests["p_permutation"][0]]


def _pysal_dependence(folder: Path, clock: Clock) -> list[float]:
    import esda
    import spreg

    xy, y, x = _arrays(folder)
    with clock():
        weights = _weights(xy)
        moran = esda.Moran(y, weights, permutations=999)
        lm = spreg.LMtests(spreg.OLS(y, x, nonspat_diag=False), weights, tests=["lml", "lme", "rlml", "rlme"])
    return [moran.I, lm.lml[0], lm.lme[0], lm.rlml[0], lm.rlme[0], moran.p_sim]


def _diagnose_command(folder: Path, clock: Clock) -> None:
    with clock():
        command("diagnose", "--cube", folder / "points.csv", "--measure", "price", "--crs", "EPSG:32630")


def _global(name: str, settings: dict, folder: Path, clock: Clock) -> list[float]:
    from kgml.models.registry import configured

    arrays, _ = _arrays(folder), configured(name)
    with clock():
        table = _fit(name, settings, *_graph(*arrays, "nearest:8")).coefficients()
    return table["value"].tolist()


def _spreg(estimator: str, options: dict, folder: Path, clock: Clock) -> list[float]:
    import spreg

    xy, y, x = _arrays(folder)
    with clock():
        found = getattr(spreg, estimator)(y, x, w=_weights(xy), **options)
    return found.betas.ravel().tolist()


def _local(name: str, folder: Path, clock: Clock) -> float:
    """Search, fit and standard errors. The answer is the residual sum of squares."""
    from kgml.models.registry import configured

    arrays, _ = _arrays(folder), configured(name)
    with clock():
        graph, target = _graph(*arrays, "none")
        fitted = _fit(name, {}, graph, target)
        fitted.local_coefficients(graph, graph.index)
    return fitted.summary()["residual sum of squares"]


def _mgwr(multi: bool, folder: Path, clock: Clock) -> float:
    from mgwr.gwr import GWR, MGWR
    from mgwr.sel_bw import Sel_BW

    arrays = _arrays(folder)
    with clock():
        selector = Sel_BW(*arrays, multi=multi)
        bandwidth = selector.search()
        found = (MGWR(*arrays, selector) if multi else GWR(*arrays, bandwidth)).fit()
    return float(found.resid_ss)


def _fastgwr(folder: Path, clock: Clock) -> float:
    import numpy as np

    # MPICH's wheel loses its libraries under pip's --target, so it gets a prefix of its own.
    mpich, result = WORK / "peers" / "mpich", folder / "fastgwr.csv"
    if not mpich.exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--ignore-installed", "--prefix", mpich]
        subprocess.run([*pip, "mpich"], check=True)
    script = next(found for entry in sys.path if (found := Path(entry, "fastgwr", "fastgwr_mpi.py")).exists())
    call = [mpich / "bin" / "mpiexec.gforker", "-n", str(os.cpu_count()), sys.executable, script]
    call += ["-data", folder / "points.csv", "-out", result, "-a", "-c"]
    environment = os.environ | {"MPI4PY_LIBMPI": str(mpich / "lib"), "OMP_NUM_THREADS": "1"}
    with clock():
        subprocess.run(call, check=True, env=environment, stdout=subprocess.DEVNULL)
    return float(np.sum(np.loadtxt(result, delimiter=",", skiprows=1, usecols=1) ** 2))


def _within(tolerance: float, ours: Any, theirs: Any) -> bool:
    import numpy as np

    return bool(np.allclose(ours, theirs, rtol=tolerance, atol=tolerance))


def _gwr_job(name: str, points: int) -> Job:
    return Job(
        name,
        f"GWR with its bandwidth search and standard errors, {points:,} distinct points",
        partial(_local, "gwr"),
        {"mgwr": partial(_mgwr, False), "fastgwr": _fastgwr},
        partial(_make, points, points),
        {"mgwr": 25, "fastgwr": 10},
        # Each search stops at its own point of a flat curve.
        agree=partial(_within, 0.01),
        requires=("fastgwr", "mpi4py"),
    )


JOBS = [
    Job(
        "moran",
        f"8-NN weights, Moran's I with 999 permutations and the four LM tests, {SALES:,} points",
        _dependence,
        {"PySAL": _pysal_dependence},
        partial(_make, SALES, SALES),
        {"PySAL": 5},
    ),
    Job(
        "diagnose-command",
        f"`kgml diagnose` on a CSV file of {SALES:,} points, whole process",
        _diagnose_command,
        prepare=partial(_make, SALES, SALES),
        limit_s=20,
    ),
    Job(
        "sem",
        f"Weights and the heteroskedastic error model, {SALES:,} points",
        partial(_global, "sem", {}),
        {"spreg": partial(_spreg, "GM_Error_Het", {})},
        partial(_make, SALES, SALES),
        agree=partial(_within, 1e-5),
    ),
    Job(
        "slm",
        f"Weights and the lag model by two-stage least squares, {SALES:,} points",
        partial(_global, "slm", {}),
        {"spreg": partial(_spreg, "GM_Lag", {"spat_diag": False})},
        partial(_make, SALES, SALES),
    ),
    Job(
        "slm-ml",
        "Weights and the lag model by maximum likelihood, 5,000 points",
        partial(_global, "slm", {"method": "ml"}),
        {"spreg": partial(_spreg, "ML_Lag", {"method": "LU", "spat_diag": False})},
        partial(_make, 5000, 5000),
        agree=partial(_within, 1e-6),
    ),
    _gwr_job("gwr-5000", 5000),
    _gwr_job("long-gwr-10000", 10_000),
    Job(
        "gwr-sales",
        f"GWR with its search and standard errors, {SALES:,} sales at 4,000 sites",
        partial(_local, "gwr"),
        prepare=partial(_make, SALES, 4000),
        limit_s=10,
    ),
    Job(
        "gwr-200000",
        "GWR with its search and standard errors, 200,000 distinct points",
        partial(_local, "gwr"),
        prepare=partial(_make, 200_000, 200_000),
        limit_s=300,
    ),
    Job(
        "long-mgwr",
        "MGWR with its searches and standard errors (kgml's from 128 probes), 2,000 points",
        partial(_local, "mgwr"),
        {"mgwr": partial(_mgwr, True)},
        partial(_make, 2000, 2000),
        {"mgwr": 20},
        agree=partial(_within, 0.01),
    ),
]
