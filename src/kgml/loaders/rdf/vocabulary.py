"""The properties that publishers use for each thing that kgml reads. An endpoint fetches these."""

from kgml.kg.vocabulary import (
    CATEGORICAL,
    DCAT,
    DCT,
    DEFAULT_MEASURE,
    GEO,
    LABEL,
    LEARNED_FROM,
    LEVEL,
    OWL,
    PROV,
    QB,
    RDF,
    RDFS,
    SKOS,
    TYPE,
    UNIT,
    VOID,
    WITHIN,
)

CUBE = "https://cube.link/"
SHACL = "http://www.w3.org/ns/shacl#"
TIME = "http://www.w3.org/2006/time#"
SDMX = "http://purl.org/linked-data/sdmx#"
SDMX_CONCEPT = "http://purl.org/linked-data/sdmx/2009/concept#"
WGS84_POS = "http://www.w3.org/2003/01/geo/wgs84_pos#"
_DC = "http://purl.org/dc/elements/1.1/"
_FOAF = "http://xmlns.com/foaf/0.1/"
_FOI = "http://publishmydata.com/def/ontology/foi/"
_ONS = "http://statistics.data.gov.uk/def/statistical-geography#"
_ORDNANCE = "http://data.ordnancesurvey.co.uk/ontology/spatialrelations/"
_GEONAMES = "http://www.geonames.org/ontology#"
_XKOS = "http://rdf-vocabulary.ddialliance.org/xkos#"
_QUDT = "http://qudt.org/schema/qudt/"


def schema(name: str) -> tuple[str, str]:
    return f"http://schema.org/{name}", f"https://schema.org/{name}"


# Where several are given, the first wins.
LABELS = (
    _FOI + "displayName",
    _ONS + "officialname",
    SKOS + "prefLabel",
    LABEL,
    DCT + "title",
    *schema("name"),
    _DC + "title",
    _FOAF + "name",
    _GEONAMES + "name",
)
LICENCES = (DCT + "license", *schema("license"), "http://creativecommons.org/ns#license", DCT + "rights")
PUBLISHERS = (DCT + "publisher", *schema("publisher"), _DC + "publisher")
UNITS = (UNIT, _QUDT + "hasUnit", _QUDT + "unit")

DATA_SET = QB + "dataSet"
SUBPROPERTY = RDFS + "subPropertyOf"
SUBCLASS = RDFS + "subClassOf"
RANGE = RDFS + "range"
UNDEFINED = CUBE + "Undefined"

# What leads from a dataset to the resources that describe its structure.
STRUCTURE_LINKS = (
    *(QB + name for name in ("structure", "component", "dimension", "measure", "attribute")),
    *(QB + name for name in ("componentProperty", "measureDimension", "concept")),
    CUBE + "observationConstraint",
    CUBE + "meta/dataKind",
    CUBE + "meta/dimensionRelation",
    SHACL + "property",
    SHACL + "path",
    DCAT + "distribution",
    SUBPROPERTY,
    SUBCLASS,
    RANGE,
    *PUBLISHERS,
    *UNITS,
)
STRUCTURE = (
    *STRUCTURE_LINKS,
    TYPE,
    QB + "order",
    SHACL + "order",
    DEFAULT_MEASURE,
    LEARNED_FROM,
    CATEGORICAL,
    *LICENCES,
)

# What an observation says in these vocabularies describes it, and is no component unless declared one.
ANNOTATIONS = (RDF, RDFS, OWL, SKOS, PROV, VOID, QB, CUBE, GEO, DCT, _DC, _FOAF)

CODES = (SKOS + "notation", _FOI + "code", *schema("identifier"), DCT + "identifier")
CODES_USED = "http://publishmydata.com/def/qb/codesUsed"
COLLECTIONS = (
    _FOI + "memberOf",
    "http://statistics.data.gov.uk/def/statistical-entity#code",
    *schema("inDefinedTermSet"),
)
PARENTS = (
    WITHIN,
    _FOI + "within",
    _FOI + "parent",
    _ONS + "parentcode",
    _ORDNANCE + "within",
    _GEONAMES + "parentFeature",
    _XKOS + "isPartOf",
    SKOS + "broader",
    DCT + "isPartOf",
    *schema("containedInPlace"),
)
CHILDREN = (
    GEO + "sfContains",
    _ORDNANCE + "contains",
    _XKOS + "hasPart",
    SKOS + "narrower",
    DCT + "hasPart",
    *schema("containsPlace"),
)
# Portals also mint a property for each level of parent, such as .../hierarchy/best-fit#council-area.
HIERARCHY = "/hierarchy/"
NEIGHBOURS = (GEO + "sfTouches", _ORDNANCE + "touches", _GEONAMES + "neighbour", *schema("geoTouches"))
GEOMETRIES = (
    GEO + "hasDefaultGeometry",
    GEO + "defaultGeometry",
    GEO + "hasGeometry",
    "http://www.w3.org/ns/locn#geometry",
    WGS84_POS + "location",
    *schema("geo"),
)
SHAPES = (GEO + "asWKT", GEO + "asGeoJSON")
LATITUDES = (WGS84_POS + "lat", *schema("latitude"))
LONGITUDES = (WGS84_POS + "long", *schema("longitude"))
PLACE = (
    *(TYPE, LEVEL, *LABELS, *CODES, *COLLECTIONS, *PARENTS, *CHILDREN, *NEIGHBOURS),
    *(*GEOMETRIES, *SHAPES, *LATITUDES, *LONGITUDES),
)
