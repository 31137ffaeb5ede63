import json

import pytest

import kgml
from kgml.base.errors import DataError

CUBE = """@prefix qb: <http://purl.org/linked-data/cube#> . @prefix : <http://e/> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
:d qb:structure [ a qb:DataStructureDefinition ; qb:component [ qb:dimension :x ], [ qb:measure :v ],
    [ qb:dimension :y ; qb:componentAttachment qb:DataSet ] ] ; :y :all .
:x rdfs:range :Number . :y rdfs:range :Kind .
:o1 qb:dataSet :d ; :x 1 ; :v 5 . :o2 qb:dataSet :d ; :x 2 ; :v 6 .
"""


def test_all_fifty_published_cases(data):
    folder = data / "cubes/qb-ic-tests"
    cases = json.loads((folder / "expected.json").read_text())
    failed = {tuple(case["files"]): None for case in cases}
    failed = {names: kgml.validate(*(folder / name for name in names)).failed for names in failed}
    held = [f"IC-{case['ic'].rstrip('ab')}" not in failed[tuple(case["files"])] for case in cases]
    assert len(cases) == 50
    assert held == [case["well_formed"] for case in cases]


def test_the_specifications_example_is_well_formed(data):
    assert kgml.validate(data / "cubes/w3c-life-expectancy")


def test_exit_code_and_json(cli, tmp_path):
    (tmp_path / "cube.ttl").write_text(CUBE)
    good = cli("validate", tmp_path / "cube.ttl", "--json")
    assert (good.code, good.json["well_formed"], good.json["observations"]) == (0, True, 2)
    (tmp_path / "more.ttl").write_text(
        "<http://e/o3> <http://purl.org/linked-data/cube#dataSet> <http://e/d> ; <http://e/x> 1.0 ."
    )
    bad = cli("validate", tmp_path / "cube.ttl", tmp_path / "more.ttl", "--json")
    assert (bad.code, bad.json["failed"]) == (1, ["IC-12", "IC-14"])
    duplicate, lacking = bad.json["violations"]
    assert (duplicate["count"], duplicate["examples"]) == (2, ["http://e/o1", "http://e/o3"])
    assert (lacking["examples"], lacking["components"]) == (["http://e/o3"], ["http://e/v"])
    assert "IC-12  No two observations" in cli("validate", tmp_path).out


def test_a_graph_with_no_cube_does_not_pass(tmp_path):
    (tmp_path / "other.nt").write_text("<http://e/s> <http://e/p> <http://e/o> .")
    with pytest.raises(DataError, match="nothing to check"):
        kgml.validate(tmp_path / "other.nt")
