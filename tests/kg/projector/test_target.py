from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import shapely

from kgml.base.errors import DataError, UsageError
from kgml.kg.geography import Geography
from tests.kg.projector.world import (
    DISTRICT,
    DISTRICTS,
    ZONES,
    cube,
    geography,
    noise,
    pasted,
    rows,
    run,
    said,
    square,
)

NOWHERE = Geography.of()


def test_the_defaults_are_the_latest_period_the_total_and_what_is_not_a_count():
    parts = [
        rows(period=year, sex=sex, median=noise(n), count=noise(n + 9))
        for n, (year, sex) in enumerate([("2020", "all"), ("2020", "f"), ("2019", "all")])
    ]
    later = rows(["NE"], "2021", sex="all", median=5.0)
    found = run(cube("pay", *parts, later, dimensions=["sex"]))
    assert found.target.tolist() == noise(0).tolist()
    assert (found.indicator.measure, found.indicator.period, found.indicator.codes) == (
        "median",
        "2020",
        {"sex": "all"},
    )


def test_every_open_question_comes_at_once_with_flags_that_work():
    counts = np.arange(1.0, 31)
    parts = [rows(ZONES[:30], kind=kind, rooms=counts, cars=noise(1, 30)) for kind in ("it's $5 & up", "z=1")]
    homes = cube("homes", *parts, dimensions=["kind"])
    with pytest.raises(UsageError, match=r"(?s)2 measures.*kind is open.*6 gaps and no zeros") as error:
        run(homes)
    assert pasted(error) == {"measure": "rooms", "where": ["kind=it's $5 & up"], "absent": "zero"}
    assert run(homes, **pasted(error)).target.tolist() == [*counts, *[0] * 6]
    assert run(homes, **{**pasted(error), "absent": "missing"}).target.count() == 30


def test_a_withheld_count_is_not_an_omitted_zero():
    found = run(cube("c", rows(ZONES[:31], count=[*range(1, 31), np.nan])), absent="zero")
    assert np.isnan(found.target[ZONES[30]])
    assert found.target[ZONES[31]] == 0


def test_values_that_differ_only_by_unit_are_chosen_not_mixed():
    output = cube("output", rows(unit="euro", value=noise(0)), rows(unit="percent", value=noise(1)))
    with pytest.raises(UsageError, match="--where unitMeasure=percent"):
        run(output)
    found = run(output, where="unit=percent")
    assert found.target.tolist() == noise(1).tolist()
    assert found.graph.features.empty


@pytest.mark.parametrize("code", [0, -999, 99999])
def test_sentinels_are_asked_about(code):
    values = 1000 + noise(0)
    values[:3] = code
    prices = cube("prices", rows(median=values))
    with pytest.raises(UsageError, match=f"3 values of {code}") as error:
        run(prices)
    assert run(prices, **pasted(error)).target.count() == 33
    assert run(prices, missing="none").target.count() == 36


