from dataclasses import replace

import pandas as pd
import pytest

from kgml.base.errors import DataError, UsageError
from kgml.kg.geography import Geography
from kgml.kg.indicator import Indicator
from kgml.kg.vocabulary import RECORD, SITE
from tests.kg.projector.world import (
    DISTRICT,
    ZONES,
    assert_same_graph,
    cube,
    left_out,
    noise,
    rows,
    run,
    said,
    sales,
)

SALES, PLACES = sales()
TABLE = SALES.table.set_index(SALES.table[RECORD].astype("str"))
ZONE = TABLE[SITE].astype("str").str[1:]
PEOPLE = cube("census", *(rows(period=str(year), people=noise(year)) for year in (2018, 2021)))


class Slope:
    indicators = {"east": Indicator("Longitude")}  # noqa: RUF012

    def sample(self, places):
        return pd.DataFrame({"east": places.x})


def test_records_are_nodes_with_a_site_and_a_time():
    found = run(SALES, places=PLACES, fields=(Slope(),))
    graph = found.graph
    assert (graph.kind, len(graph), len(graph.sites), len(graph.edges)) == ("records", 300, 36, 36 * 8)
    assert list(graph.features) == ["east", "kind", "size", "time"]
    assert list(graph.nodes) == ["site", "period", "time", "agent"]
    assert found.target.tolist() == TABLE["price"].tolist()
    dates = pd.to_datetime(TABLE["date"].astype("str"))
    assert graph.features["time"].tolist() == pytest.approx(
        (dates.dt.year + dates.dt.day_of_year / 365).tolist(), abs=0.01
    )
    assert graph.features["east"].tolist() == pytest.approx((ZONE.str[2].astype(int) / 100 + 0.005).tolist())
    shuffled = replace(SALES, table=SALES.table.sample(frac=1, random_state=0))
    assert_same_graph(
        run(shuffled, places=PLACES, edges="knn").graph, run(SALES, places=PLACES, edges="knn").graph
    )


def test_area_cubes_join_by_place_and_nearest_period():
    at = [ZONES.index(zone) for zone in ZONE]
    early = TABLE["date"].astype("str") < "2020"
    nearest = run(SALES, PEOPLE, places=PLACES).graph.features["people"]
    assert nearest.tolist() == pd.Series(noise(2018)[at], TABLE.index).where(early, noise(2021)[at]).tolist()
    past = run(SALES, PEOPLE, places=PLACES, past_only=True).graph.features["people"]
    during = TABLE["date"].astype("str") < "2021-12-31"
    assert past[during].tolist() == noise(2018)[at][during].tolist()


def test_a_cube_of_the_sites_joins_by_id():
    heights = cube("heights", rows(["s" + zone for zone in ZONES], altitude=noise(5)))
    found = run(SALES, heights, places=PLACES).graph.features["altitude"]
    assert found.tolist() == [noise(5)[ZONES.index(zone)] for zone in ZONE]


def test_unplaced_records_are_counted_and_compared():
    dear = SALES.table["price"] > SALES.table["price"].quantile(0.9)
    partly = replace(SALES, table=SALES.table.assign(**{SITE: SALES.table[SITE].mask(dear)}))
    found = run(partly, places=PLACES)
    assert len(found.graph) == 270
    assert (
        f"30 of 300 records have no place. Their medians differ: price {SALES.table['price'][dear].median():,.0f}"
        in said(found)
    )
    with pytest.raises(DataError, match="--locations"):
        run(SALES, places=Geography.of())
    assert len(run(SALES, places=Geography.of(), edges="none").graph) == 300


def test_price_per_area_is_left_out_and_per_divides():
    rich, _ = sales(rate_per_m2=lambda table: (table["price"] / table["size"]).round())
    assert list(left_out(run(rich, places=PLACES))) == ["rate_per_m2"]
    found = run(rich, places=PLACES, per="size")
    assert found.target.tolist() == (TABLE["price"] / TABLE["size"]).tolist()
    assert list(found.graph.features) == ["kind", "size", "time"]


def test_rolling_up():
    with pytest.raises(UsageError, match="--statistic median"):
        run(SALES, places=PLACES, level="zones")
    found = run(SALES, places=PLACES, level="zones", statistic="median")
    assert (found.graph.kind, found.graph.rule.name) == ("areas", "contiguity")
    assert found.target.tolist() == TABLE["price"].groupby(ZONE).median().tolist()
    assert found.graph.features["size"].tolist() == pytest.approx(TABLE["size"].groupby(ZONE).mean().tolist())
    panel = run(SALES, places=PLACES, level="zones", statistic="count", period="all")
    assert (panel.graph.kind, len(panel.graph), panel.target.sum()) == ("panel", 108, 300)
    assert panel.target["z00@2019"] == ((ZONE == "z00") & (TABLE["date"].astype("str") < "2020")).sum()
    districts = run(SALES, places=PLACES, level="districts", statistic="max")
    assert districts.target.tolist() == TABLE["price"].groupby(ZONE.map(DISTRICT)).max().tolist()


def test_where_and_period_narrow_the_records():
    graph = run(SALES, places=PLACES, where="agent=ash", period="2020").graph
    assert (
        len(graph) == ((TABLE["agent"] == "Ash") & TABLE["date"].astype("str").str.startswith("2020")).sum()
    )
