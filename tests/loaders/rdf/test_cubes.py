import numpy as np
import pytest
import shapely

from kgml.base.errors import DataError, UsageError
from kgml.kg.tidy import conflicts, tidy
from kgml.kg.vocabulary import PREFIXES, REF_AREA, REF_PERIOD, UNIT
from kgml.loaders.rdf import files, parsing
from kgml.loaders.rdf.cubes import cube_of
from kgml.loaders.rdf.structure import structure_of
from kgml.loaders.reading import Reading

E = "http://e/"
MORE = {
    "": E,
    "sd": PREFIXES["sdmx-dimension"],
    "sa": PREFIXES["sdmx-attribute"],
    "cube": "https://cube.link/",
    "sh": "http://www.w3.org/ns/shacl#",
    "schema": "http://schema.org/",
    "wgs": "http://www.w3.org/2003/01/geo/wgs84_pos#",
    "foi": "http://publishmydata.com/def/ontology/foi/",
}
HEAD = "".join(f"@prefix {prefix}: <{iri}> .\n" for prefix, iri in (PREFIXES | MORE).items())


@pytest.fixture
def load(tmp_path):
    def loader(text, **options):
        (tmp_path / "cube.ttl").write_text(HEAD + text)
        return files.load([tmp_path / "cube.ttl"], Reading.parse(options))

    return loader


def observed(*bodies):
    return "".join(f":o{n} qb:dataSet :d ; {body} .\n" for n, body in enumerate(bodies))


def defined(dimensions, measure=":v"):
    parts = ", ".join(f"[ qb:dimension {d} ]" for d in dimensions.split())
    return f":d qb:structure [ qb:component {parts}, [ qb:measure {measure} ] ] .\n"


def rows(cube, *columns):
    table = tidy(cube)[list(columns)].astype(object).fillna("")
    return [tuple(c.removeprefix(E) if isinstance(c, str) else c for c in row) for row in table.to_numpy()]


def test_slices_the_dataset_and_measures_pass_values_down(load):
    (cube,) = load(
        """:d qb:structure [ qb:component [ qb:dimension sd:refArea ], [ qb:dimension sd:refPeriod ],
            [ qb:dimension :sex ], [ qb:measure :v ], [ qb:measure :unused ], [ qb:attribute :basis ],
            [ qb:attribute sa:unitMeasure ] ] ; :sex :all ; sa:unitMeasure :euro ; qb:slice :s1, :s2 .
        :v :basis :survey .
        :s1 sd:refPeriod "2020" ; qb:dataSet :d ; qb:observation :o0, :o1, :broken .
        :s2 sd:refPeriod "2021" ; qb:observation :bare .
        :bare sd:refArea :a ; :v 3 ."""
        + observed("sd:refArea :a ; :v 1", "sd:refArea :b ; :v 2 ; :sex :f")
    ).cubes
    assert (len(cube.table), cube.structure.measures) == (3, (E + "v",))
    assert rows(cube, "area", "period", "sex", "unit", "value", "basis") == [
        ("a", "2020", "all", "euro", 1, "survey"),
        ("a", "2021", "all", "euro", 3, "survey"),
        ("b", "2020", "f", "euro", 2, "survey"),
    ]


def test_without_a_structure_roles_come_from_names_and_values(load):
    body = ':district "{}" ; :year {} ; :tenure :{} ; :landArea {} ; :homes "{}" ; rdfs:label "x" ; dct:issued 1999'
    (cube,) = load(
        observed(body.format("01", 2020, "own", 1.5, 7), body.format("02", 2021, "rent", 2, 8))
    ).cubes
    structure = cube.structure
    assert (structure.area_dimension, structure.period_dimension) == (E + "district", E + "year")
    assert (structure.other_dimensions, structure.measures) == (
        (E + "tenure",),
        (E + "homes", E + "landArea"),
    )
    assert rows(cube, "area", "measure", "value")[:2] == [("01", "homes", 7), ("01", "landArea", 1.5)]


