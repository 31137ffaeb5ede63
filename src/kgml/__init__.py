"""Turn linked open statistics into geographic graphs, learn on them, and publish the results as RDF.

Each command of the command line is a function here with the same name, and each flag a keyword:

    run = kgml.train(cube="example:georgia", output="run")
    kgml.explain(run)
    kgml.publish(run, output="results.ttl")
"""

import sys
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

__version__ = "0.1.0"

_EXPORTS = {
    "cubes": "api.data",
    "inspect": "api.data",
    "pull": "api.data",
    "query": "api.querying",
    "validate": "api.validating",
    "ingest": "api.ingesting",
    "project": "api.projecting",
    "train": "api.learning",
    "predict": "api.learning",
    "models": "api.listing",
    "explain": "api.explaining",
    "diagnose": "api.analysing",
    "disparity": "api.analysing",
    "ablate": "api.ablating",
    "publish": "api.publishing",
    "serve": "api.publishing",
    "report": "api.reporting",
    "run": "api.studies",
    "Cube": "kg.cube",
    "Geography": "kg.geography",
    "GeoGraph": "kg.graph",
    "Run": "run",
    "KgmlError": "base.errors",
    "DataError": "base.errors",
    "UsageError": "base.errors",
}
__all__ = list(_EXPORTS)


def _export(name: str) -> Any:
    found = resolve_name(f"kgml.{_EXPORTS[name]}:{name}")
    if name.islower() and "ipykernel" in sys.modules:
        return resolve_name("kgml.commands.notebook:watched")(found)
    return found


class _Verb(ModuleType):
    """A module with the name of a verb (explain, models, publish, run), which can be called as that verb."""

    @property
    def __wrapped__(self) -> Any:
        return _export(self.__name__.removeprefix("kgml."))

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.__wrapped__(*arguments, **keywords)


class _Package(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name not in _EXPORTS:
            raise AttributeError(f"module 'kgml' has no attribute {name!r}")
        return _export(name)

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing kgml.explain binds the module here, over the verb.
        if name in _EXPORTS and isinstance(value, ModuleType):
            value.__class__ = _Verb
        super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return [*_EXPORTS, "__version__"]


sys.modules[__name__].__class__ = _Package
