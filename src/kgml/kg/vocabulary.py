"""Namespaces, and the terms that more than one layer needs."""

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
RDFS = "http://www.w3.org/2000/01/rdf-schema#"
OWL = "http://www.w3.org/2002/07/owl#"
XSD = "http://www.w3.org/2001/XMLSchema#"
SKOS = "http://www.w3.org/2004/02/skos/core#"
DCT = "http://purl.org/dc/terms/"
DCAT = "http://www.w3.org/ns/dcat#"
PROV = "http://www.w3.org/ns/prov#"
MLS = "http://www.w3.org/ns/mls#"
VOID = "http://rdfs.org/ns/void#"
GEO = "http://www.opengis.net/ont/geosparql#"
QB = "http://purl.org/linked-data/cube#"
SDMX_DIMENSION = "http://purl.org/linked-data/sdmx/2009/dimension#"
SDMX_MEASURE = "http://purl.org/linked-data/sdmx/2009/measure#"
SDMX_ATTRIBUTE = "http://purl.org/linked-data/sdmx/2009/attribute#"
SDMX_CODE = "http://purl.org/linked-data/sdmx/2009/code#"
QUDT = "http://qudt.org/vocab/unit/"
KGML = "urn:kgml:def:"

PREFIXES = {
    "rdf": RDF,
    "rdfs": RDFS,
    "owl": OWL,
    "xsd": XSD,
    "skos": SKOS,
    "dct": DCT,
    "dcat": DCAT,
    "prov": PROV,
    "mls": MLS,
    "void": VOID,
    "geo": GEO,
    "qb": QB,
    "sdmx-dimension": SDMX_DIMENSION,
    "sdmx-measure": SDMX_MEASURE,
    "sdmx-attribute": SDMX_ATTRIBUTE,
    "sdmx-code": SDMX_CODE,
    "kgml": KGML,
}

# Where IRIs are minted for things that have none, unless --base says otherwise.
DEFAULT_BASE = "urn:kgml:data:"

TYPE = RDF + "type"
LABEL = RDFS + "label"
MEASURE_TYPE = QB + "measureType"
REF_AREA = SDMX_DIMENSION + "refArea"
REF_PERIOD = SDMX_DIMENSION + "refPeriod"
UNIT = SDMX_ATTRIBUTE + "unitMeasure"
STATUS = SDMX_ATTRIBUTE + "obsStatus"

# A cube of located observations, such as sales, has this dimension and this optional attribute.
RECORD = KGML + "record"
SITE = KGML + "site"
# On a dataset: the measure that its loader names as the target.
DEFAULT_MEASURE = KGML + "defaultMeasure"
# On a dataset of results: each cube whose values they were learned from.
LEARNED_FROM = KGML + "learnedFrom"
# On an observation that has no value, and is there only because IC-17 wants every measure at every point.
PLACEHOLDER = KGML + "placeholder"
# On a component specification: true where the values of a measure are classes, whatever they look like.
CATEGORICAL = KGML + "categorical"
# On a place: its level, and a place that contains it.
LEVEL = KGML + "level"
WITHIN = GEO + "sfWithin"
# From an area or site to each that it learns from; and the same link as a resource, with its length in metres.
NEIGHBOUR = KGML + "neighbour"
LINK = KGML + "Link"
FOCAL = KGML + "focal"
LINKED = KGML + "linked"
LINK_KIND = KGML + "linkKind"
DISTANCE = KGML + "distance"
WEIGHT = KGML + "weight"
