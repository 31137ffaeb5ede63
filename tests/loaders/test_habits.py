"""Made-up cubes and tables, each with a habit that some publisher has. None needs an option."""

from itertools import product

import pytest

import kgml
from kgml.kg.projection import Selection
from kgml.kg.projector import extend
from kgml.kg.terms import local_name
from tests.tabular import squares, write

QB = "http://purl.org/linked-data/cube#"
YEARS = ["2011", "2012", "2013"]
SIX = [str(code) for code in range(301, 307)]
COUNTRIES = ["AT", "BE", "CY", "DE", "DK", "ES", "FI", "FR", "HR", "IT", "LT", "MT"]


def iris(folder, codes, ending=""):
    return [f"<http://x.example/{folder}{code}{ending}>" for code in codes]


def turtle(tmp_path, dimensions, more=""):
    """Each observation's value is its number. A dimension may be a function of the others' codes."""
    listed = ", ".join(f"[ qb:dimension :{name} ]" for name in dimensions)
    lines = [
        f"@prefix qb: <{QB}> . @prefix : <http://x.example/def#> .",
        f"<http://x.example/people#ds> qb:structure [ qb:component {listed}, [ qb:measure :level ] ] .",
    ]
    free = {name: codes for name, codes in dimensions.items() if not callable(codes)}
    for n, codes in enumerate(product(*free.values())):
        row = dict(zip(free, codes, strict=True))
        row |= {name: made(row) for name, made in dimensions.items() if callable(made)}
        said = "; ".join(f":{name} {code}" for name, code in row.items())
        lines.append(f"[] qb:dataSet <http://x.example/people#ds>; {said}; :level {n}.5 .")
    return write(tmp_path, "cube.ttl", "\n".join([*lines, more]))


def panel(path):
    """The area codes, the periods, and the one that a forecast would be for."""
    found = kgml.project(path, period="all")
    assert found.target.notna().all()
    assert found.graph.features.columns.empty
    graph, new, _ = extend(found, Selection(), None, None, "next")
    (coming,) = graph.nodes.loc[new, "period"].unique()
    return sorted(found.graph.sites["code"]), found.graph.nodes["period"].nunique(), graph.labels[coming]


def test_the_folder_of_an_iri_tells_the_area(tmp_path):
    areas = [*iris("canton/", SIX), *iris("country/", ["CHE"])]
    assert panel(turtle(tmp_path, {"reference": areas, "survey": iris("y/", YEARS)})) == (SIX, 3, "2014")
    born = turtle(tmp_path, {"birthPlace": iris("canton/", SIX)})
    assert kgml.inspect(born).area_dimension is None


def test_iris_that_end_in_a_bare_fragment(tmp_path):
    dimensions = {
        "gemeente": iris("nis/", SIX, "#id"),
        "jaar": iris("jaar_", YEARS, "#id"),
        "geslacht": iris("geslacht/", ["man", "totaal"], "#id"),
    }
    path = turtle(tmp_path, dimensions)
    assert panel(path) == (SIX, 3, "2014")
    assert kgml.cubes(source=path)["name"].tolist() == ["people"]
    assert local_name("http://x.example/country#id") == "id"


def test_yearly_dates_a_second_code_for_them_and_sets_of_terms(tmp_path):
    areas = iris("code/R", [*SIX, "900", "901"])
    sets = [f"{a} <http://schema.org/inDefinedTermSet> :set{n // 6} ." for n, a in enumerate(areas)]
    dimensions = {
        "RAUM": areas,
        "TIME": [f'"{year}-12-31"^^<http://www.w3.org/2001/XMLSchema#date>' for year in YEARS],
        "ZEIT": lambda row: iris("code/Z3112", [row["TIME"][1:5]])[0],
    }
    assert panel(turtle(tmp_path, dimensions, "\n".join(sets))) == ([f"R{c}" for c in SIX], 3, "2014-12-31")


