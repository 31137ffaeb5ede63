"""How to read the sources."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from kgml.base.settings import Pairs, Settings, Text, Texts, several


class Reading(Settings):
    """Each field is the flag of the same name.

    In Python, `cube`, `source` and `boundaries` also take objects: a DataFrame, an rdflib Graph, a
    pyoxigraph Store or a configured SPARQLWrapper.
    """

    cube: Annotated[Any, BeforeValidator(lambda value: several([value])[0])] = None
    source: Annotated[tuple[Any, ...], BeforeValidator(several)] = ()
    boundaries: Annotated[tuple[Any, ...], BeforeValidator(several)] = ()
    aliases: Text | None = None
    locations: Texts = ()
    near: Texts = ()
    area: str | None = None
    time: str | None = None
    crs: str | None = None
    column: Pairs = Field(default_factory=dict)
    encoding: str | None = None
    language: str = "en"
    refresh: bool = False
    offline: bool = False
