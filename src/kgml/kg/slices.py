"""From --measure, --period and --where to the observations that they name."""

from collections.abc import Mapping
from dataclasses import replace

from kgml.base.errors import UsageError
from kgml.kg.cube import Cube, Slice, Structure
from kgml.kg.periods import choose_periods
from kgml.kg.source import Source
from kgml.kg.terms import folded, is_iri, local_name, resolve
from kgml.kg.vocabulary import MEASURE_TYPE, UNIT


def resolve_measure(structure: Structure, given: str) -> str:
    return resolve(given, structure.measures, structure.labels, f'measure in "{structure.title}" called')


def resolve_components(structure: Structure, where: Mapping[str, str]) -> dict[str, str]:
    """--where with each key as its dimension or attribute. The unit is also called "unit"."""
    components = list(dict.fromkeys((*structure.dimensions, *structure.attributes)))
    labels = {**structure.labels, UNIT: "unit"}
    what = f'dimension in "{structure.title}" called'
    for term in components:
        if term == UNIT and any(folded(name) == folded(structure.label(UNIT)) for name in where):
            labels[UNIT] = structure.label(UNIT)
    return {resolve(name, components, labels, what): code for name, code in where.items()}


def resolve_slice(
    source: Source, cube: str, *, period: str | None = None, where: Mapping[str, str] | None = None
) -> Slice:
    """What to ask the source for. A code that the structure does not know is left for `narrow` to find."""
    structure = source.structure(cube)
    wanted: dict[str, list[str]] = {}
    for component, given in resolve_components(structure, where or {}).items():
        if component == structure.period_dimension:
            period = period or given
        elif component in structure.dimensions:
            name = folded(given)
            known = [
                t for t, label in structure.labels.items() if name in map(folded, (local_name(t), label))
            ]
            if known or is_iri(given):
                wanted[component] = sorted({*known, given} if is_iri(given) else known)
    if period is not None and folded(period) != "all":
        if structure.period_dimension is None:
            raise UsageError(
                f'"{structure.title}" has no periods. Leave out --period, or name them with --time.'
            )
        wanted[structure.period_dimension] = choose_periods(period, source.periods(cube), structure.labels)
    return wanted


def narrow(cube: Cube, where: Mapping[str, str]) -> Cube:
    """The observations that --where names, each code by IRI, last segment or label."""
    structure, chosen = cube.structure, {}
    for component, given in resolve_components(structure, where).items():
        if component != structure.period_dimension:
            if cube.table[component].dtype.kind == "f":
                raise UsageError(
                    f"--where needs a column of codes, and {structure.label(component)} holds numbers."
                )
            what = f"{structure.label(component)} called"
            chosen[component] = [resolve(given, cube.codes(component), structure.labels, what)]
    return cube.select(chosen)


def read_slice(
    source: Source,
    cube: str,
    *,
    measure: str | None = None,
    period: str | None = None,
    where: Mapping[str, str] | None = None,
) -> Cube:
    """The observations that the three flags name, asking the source for no more than it must."""
    structure = source.structure(cube)
    measure = None if measure is None else resolve_measure(structure, measure)
    wanted = resolve_slice(source, cube, period=period, where=where)
    read = source.read(cube, wanted)
    if read.table.empty and set(wanted) - {structure.period_dimension}:
        # A name matched the label of something else, or nothing: the error should list the real codes.
        read = source.read(cube, {d: c for d, c in wanted.items() if d == structure.period_dimension})
    read = narrow(read, where or {})
    if measure is None:
        return read
    table = read.table.drop(columns=[m for m in read.structure.measures if m != measure], errors="ignore")
    if MEASURE_TYPE in table:
        table = table[(table[MEASURE_TYPE] == measure) | table[measure].notna()].reset_index(drop=True)
    default = measure if read.structure.default_measure == measure else None
    return Cube(replace(read.structure, measures=(measure,), default_measure=default), table)
