import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("KGML_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session", autouse=True)
def session_cache(tmp_path_factory):
    """Keeps fixtures of a wider scope out of the user's cache too."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KGML_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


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
