"""Pulling a cube from a real Oxigraph server, against paging with SPARQLWrapper into pandas."""

from functools import partial
from pathlib import Path

from benchmarks.job import Clock, Job, command

CUBE = "http://example.org/data/rents"
YEARS, KINDS = range(2001, 2021), range(5)
PAGE = 10_000
_QB, _DIMENSION = "http://purl.org/linked-data/cube#", "http://purl.org/linked-data/sdmx/2009/dimension#"
_COMPONENTS = {
    "area": f"{_DIMENSION}refArea",
    "period": f"{_DIMENSION}refPeriod",
    "kind": "http://example.org/def/kind",
    "value": "http://example.org/def/rent",
}
_SELECT = f"SELECT ?area ?period ?kind ?value WHERE {{ ?o <{_QB}dataSet> <{CUBE}> " + " ".join(
    f"; <{iri}> ?{name}" for name, iri in _COMPONENTS.items()
)


def prepare(observations: int, folder: Path) -> None:
    from tests.servers import load_oxigraph

    area, period, kind, value = _COMPONENTS.values()
    listed = f"[ <{_QB}dimension> <{area}> ], [ <{_QB}dimension> <{period}> ], [ <{_QB}dimension> <{kind}> ]"
    with (path := folder / "cube.ttl").open("w") as file:
        file.write(
            f"<{CUBE}> <{_QB}structure> [ <{_QB}component> {listed}, [ <{_QB}measure> <{value}> ] ] .\n"
        )
        file.writelines(
            f"<{CUBE}/{n}/{year}/{k}> a <{_QB}Observation> ; <{_QB}dataSet> <{CUBE}> ;"
            f" <{area}> <http://example.org/area/Z{n:06}> ; <{period}> <http://reference.data.gov.uk/id/year/{year}> ;"
            f" <{kind}> <http://example.org/kind/{k}> ; <{value}> {(n * 7919 + year * 31 + k) % 99991 / 7}e0 .\n"
            for n in range(observations // len(YEARS) // len(KINDS))
            for year in YEARS
            for k in KINDS
        )
    load_oxigraph(folder / "store", path, optimize=True)
    path.unlink()


def with_api(folder: Path, clock: Clock) -> list[float]:
    from kgml.api.data import pull
    from tests.servers import oxigraph

    with oxigraph(location=folder / "store") as server, clock():
        table = pull(CUBE, source=server.query)
    return [len(table), table["value"].sum()]


def with_cli(folder: Path, clock: Clock) -> list[float]:
    import pandas as pd

    from tests.servers import oxigraph

    with oxigraph(location=folder / "store") as server, clock():
        command("pull", CUBE, "--source", server.query, "-o", folder / "pulled.parquet")
    table = pd.read_parquet(folder / "pulled.parquet")
    return [len(table), table["value"].sum()]


def _page(url: str, query: str) -> object:
    import pandas as pd
    from SPARQLWrapper import JSON, POST, SPARQLWrapper

    client = SPARQLWrapper(url, returnFormat=JSON)
    client.setMethod(POST)
    client.setQuery(query)
    rows = client.queryAndConvert()["results"]["bindings"]
    table = pd.DataFrame(
        [{name: term["value"] for name, term in row.items()} for row in rows], columns=[*_COMPONENTS]
    )
    return table.astype({"value": float})


def sorted_pages(observations: int, folder: Path, clock: Clock) -> list[float]:
    """The server sorts the whole cube for each page, so every page costs the same, and two stand for all.

    As not every page is fetched, the answer that kgml is held to is worked out from the cube's formula.
    """
    from tests.servers import oxigraph

    pages = -(-observations // PAGE)
    timed = range(pages) if pages <= 5 else (pages // 4, 3 * pages // 4)
    with oxigraph(location=folder / "store") as server, clock(times=pages / len(timed)):
        for page in timed:
            _page(server.query, f"{_SELECT} }} ORDER BY ?o LIMIT {PAGE} OFFSET {page * PAGE}")
    areas = range(observations // len(YEARS) // len(KINDS))
    return [
        observations,
        sum((n * 7919 + y * 31 + k) % 99991 / 7 for n in areas for y in YEARS for k in KINDS),
    ]


PEER = "SPARQLWrapper, sorted pages of 10,000"
JOBS = [
    Job(
        f"endpoint-{size // 1000}k{suffix}",
        f"Pull {size:,} observations from Oxigraph{how}",
        contender,
        {PEER: partial(sorted_pages, size)} if not suffix else {},
        prepare=partial(prepare, size),
        limit_s=60 if suffix else None,
    )
    for size, suffix, how, contender in (
        (50_000, "", "", with_api),
        (500_000, "", "", with_api),
        (50_000, "-cli", ", by the command line", with_cli),
    )
]
