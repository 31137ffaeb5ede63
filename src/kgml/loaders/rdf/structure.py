"""What a dataset's observations mean: decided here once, for files and endpoints alike."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from kgml.kg.cube import Structure
from kgml.kg.vocabulary import (
    DCAT,
    DCT,
    DEFAULT_MEASURE,
    LEARNED_FROM,
    MEASURE_TYPE,
    PLACEHOLDER,
    RECORD,
    SITE,
    UNIT,
)
from kgml.loaders import roles
from kgml.loaders.rdf import labels, terms, values
from kgml.loaders.rdf.components import Component, Role, component, declared, unit_in
from kgml.loaders.rdf.observations import Observations
from kgml.loaders.rdf.triples import Triples
from kgml.loaders.rdf.vocabulary import ANNOTATIONS, GEOMETRIES, LABELS, LATITUDES, LICENCES, PUBLISHERS
from kgml.loaders.reading import Reading

# Dublin Core terms that say where or when a value holds, and not when it was published.
_COVERAGE = (DCT + "spatial", DCT + "temporal", DCT + "date")


def structure_of(triples: Triples, cube: str, reading: Reading, *, whole: bool = True) -> Structure:
    """The structure of a cube, from its metadata and observations.

    Unless `whole`, the observations are a sample, so a declared measure that none of them has is kept.
    """
    return describe(Observations.of(triples, cube), reading, whole=whole)


def _candidates(observations: Observations, *, whole: bool) -> dict[str, Component]:
    """The declared components that are in use, then the other properties that could be components."""
    triples, own = observations.triples, observations.own
    listed = declared(triples, observations.dataset)
    passed = {*observations.sliced, *observations.shared}
    kinds = set(observations.values(MEASURE_TYPE))
    measures = kinds.union(iri for iri, one in listed.items() if one.role == "measure")
    in_use = {*own, *passed, *kinds, *(p for measure in measures for p in triples.describe(measure))}
    found = {
        iri: one
        for iri, one in listed.items()
        if (one.role or not iri.startswith(ANNOTATIONS)) and (not whole or iri in in_use)
    }
    for iri in sorted({*own, *passed, *kinds} - {*listed, PLACEHOLDER}):
        if iri.startswith(ANNOTATIONS) and not (iri in _COVERAGE and iri in own):
            continue
        one = replace(component(triples, iri), role="measure") if iri in kinds else component(triples, iri)
        # A dataset says much about itself. Only what is known to be a dimension is passed down.
        if iri in own or iri in kinds or one.role == "dimension" or (one.role and iri in observations.sliced):
            found[iri] = one
    found.pop(MEASURE_TYPE, None)
    return found


def _guess(held: pl.Series, known: set[Role | None], complete: bool) -> Role | None:
    """The role of a property that has none, given the roles that the structure declares."""
    if held.str.starts_with("_:").any():
        return None
    numeric = terms.is_literal(held).all() and values.numbers(held, "") is not None
    if numeric and "measure" not in known:
        return "measure"
    if not complete:
        return "attribute" if numeric else "dimension"
    return "attribute" if values.typed_numbers(held) or values.datatype(held) is None else None


def _is_coded(held: pl.Series, observations: Observations) -> bool:
    return 1 < len(held) <= len(observations) / 2 and not held.str.starts_with("_:").any()


def _telling_apart(observations: Observations, keys: list[str], undeclared: list[str]) -> list[str]:
    """The undeclared properties without which most observations would be duplicates: forgotten dimensions."""
    if not undeclared:
        return []
    table = pl.DataFrame({iri: observations.column(iri) for iri in dict.fromkeys(keys + undeclared)})
    if table.select(set(keys)).is_duplicated().sum() <= len(table) / 2:
        return []
    needed, cells = undeclared, table.n_unique()
    for iri in undeclared:
        rest = [other for other in needed if other != iri]
        needed = rest if table.n_unique([*dict.fromkeys(keys), *rest]) == cells else needed
    return needed


def _find_roles(
    triples: Triples,
    found: Mapping[str, Component],
    held: Mapping[str, pl.Series],
    names: Mapping[str, str],
    reading: Reading,
) -> tuple[str | None, str | None]:
    """The area and period dimensions. One that is not declared a dimension must be named so, or asked for."""
    codes = {
        iri: values.codes(held[iri]).drop_nulls().to_list() for iri in held if iri not in (RECORD, SITE, UNIT)
    }
    keys = {iri: codes[iri] for iri in codes if found[iri].role in ("dimension", None)}
    areas = [iri for iri in codes if found[iri].is_area]
    periods = [iri for iri in codes if found[iri].is_period]
    area, period = (roles.chosen(flag, codes, names) for flag in (reading.area, reading.time))
    if RECORD in found:
        # The other columns of a record, such as the year that it was built, are features.
        keys = {iri: keys[iri] for iri in keys if iri in areas + periods}
    period = period or roles.period_dimension(
        {iri: keys[iri] for iri in keys if iri != area},
        names,
        declared=periods,
        ranged=[iri for iri in keys if found[iri].ranges_over_periods],
    )
    # Numbers that nothing declares, such as a "land area", are measures.
    keys = {i: keys[i] for i in keys if i != period and (found[i].role or not values.typed_numbers(held[i]))}
    if area is None:
        areas = [i for i in keys if i in areas] or [i for i in keys if found[i].ranges_over_areas]
        open_to = [] if areas else {code for iri in keys for code in keys[iri]}
        drawn = set(triples.about(open_to, (*GEOMETRIES, *LATITUDES))["s"])
        area = roles.area_dimension(keys, names, declared=areas, places=drawn)
    return area, period


def _stated(
    triples: Triples, found: Mapping[str, Component], subjects: list[pl.Series], language: str
) -> pl.DataFrame:
    stand_ins = [(other, iri) for iri, one in found.items() for other in one.named_by]
    named = pl.DataFrame(stand_ins, schema={"s": pl.String, "component": pl.String}, orient="row")
    borrowed = labels.stated(triples, named["s"], LABELS, language).join(named, on="s", maintain_order="left")
    own = labels.stated(triples, pl.concat(subjects).unique(), LABELS, language)
    return pl.concat([own, borrowed.select(s="component", text="text", tag="tag")])


def _credit(triples: Triples, cube: str, predicates: tuple[str, ...]) -> str | None:
    holders = ([cube], triples.objects([cube], DCAT + "distribution"))
    stated = (term for holder in holders for p in predicates for term in triples.objects(holder, p))
    return next(stated, None)


def describe(observations: Observations, reading: Reading, *, whole: bool = True) -> Structure:
    triples, cube = observations.triples, observations.dataset
    found = _candidates(observations, whole=whole)
    held = {iri: observations.values(iri) for iri, one in found.items() if one.role != "measure"}
    shared_unit = unit_in(observations.shared)
    units = {iri: unit for iri, one in found.items() if (unit := one.unit or shared_unit)}
    subjects = [pl.Series([cube, *found, *units.values()])]
    subjects += [values.codes(codes).drop_nulls() for iri, codes in held.items() if iri not in (RECORD, SITE)]
    stated = _stated(triples, found, subjects, reading.language)
    names = labels.best(stated)

    area, period = _find_roles(triples, found, held, names, reading)
    known = {one.role for one in found.values()}
    complete = any(one.role == "dimension" for one in declared(triples, cube).values())
    role: dict[str, Role | None] = {
        iri: "dimension" if iri in (area, period) else one.role or _guess(held[iri], known, complete)
        for iri, one in found.items()
    }
    undeclared = [
        i for i in held if role[i] != "dimension" and not found[i].role and _is_coded(held[i], observations)
    ]
    keys = [iri for iri in role if role[iri] == "dimension"] + [MEASURE_TYPE, UNIT]
    role |= dict.fromkeys(_telling_apart(observations, keys, undeclared) if complete else (), "dimension")
    if (
        role.get(UNIT) == "attribute"
        and UNIT not in {*observations.own, *observations.sliced}
        and (whole or units)
    ):
        del role[UNIT]
    dimensions, measures, attributes = (
        tuple(iri for iri in role if role[iri] == wanted) for wanted in ("dimension", "measure", "attribute")
    )
    datatypes = {iri: kind for iri in dimensions + attributes if (kind := values.datatype(held[iri]))}
    publisher, licence = (_credit(triples, cube, predicates) for predicates in (PUBLISHERS, LICENCES))
    if publisher is not None:
        publisher = labels.labels_of(triples, [publisher], reading.language).get(publisher, publisher)
    return Structure(
        iri=cube,
        dimensions=dimensions,
        measures=measures,
        attributes=attributes,
        area_dimension=area,
        period_dimension=period,
        default_measure=next(
            (m for m in observations.shared.get(DEFAULT_MEASURE, ()) if m in measures), None
        ),
        labels=names,
        translations=labels.by_language(stated),
        units={measure: units[measure] for measure in measures if measure in units},
        # An attribute of numbers is held as numbers, unless it is declared to hold whole ones, such as codes.
        datatypes={
            iri: kind
            for iri, kind in datatypes.items()
            if iri in dimensions or kind in found[iri].ranges or not values.typed_numbers(held[iri])
        },
        licence=_credited(licence),
        publisher=_credited(publisher),
        learned_from=tuple(sorted(observations.shared.get(LEARNED_FROM, ()))),
    )


def _credited(term: str | None) -> str | None:
    return None if term is None or term.startswith("_:") else terms.text(term)
