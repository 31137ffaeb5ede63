"""Neither the order of the input nor a held-out price changes what a model is given."""

import random

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kgml
from kgml.study.prepare import prepare
from kgml.study.settings import Study
from kgml.study.training import write_run
from tests.cubes import PREFIXES, rents
from tests.properties.fuzzing import fuzz


def sales(count=90):
    """Several sales share each site and day."""
    chance = np.random.default_rng(0)
    table = pd.DataFrame({"lon": 129 + np.arange(count) % 9 / 100, "lat": 35 + np.arange(count) % 2 / 100})
    size = chance.permutation(count) + 40
    return table.assign(
        date="2023-02-06", size=size, price=size * 100 + chance.integers(10_000, 20_000, count)
    )


def as_molit(table):
    columns = {"시군구": "강원도 가상시 솔동", "번지": table.index % 18 + 1, "전용면적(㎡)": table["size"]}
    columns |= {"계약년월": "202302", "계약일": 6, "거래금액(만원)": table["price"]}
    return pd.DataFrame(columns | {"경도": table["lon"], "위도": table["lat"]})


@fuzz(1)
@given(seed=st.integers(0, 2**32))
def test_the_order_of_rows_triples_and_files_changes_no_byte(tmp_path_factory, seed):
    def ingested(chance):
        folder, lines = tmp_path_factory.mktemp("order"), rents(12).splitlines()
        statements = ["\n".join(lines[:3]), *lines[3:]]
        counts = pd.DataFrame(
            {"area": [f"S01{n:06}" for n in range(12)] * 2, "year": [2014] * 12 + [2015] * 12}
        )
        for name, table in {"sales": sales(), "counts": counts.assign(homes=range(24))}.items():
            table.sample(frac=1, random_state=chance.randrange(99)).to_csv(
                folder / f"{name}.csv", index=False
            )
        chance.shuffle(statements)
        for n in range(2):
            (folder / f"{n}.ttl").write_text(PREFIXES + "\n".join(statements[n::2]))
        files = chance.sample(sorted(folder.iterdir()), 4)
        return kgml.ingest(*files, output=folder / "all.nt").output.read_bytes()

    assert ingested(random.Random(seed)) == ingested(random.Random(-1))


@pytest.mark.parametrize("layout", [pd.DataFrame, as_molit])
def test_held_out_prices_change_no_fold_edge_or_prediction(tmp_path, layout):
    def trained(table, name):
        (tmp_path / name).mkdir()
        layout(table).to_csv(path := tmp_path / name / "sales.csv", index=False)
        study = Study(cube=str(path), model="neighbour-mean", split="holdout", edges="knn:3")
        run = write_run(study, prepare(study), tmp_path / name)
        size = run.graph.features.filter(regex="size|area").iloc[:, 0]
        held = run.predictions.dropna(subset="fold")
        return held.set_index(size[held["node"]].to_numpy())["predicted"]

    table = sales()
    predicted = trained(table, "first")
    table.loc[table["size"].isin(predicted.index), "price"] += 777
    pd.testing.assert_series_equal(trained(table, "second"), predicted, check_exact=True)
