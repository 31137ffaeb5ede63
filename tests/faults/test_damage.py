"""Files of the cache and of a run are damaged, or are someone else's."""

import json
import os
import random
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import kgml
from kgml.base import storage
from kgml.base.errors import DataError, KgmlError, UsageError
from kgml.run import Folds, write_manifest
from tests.cubes import PREFIXES, rents
from tests.faults.jobs import run_state
from tests.faults.processes import succeed
from tests.servers import Reply, oxigraph, stand_in

FLIPS = int(os.environ.get("KGML_TEST_EFFORT", 1))


def damaged(path):
    """Each kind of damage in turn. The file is whole again at the end."""
    whole, chance = path.read_bytes(), random.Random(path.suffix)
    half = len(whole) // 2
    forms = [b"", whole[: whole.find(b"\n", half) + 1 or half]]
    for _ in range(FLIPS):
        flipped = bytearray(whole)
        flipped[chance.randrange(len(whole))] ^= 1 << chance.randrange(8)
        forms.append(flipped)
    for form in forms:
        path.write_bytes(form)
        yield
    path.unlink(missing_ok=True)
    yield
    path.write_bytes(whole)


@pytest.fixture
def run():
    return kgml.train("homes.csv", measure="rent", model="ols", folds=2, output="out/run")


def test_a_damaged_cache_changes_nothing():
    turtle = Path("rents.ttl").read_bytes()
    with stand_in(lambda _: Reply(turtle)) as files, oxigraph("rents.ttl") as server:
        for source in ("example:georgia", f"{files.url}/rents.ttl", server.query):
            known = set(Path("cache").rglob("*"))
            expected = kgml.pull(source=source)
            entries = sorted(path for path in set(Path("cache").rglob("*")) - known if path.is_file())
            assert entries
            for _ in zip(*map(damaged, entries), strict=True):
                pd.testing.assert_frame_equal(kgml.pull(source=source), expected)


def test_the_cache_drops_what_it_read_before_a_file_changed():
    for text in (rents(2), rents(3)):
        Path("rents.ttl").write_text(PREFIXES + text)
        assert len(kgml.pull("rents.ttl")) == text.count("qb:dataSet")
        assert len(list(Path("cache").glob("*-*.zip"))) == 1


def test_damage_to_any_file_of_a_run_is_named(run):
    kgml.explain(run)
    expected = run_state()
    for path in sorted(path for path in run.folder.rglob("*") if path.is_file()):
        for _ in damaged(path):
            if path.exists() or path.parent.name != "tables":
                try:
                    # Some bytes, such as a date in a zip, mean nothing.
                    assert run_state() == expected, path
                except KgmlError as error:
                    assert path.name in str(error) or "newer kgml" in str(error)


def test_a_damaged_run_can_be_made_again(run):
    kgml.explain(run)
    expected = run_state()
    next(run.folder.glob("explanations/*/values.parquet")).write_bytes(b"")
    kgml.explain(run)
    assert run_state() == expected
    (run.folder / "graph.zip").unlink()
    assert kgml.train("homes.csv", measure="rent", model="ols", folds=2, output=run.folder).id == run.id


def test_line_ends_from_windows_are_no_damage(run):
    expected = run_state()
    for path in (run.folder / "run.json", run.folder / "scores.csv"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert run_state() == expected


@pytest.mark.parametrize("name", ["tables", "explanations", "scores.csv"])
def test_a_link_out_of_a_run_is_not_followed(run, name):
    Path("mine").mkdir()
    if (run.folder / name).exists():
        (run.folder / name).rename("moved")
    (run.folder / name).symlink_to(Path("mine").resolve())
    with pytest.raises(DataError, match="leads outside the run"):
        kgml.explain(run.folder)
    assert list(Path("mine").iterdir()) == []


def test_someone_elses_run_names_no_code_server_or_file_that_is_used(run):
    Path("private.csv").write_text("area,secret\n")
    with stand_in(lambda _: Reply()) as server:
        study = {"cube": str(Path("private.csv").resolve()), "source": [server.url], "model": ["ols"]}
        write_manifest(run.folder, run.manifest | {"study": study | {"scheduler": server.url[7:]}})
        assert "scheduler" not in kgml.Run(run.folder).study
        lines = ["explain out/run", "diagnose out/run", "publish out/run -o out/run/results.ttl"]
        used = {
            Path(path).resolve() for line in lines for path in succeed(*line.split()).paths if "/" in path
        }
    assert server.requests == []
    assert [
        path for path in used if path.is_relative_to(Path.cwd()) and not path.is_relative_to(run.folder)
    ] == []
    write_manifest(run.folder, run.manifest | {"models": {"os:system": {}}})
    with pytest.raises(UsageError, match="There is no model"):
        kgml.Run(run.folder).fitted("os:system")


def test_an_archive_that_cannot_fit_is_not_unpacked(monkeypatch):
    with zipfile.ZipFile("folds.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("value.json", json.dumps({"folds": []}) + " " * 2_000_000)
    assert storage.load(Folds, Path("folds.zip")) == Folds(())
    monkeypatch.setenv("KGML_MEMORY_GB", "0.001")
    with pytest.raises(UsageError, match=r"folds\.zip needs about 0\.002 GB"):
        storage.load(Folds, Path("folds.zip"))
