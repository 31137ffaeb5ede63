"""The main job and its faults, through the command line."""

import json
import subprocess
import sys

import pandas as pd
import pytest

from tests.servers import free_port

pytestmark = pytest.mark.xdist_group("cli")
PRICES = "http://statistics.gov.scot/data/house-sales-prices"


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_main_job_needs_no_flag(cli, dundee, tmp_path):
    done = cli("train", "--cube", PRICES, "--source", dundee(), "--json")
    assert (done.code, done.json["nodes"], done.json["target"]["measure"][-6:]) == (0, 188, "median")
    assert "from 11 cubes" in done.err
    predictions = pd.read_parquet(tmp_path / "run" / "predictions.parquet")
    counts = predictions.groupby("model")["predicted"].count().to_dict()
    assert counts == dict.fromkeys(["mean", "ols", "xgboost", "graphsage", "ensemble"], 188)
    scores = pd.read_csv(tmp_path / "run" / "scores.csv")
    assert list(scores) == ["model", "split", "metric", "scale", "value", "sd"]
    assert scores.query("metric == 'r2' and model == 'ensemble'")["value"].item() > 0.6
    assert json.loads((tmp_path / "run" / "run.json").read_text())["inputs"][0]["digest"]
    assert (tmp_path / "run" / "report.html").exists()


def test_each_fault_is_one_message_and_leaves_nothing(cli, dundee, tmp_path):
    (tmp_path / "broken.ttl").write_text("<urn:a> <urn:b> <urn:c> .\n<urn:a> <urn:b> .\n")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "notes.txt").write_text("keep")
    before = sorted(tmp_path.rglob("*"))
    source = ("--source", dundee())
    faults = [
        (("--cube", "house-sale-prices", *source), 2, "Did you mean: house-sales-prices"),
        (("--cube", "scottish-index-of-multiple-deprivation---health-indicators", *source), 2, "--where"),
        (("--cube", PRICES, "--source", "broken.ttl"), 1, "broken.ttl, line 2"),
        (("--cube", PRICES, "--source", f"http://127.0.0.1:{free_port()}/sparql"), 1, "does not answer"),
        (("--cube", PRICES, *source, "-o", "mine"), 2, "notes.txt"),
        (("--cube", PRICES, *source, "--model", "stgcn"), 2, "stgcn needs"),
        (("--cube", PRICES, *source, "--split", "temporal"), 2, "--period all"),
    ]
    for flags, code, words in faults:
        failed = cli("train", *flags)
        assert (failed.code, failed.out, failed.err.count("Error: ")) == (code, "", 1), failed.err
        assert words in failed.err
        assert sorted(tmp_path.rglob("*")) == before


def test_a_forecast_is_close_to_what_then_happened(cli):
    flags = ("--cube", "example:us-income", "--transform", "log", "--model", "last-value,ols")
    assert cli("train", *flags, "--period", "1980..2005", "-o", "early").code == 0
    forecast = pd.DataFrame(cli("predict", "early", "--period", "2006", "--model", "all", "--json").json)
    cli("pull", "example:us-income", "--period", "2006", "-o", "actual.csv")
    actual = pd.read_csv("actual.csv")
    error = forecast["predicted"] / forecast["site"].map(actual.groupby("area")["value"].max()) - 1
    assert len(forecast) == 2 * 48
    assert error.abs().max() < 0.1
    assert (forecast["lower"] < forecast["predicted"]).all()


def test_new_sales_are_priced_and_strange_ones_flagged(cli):
    from kgml.models.planted import planted

    graph, target = planted("records", sites=60)
    points = graph.sites.geometry.iloc[graph.site_positions]
    table = graph.features[["strong", "weak"]].assign(lon=points.x.to_numpy(), lat=points.y.to_numpy())
    table.assign(price=100 + target)[20:].to_csv("old.csv", index=False)
    table[:20].assign(weak=[50, *table["weak"][1:20].clip(-1, 1)], strong=table["strong"].clip(-1, 1)).to_csv(
        "new.csv", index=False
    )
    assert cli("train", "--cube", "old.csv", "--model", "ols,gwr", "-o", "run").code == 0
    done = cli("predict", "run", "--source", "new.csv", "--json")
    priced = pd.DataFrame(done.json)
    assert len(priced) == 20
    assert priced.loc[priced["predicted"].idxmin(), "outside"] == "weak"
    assert "1 of 20 nodes lie outside" in done.err
    assert priced["predicted"].median() == pytest.approx(100 + target[:20].median(), abs=1.5)


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import kgml.cli", "numpy pandas pydantic torch rich"),
        ("import kgml; kgml.models()", "torch xgboost numba sklearn"),
        ("import kgml.api.publishing, kgml.api.reporting", "torch xgboost"),
    ],
)
def test_heavy_libraries_wait_until_they_are_needed(code, absent):
    script = f"{code}; import sys; print([name for name in {absent.split()} if name in sys.modules])"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"


def test_every_command_is_a_function_of_the_package():
    import kgml.explain.base
    from kgml.cli import app

    assert all(callable(getattr(kgml, command.name)) for command in app.registered_commands)
    assert len(app.registered_commands) == 18
    assert kgml.explain.base.Explanation
