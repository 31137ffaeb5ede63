import pytest

from tests.cubes import PREFIXES, rents


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    """It holds two sources, and the cache and the temporary folder too, so that all leftovers can be seen."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rents.ttl").write_text(PREFIXES + rents())
    rows = (
        f"S01{n:06},{n % 6}.5,{n // 6}.5,{n * 7 % 11},{500 + n * 7 % 11 + n * n % 13}\n" for n in range(30)
    )
    (tmp_path / "homes.csv").write_text("area,lon,lat,rooms,rent\n" + "".join(rows))
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("KGML_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
