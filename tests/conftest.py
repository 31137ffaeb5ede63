import json
import os
import socket
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import pytest
import tomli_w


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("KGML_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session", autouse=True)
def session_cache(tmp_path_factory):
    """Keeps fixtures of a wider scope out of the user's cache too."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KGML_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def closed_portals(tmp_path_factory):
    """Points every built-in portal at a port of this machine that refuses connections."""
    table = tomllib.loads(files("kgml.loaders").joinpath("portals.toml").read_text("utf-8"))
    with socket.socket() as closed, pytest.MonkeyPatch.context() as patch:
        closed.bind(("127.0.0.1", 0))
        for portal in table.values():
            for key in portal.keys() & {"endpoint", "ckan", "dump"}:
                portal[key] = f"http://127.0.0.1:{closed.getsockname()[1]}/{key}"
        (path := tmp_path_factory.mktemp("portals") / "portals.toml").write_text(tomli_w.dumps(table))
        patch.setenv("KGML_PORTALS", str(path))
        yield table


@pytest.fixture(scope="session")
def data():
    """The folder of real data. Tests that need it skip without it."""
    folder = os.environ.get("KGML_TEST_DATA")
    if not folder:
        pytest.skip("KGML_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def dundee(data, tmp_path_factory):
    """dundee("nt") or dundee("nq", 2004, 2022): one Scottish council as RDF."""
    folder = tmp_path_factory.mktemp("dundee")

    def make(suffix="nt", first=2015, last=2015):
        path = folder / f"dundee-{first}-{last}.{suffix}"
        if not path.exists():
            tool = data.parent / "tools" / "scotland_rdf.py"
            options = ["--council", "S12000042", "--years", str(first), str(last)]
            subprocess.run([sys.executable, tool, path, *options], check=True, capture_output=True)
        return path

    return make


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(monkeypatch, capsys):
    """cli("train", "--cube", ...) runs the real entry point in this process."""
    from kgml.cli import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["kgml", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        return Outcome(ended.value.code or 0, *capsys.readouterr())

    return run