def test_a_total_whose_code_begins_with_its_list(tmp_path):
    path = turtle(tmp_path, {"region": iris("r/", SIX), "sex": iris("code/sex-", ["female", "all"])})
    assert kgml.project(path).target.tolist() == [1.5, 3.5, 5.5, 7.5, 9.5, 11.5]


@pytest.mark.parametrize(
    ("areas", "sums"),
    [
        (COUNTRIES, ["EU", "EA", "EU27_2020"]),
        (COUNTRIES, ["1W", "8S"]),
        (["AT11", "AT12", "AT13", "BE21", "BE22"], ["EU28"]),
        ([f"GM00{n}" for n in range(14, 22)], ["NL01", "PV20"]),
        ([f"EA{n}" for n in range(14, 22)], []),
        ([*(f"B{n}" for n in range(14, 22)), "B2"], []),
    ],
)
def test_sums_among_the_areas_are_no_nodes(tmp_path, areas, sums):
    rows = [f"{area},{n}.5" for n, area in enumerate([*areas, *sums])]
    found = kgml.project(write(tmp_path, "t.csv", "\n".join(["geo,value", *rows])))
    assert sorted(found.graph.sites["code"]) == sorted(areas)


@pytest.mark.parametrize(
    ("header", "spelling", "coming"),
    [
        ("Perioden", "201{}JJ00", "2014"),
        ("Perioden", "2011KW0{}", "2011-Q4"),
        ("Perioden", "2011MM0{}", "2011-04"),
        ("kvartal", "2011K{}", "2011-Q4"),
        ("時間軸", "201{}年度", "2014-2015"),
        ("time", "201{}000000", "2014"),
        ("Periodo", "1 de enero de 201{}", "2014"),
        ("date", "2011-0{}-01", "2011-04-01"),
    ],
)
def test_periods_in_other_spellings(tmp_path, header, spelling, coming):
    rows = [f"{area};{spelling.format(n)};{area}{n}.5" for area in SIX for n in (1, 2, 3)]
    path = write(tmp_path, "t.csv", "\n".join([f"region;{header};value", *rows]))
    assert panel(path) == (SIX, 3, coming)


def test_columns_that_only_say_the_area_period_or_series_again(tmp_path):
    rows = [
        f"{year},{year},K{area},Town {chr(int(area) - 236)},{sex},v{area}{sex[0]},{area}{year}.5"
        for area, year, sex in product(SIX, YEARS, ["Both sexes", "Males"])
    ]
    header = "calendar-years,Time,area code,Geography,Sex,vector,value"
    path = write(tmp_path, "t.csv", "\n".join([header, *rows]))
    assert panel(path) == ([f"K{area}" for area in SIX], 3, "2014")
    assert len(kgml.pull(path)) == 36


def test_a_cell_with_a_code_and_a_name_matches_boundaries(tmp_path):
    rows = [f"0{code} Town {code[-1]},{code}.5" for code in SIX]
    path = write(tmp_path, "t.csv", "\n".join(["region,value", "Total,9.5", *rows]))
    sites = kgml.project(path, boundaries=squares(code=SIX[::-1])).graph.sites
    assert sites["name"].tolist() == [f"Town {n}" for n in range(1, 7)]
    assert sites.geometry.bounds["minx"].tolist() == [5, 4, 3, 2, 1, 0]


def test_dimensions_packed_into_the_first_column(tmp_path):
    text = "unit,sex,geo\\TIME_PERIOD\t2011 \t2012 \nPC,T,AT\t1.5 p\t: c\nPC,T,BE\t2 \t4.25 be\nPC,F,BE\t: \t7 \n"
    table = kgml.pull(write(tmp_path, "t.tsv", text))
    assert table.set_index(["area", "sex", "period"])["value"].to_dict() == {
        ("AT", "T", "2011"): 1.5,
        ("BE", "T", "2011"): 2,
        ("BE", "T", "2012"): 4.25,
        ("BE", "F", "2012"): 7,
    }