def test_a_forgotten_dimension_is_found_but_a_mere_remark_is_not(load):
    cells = [(a, s) for a in "abc" for s in "fm"]
    bodies = [f'sd:refArea :{a} ; :sex "{s}" ; :source :by-{a} ; :hash "{a}{s}" ; :v 1' for a, s in cells]
    (cube,) = load(defined("sd:refArea") + observed(*bodies)).cubes
    assert (cube.structure.dimensions, cube.structure.attributes) == ((REF_AREA, E + "sex"), (E + "source",))


@pytest.mark.parametrize(
    "declaration",
    [
        ":x rdfs:subPropertyOf :mid . :mid rdfs:subPropertyOf sd:refArea, :x . :y rdfs:subPropertyOf sd:refPeriod .",
        """:x qb:concept <http://purl.org/linked-data/sdmx/2009/concept#refArea> .
        :y qb:concept [ a <http://purl.org/linked-data/sdmx#TimeRole> ] .""",
        ":x rdfs:range :Zone . :Zone rdfs:subClassOf geo:Feature . :y rdfs:range xsd:gYear .",
        ':x rdfs:label "Gemeinde"@de . :y rdfs:label "Año"@es . :p rdfs:label "2001" .',
        ':a wgs:lat 1 ; wgs:long 2 . :p rdfs:label "2001" .',
    ],
)
def test_area_and_period_by_declaration_range_name_or_values(load, declaration):
    text = defined(":x :y :z") + observed(":x :a ; :y :p ; :z :c ; :v 1") + declaration
    structure = load(text).cubes[0].structure
    assert (structure.area_dimension, structure.period_dimension) == (E + "x", E + "y")
    structure = load(text, area="z", time="x").cubes[0].structure
    assert (structure.area_dimension, structure.period_dimension) == (E + "z", E + "x")


def test_nested_areas_become_a_hierarchy(load):
    bodies = [f":region :{r} ; :district :{d} ; :v 1" for r, d in ("Na", "Nb", "Sc")]
    held = load(defined(":region :district") + observed(*bodies))
    assert held.cubes[0].structure.dimensions == (E + "district",)
    assert held.places.parents.to_numpy().tolist() == [[E + d, E + r] for r, d in ("Na", "Nb", "Sc")]
    assert held.places.places.level.dropna().to_dict() == {E + "N": "region", E + "S": "region"}


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (['" 12 "', '"+1.5e2"', '".5"', '"7."^^xsd:decimal', '"3"@en'], [12, 150, 0.5, 7, 3]),
        (['"1,234.5"', '"12"', '".."', '""', '"x"'], [1234.5, 12, np.nan, np.nan, np.nan]),
        (['"12,5"^^xsd:decimal', '"1.234,5"', "1.234"], [12.5, 1234.5, 1.234]),
        (["1", '"NaN"^^xsd:double', '""^^cube:Undefined', "cube:Undefined"], [1, np.nan, np.nan, np.nan]),
        (["0.1e0", "300138.5", "9007199254740991"], [0.1, 300138.5, 2**53 - 1]),
    ],
)
def test_numbers_as_they_are_written(load, written, expected):
    bodies = [f"sd:refArea :a{n} ; :v {value}" for n, value in enumerate(written)]
    table = load(defined("sd:refArea") + observed(*bodies)).cubes[0].table.sort_values(REF_AREA)
    np.testing.assert_array_equal(table[E + "v"], expected)


def test_words_among_numbers_are_named_and_words_alone_are_classes(load):
    def of(*written):
        return load(
            defined("sd:refArea") + observed(*(f"sd:refArea :a{n} ; :v {v}" for n, v in enumerate(written)))
        )

    held = of("1", "2", '"ask us"')
    assert held.cubes[0].table[E + "v"].count() == 2
    assert "ask us" in held.remarks[0].text
    assert of('"urban"', '"rural"', '"3"').cubes[0].codes(E + "v") == ["3", "rural", "urban"]
    with pytest.raises(DataError, match="1,234"):
        of('"1,234"', '"5,678"')


