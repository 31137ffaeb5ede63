import pytest

from kgml.base.errors import UsageError
from kgml.kg.cube import Structure
from kgml.loaders.reading import Reading
from kgml.loaders.roles import area_dimension, check_flags, period_dimension


@pytest.mark.parametrize(
    ("codes", "area"),
    [
        ({"GeographyType": ["a", "b", "c"], "GeographyCode": ["x", "y"]}, "GeographyCode"),
        ({"Country of birth": ["a", "b", "c"], "Município": ["x"]}, "Município"),
        ({"region": ["n"], "district": ["a", "b"]}, "district"),
        ({"x": ["S01006506", "S01006507"], "y": ["a"]}, "x"),
        ({"sex": ["f"], "land use": ["a"], "floor_area": ["small"]}, None),
    ],
)
def test_area(codes, area):
    assert area_dimension(codes) == area


@pytest.mark.parametrize(
    ("codes", "period"),
    [
        ({"year_of_birth": ["1950", "1951", "1952"], "TIME_PERIOD": ["2020"]}, "TIME_PERIOD"),
        ({"time of day": ["am", "pm"], "x": ["2019-Q1", "2019-Q2"]}, "x"),
        ({"county": ["2001", "2003"], "product": ["1011", "2012", "4711"]}, None),
        ({"year built": ["1999"]}, None),
    ],
)
def test_period(codes, period):
    assert period_dimension(codes) == period


def test_a_flag_beats_a_declaration_which_beats_a_name():
    codes = {"area": ["a", "b"], "x": ["c"], "y": ["d"]}
    assert area_dimension(codes, declared=["x"]) == "x"
    assert area_dimension(codes, {"y": "Why"}, declared=["x"], given="why") == "y"
    assert area_dimension(codes, given="another cube's") == "area"


def test_a_flag_must_fit_the_target():
    with pytest.raises(UsageError, match="Did you mean: county"):
        check_flags(Structure("cube", ("county",), ("value",)), Reading(area="conty"))
