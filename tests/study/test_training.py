import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

from kgml.base.errors import DataError, UsageError
from kgml.run import Run, check_replaceable
from kgml.study.settings import Study
from tests.runs import planted_run


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return planted_run(
        tmp_path_factory.mktemp("run"), model="mean,ols,xgboost", split="random,blocks", seeds=2
    )


def test_every_node_is_predicted_and_scores_come_from_that_table(run):
    rows = run.predictions.query("model == 'ols' and split == 'random'")
    assert sorted(rows["node"]) == list(run.graph.index)
    assert rows["fold"].isna().equals(rows["observed"].isna())
    assert (rows["lower"] < rows["predicted"]).all()
    held = rows.dropna(subset="fold")
    score = run.scores.query("model == 'ols' and split == 'random' and metric == 'r2'").iloc[0]
    assert score["value"] == pytest.approx(r2_score(held["observed"], held["predicted"]))
    by_fold = [r2_score(part["observed"], part["predicted"]) for _, part in held.groupby("fold")]
    assert score["sd"] == pytest.approx(np.std(by_fold, ddof=1))
    assert score["sd_seeds"] == 0
    assert run.best == "xgboost"


def test_a_moved_run_gives_each_node_the_fit_that_predicted_it(run, tmp_path):
    moved = Run(shutil.copytree(run.folder, tmp_path / "moved"))
    again = pd.concat(case.fitted.predict(case.graph, case.nodes) for case in moved.cases("xgboost"))
    stored = moved.to_geopandas("xgboost")["predicted"]
    np.testing.assert_allclose(again["value"].loc[stored.index], stored)


@pytest.mark.parametrize("split", ["random", "holdout", "grouped", "blocks", "temporal"])
def test_a_held_out_label_changes_no_prediction_of_its_fold(tmp_path, split):
    options = {"kind": "panel", "sites": 40, "model": "ols", "split": split}
    first = planted_run(tmp_path / "first", **options)
    test = first.folds()[0].test
    second = planted_run(tmp_path / "second", alter=lambda y: y.mask(y.index.isin(test), 99.0), **options)
    before, after = (r.predictions.query("fold == 0") for r in (first, second))
    np.testing.assert_array_equal(before["predicted"], after["predicted"])
    assert before["lower"].notna().all()


def test_tuning_sees_no_test_label_and_keeps_what_was_set(tmp_path):
    options = {"kind": "panel", "sites": 40, "model": "last-value", "tune": True, "set": "last-value.trend=2"}
    first = planted_run(tmp_path / "first", **options)
    test = first.folds()[-1].test
    second = planted_run(tmp_path / "second", alter=lambda y: y.mask(y.index.isin(test), 99.0), **options)
    np.testing.assert_array_equal(*(r.predictions.query("fold == 4")["predicted"] for r in (first, second)))
    facts = first.tables["summaries"].groupby("fact")["value"].agg(set)
    assert facts["tuned trend"] == {"2"}
    # The planted noise is independent from year to year, so a longer mean is better.
    assert facts["tuned window"] != {"1"}


def test_each_group_gets_a_run(tmp_path):
    run = planted_run(tmp_path, model="ols", by="group")
    assert list(run.groups) == ["a", "b", "c"]
    assert set(run.groups["b"].graph.features["group"]) == {"b"}
    check_replaceable(run.folder)


def test_only_a_pure_run_may_be_replaced(run, tmp_path):
    copy = shutil.copytree(run.folder, tmp_path / "copy")
    check_replaceable(copy)
    (copy / "tables" / "mine.csv").touch()
    with pytest.raises(UsageError, match=r"tables/mine\.csv"):
        check_replaceable(copy)


def test_a_newer_format_is_refused(run, tmp_path):
    (tmp_path / "run.json").write_text(json.dumps(run.manifest | {"format": 99}))
    with pytest.raises(DataError, match="newer kgml"):
        Run(tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"modle": "ols"}, "Did you mean: model"),
        ({"model": "xgbost"}, "Did you mean: xgboost"),
        ({"model": "last-value", "set": "last-value.windw=2"}, r"last-value\.window"),
        ({"model": "ols", "set": "gcn.units=2"}, "start with one of ols"),
        ({"split": "spatial"}, "split.*'blocks'"),
        ({"folds": 1}, "folds: .* 2, not 1"),
    ],
)
def test_bad_settings_name_the_key(options, message):
    with pytest.raises(UsageError, match=message):
        Study.parse(options).models()


def test_a_stored_study_has_no_credentials():
    study = Study.parse({"source": "http://ann:secret@127.0.0.1:1/sparql", "jobs": 1})
    assert study.stored() == {"source": ["http://127.0.0.1:1/sparql"]}
