"""From RDF files to a table of every value, against the stores that analysts use now."""

import shutil
from functools import partial
from pathlib import Path

from benchmarks.job import Clock, Job, close, command, scotland

QB = "http://purl.org/linked-data/cube#"
SDMX = "http://purl.org/linked-data/sdmx/2009/"
SELECT = f"""SELECT ?cube ?area ?period ?measure ?unit ?value {{
    ?o <{QB}dataSet> ?cube ; <{SDMX}dimension#refArea> ?area ; <{SDMX}dimension#refPeriod> ?period ;
       <{QB}measureType> ?measure ; <{SDMX}attribute#unitMeasure> ?unit ; ?measure ?value }}"""
COLUMNS = ["cube", "area", "period", "measure", "unit", "value"]
OBSERVATIONS = 500_000
# rdflib reads this part of the observations. Its time is linear in them.
RDFLIB_PART = 25


def write_cube(path: Path, count: int) -> None:
    """A cube with no code of kgml's behind it. As Turtle, it has blank nodes and escaped labels."""
    import numpy as np

    values = np.random.default_rng(0).lognormal(11, 0.5, count).round(2).tolist()
    e, double = "http://statistics.example.org/", "^^<http://www.w3.org/2001/XMLSchema#double>"
    with path.open("w", encoding="utf-8") as file:
        if turtle := path.suffix == ".ttl":
            prefixes = {
                "qb": QB,
                "d": SDMX + "dimension#",
                "at": SDMX + "attribute#",
                "e": e,
                "a": e + "area/",
            }
            file.writelines(f"@prefix {name}: <{iri}> .\n" for name, iri in prefixes.items())
        for n, value in enumerate(values):
            area, period = f"Z{n // 20:07}", f"<http://reference.data.gov.uk/id/year/{2000 + n % 20}>"
            if n % 20 == 0:
                file.write(
                    f'<{e}area/{area}> <http://www.w3.org/2000/01/rdf-schema#label> "Caf\\u00E9 \\"{n}\\"" .\n'
                )
            if turtle:
                file.write(
                    f"[] a qb:Observation ; qb:dataSet e:prices ; d:refArea a:{area} ; d:refPeriod {period} ;\n"
                    f"    qb:measureType e:median ; at:unitMeasure e:pounds ; e:median {value}e0 .\n"
                )
                continue
            said = {
                "http://www.w3.org/1999/02/22-rdf-syntax-ns#type": f"<{QB}Observation>",
                QB + "dataSet": f"<{e}prices>",
                SDMX + "dimension#refArea": f"<{e}area/{area}>",
                SDMX + "dimension#refPeriod": period,
                QB + "measureType": f"<{e}median>",
                SDMX + "attribute#unitMeasure": f"<{e}pounds>",
                e + "median": f'"{value}"{double}',
            }
            file.writelines(
                f"<{e}prices/{2000 + n % 20}/{area}/median> <{p}> {o} .\n" for p, o in said.items()
            )


def prepare(name: str, count: int, folder: Path) -> None:
    write_cube(folder / name, count)
    if name.endswith(".nt"):
        write_cube(folder / "part.nt", min(count, OBSERVATIONS) // RDFLIB_PART)


def prepare_scotland(folder: Path) -> None:
    try:
        (folder / "cube.nt").hardlink_to(scotland())
    except OSError:
        shutil.copy(scotland(), folder / "cube.nt")


def _cube(folder: Path) -> Path:
    return next(folder.glob("cube.*"))


def _tables(folder: Path) -> list[float]:
    from kgml.kg.tidy import tidy
    from kgml.loaders.reading import Reading
    from kgml.loaders.sources import open_sources

    source = open_sources(Reading(source=str(_cube(folder)))).source
    tables = [tidy(source.read(cube)) for cube in source.titles()]
    return [sum(map(len, tables)), sum(table["value"].sum() for table in tables)]


def _imported() -> None:
    import kgml.api.data
    import kgml.loaders.rdf.files  # noqa: F401


def by_api(folder: Path, clock: Clock) -> list[float]:
    import kgml

    _imported()
    with clock():
        table = kgml.pull(_cube(folder))
    return [len(table), table["value"].sum()]


def every_cube(folder: Path, clock: Clock, *, cached: bool = False) -> list[float]:
    _imported()
    if cached:
        command("cubes", "--source", _cube(folder))
    with clock():
        return _tables(folder)


def by_command(folder: Path, clock: Clock) -> list[float]:
    import pandas as pd

    with clock():
        command("pull", _cube(folder), "-o", folder / "table.parquet")
    values = pd.read_parquet(folder / "table.parquet")["value"]
    return [len(values), values.sum()]


def by_pyoxigraph(folder: Path, clock: Clock) -> list[float]:
    import pandas as pd
    import pyoxigraph as ox

    with clock():
        store = ox.Store()
        store.bulk_load(path=_cube(folder))
        rows = [[term.value for term in solution] for solution in store.query(SELECT)]
        values = pd.DataFrame(rows, columns=COLUMNS).astype({"value": float})["value"]
    return [len(values), values.sum()]


def by_rdflib(folder: Path, clock: Clock) -> list[float]:
    import pandas as pd
    import rdflib

    with clock(times=RDFLIB_PART):
        rows = [list(map(str, row)) for row in rdflib.Graph().parse(folder / "part.nt").query(SELECT)]
        values = pd.DataFrame(rows, columns=COLUMNS).astype({"value": float})["value"]
    return [len(values) * RDFLIB_PART]


def agree(ours: list[float], theirs: list[float]) -> bool:
    """A peer that read a part can only confirm the count."""
    return close(ours[: len(theirs)], theirs)


def validated(folder: Path, clock: Clock) -> list[float]:
    import kgml.api.validating

    with clock():
        return [kgml.validate(_cube(folder)).observations]


_OXIGRAPH = "pyoxigraph store + SELECT"
JOBS = [
    Job(
        "ntriples",
        "N-Triples cube of 500,000 observations to a table, cold",
        by_api,
        {"rdflib": by_rdflib, _OXIGRAPH: by_pyoxigraph},
        partial(prepare, "cube.nt", OBSERVATIONS),
        goals={"rdflib": 30, _OXIGRAPH: 4},
        agree=agree,
    ),
    Job(
        "ntriples-cli",
        "The same by `kgml pull`, as a whole process",
        by_command,
        {_OXIGRAPH: by_pyoxigraph},
        partial(prepare, "cube.nt", OBSERVATIONS),
    ),
    Job(
        "ten-million",
        "10 million observations, in 11 GB of N-Triples, to a table, cold",
        by_api,
        prepare=partial(prepare, "cube.nt", 10_000_000),
        limit_s=120,
    ),
    Job(
        "turtle",
        "Turtle cube of 200,000 observations, with blank nodes and escapes, to a table, cold",
        by_api,
        {_OXIGRAPH: by_pyoxigraph},
        partial(prepare, "cube.ttl", 200_000),
        goals={_OXIGRAPH: 1.5},
    ),
    Job(
        "scotland-dump",
        "Scotland's 12 cubes (739 MB of N-Triples) to tables, cold",
        every_cube,
        {_OXIGRAPH: by_pyoxigraph},
        prepare_scotland,
        goals={_OXIGRAPH: 4},
    ),
    Job(
        "scotland-cached",
        "The same from the cache",
        partial(every_cube, cached=True),
        prepare=prepare_scotland,
        limit_s=1,
    ),
    Job(
        "validate",
        "IC-1 to IC-21 on Scotland's 317,615 observations",
        validated,
        prepare=prepare_scotland,
        limit_s=10,
    ),
]
