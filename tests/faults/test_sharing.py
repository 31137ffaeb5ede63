"""Two commands at once."""

from pathlib import Path

import pandas as pd
import pytest

import kgml
from kgml.base.errors import DataError
from kgml.base.files import tidy, writing_file, writing_folder
from tests.faults.jobs import TRAIN, leftovers, run_state
from tests.faults.processes import command, refused, started, succeed


def together(one, other):
    with started(*one.split()) as first, started(*other.split()) as second:
        for ended in (first(), second()):
            assert ended.code == 0, ended.err
    assert leftovers() == []


def test_one_cache_and_one_output():
    together("pull rents.ttl -o both.csv", "pull rents.ttl -o both.csv")
    succeed("pull", "rents.ttl", "--refresh", "-o", "alone.csv")
    assert Path("both.csv").read_bytes() == Path("alone.csv").read_bytes()


def test_explanations_of_two_places_are_both_kept():
    succeed(*TRAIN.split())
    together("explain out/run --node S01000001", "explain out/run --node S01000002")
    (found,) = kgml.Run("out/run").explanations.values()
    assert found.values["node"].nunique() == 2


def test_a_run_that_is_being_written_is_not_written_over():
    with writing_folder(Path("run")) as first:
        assert refused(command(*TRAIN.replace("out/run", "run").split()), "Another command is writing")
        succeed(*TRAIN.removesuffix("-o out/run").split())
        (first / "first").touch()
    assert [path.name for path in Path("run").iterdir()] == ["first"]
    assert run_state("run-2")


def test_tidying_spares_a_writer_that_still_runs():
    with writing_file(Path("slow.csv")) as partial:
        partial.write_text("slow")
        tidy(Path())
        succeed("pull", "rents.ttl", "-o", "quick.csv")
    assert Path("slow.csv").read_text() == "slow"


def test_the_files_of_two_runs_are_never_mixed():
    first, _ = (kgml.train("homes.csv", measure="rent", model="mean", seed=n, output="run") for n in (0, 1))
    for use in (lambda: first.predictions, first.folds, lambda: first.add_tables({"late": pd.DataFrame()})):
        with pytest.raises(DataError, match="Another run has taken the place"):
            use()
