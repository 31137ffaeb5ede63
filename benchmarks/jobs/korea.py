"""Writing RDF, and reading heights. Every contender writes the same statements about each observation."""

from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.job import Clock, Job, command, data

ROWS = 217_598
# rdflib is given one row in four. Its time grows a little faster than the rows, so scaling up flatters it.
PART = 4
QB = "http://purl.org/linked-data/cube#"
TYPE = "http://www.w3.org/1999/02/22-rdf-syntax-ns#type"
OWN = "urn:kgml:data:component/sales/"
RESOURCES = ("record", "site")
MEASURES = ("price", "area", "floor", "age", "altitude", "slope", "population")


def prices_in(path: Path) -> list[float]:
    """The median of the prices that a file of N-Triples holds, and their number. The file is then removed."""
    import numpy as np

    mark = f"<{OWN}price> ".encode()
    with path.open("rb") as file:
        prices = [float(line.split(b'"')[1]) for line in file if mark + b'"' in line]
    path.unlink()
    return [float(np.median(prices)), len(prices)]


def same_prices(ours: list[float], theirs: list[float]) -> bool:
    """Exactly, or for a peer that wrote a part, nearly."""
    whole = ours[1] == theirs[1]
    return (
        ours == theirs if whole else theirs[1] == -(-ours[1] // PART) and abs(theirs[0] / ours[0] - 1) < 0.05
    )


def make_sales(folder: Path) -> None:
    from benchmarks.synthetic import write_sales

    write_sales(folder, ROWS)


def read_sales(folder: Path) -> Any:
    """What a script does before it makes triples: clean the columns, join the lots and name each sale."""
    import polars as pl

    text = (folder / "synthetic_sales.csv").read_bytes().decode("cp949").encode()
    sales = pl.read_csv(text, skip_rows=3, infer_schema=False).filter(pl.col("해제사유발생일") == "-")
    lots = pl.read_csv(folder / "synthetic_locations.csv").select("시군구", "본번", "부번", "경도", "위도")
    sales = sales.cast({"본번": int, "부번": int}).join(lots, ["시군구", "본번", "부번"], "left")
    date = (pl.col("계약년월") + pl.col("계약일")).str.to_date("%Y%m%d")
    key = pl.struct("시군구", "번지", "계약년월", "계약일", "거래금액(만원)", "전용면적(㎡)", "층").hash()
    iri = pl.format("urn:kgml:data:sale/{}", key.cast(str))
    return sales.select(
        iri=iri,
        record=iri,
        site=pl.format("urn:kgml:data:site/{},{}", "경도", "위도"),
        date=date,
        price=pl.col("거래금액(만원)").str.replace_all(",", "").cast(int) * 10_000,
        area=pl.col("전용면적(㎡)").cast(float),
        floor=pl.col("층").cast(int),
        age=date.dt.year() - pl.col("건축년도").cast(int),
        **{"built": "건축년도", "district": "시군구", "lot": "번지", "complex": "단지명", "road": "도로명"},
    )


def make_table(folder: Path) -> None:
    import numpy as np
    import pandas as pd

    values = np.random.default_rng(0).lognormal(5, 0.5, (ROWS, len(MEASURES)))
    iri = [f"urn:kgml:data:sale/{n}" for n in range(ROWS)]
    pd.DataFrame(values, columns=MEASURES).assign(iri=iri, record=iri).to_parquet(folder / "table.parquet")


def read_table(folder: Path) -> Any:
    import polars as pl

    return pl.read_parquet(folder / "table.parquet")


def with_rdflib(read: Any, folder: Path, clock: Clock) -> list[float]:
    import polars  # noqa: F401
    from rdflib import Graph, Literal, URIRef

    with clock():
        table = read(folder)
    with clock(times=PART):
        graph, predicates = Graph(), {column: URIRef(OWN + column) for column in table.columns}
        shared = (URIRef(TYPE), URIRef(QB + "Observation")), (URIRef(QB + "dataSet"), URIRef(OWN))
        for row in table.gather_every(PART).iter_rows(named=True):
            subject = URIRef(row.pop("iri"))
            for predicate, value in shared:
                graph.add((subject, predicate, value))
            for column, value in row.items():
                graph.add((subject, predicates[column], (URIRef if column in RESOURCES else Literal)(value)))
        graph.serialize(folder / "rdflib.nt", "nt", encoding="utf-8")
    return prices_in(folder / "rdflib.nt")


def with_maplib(read: Any, folder: Path, clock: Clock) -> list[float]:
    import polars  # noqa: F401
    from maplib import Model

    with clock():
        table = read(folder)
        parameters = ", ".join(f"{'ottr:IRI ' * (c in ('iri', *RESOURCES))}?{c}" for c in table.columns)
        pairs = [(TYPE, f"<{QB}Observation>"), (QB + "dataSet", f"<{OWN}>")]
        pairs += [(OWN + column, f"?{column}") for column in table.columns if column != "iri"]
        body = ", ".join(f"ottr:Triple(?iri, <{predicate}>, {value})" for predicate, value in pairs)
        model = Model()
        model.add_template(f"<urn:sale> [{parameters}] :: {{ {body} }} .")
        model.map("urn:sale", table)
        model.write(folder / "maplib.nt", format="ntriples")
    return prices_in(folder / "maplib.nt")


def ingest(folder: Path, clock: Clock) -> list[float]:
    from kgml import ingest

    with clock():
        ingest(
            folder / "synthetic_sales.csv",
            locations=folder / "synthetic_locations.csv",
            output=folder / "a.nt",
        )
    return prices_in(folder / "a.nt")


def ingest_command(folder: Path, clock: Clock) -> list[float]:
    sales, locations = folder / "synthetic_sales.csv", folder / "synthetic_locations.csv"
    with clock():
        command("ingest", sales, "--locations", locations, "-o", folder / "a.nt")
    return prices_in(folder / "a.nt")


def write_table(folder: Path, clock: Clock) -> list[float]:
    import pandas as pd

    from kgml.kg.cube import OBSERVATION, Cube, Structure
    from kgml.kg.writer import write_rdf

    with clock():
        table = (
            pd.read_parquet(folder / "table.parquet")
            .add_prefix(OWN)
            .rename(columns={OWN + "iri": OBSERVATION})
        )
        structure = Structure(OWN, (OWN + "record",), tuple(OWN + measure for measure in MEASURES))
        write_rdf(folder / "a.nt", [Cube(structure, table)])
    return prices_in(folder / "a.nt")


def write_attributions(folder: Path, clock: Clock) -> int:
    import numpy as np
    import pandas as pd

    from kgml.kg.cube import Cube, Structure
    from kgml.kg.writer import write_rdf

    areas = [f"http://example.org/id/area/S{n:08}" for n in range(10_000)]
    keys = {
        "area": areas,
        "model": ["graphsage"],
        "method": ["shap"],
        "feature": [f"f{n}" for n in range(50)],
    }
    table = pd.MultiIndex.from_product(keys.values(), names=keys).to_frame(index=False).astype("category")
    table["value"] = np.random.default_rng(0).normal(size=len(table))
    with clock():
        write_rdf(
            folder / "a.ttl", [Cube(Structure("attributions", tuple(keys), ("value",), (), "area"), table)]
        )
    count = (folder / "a.ttl").read_bytes().count(b" a qb:Observation;")
    (folder / "a.ttl").unlink()
    return count


def _dem_and_points() -> tuple[Path, Any]:
    import geopandas as gpd
    import numpy as np

    degrees = np.random.default_rng(0).uniform([128.95, 35.1], [129.15, 35.25], (50_000, 2))
    return data() / "korea/dem/busan_dem_90m.tif", gpd.GeoSeries.from_xy(*degrees.T, crs=4326)


def heights(folder: Path, clock: Clock) -> float:
    from kgml.loaders import dem
    from kgml.loaders.reading import Reading

    path, points = _dem_and_points()
    with clock():
        return dem.load([path], Reading()).fields[0].sample(points)["altitude"].sum()


def heights_with_rasterio(folder: Path, clock: Clock) -> float:
    import numpy as np
    import rasterio
    from rasterio.sample import sort_xy

    path, points = _dem_and_points()
    with clock(), rasterio.open(path) as file:
        found = np.concatenate(
            list(file.sample(sort_xy(points.to_crs(file.crs).get_coordinates().to_numpy())))
        )
        return found[found != file.nodata].sum(dtype=float)


def _peers(read: Any) -> dict[str, Any]:
    return {"rdflib": partial(with_rdflib, read), "maplib": partial(with_maplib, read)}


JOBS = [
    Job(
        "sales-to-rdf",
        "217,598 synthetic sales, from MOLIT CSV to N-Triples",
        ingest,
        _peers(read_sales),
        make_sales,
        goals={"rdflib": 30, "maplib": 3},
        agree=same_prices,
        requires=("maplib",),
    ),
    Job(
        "sales-to-rdf-cli",
        "The same with `kgml ingest`, whole process",
        ingest_command,
        {},
        make_sales,
        limit_s=4,
    ),
    Job(
        "table-to-rdf",
        "A table of 217,598 x 7 doubles to N-Triples",
        write_table,
        _peers(read_table),
        make_table,
        goals={"rdflib": 40, "maplib": 4},
        agree=same_prices,
        requires=("maplib",),
    ),
    Job("attributions-to-turtle", "500,000 attributions to Turtle", write_attributions, limit_s=2),
    Job(
        "heights", "Altitudes at 50,000 points of the Busan DEM", heights, {"rasterio": heights_with_rasterio}
    ),
]
