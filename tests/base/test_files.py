import pandas as pd
import pytest

from kgml.base.files import writing_file, writing_folder
from kgml.base.spreadsheet import spreadsheet_csv


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), writing_file(path) as partial:
        partial.write_text("half")
        raise KeyboardInterrupt
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("out.csv", "old")]


def test_a_folder_is_replaced_whole(tmp_path):
    for name in ("first", "second"):
        with writing_folder(tmp_path / "run") as folder:
            (folder / name).touch()
    assert sorted(p.name for p in tmp_path.rglob("*")) == ["run", "second"]


def test_formulas_stay_text_and_numbers_stay_numbers():
    table = pd.DataFrame({"=name": ["=1+1", "-5", "@x", None, "-1+A1"], "value": [-1.5, 2, 3, 4, 5]})
    lines = ["'=name,value", "'=1+1,-1.5", "-5,2.0", "'@x,3.0", ",4.0", "'-1+A1,5.0"]
    assert spreadsheet_csv(table).splitlines() == lines
    assert spreadsheet_csv(table[:0]) == "'=name,value\n"
