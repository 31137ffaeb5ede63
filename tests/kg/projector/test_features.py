from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from kgml.base.errors import UsageError
from kgml.kg.projection import Selection
from kgml.kg.projector import project
from tests.kg.projector.world import (
    DISTRICT,
    DISTRICTS,
    ZONES,
    Watched,
    assert_same_graph,
    cube,
    geography,
    left_out,
    noise,
    rows,
    run,
    said,
)

PRICES = cube("prices", *(rows(period=str(year), median=noise(year)) for year in (2018, 2019, 2020)))
JOBS = cube("jobs", *(rows(period=str(year), count=noise(year + 50)) for year in (2010, 2019, 2021)))
SURVEY = cube("A series: Survey indicators", rows(period="2022", ratio=noise(3)))
TRAVEL = cube("travel", *(rows(by=by, mean=noise(len(by))) for by in ("bike", "train")), dimensions=["by"])


def test_periods_are_the_latest_not_after_else_the_next():
    found = run(PRICES, JOBS, SURVEY)
    assert found.graph.features["jobs"].tolist() == noise(2069).tolist()
    assert found.graph.indicators["survey"].period == "2022"
    assert "survey (2022)" in said(found)
    assert list(run(PRICES, JOBS, SURVEY, past_only=True).graph.features) == ["jobs"]


def test_a_panel_takes_nothing_from_later_unless_static():
    graph = run(PRICES, JOBS, SURVEY, period="all").graph
    assert (graph.kind, len(graph), list(graph.features)) == ("panel", 108, ["jobs"])
    assert graph.features["jobs"][["z00@2018", "z00@2019", "z00@2020"]].tolist() == [
        noise(n)[0] for n in (2060, 2069, 2069)
    ]
    assert graph.nodes.loc["z00@2019"].tolist() == ["z00", "2019", 2019.5]
    for static in ("all", "survey", "A series: Survey indicators"):
        assert (
            run(PRICES, JOBS, SURVEY, period="2019..", static=static).graph.features["survey"].count() == 72
        )


def test_years_and_quarters_do_not_share_a_panel():
    mixed = cube("c", *(rows(period=p, value=noise(n)) for n, p in enumerate(["2019", "2020", "2020-Q4"])))
    assert set(run(mixed, period="all").graph.nodes["period"]) == {"2019", "2020"}
    assert run(mixed).indicator.period == "2020"


def test_each_column_has_its_own_period_and_level():
    parts = [
        rows(period="2011", rain=noise(1)),
        rows(DISTRICTS, "2020", rain=noise(2, 4), tax=[1.0, 2, 3, 4]),
    ]
    features = run(PRICES, cube("mixed", *parts)).graph.features
    assert features["rain"].tolist() == noise(1).tolist()
    assert features["tax"].tolist() == [1 + DISTRICTS.index(DISTRICT[zone]) for zone in ZONES]


def test_finer_cubes_are_summed_only_when_asked():
    coarse = cube("tax", rows(DISTRICTS, value=noise(0, 4)))
    assert "jobs" in left_out(run(coarse, JOBS))
    expected = pd.Series(noise(2069), ZONES).groupby(DISTRICT).sum()
    assert run(coarse, JOBS, statistic="sum").graph.features["jobs"].tolist() == pytest.approx(
        expected.tolist()
    )


def test_only_the_needed_slices_are_read():
    areas = [f"area {n}x" for n in range(1000)]
    long = [
        cube(name, *(rows(areas, str(y), mean=noise(y + len(name), 1000)) for y in range(2000, 2021)))
        for name in ("a", "bb", "ccc")
    ]
    source = Watched(tuple(long))
    project(source, "a", Selection(features=("bb",)))
    assert source.fetched["a"] == 1000
    assert source.fetched["bb"] < 2500
    assert "ccc" not in source.fetched


def test_the_order_of_rows_and_cubes_changes_nothing():
    cubes = [PRICES, JOBS, SURVEY, TRAVEL]
    shuffled = []
    for part in cubes:
        table = part.table.sample(frac=1, random_state=1).reset_index(drop=True)
        for name in table.select_dtypes("category"):
            table[name] = table[name].cat.reorder_categories(table[name].cat.categories[::-1])
        shuffled.append(replace(part, table=table))
    a, b = run(*cubes, period="all"), run(shuffled[0], *shuffled[:0:-1], period="all")
    assert_same_graph(a.graph, b.graph)
    assert a.target.equals(b.target)
    assert a.account == b.account


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({}, ["jobs", "survey", "travel.bike", "travel.train"]),
        ({"drop": "travel"}, ["jobs", "survey"]),
        ({"drop": ["*.BIKE", "jobs: count"]}, ["survey", "travel.train"]),
        ({"keep": "travel.t*"}, ["travel.train"]),
        ({"features": ["jobs", "Survey"]}, ["jobs", "survey"]),
        ({"features": "travel.bike"}, ["travel.bike"]),
    ],
)
def test_choosing_features(flags, expected):
    assert list(run(PRICES, JOBS, SURVEY, TRAVEL, **flags).graph.features) == expected