def test_an_observation_with_two_values_is_a_conflict_and_two_spellings_are_not(load):
    held = load(
        defined("sd:refArea")
        + observed(
            "sd:refArea :a ; :v 1, 2",
            'sd:refArea :b, "http://e/b" ; :v 5, 5.0 ; sa:comment "early"@en, "früh"@de',
            "sd:refArea :c ; :v 7 ; sa:unitMeasure :euro",
            "sd:refArea :c ; :v 8 ; sa:unitMeasure :percent",
        )
    )
    table = tidy(held.cubes[0])
    assert table.value.tolist() == [1, 2, 5, 7, 8]
    assert conflicts(table).value.tolist() == [1, 2]
    assert table.comment.dropna().tolist() == ["early"]
    assert "several values" in held.remarks[0].text


def test_labels_follow_the_language(load):
    text = (
        defined("sd:refArea")
        + observed("sd:refArea :a ; :v 1")
        + """:d dct:title "Homes"@en-GB, "Tai"@cy ; dct:publisher [ rdfs:label "Office" ] ;
            dcat:distribution [ dct:license :open ] .
        :a rdfs:label "Caerdydd"@cy, "Cardiff" . :v skos:prefLabel "Nifer"@cy ."""
    )
    english, welsh = (load(text, language=tag).cubes[0].structure for tag in ("en", "CY"))
    assert [english.label(E + t) for t in "dav"] == ["Homes", "Cardiff", "Nifer"]
    assert [welsh.label(E + t) for t in "dav"] == ["Tai", "Caerdydd", "Nifer"]
    assert english.translations == welsh.translations
    assert english.translations["en-gb"] == {E + "d": "Homes"}
    assert (english.publisher, english.licence) == ("Office", E + "open")


def test_cube_link(load):
    (cube,) = load(
        """:d cube:observationSet [ cube:observation :o1, :o2 ] ; cube:observationConstraint [ sh:property
            [ sh:path rdf:type ], [ sh:path cube:observedBy ],
            [ a cube:KeyDimension ; sh:path :x ; <https://cube.link/meta/dataKind> [ a schema:GeoShape ] ],
            [ a cube:MeasureDimension ; sh:path :v ; schema:name "Pupils" ; <http://qudt.org/schema/qudt/hasUnit> :n ],
            [ a cube:MeasureDimension ; sh:path :se ; <https://cube.link/meta/dimensionRelation> [] ] ] .
        :o1 a cube:Observation ; cube:observedBy :us ; :x :a ; :v 4 ; :se 0.5 .
        :o2 a cube:Observation ; cube:observedBy :us ; :x :b ; :v ""^^cube:Undefined ; :se 0.1 ."""
    ).cubes
    assert rows(cube, "area", "measure", "unit", "value", "se") == [("a", "v", "n", 4, 0.5)]
    assert (len(cube.table), cube.structure.label(E + "v")) == (2, "Pupils")


def test_observations_of_no_dataset_are_counted(load):
    held = load(":o a qb:Observation ; :v 1 .")
    assert not held.cubes
    assert held.remarks[0].text.startswith("1 observations have no qb:dataSet")


def test_a_slice_keeps_the_structure_that_it_is_given(load, tmp_path):
    bodies = [
        'sd:refArea :a ; sd:refPeriod "2020" ; :v 1 ; :w 2',
        'sd:refArea :b ; sd:refPeriod "2021" ; :v 3',
    ]
    head = defined("sd:refArea sd:refPeriod", ":v, :w") + ':b rdfs:label "B" .\n'
    (whole,) = load(head + observed(*bodies)).cubes
    load(head + observed(bodies[1]))
    triples = parsing.read([tmp_path / "cube.ttl"])
    structure = structure_of(triples, E + "d", Reading(), whole=False)
    assert structure == whole.structure
    part, _ = cube_of(triples, structure, Reading())
    assert (
        rows(part, "area", "value")
        == rows(whole.select({REF_PERIOD: ["2021"]}), "area", "value")
        == [("b", 3)]
    )
    assert UNIT not in part.table


