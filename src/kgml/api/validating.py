"""`validate`: RDF files against the Data Cube integrity constraints."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from kgml.base.errors import DataError, UsageError, listed
from kgml.base.progress import step
from kgml.base.settings import several
from kgml.kg.vocabulary import QB, TYPE
from kgml.loaders.files import existing
from kgml.loaders.rdf import parsing
from kgml.loaders.rdf.integrity import CONSTRAINTS, breaches
from kgml.loaders.rdf.observations import unique
from kgml.loaders.registry import LOADERS
from kgml.loaders.unpack import suffix_of

_EXAMPLES = 3


@dataclass(frozen=True)
class Violation:
    constraint: str
    """Such as "IC-12"."""
    rule: str
    count: int
    """Of the resources that break it."""
    examples: tuple[str, ...]
    components: tuple[str, ...]
    """The dimensions, measures or attributes concerned."""


@dataclass(frozen=True)
class Validation:
    """True where the graph is well-formed."""

    well_formed: bool
    observations: int
    failed: tuple[str, ...]
    violations: tuple[Violation, ...]

    def __bool__(self) -> bool:
        return self.well_formed

    def __repr__(self) -> str:
        lines = [
            f"{self.observations:,} observations. "
            + (
                f"Not well-formed: {listed(self.failed, 21)}."
                if self.failed
                else "Well-formed: IC-1 to IC-21 hold."
            )
        ]
        for found in self.violations:
            lines += ["", f"{found.constraint}  {found.rule}. Broken by {found.count:,}, such as:"]
            lines += [f"    {example}" for example in found.examples]
            lines += [f"  Concerns {listed(found.components, 4)}"] if found.components else []
        return "\n".join(lines)

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.violations, columns=list(Violation.__annotations__))


def _files(name: str) -> list[Path]:
    if name.startswith("example:"):
        from kgml.loaders.examples import example_file

        return [example_file(name.removeprefix("example:"))]
    path = existing(name)
    if not path.is_dir():
        return [path]
    inside = (
        file for file in path.rglob("[!.]*") if file.is_file() and suffix_of(file) in LOADERS["rdf"].traits
    )
    return [file for file in inside if parsing.syntax_of(file)]


def validate(*files: object, encoding: str | None = None) -> Validation:
    """Check RDF files or folders, read as one graph, against IC-1 to IC-21. Reading never requires this."""
    names = [str(name) for given in files for name in several(given)]
    if not names:
        raise UsageError("Name the RDF files to check, as in: kgml validate cube.ttl structure.ttl")
    triples = parsing.read([path for name in names for path in _files(name)], encoding)
    used = [*triples.predicates, *triples.text(unique(triples.edges(TYPE)[1]))]
    if not any(term.startswith(QB) for term in used):
        raise DataError(
            f"Nothing in {listed(names)} uses the Data Cube vocabulary, so there is nothing to check."
        )
    offenders, components = defaultdict(list), defaultdict(set)
    with step("Checking the constraints"):
        for number, ids, component in breaches(triples):
            if len(ids):
                offenders[number].append(ids)
                components[number].update([component] if component else [])
    violations = []
    for number in sorted(offenders):
        resources = triples.text(unique(np.concatenate(offenders[number])))
        examples, concerned = tuple(resources.bottom_k(_EXAMPLES).sort()), tuple(sorted(components[number]))
        violations.append(Violation(f"IC-{number}", CONSTRAINTS[number], len(resources), examples, concerned))
    count = len(unique(triples.edges(QB + "dataSet")[0]))
    return Validation(
        not violations, count, tuple(found.constraint for found in violations), tuple(violations)
    )
