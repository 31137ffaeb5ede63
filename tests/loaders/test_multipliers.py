import pytest

import kgml
from kgml.base.errors import DataError
from tests.cubes import PREFIXES, rent, rents
from tests.servers import oxigraph

MULT = "<http://purl.org/linked-data/sdmx/2009/attribute#unitMult>"
CODE = "<http://purl.org/linked-data/sdmx/2009/code#unitMult-{}>"
CUBE = f"""{PREFIXES} :c a qb:DataSet ; qb:structure [ qb:component [ qb:dimension dim:refArea ],
    [ qb:measure :gdp ], [ qb:measure :jobs ] ] .
    :o1 qb:dataSet :c ; dim:refArea :a ; :gdp 1.1 ; :jobs 4.35 . :o2 qb:dataSet :c ; dim:refArea :b ; :gdp 2 ; :jobs 3 .
"""


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        (f":c {MULT} {CODE.format(3)} .", [1100, 4350, 2000, 3000]),
        (f":gdp {MULT} 6 . :jobs {MULT} 2 .", [1_100_000, 435, 2_000_000, 300]),
        (f':c {MULT} "3" . :o1 {MULT} "-2" .', [0.011, 0.0435, 2000, 3000]),
        (f":o1 {MULT} {CODE.format(3)} . :o2 {MULT} {CODE.format(6)} .", [1100, 4350, 2e6, 3e6]),
    ],
)
def test_a_multiplier_is_applied_once_wherever_it_is_attached(tmp_path, said, expected):
    (tmp_path / "a.ttl").write_text(CUBE + said)
    assert kgml.pull(tmp_path / "a.ttl", output=tmp_path / "b.ttl")["value"].tolist() == expected
    assert kgml.pull(tmp_path / "b.ttl")["value"].tolist() == expected


def test_an_endpoint_gives_the_same_though_it_is_only_sampled_first(tmp_path, monkeypatch):
    monkeypatch.setattr("kgml.loaders.endpoint.dataset.SAMPLE", 5)
    (tmp_path / "a.ttl").write_text(PREFIXES + rents(9).replace("; :rent ", f"; {MULT} 3 ; :rent "))
    with oxigraph(tmp_path / "a.ttl") as server:
        found = kgml.pull("rents", source=server.query, period="2015")["value"]
    assert found.tolist() == pytest.approx([1000 * rent(area, 2015) for area in range(9)])


def test_sdmx_csv(tmp_path):
    text = "DATAFLOW,geo,TIME_PERIOD,OBS_VALUE,UNIT_MULT\nX:A(1),AT,2020,1.1,{0}\nX:A(1),BE,2020,2,{0}\n"
    (tmp_path / "a.csv").write_text(text.format("3: Thousands"))
    assert kgml.pull(tmp_path / "a.csv")["value"].tolist() == [1100, 2000]
    (tmp_path / "a.csv").write_text(text.format("lots"))
    with pytest.raises(DataError, match='"lots", which is no power of ten'):
        kgml.pull(tmp_path / "a.csv")
