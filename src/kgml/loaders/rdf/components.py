"""What the metadata declares of a cube's components, in a qb: structure or a cube.link shape."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from kgml.kg.vocabulary import (
    CATEGORICAL,
    DCT,
    GEO,
    QB,
    REF_AREA,
    REF_PERIOD,
    SDMX_ATTRIBUTE,
    SDMX_DIMENSION,
    SDMX_MEASURE,
    TYPE,
    XSD,
)
from kgml.loaders.rdf import terms
from kgml.loaders.rdf.triples import Triples
from kgml.loaders.rdf.vocabulary import (
    CUBE,
    RANGE,
    SDMX,
    SDMX_CONCEPT,
    SHACL,
    SUBCLASS,
    SUBPROPERTY,
    TIME,
    UNITS,
    WGS84_POS,
    schema,
)

Role = Literal["dimension", "measure", "attribute"]
ROLES: tuple[Role, ...] = ("dimension", "measure", "attribute")

_STANDARD: dict[Role, tuple[str, ...]] = {
    "dimension": (SDMX_DIMENSION,),
    "measure": (SDMX_MEASURE,),
    "attribute": (SDMX_ATTRIBUTE, SDMX_CONCEPT + "obsStatus"),
}
_SHAPE_ROLES: dict[str, Role] = {
    CUBE + "KeyDimension": "dimension",
    CUBE + "MeasureDimension": "measure",
    CUBE + "AttributeDimension": "attribute",
}
_AREAS = {REF_AREA, SDMX_CONCEPT + "refArea", DCT + "spatial", *schema("GeoShape"), *schema("GeoCoordinates")}
_PERIODS = {
    *(REF_PERIOD, SDMX_DIMENSION + "timePeriod", SDMX_CONCEPT + "refPeriod", SDMX_CONCEPT + "timePeriod"),
    *(DCT + "temporal", SDMX + "TimeRole", TIME + "GeneralDateTimeDescription"),
}
_AREA_RANGES = (
    *(GEO + "Feature", GEO + "SpatialObject", WGS84_POS + "SpatialThing", DCT + "Location"),
    *(*schema("Place"), *schema("AdministrativeArea"), "http://data.ordnancesurvey.co.uk/ontology/admingeo/"),
)
_PERIOD_RANGES = (XSD + "date", XSD + "gYear", TIME, "http://reference.data.gov.uk/def/intervals/")


@dataclass(frozen=True)
class Component:
    """A property of observations. `role` is None where nothing declares one."""

    iri: str
    role: Role | None
    order: float = float("inf")
    marks: frozenset[str] = frozenset()
    """The property and those above it, their concepts, and the classes of those."""
    ranges: frozenset[str] = frozenset()
    named_by: tuple[str, ...] = ()
    """The resources whose label stands in where the property has none."""
    unit: str | None = None
    categorical: bool = False

    @property
    def is_area(self) -> bool:
        return bool(self.marks & _AREAS)

    @property
    def is_period(self) -> bool:
        return bool(self.marks & _PERIODS)

    @property
    def ranges_over_areas(self) -> bool:
        return any(kind.startswith(_AREA_RANGES) for kind in self.ranges)

    @property
    def ranges_over_periods(self) -> bool:
        return any(kind.startswith(_PERIOD_RANGES) for kind in self.ranges)


def unit_in(said: Mapping[str, list[str]]) -> str | None:
    """The unit among what is said of a resource, if there is just one."""
    units = next((said[predicate] for predicate in UNITS if predicate in said), [])
    return terms.text(units[0]) if len(units) == 1 else None


def _role(properties: Collection[str], types: Collection[str]) -> Role | None:
    typed = [role for role in ROLES if f"{QB}{role.title()}Property" in types]
    standard = [role for role in ROLES if any(iri.startswith(_STANDARD[role]) for iri in properties)]
    return next(iter(typed + standard), None)


def component(triples: Triples, iri: str) -> Component:
    """What a property says of itself."""
    said = triples.describe(iri)
    above = triples.reach(said.get(SUBPROPERTY, ()), SUBPROPERTY)
    concepts = triples.objects({iri, *above}, QB + "concept")
    return Component(
        iri,
        _role([iri], said.get(TYPE, ())) or _role(above, triples.objects(above, TYPE)),
        marks=frozenset({iri, *above, *concepts, *triples.objects(concepts, TYPE)}),
        ranges=frozenset(triples.reach(said.get(RANGE, ()), SUBCLASS)),
        named_by=tuple(said.get(QB + "concept", ())),
        unit=unit_in(said),
    )


def _specified(triples: Triples, specification: str) -> list[Component]:
    said = triples.describe(specification)
    roles: dict[str, Role | None] = dict.fromkeys(said.get(QB + "componentProperty", ()))
    roles |= {iri: role for role in ROLES for iri in said.get(QB + role, ())}
    for iri in said.get(SHACL + "path", ()):
        roles[iri] = next((_SHAPE_ROLES[t] for t in said.get(TYPE, ()) if t in _SHAPE_ROLES), None)
        if CUBE + "meta/dimensionRelation" in said and roles[iri] != "dimension":
            roles[iri] = "attribute"  # a standard error or a bound of another column
    kinds = triples.objects(said.get(CUBE + "meta/dataKind", ()), TYPE)
    order = terms.text([*said.get(QB + "order", ()), *said.get(SHACL + "order", ()), ""][0])
    return [
        replace(
            own := component(triples, iri),
            role=role or own.role,
            order=float(order) if order.isdecimal() else own.order,
            marks=own.marks.union(kinds),
            named_by=(specification, *own.named_by),
            unit=unit_in(said) or own.unit,
            categorical=CATEGORICAL in said,
        )
        for iri, role in roles.items()
    ]


def declared(triples: Triples, dataset: str) -> dict[str, Component]:
    """The components that a dataset's structure lists."""
    structures = triples.objects([dataset], QB + "structure", CUBE + "observationConstraint")
    specifications = triples.objects(structures, QB + "component", SHACL + "property")
    listed = [found for specification in specifications for found in _specified(triples, specification)]
    found: dict[str, Component] = {}
    for one in sorted(listed, key=lambda c: (c.order, c.iri, str(c.role), str(c.unit))):
        found.setdefault(one.iri, one)
    return found
