import numpy as np
import pandas as pd
import pytest

import kgml
from kgml.base.errors import UsageError
from tests.runs import planted_run


@pytest.fixture
def run(tmp_path):
    return planted_run(tmp_path, model="mean,ols,xgboost", transform="log", alter=np.exp)


def test_values_add_up_to_the_runs_own_predictions(run):
    found = kgml.explain(run)
    assert set(found.explanations) == {("ols", "shap"), ("xgboost", "shap")}
    values = pd.read_parquet(run.folder / "explanations" / "xgboost-shap" / "values.parquet")
    total = values.groupby("node")["value"].sum() + run.explanations["xgboost", "shap"].base
    np.testing.assert_allclose(total, np.log(run.to_geopandas("xgboost")["predicted"]), atol=1e-4)
    assert run.tables["ranking"]["feature"][0] == "strong"


def test_one_node_gets_an_account_and_leaves_the_others_in_place(run):
    before = kgml.explain(run, model="ols").values
    (account,) = kgml.explain(run, model="ols", node="SITE-00007").accounts
    assert account.startswith("site-00007\nPlanted: ols predicts")
    strong = before.query("node == 'site-00007' and feature == 'strong'")["value"].item()
    assert f"{np.expm1(strong):+.1%}  strong" in account
    assert len(run.explanations["ols", "shap"].values) == len(before)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "xgboost", "method": "gnnexplainer"}, "explains gcn.*use --method shap"),
        ({"method": "permutation", "node": "site-00001"}, "whole model"),
        ({"node": "site-0001x"}, "Did you mean"),
        ({"model": "gcn"}, "It has mean, ols, xgboost"),
    ],
)
def test_what_cannot_work_is_refused_before_any_work(run, options, message):
    with pytest.raises(UsageError, match=message):
        kgml.explain(run, **options)
    assert not run.explanations


def test_with_several_classes_each_node_has_its_predicted_one_explained(tmp_path):
    thirds = lambda y: pd.qcut(y, 3, labels=["low", "middle", "high"])  # noqa: E731
    run = planted_run(tmp_path, model="ols", alter=thirds)
    found = kgml.explain(run).explanations["ols", "shap"]
    assert (found.values.groupby("node")["value"].sum() + found.base > 0).all()


def test_ablation_pairs_with_the_run(run):
    table = kgml.ablate(run, model="ols", drop=["strong", "use*", "weak,group"]).set_index("dropped")
    assert table["full"].to_numpy() == pytest.approx(run.leaderboard().set_index("model").loc["ols", "r2"])
    assert table.loc["strong", "upper"] < table.loc["weak,group", "difference"] < -0.05
    assert abs(table.loc["use*", "difference"]) < 0.01
    assert len(run.tables["ablation"]) == 3
