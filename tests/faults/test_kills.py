"""Commands are killed, and run out of disk. KGML_TEST_KILLS sets how many kills there are in all."""

import os
import random
import resource
import shutil
from contextlib import nullcontext
from pathlib import Path

import geopandas as gpd
import pytest
import shapely

import kgml
from kgml.base.errors import DataError
from kgml.kg.export import write_frame
from tests.faults.jobs import TRAIN, job, leftovers, run_state
from tests.faults.processes import command, refused, succeed
from tests.servers import oxigraph

KILLS = int(os.environ.get("KGML_TEST_KILLS", 6))
KILLED = ["pull", "pull from a server", "ingest", "train", "explain", "publish", "publish to a server"][
    :KILLS
]
KILLS_EACH = -(-KILLS // len(KILLED))


def before_and_after(one):
    one.prepare()
    one.again()
    old, ended = one.state(), succeed(*one.line.split())
    new = one.state()
    assert new != old
    return old, new, ended


@pytest.mark.parametrize("name", KILLED)
def test_a_kill_or_a_full_disk_leaves_the_old_result_or_the_new(name):
    with oxigraph("rents.ttl") if "server" in name else nullcontext() as server:
        one, chance = job(name, server), random.Random(name)
        old, new, whole = before_and_after(one)
        # Between its upload and its move, the new graph stands whole beside the old.
        allowed = [old, new, *([sorted(old + new)] if name == "publish to a server" else [])]
        if name != "publish to a server":
            one.again(cold=False)
            assert refused(command(*one.line.split(), file_bytes=3000), "out/", "too large")
            assert one.state() == old
            assert leftovers() == []
        kills = 0
        while kills < KILLS_EACH:
            one.again()
            # The output is written last, so late moments are the likelier.
            moment = chance.random() ** 0.4
            by_clock = kills % 3 == 2 or (name == "publish to a server" and kills % 3 == 1)
            when = (
                {"kill_after_s": moment * whole.seconds}
                if by_clock
                else {"kill_at": int(moment * whole.changes)}
            )
            kills += command(*one.line.split(), **when).killed
            assert one.state() in allowed, when
            succeed(*one.line.split())
            assert one.state() == new, when
            assert leftovers() == [], when


def test_a_run_that_was_moved_aside_comes_back(monkeypatch):
    """Two renames replace a run, and this is the moment between them."""
    succeed(*TRAIN.split())
    old, rename = run_state(), Path.rename

    def look_between(path, target):
        if path.name == "new":
            shutil.copytree("out", "killed")
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", look_between)
    kgml.train("homes.csv", measure="rent", model="ols", folds=3, output="out/run")
    assert not Path("killed/run").exists()
    assert run_state("killed/run") == old
    assert leftovers() == []


@pytest.mark.parametrize("suffix", ["gpkg", "geojson"])
def test_a_layer_whose_end_finds_no_room_is_not_kept(suffix):
    layer = gpd.GeoDataFrame({"n": range(2000)}, geometry=shapely.points(range(2000), 0), crs=4326)
    write_frame(layer, path := Path(f"layer.{suffix}"))
    whole, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in (len(whole) // 2, len(whole) - 10):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with pytest.raises((DataError, OSError), match=path.name):
                write_frame(layer, path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert path.read_bytes() == whole
    assert leftovers() == []
