from dataclasses import replace

import pytest

from kgml.base import storage
from kgml.base.errors import DataError, UsageError
from kgml.kg.projection import Projection, Selection
from kgml.kg.projector import extend
from kgml.kg.source import Holdings
from tests.kg.projector.world import ZONES, assert_same_graph, cube, geography, noise, rows, run, sales

PRICES = cube("prices", *(rows(period=str(year), median=noise(year)) for year in (2018, 2019, 2020)))
JOBS = cube("jobs", *(rows(period=str(year), count=noise(year + 50)) for year in (2018, 2020, 2021)))


def test_a_forecast_carries_the_features_forward(tmp_path):
    storage.save(run(PRICES, JOBS, period="all"), tmp_path / "stored")
    panel = storage.load(Projection, tmp_path / "stored")
    graph, ids, _ = extend(panel, Selection(), None, None, "2021..2022")
    assert list(ids[:2]) == ["z00@2021", "z00@2022"]
    assert graph.features.loc[ids[::2], "jobs"].tolist() == noise(2070).tolist()
    assert graph.nodes.loc["z00@2022", "time"] == 2022.5
    assert_same_graph(graph.subgraph(panel.graph.index), panel.graph)
    assert list(extend(panel, Selection(), None, None, "2019")[1]) == [f"{zone}@2019" for zone in ZONES]
    with pytest.raises(UsageError, match="panel"):
        extend(run(PRICES), Selection(), None, None, "2021")


def test_a_source_gives_the_new_periods_features():
    panel = run(PRICES, JOBS, period="all")
    for source, period in [(Holdings((PRICES, JOBS)), "2021"), (Holdings((JOBS,)), None)]:
        graph, ids, _ = extend(panel, Selection(period="all"), source, None, period)
        assert list(ids) == [f"{zone}@2021" for zone in ZONES]
        assert graph.features.loc[ids, "jobs"].tolist() == noise(2071).tolist()


def test_new_areas_join_the_graph_in_its_own_plane():
    south = geography(ZONES[:18], parents=False)
    south = replace(south, places=south.places.loc[ZONES[:18]])
    trained = run(
        cube("old", rows(ZONES[:18], pay=noise(0, 18), rain=noise(1, 18))), places=south, measure="pay"
    )
    north = cube("new", rows(ZONES[18:], rain=noise(2, 18)))
    graph, ids, _ = extend(
        trained,
        Selection(measure="pay"),
        Holdings((north,), geography(ZONES[18:], parents=False)),
        "new",
        None,
    )
    assert (list(ids), graph.crs) == (ZONES[18:], trained.graph.crs)
    assert graph.features["rain"].tolist() == [*noise(1, 18), *noise(2, 18)]
    assert graph.edges[["focal", "neighbour"]].equals(run(PRICES).graph.edges[["focal", "neighbour"]])
    with pytest.raises(DataError, match="needs rain"):
        extend(
            trained,
            Selection(),
            Holdings((cube("new", rows(ZONES[18:], sun=1.0)),), geography()),
            "new",
            None,
        )


def test_new_sales_need_no_price_and_keep_apart_from_the_old():
    old, places = sales()
    trained = run(old, cube("census", rows(people=noise(1))), places=places)
    new, elsewhere = sales(5, seed=1, iri="offers", prefix="t", kind="barn")
    new = replace(
        new,
        table=new.table.drop(columns="price"),
        structure=replace(new.structure, measures=("size", "kind")),
    )
    graph, ids, _ = extend(trained, Selection(), Holdings((new,), elsewhere), "offers", None)
    assert (len(graph), len(graph.sites), len(ids)) == (305, 36, 5)
    assert not ids.isin(trained.graph.index).any()
    assert graph.features.loc[ids, "size"].tolist() == new.table["size"].tolist()
    assert list(graph.features["kind"].cat.categories) == ["flat", "house", "barn"]
    zones = graph.nodes.loc[ids, "site"].str[1:]
    assert graph.features.loc[ids, "people"].tolist() == [noise(1)[ZONES.index(zone)] for zone in zones]
    again, ids, _ = extend(trained, Selection(), Holdings((old,), places), None, None)
    assert_same_graph(again, trained.graph)


def test_new_sales_roll_up_as_the_old_did():
    old, places = sales()
    selection = Selection(level="zones", statistic="median")
    trained = run(old, places=places, **selection.model_dump(exclude_unset=True))
    graph, _, _ = extend(trained, selection, Holdings((old,), places), None, None)
    assert_same_graph(graph, trained.graph)


def test_the_same_source_gives_the_same_graph_again():
    for places, flags in [
        (geography(ZONES[2:], parents=False), {}),
        (geography(), {"level": "districts", "statistic": "sum"}),
    ]:
        trained = run(PRICES, JOBS, places=places, **flags)
        graph, ids, _ = extend(trained, Selection.parse(flags), Holdings((PRICES, JOBS), places), None, None)
        assert_same_graph(graph, trained.graph)
        assert ids.equals(graph.index)
