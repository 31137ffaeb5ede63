import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from kgml.base import storage
from kgml.models.base import BASE, LOCATION, VALUE, Context, Labels
from kgml.models.planted import planted
from kgml.models.trees import RandomForest, XGBoost

QUICK = [XGBoost(rounds=60, learning_rate=0.2), RandomForest(trees=15)]
both = pytest.mark.parametrize("model", QUICK, ids=["xgboost", "random-forest"])


def divided(target, **more):
    return Labels(target.iloc[:120], target.iloc[120:150], **more), target.index[150:]


def test_contributions_are_xgboosts_own():
    graph, target = planted()
    labels, test = divided(target)
    fitted = QUICK[0].fit(graph, labels, Context())
    theirs = fitted.booster.predict(xgb.DMatrix(fitted.inputs.matrix(graph, test)), pred_contribs=True)
    theirs *= fitted.unit
    ours = fitted.contributions(graph, test, VALUE)
    np.testing.assert_allclose(ours[["strong", "useless", "weak"]], theirs[:, :3])
    np.testing.assert_allclose(ours["group"], theirs[:, 3:6].sum(axis=1), atol=1e-6)
    np.testing.assert_allclose(ours[LOCATION], theirs[:, 6:8].sum(axis=1), atol=1e-6)
    assert ours.drop(columns=BASE).abs().mean().idxmax() == "strong"


@pytest.mark.parametrize("classes", [(), ("a", "b"), ("a", "b", "c")])
def test_forest_predicts_as_scikit_learn_does(classes):
    graph, target = planted()
    graph = graph.with_features(graph.features.assign(weak=graph.features["weak"].mask(target > 2)))
    if classes:
        target = pd.qcut(target, len(classes), labels=False)
    labels, _ = divided(target, classes=classes)
    fitted = RandomForest(trees=10, min_leaf=5).fit(graph, labels, Context(seed=3))
    x = fitted.inputs.matrix(graph, graph.index)
    peer = RandomForestClassifier if classes else RandomForestRegressor
    peer = peer(10, min_samples_leaf=5, max_features=4, max_leaf_nodes=4096, random_state=3)
    peer.fit(x[:150], target.iloc[:150])
    theirs = peer.predict_proba(x) if classes else peer.predict(x)[:, None]
    # Splits that tie under one criterion may round apart under the other.
    error = np.abs(fitted.predict(graph, graph.index).to_numpy() - theirs)
    assert error.mean() < (0.02 if classes else 1e-5)


@both
@pytest.mark.parametrize("present", [(0, 1, 2, 3), (0, 2, 3), (1, 3), (2,)])
def test_classes_absent_from_training(model, present):
    graph, target = planted()
    target = pd.qcut(target, len(present), labels=False).map(dict(enumerate(present)))
    labels, test = divided(target, classes=tuple("abcd"))
    fitted = model.fit(graph, labels, Context())
    predicted = fitted.predict(graph, test)
    np.testing.assert_allclose(predicted.sum(axis=1), 1)
    assert (predicted.drop(columns=predicted.columns[list(present)]) == 0).all(axis=None)
    assert (predicted.to_numpy().argmax(axis=1) == target[test]).mean() > 0.45
    scores = np.column_stack([fitted.contributions(graph, test, c).sum(axis=1) for c in "abcd"])
    if fitted.contribution_scale == "log-odds":
        odds = np.exp(scores)
        scores = odds / (1 + odds) if len(present) <= 2 else odds / odds.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(scores, predicted, atol=1e-5)


@both
def test_trend_is_extrapolated_and_credited_to_time(model, tmp_path):
    graph, target = planted("records", 100)
    time = graph.nodes["time"]
    target += 3 * (time - 2014)
    labels = Labels(target[time < 2014], target[time.between(2014, 2015)], split="temporal")
    test = graph.index[time > 2016]
    storage.save(model.fit(graph, labels, Context()), tmp_path / "fit")
    fitted = storage.load(model.fitted, tmp_path / "fit")
    predicted = fitted.predict(graph, test)[VALUE]
    shares = fitted.contributions(graph, test, VALUE)
    assert abs((predicted - target[test]).mean()) < 2
    assert shares["time"].mean() > 10
    np.testing.assert_allclose(shares.sum(axis=1), predicted, atol=1e-4)


@both
@pytest.mark.parametrize("factor", [2.0**-40, 2.0**80])
def test_the_units_of_target_and_features_change_nothing(model, factor):
    graph, target = planted()
    rescaled = graph.with_features(graph.features.assign(strong=graph.features["strong"] * factor))
    usual, ours = (
        model.fit(g, divided(t)[0], Context()).predict(g, g.index)
        for g, t in ((graph, target), (rescaled, target * factor))
    )
    np.testing.assert_allclose(ours / factor, usual)


@both
def test_coordinates_can_be_left_out(model):
    graph, target = planted()
    labels, test = divided(target)
    fitted = model.model_copy(update={"coordinates": False}).fit(graph, labels, Context())
    assert LOCATION not in fitted.contributions(graph, test, VALUE)


def test_history_shows_the_round_that_was_kept():
    graph, target = planted()
    labels, _ = divided((target > 0).astype(int), classes=("low", "high"))
    fitted = XGBoost().fit(graph, labels, Context())
    best = fitted.history.set_index("epoch")["validation_loss"].idxmin()
    assert fitted.summary() == {"rounds": best}
    assert fitted.history["train_accuracy"].iloc[-1] > 0.9
