"""Queries from .rq files, with typed terms bound into them. No caller builds SPARQL from text.

In a file, `$name` is a parameter and `?name` a variable. A parameter takes a `Term`, a number, a `Pattern`
that this module made, or a list of those. `GRAPH ?_ { one triple }` means "wherever the server keeps it".
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import count
from string import Template

from kgml.base.errors import DataError
from kgml.kg.vocabulary import PREFIXES
from kgml.queries.results import BLANK, IRI, STRING

_IRI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:[^\x00-\x20<>\"{}|\\^`]*")
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"})


@dataclass(frozen=True, order=True)
class Term:
    """An IRI or a literal. `kind` is as in a result."""

    value: str
    kind: str = IRI

    @property
    def nameable(self) -> bool:
        """Whether a query can name it: not so a blank node, or an IRI that a lax server let in."""
        return self.kind != BLANK and (self.kind != IRI or _IRI.fullmatch(self.value) is not None)

    def __str__(self) -> str:
        if not self.nameable:
            raise DataError(f'"{self.value}" is not an IRI, so a query cannot name it.')
        if self.kind == IRI:
            return f"<{self.value}>"
        # Some servers expand \u before they parse, even after an escaped backslash.
        text = re.sub(r"(?<=\\\\)[uU]", lambda u: f"\\u{ord(u[0]):04X}", self.value.translate(_ESCAPES))
        if re.fullmatch(r"@[A-Za-z]+(-[A-Za-z0-9]+)*", self.kind):
            return f'"{text}"{self.kind}'
        return f'"{text}"' if self.kind == STRING else f'"{text}"^^{Term(self.kind)}'


@dataclass(frozen=True)
class Variable:
    name: str

    def __str__(self) -> str:
        if not re.fullmatch(r"\w+", self.name):
            raise ValueError(f"{self.name!r} is not the name of a variable")
        return f"?{self.name}"


@dataclass(frozen=True)
class Pattern:
    """SPARQL in which every term was bound."""

    text: str = ""

    def __str__(self) -> str:
        return self.text


Bound = Term | Variable | Pattern | int | Iterable["Bound"]


def _written(bound: Bound) -> str:
    if isinstance(bound, str):
        raise TypeError("text must be bound as a Term")
    return (
        str(bound) if isinstance(bound, Term | Variable | Pattern | int) else " ".join(map(_written, bound))
    )


def commas(terms: Iterable[Term]) -> Pattern:
    return Pattern(", ".join(map(_written, terms)))


@cache
def _expanded(template: str) -> Template:
    text = re.sub(r"(?m)^\s*#.*\n", "", template).strip()
    return Template(re.sub(r"(?<![\w?$<])([a-z][\w-]*):(\w+)", lambda m: f"<{PREFIXES[m[1]]}{m[2]}>", text))


def pattern(template: str, **parameters: Bound) -> Pattern:
    """Bind parameters into a template, which must be a constant of the program.

    Its prefixed names are expanded, so that it can go inside any other.
    """
    return Pattern(_expanded(template).substitute({name: _written(b) for name, b in parameters.items()}))


def bind(name: str, /, **parameters: Bound) -> Pattern:
    """The query of the file `name`.rq."""
    return pattern(files(__package__).joinpath(f"{name}.rq").read_text("utf-8"), **parameters)


def placed(query: Pattern, *, default: bool, named: bool) -> Pattern:
    """The query with each `GRAPH ?_` looking in the default graph, in any named graph, or in both."""
    numbers = count()

    def place(found: re.Match[str]) -> str:
        if found[1] is None:
            return found[0]
        in_named = f"GRAPH ?graph{next(numbers)} {{{found[1]}}}"
        if default and named:
            return f"{{ {{{found[1]}}} UNION {{ {in_named} }} }}"
        return in_named if named else f"{found[1]}."

    # Literals are matched only to be passed over.
    return Pattern(re.sub(r'"(?:\\.|[^"\\])*"|GRAPH \?_ \{([^{}]*)\}', place, query.text))
