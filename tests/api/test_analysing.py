import numpy as np
import pandas as pd
import pytest

import kgml


@pytest.fixture(scope="module")
def sales(tmp_path_factory):
    """The flags for sales in two towns, whose prices jump at both ends of the share of graduates."""
    random = np.random.default_rng(0)
    site = np.repeat(np.arange(300), 3)
    places = pd.DataFrame(
        random.uniform(0, 0.1, (300, 2)) + np.array([129, 35]), columns=["longitude", "latitude"]
    )
    places = places.assign(graduates=random.uniform(0, 1, 300), school=random.poisson(3, 300))
    table = places.assign(town=np.where(places["longitude"] > 129.05, "East", "West")).iloc[site]
    table = table.assign(size=random.uniform(40, 120, len(site)))
    jump = 1.0 * (table["graduates"] > 0.9) - 1.0 * (table["graduates"] < 0.1)
    table["price"] = np.exp(9 + table["size"] / 100 + jump + random.normal(0, 0.05, len(site))).round()
    path = tmp_path_factory.mktemp("sales") / "sales.csv"
    table.to_csv(path, index=False)
    return {"cube": path, "measure": "price", "transform": "log", "folds": 2, "jobs": 1}


@pytest.fixture(scope="module")
def run(sales, tmp_path_factory):
    return kgml.train(
        **sales, model=["ols", "xgboost"], by="town", output=tmp_path_factory.mktemp("runs") / "run"
    )


def test_a_run_keeps_the_diagnosis_that_its_flags_give(run, sales):
    found = kgml.diagnose(run)
    assert list(found["diagnosis"]["group"]) == ["(all)", "East", "West"]
    for name, table in kgml.diagnose(**sales, by="town").tables.items():
        pd.testing.assert_frame_equal(run.tables[name], table)
    assert found["descriptives"]["mean"][0] == pytest.approx(
        np.log(pd.read_csv(sales["cube"])["price"]).mean()
    )


def test_diagnose_command(cli, run, tmp_path):
    outcome = cli("diagnose", run.folder, "--permutations", 99, "-o", tmp_path, "--json")
    assert outcome.json["dependence"][0]["p_permutation"] == 0.01
    assert "Robust LM error" in outcome.err
    assert len(pd.read_csv(tmp_path / "local_moran.csv")) == 2 * 900


def test_disparity_on_a_run(cli, run):
    outcome = cli(
        "disparity", run.folder, "--across", "graduates", "--across", "school", "--tail", "10", "--json"
    )
    gaps = pd.DataFrame(outcome.json["disparity"]).set_index(["group", "features", "column"]).sort_index()
    assert len(gaps) == len(run.tables["disparity"]) == 2 * 4
    assert gaps.loc[("West", "graduates only", "graduates"), "verdict"] == "unequal and aggravated"
    assert (gaps.loc[:, "school only", :]["verdict"] != "unequal and aggravated").all()
    assert "West: Of 2 comparisons across graduates" in outcome.json["text"]


def test_disparity_uses_the_folds_of_the_run(run):
    scores = kgml.disparity(run, across="graduates", pair="xgboost,ols")["disparity_scores"]
    ours = scores.query(
        "group == 'East' and features == 'with graduates' and model == 'ols' and metric == 'r2'"
    )
    theirs = run.groups["East"].scores.query("model == 'ols' and metric == 'r2'")
    assert list(ours["value"]) == pytest.approx(list(theirs["value"]))


def test_disparity_across_classes_with_any_pair(sales):
    row = kgml.disparity(**sales, across="town=West,East", pair="slm,sem")["disparity"].iloc[0]
    assert (row["tail"], row["first"], row["low_n"] + row["high_n"]) == ("West and East", "slm", 900)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "--across. There are: graduates, school, size"),
        (("--across", "graduate"), "Did you mean: graduates"),
        (("--across", "size", "--pair", "ols"), "two models"),
        (("--across", "size", "--pair", "ols,xgbost"), "Did you mean: xgboost"),
        (("--across", "size", "--tail", "60"), "less than or equal to 50"),
        (("--across", "size", "--cluster", "street"), 'no column "street"'),
        (("--across", "size", "--edges", "none"), "Leave out --edges"),
    ],
)
def test_bad_calls(cli, run, arguments, message):
    outcome = cli("disparity", run.folder, *arguments)
    assert outcome.code == 2
    assert message in outcome.err


def test_neither_a_run_nor_a_cube(cli):
    assert "Give the folder of a run" in cli("diagnose").err