def test_real_zeros_are_not():
    assert (run(cube("fires", rows(count=np.arange(36) // 3))).target == 0).sum() == 3


def test_conflicts_are_named_and_never_averaged():
    again = rows(ZONES[:2], value=[noise(0)[0], 1.5])
    found = run(cube("c", rows(value=noise(0)), again))
    assert found.target["z00"] == noise(0)[0]
    assert np.isnan(found.target["z01"])
    assert "z01 (1.5 and " in said(found)
    with pytest.raises(DataError, match="never averaged"):
        run(cube("c", rows(value=noise(0)), rows(value=noise(1))))


def test_a_series_that_has_ended_takes_its_own_last_period():
    parts = [
        rows(period=p, item=item, value=noise(int(p)))
        for p, item in [("2018", "old"), ("2019", "old"), ("2020", "new")]
    ]
    items = cube("items", *parts, dimensions=["item"])
    assert run(items, where="item=old").indicator.period == "2019"
    with pytest.raises(UsageError, match="Did you mean: old"):
        run(items, where="item=oldd")


def test_classes_as_target_and_features():
    kind = np.array(["town", "farm", "city"])[np.arange(36) % 3]
    found = run(
        cube("c", rows(kind=kind, number=np.arange(36) % 3, soil=["clay", "sand"] * 18)), measure="kind"
    )
    assert list(found.target.cat.categories) == ["city", "farm", "town"]
    assert list(found.graph.features) == ["soil"]
    assert list(found.graph.features["soil"].cat.categories) == ["clay", "sand"]


def test_cubes_that_make_no_graph_say_why():
    with pytest.raises(DataError, match="one area only, z00"):
        run(cube("c", rows(["z00"], value=1.0)))
    plain = cube("c", rows(value=noise(0)))
    with pytest.raises(DataError, match="no area dimension"):
        run(replace(plain, structure=replace(plain.structure, area_dimension=None)))


def test_the_level_with_most_areas_gives_all_its_members():
    prices = cube("prices", rows(ZONES[:30], median=noise(0, 30)), rows(DISTRICTS, median=noise(1, 4)))
    found = run(prices)
    assert (list(found.graph.index), found.target.count(), found.graph.levels) == (ZONES, 30, ("districts",))
    assert list(found.tables["areas_left_out"]["area"]) == DISTRICTS
    assert run(prices, level="districts").target.tolist() == noise(1, 4).tolist()
    districts = run(prices, level="dist").graph
    assert (districts.rule.name, len(districts.edges)) == ("contiguity", 12)
    with pytest.raises(UsageError, match='no level "counties"'):
        run(prices, level="counties")


def test_areas_roll_up_only_when_asked_how():
    people = cube("people", rows(people=noise(0), rain=noise(1)), default_measure="people")
    with pytest.raises(UsageError, match="--statistic sum"):
        run(people, level="districts")
    found = run(people, level="districts", statistic="sum")
    assert found.target.tolist() == pytest.approx(pd.Series(noise(0), ZONES).groupby(DISTRICT).sum().tolist())
    assert found.graph.features["rain"].tolist() == pytest.approx(
        pd.Series(noise(1), ZONES).groupby(DISTRICT).mean().tolist()
    )


@pytest.mark.parametrize("declared", [True, False])
def test_the_other_vintage_is_no_node(declared):
    old = {f"old{n}": shapely.box(n / 50, 55, (n + 1) / 50, 55.06) for n in range(3)}
    shapes = {**{zone: square(zone) for zone in ZONES}, **old}
    places = pd.DataFrame({"geometry": shapes}).assign(level=["new"] * 36 + ["old"] * 3 if declared else None)
    prices = cube("prices", rows(value=noise(0)), rows(list(old), "2001", value=noise(1, 3)))
    assert list(run(prices, places=Geography.of(places)).graph.index) == ZONES
    assert list(run(prices, places=Geography.of(places), period="2001").graph.index) == list(old)


@pytest.mark.parametrize(
    ("members", "others"),
    [
        (["AT", "BE", "CZ", "DE", "DK", "ES", "FI", "FR", "IT", "PL"], ["EU27_2020", "OECD"]),
        (["DE11", "DE12", "DEA1", "DEA2", "FRB0"], ["DE", "DE1", "DEA", "FR", "FRB"]),
        (["E07000008", "E07000009", "E07000010"], ["E10000003", "K02000001"]),
        ([str(n) for n in range(1, 160)], ["Total"]),
        (["1001", "1003", "13001", "13003", "56045"], []),
        (["Alcala", "Alcala del Rio", "Al", "All Saints"], []),
    ],
)
def test_code_families(members, others):
    areas = members + others
    found = run(cube("c", rows(areas, mean=noise(0, len(areas)))), places=NOWHERE)
    assert list(found.graph.index) == sorted(members)


def test_a_total_is_known_by_its_sum():
    found = run(cube("c", rows([*ZONES, "zzz"], people=[*noise(0), noise(0).sum()])), places=NOWHERE)
    assert list(found.graph.index) == ZONES


def test_a_nested_dimension_is_a_level_not_a_question():
    nested = cube(
        "c", rows(province=list(DISTRICT.values()), value=noise(0), rain=noise(1)), dimensions=["province"]
    )
    graph = run(nested, places=NOWHERE, measure="value").graph
    assert (graph.levels, graph.rule.name, len(graph.edges)) == (("province",), "hierarchy", 36 * 8)
    part = run(nested, measure="value", where="province=NE").graph
    assert (len(part), list(part.features)) == (9, ["rain"])


def test_edges_fall_back_as_geometry_goes():
    prices = cube("prices", rows(value=noise(0)))
    neighbours = pd.DataFrame({"place": ["z00"], "neighbour": ["z55"]})
    assert run(prices).graph.rule.name == "contiguity"
    assert run(prices, places=geography((), neighbours=neighbours)).graph.edges["focal"].tolist() == [
        "z00",
        "z55",
    ]
    assert run(prices, places=geography(())).graph.rule.name == "hierarchy"
    bare = run(prices, places=geography((), parents=False)).graph
    assert (bare.rule.name, bare.placed, bare.crs) == ("none", False, None)
    with pytest.raises(UsageError, match="needs polygons"):
        run(prices, places=geography(()), edges="contiguity")


def test_a_few_areas_without_shapes():
    prices = cube("prices", rows(value=noise(0)))
    kept = run(prices, places=geography(ZONES[1:])).graph
    assert (len(kept), kept.placed) == (36, True)
    lost = run(prices, places=geography(ZONES[1:], parents=False))
    assert (len(lost.graph), lost.tables["areas_left_out"]["area"].tolist()) == (35, ["z00"])
    assert len(run(prices, places=geography(ZONES[1:], parents=False), edges="none").graph) == 36