@pytest.mark.parametrize("flag", ["drop", "keep", "features", "static", "per"])
def test_unknown_names_are_refused(flag):
    with pytest.raises(UsageError, match="Did you mean: jobs"):
        run(PRICES, JOBS, **{flag: "jobbs"})


def test_a_dropped_feature_can_still_group_nodes():
    assert run(PRICES, JOBS, drop="jobs").graph.column("jobs").tolist() == noise(2069).tolist()


def test_names_stay_unique():
    twins = [cube(name, rows(rain=noise(len(name)))) for name in ("summer", "spring tides")]
    assert list(run(PRICES, *twins).graph.features) == ["spring-tides.rain", "summer.rain"]


def test_the_targets_own_cube_serves_when_it_is_alone_or_named():
    both = cube("prices", rows(median=noise(0), count=noise(1), low=noise(0) - 1), attributes=["low"])
    assert list(run(both).graph.features) == ["prices.count"]
    assert list(run(both, JOBS).graph.features) == ["jobs"]
    assert list(run(both, JOBS, features="*").graph.features) == ["jobs", "prices.count"]
    assert run(both, JOBS, per="count").target.tolist() == (noise(0) / noise(1)).tolist()


def test_restating_by_structure():
    measures = {"median": noise(0), "mean": noise(1), "lower-quartile": noise(2), "count": noise(3)}
    assert list(run(cube("pay", rows(**measures)), measure="median").graph.features) == ["pay.count"]
    parts = cube(
        "homes", *(rows(kind=k, value=noise(len(k))) for k in ("all", "flat", "house")), dimensions=["kind"]
    )
    assert list(run(parts).graph.features) == []
    assert list(run(parts, where="kind=flat").graph.features) == ["homes.house"]


def test_restating_by_number():
    a, b, c, d = (noise(n) for n in range(4))
    others = {"wind": noise(7), "rain": noise(8)}

    def dropped(target, keep=(), **columns):
        found = run(cube("t", rows(value=target)), cube("f", rows(**columns, **others)), keep=keep)
        return sorted({*columns, *others} - set(found.graph.features))

    assert dropped(a, twice=2 * a + 1, logged=np.log(a), near=a + b / 3) == ["logged", "twice"]
    assert dropped(a, ["*", "twice"], twice=2 * a + 1) == []
    assert dropped(a + b + c, one=a, two=b, three=c) == ["one", "three", "two"]
    assert dropped(a, whole=(a + b + c + d).round(1), two=b, three=c, four=d) == ["whole"]
    assert dropped(a * b, size=a, cost_per_size=b) == ["cost_per_size"]
    assert dropped(np.log(a * b), size=a, cost_per_size=b) == ["cost_per_size"]
    assert dropped(2 * a - 0.5 * b, one=a, two=b) == []


def test_one_huge_city_does_not_make_counts_restate_each_other():
    a, b = noise(0), noise(1)
    a[0], b[0] = 1e6, 2e6
    assert list(run(cube("t", rows(shops=a)), cube("f", rows(pubs=b))).graph.features) == ["pubs"]


def test_an_index_restates_a_panel_within_each_year():
    years = {"2018": noise(1), "2019": 3 * noise(2), "2020": 9 * noise(3)}
    pay = cube("pay", *(rows(period=year, value=v) for year, v in years.items()))
    other = cube("other", *(rows(period=year, standing=v / v.mean()) for year, v in years.items()))
    assert "standing" in left_out(run(pay, other, period="all"))


def test_a_features_far_codes_are_missing():
    assert run(PRICES, cube("f", rows(depth=[-9999, *noise(0, 35)]))).graph.features["depth"].count() == 35


def test_shapes_join_what_no_hierarchy_does():
    places = geography(parents=False)
    halves = places.places.geometry[ZONES].groupby(DISTRICT).agg(lambda shapes: shapes.union_all())
    places.places.loc[DISTRICTS, "geometry"] = halves
    graph = run(PRICES, cube("tax", rows(DISTRICTS, value=[1.0, 2, 3, 4])), places=places).graph
    assert graph.features["tax"].tolist() == [1 + DISTRICTS.index(DISTRICT[zone]) for zone in ZONES]


def test_the_targets_own_figure_is_not_passed_down():
    coarse = cube("summary", rows(DISTRICTS, rent=noise(1, 4), tax=noise(2, 4)))
    assert list(run(cube("rents", rows(rent=noise(0))), coarse).graph.features) == ["tax"]


@pytest.mark.parametrize("statistic", ["sum", "mean", "median"])
def test_the_target_for_larger_areas_is_left_out_under_any_name(statistic):
    price = pd.Series(noise(1), ZONES) + [100 * DISTRICTS.index(DISTRICT[zone]) for zone in ZONES]
    rolled = price.groupby(DISTRICT).agg(statistic)[DISTRICTS].to_numpy()
    other = cube("autre", rows(DISTRICTS, valeur=rolled.round(), wages=3 * rolled + noise(2, 4)))
    found = run(cube("prices", rows(price=price.to_numpy())), other)
    assert left_out(found) == {"valeur": "the target itself, for larger areas"}
    assert list(found.graph.features) == ["wages"]
