"""The Data Cube integrity constraints as SPARQL, for rdflib: a slow judge that shares no code with kgml.

The graph must be normalised already, as all that kgml writes is.
"""

PREFIXES = """
PREFIX qb: <http://purl.org/linked-data/cube#>
PREFIX skos: <http://www.w3.org/2004/02/skos/core#>
PREFIX rdfs: <http://www.w3.org/2000/01/rdf-schema#>
"""
ANY = "(qb:dimension|qb:measure|qb:attribute|qb:componentProperty)"
OF = "?o qb:dataSet/qb:structure ?dsd ."
TYPED = f"?dsd qb:component/{ANY} qb:measureType ."
LISTED = f"{OF} ?dsd qb:component/{ANY} ?d . ?d a qb:DimensionProperty ; qb:codeList ?list . ?o ?d ?v ."


def _exactly_one(kind, link):
    return f"?x a {kind} . FILTER (NOT EXISTS {{ ?x {link} ?a }} || EXISTS {{ ?x {link} ?a, ?b FILTER (?a != ?b) }})"


# Each pattern matches where its constraint is broken. IC-20 and IC-21 concern hierarchical code lists.
VIOLATIONS = {
    1: _exactly_one("qb:Observation", "qb:dataSet"),
    2: _exactly_one("qb:DataSet", "qb:structure"),
    3: f"?dsd a qb:DataStructureDefinition . FILTER NOT EXISTS {{ ?dsd qb:component/{ANY}/a qb:MeasureProperty }}",
    4: "?d a qb:DimensionProperty . FILTER NOT EXISTS { ?d rdfs:range ?r }",
    5: "?d a qb:DimensionProperty ; rdfs:range skos:Concept . FILTER NOT EXISTS { ?d qb:codeList ?list }",
    6: f"?c qb:componentRequired false ; {ANY} ?p . FILTER NOT EXISTS {{ ?p a qb:AttributeProperty }}",
    7: "?key a qb:SliceKey . FILTER NOT EXISTS { ?dsd qb:sliceKey ?key }",
    8: f"?dsd qb:sliceKey/qb:componentProperty ?p . FILTER NOT EXISTS {{ ?dsd qb:component/{ANY} ?p }}",
    9: _exactly_one("qb:Slice", "qb:sliceStructure"),
    10: "?s qb:sliceStructure/qb:componentProperty ?d . FILTER NOT EXISTS { ?s ?d ?v }",
    11: f"{OF} ?dsd qb:component/qb:dimension ?d . FILTER NOT EXISTS {{ ?o ?d ?v }}",
    12: """?a qb:dataSet ?set . ?b qb:dataSet ?set . FILTER (STR(?a) < STR(?b)) FILTER NOT EXISTS {
        ?set qb:structure ?dsd . ?dsd qb:component ?c . ?c qb:dimension ?d . ?a ?d ?x . ?b ?d ?y FILTER (?x != ?y) }""",
    13: f"{OF} ?dsd qb:component [ qb:componentRequired true ; {ANY} ?p ] . FILTER NOT EXISTS {{ ?o ?p ?v }}",
    14: f"{OF} ?dsd qb:component/qb:measure ?m . FILTER NOT EXISTS {{ {TYPED} }} FILTER NOT EXISTS {{ ?o ?m ?v }}",
    15: "?o qb:measureType ?m . FILTER NOT EXISTS { ?o ?m ?v }",
    16: f"?o qb:measureType ?m . {OF} ?dsd qb:component/qb:measure ?other . ?o ?other ?v FILTER (?other != ?m)",
    17: f"""?o qb:measureType ?own ; qb:dataSet ?set . {OF} ?dsd qb:component/qb:measure ?m . FILTER NOT EXISTS {{
        ?twin qb:dataSet ?set ; qb:measureType ?m . FILTER NOT EXISTS {{
            ?dsd qb:component/qb:dimension ?d . ?o ?d ?x . ?twin ?d ?y
            FILTER (?d != qb:measureType && ?x != ?y) }} }}""",
    18: "?set qb:slice/qb:observation ?o . FILTER NOT EXISTS { ?o qb:dataSet ?set }",
    19: f"{LISTED} FILTER NOT EXISTS {{ {{ ?v skos:inScheme ?list }} UNION {{ ?list skos:member+ ?v }} }}",
}


def violated(graph):
    """The numbers of the constraints that an rdflib graph breaks."""
    assert not graph.query(PREFIXES + "ASK { ?list a qb:HierarchicalCodeList }").askAnswer
    return [
        n for n, pattern in VIOLATIONS.items() if graph.query(f"{PREFIXES} ASK {{ {pattern} }}").askAnswer
    ]