def test_levels_parents_and_neighbours(load):
    places = load(
        observed(
            "sd:refArea :a ; :v 1", "sd:refArea :t1 ; :v 1", "sd:refArea :t2 ; :v 1", "sd:refArea :N ; :v 1"
        )
        + """:a foi:memberOf :zones ; skos:notation "A1" ; rdfs:label "A1" ; foi:displayName "Alpha" ;
            <http://e/hierarchy/best-fit#council> :N ; geo:sfTouches :b .
        :b foi:memberOf :zones . :N a :Unit, :Council ; skos:narrower :b ; geo:sfWithin :all .
        :t1 a :Unit, :Town, :Port . :t2 a :Unit, :Town . :t3 a :Unit, :Town ; wgs:lat 1 ; wgs:long 2 .
        :all a skos:Concept ; geo:sfWithin :N . :unrelated skos:broader :other ."""
    ).places
    levels = {place.removeprefix(E): level for place, level in places.places.level.fillna("").items()}
    assert levels == {"a": "zones", "b": "zones", "N": "Council", "all": ""} | dict.fromkeys(
        ["t1", "t2", "t3"], "Town"
    )
    assert places.places.loc[E + "a", ["code", "name"]].tolist() == ["A1", "Alpha"]
    assert set(places.parents.place[places.parents.parent == E + "N"]) == {E + "a", E + "b", E + "all"}
    assert places.neighbours.to_numpy().tolist() == [[E + "a", E + "b"]]


@pytest.mark.parametrize(
    "geometry",
    [
        'geo:hasGeometry [ geo:asWKT "POINT(-2 49)"^^geo:wktLiteral ]',
        'geo:asWKT " <http://www.opengis.net/def/crs/OGC/1.3/CRS84> Point Z (-2 49 10)"',
        'geo:hasGeometry [ geo:asWKT "<http://www.opengis.net/def/crs/EPSG/0/4326> POINT(49 -2)" ]',
        'geo:hasGeometry [ geo:asWKT "SRID=4326;POINT(-2 49)" ]',
        # The false origin of the British grid, on its own datum.
        'geo:hasGeometry [ geo:asWKT "<http://www.opengis.net/def/crs/EPSG/0/27700> POINT(400000 -100000)" ]',
        'geo:hasDefaultGeometry [ geo:asWKT "POINT(-2 49)" ] ; geo:hasGeometry [ geo:asWKT "POINT(5 5)" ]',
        """geo:hasGeometry [ geo:asGeoJSON '{"type": "Point", "coordinates": [-2, 49]}' ]""",
        'wgs:lat "49.0" ; wgs:long -2',
        'schema:geo [ schema:latitude "49,0" ; schema:longitude "-2" ]',
    ],
)
def test_geometry_is_in_longitude_and_latitude(load, geometry):
    places = load(f":a {geometry} .").places.places
    assert list(places.index) == [E + "a"]
    np.testing.assert_allclose(shapely.get_coordinates(places.geometry), [[-2, 49]], atol=0.002)


def test_parts_are_joined_and_bad_geometry_is_named(load):
    squares = ", ".join(f'"{shapely.box(x, 0, x + 1, 1).wkt}"' for x in (0, 5))
    held = load(
        f':a geo:hasGeometry [ geo:asWKT {squares} ] ; wgs:lat 9 ; wgs:long 9 . :b geo:asWKT "POLYGON((" .'
    )
    shape = held.places.places.geometry[E + "a"]
    assert (shape.geom_type, shape.area) == ("MultiPolygon", 2)
    assert E + "b" in held.remarks[0].text


def test_metres_need_a_crs(load):
    text = ':a geo:asWKT "POINT(400000 -100000)" .'
    with pytest.raises(UsageError, match="--crs"):
        load(text)
    assert load(text, crs="EPSG:27700").places.places.geometry.iloc[0].y == pytest.approx(49, abs=0.002)
