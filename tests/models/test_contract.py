from dataclasses import dataclass, replace
from functools import cache
from typing import ClassVar

import pytest

from kgml.analysis import contract
from kgml.analysis.contract import CHECKS, KINDS, Subject
from kgml.models import base
from kgml.models.registry import MODELS, configured


@cache
def subject(name, kind):
    return Subject(configured(name), kind)


# Taken from the registry, so no model can be left out.
CASES = [pytest.param(n, k, marks=pytest.mark.xdist_group(n)) for n in MODELS for k in KINDS]


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
@pytest.mark.parametrize(("name", "kind"), CASES)
def test_contract(name, kind, check):
    if not subject(name, kind).accepts():
        pytest.skip(f"{name} refuses {kind}")
    check(subject(name, kind))


@pytest.mark.parametrize(("name", "kind"), [case for case in CASES if case.values[0] != "mean"])
def test_beats_the_mean(name, kind):
    tested = subject(name, kind)
    if "baseline" in MODELS[name].traits:
        # These use no features, so they are held to the part of the signal that lies in the place.
        tested = Subject(tested.model, kind)
        problem = tested.problem
        own = 2 * problem.graph.features["strong"] - problem.graph.features["weak"]
        tested.__dict__["problem"] = replace(problem, target=problem.target - own)
    contract.check_beats_the_mean(tested)


@pytest.mark.parametrize("name", [pytest.param(n, marks=pytest.mark.xdist_group(n)) for n in MODELS])
def test_traits_are_true(name):
    contract.check_accepts_something(configured(name))
    fitted = next(subject(name, kind) for kind in KINDS if subject(name, kind).accepts()).first[1]
    protocols = {
        "contributions": base.HasContributions,
        "coefficients": base.HasCoefficients,
        "local-coefficients": base.HasLocalCoefficients,
    }
    for trait, protocol in protocols.items():
        assert isinstance(fitted, protocol) == (trait in MODELS[name].traits), trait


@dataclass(frozen=True)
class Centred:
    """Takes its level from whichever nodes it is asked about."""

    def predict(self, graph, nodes):
        strong = graph.features.loc[nodes, "strong"]
        return (strong - strong.mean()).to_frame(base.VALUE)


class Faulty(base.Model):
    fitted: ClassVar[type] = Centred

    def fit(self, graph, labels, context):
        return Centred()


def test_the_contract_catches_a_faulty_model():
    with pytest.raises(AssertionError, match="depends on the others"):
        contract.check_any_nodes_any_number_of_times(Subject(Faulty(), "areas"))
