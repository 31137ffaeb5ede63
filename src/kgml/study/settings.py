"""A study: everything that decides a run's numbers, built alike from flags, Python or TOML."""

from collections.abc import Mapping
from functools import partial
from os.path import exists
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field

from kgml.analysis.problem import TaskName, Transform
from kgml.analysis.splits import SplitName
from kgml.base.errors import UsageError, listed
from kgml.base.settings import Assignments, Settings, several
from kgml.base.workers import Workers
from kgml.kg.projection import Selection
from kgml.loaders.reading import Reading
from kgml.models.base import Model
from kgml.models.registry import MODELS, configured

DEFAULT_MODELS = ("mean", "ols", "xgboost", "graphsage", "ensemble")

# The settings that may hold paths.
PATH_KEYS = ("cube", "source", "boundaries", "aliases", "locations", "near", "features")

Part = TypeVar("Part", bound=Settings)


def _names(value: object) -> list[str]:
    return list(dict.fromkeys(name.strip() for item in several(value) for name in str(item).split(",")))


Names = Annotated[tuple[str, ...], BeforeValidator(_names)]


class Training(Settings):
    """Each field is the flag of the same name."""

    task: TaskName | None = None
    transform: Transform | None = None
    model: Names = ()
    set: Assignments = Field(default_factory=dict)
    tune: bool = False
    split: Annotated[tuple[SplitName, ...], BeforeValidator(_names)] = ()
    group: str | None = None
    folds: int = Field(default=5, ge=2, le=100)
    buffer: float | None = Field(default=None, ge=0)
    test_share: float = Field(default=0.2, gt=0, le=0.5)
    seeds: int = Field(default=1, ge=1, le=100)
    regimes: Names = ()
    regime_count: int = Field(default=2, ge=2, le=20)
    by: str | None = None

    @property
    def grouping(self) -> str | None:
        """The column whose every value gets a run of its own."""
        return "regime" if self.regimes else self.by

    def models(self) -> dict[str, Model]:
        """The models to fit, with their settings."""
        names = list(MODELS) if self.model == ("all",) else self.model or DEFAULT_MODELS
        settings = settings_by_owner(self.set, names)
        return {name: configured(name, settings[name]) for name in names}


def settings_by_owner(assignments: Mapping[str, Any], owners: Any) -> dict[str, dict[str, Any]]:
    """Sort "owner.key=value" pairs, or TOML's nested tables of them, by model or explainer."""
    settings: dict[str, dict[str, Any]] = {owner: {} for owner in owners}
    for key, value in assignments.items():
        owner, _, name = key.partition(".")
        if owner not in settings or not (name or isinstance(value, Mapping)):
            raise UsageError(f"--set {key}: start with one of {listed(settings, 20)}, as in NAME.KEY=VALUE.")
        settings[owner] |= {name: value} if name else value
    return settings


class Study(Workers, Training, Selection, Reading):
    """All the flags of `kgml train`, as one value."""

    def part(self, kind: type[Part]) -> Part:
        """The given settings that belong to `Reading` or `Selection`."""
        return kind.parse(
            {key: getattr(self, key) for key in self.model_fields_set if key in kind.model_fields}
        )

    def stored(self) -> dict[str, Any]:
        """The given settings as JSON values: with whole paths, no credentials, and nothing about the machine."""
        passing = {"refresh", "offline", *Workers.model_fields}
        stored = {}
        for key in type(self).model_fields:
            if key in self.model_fields_set - passing and getattr(self, key) is not None:
                value = getattr(self, key)
                # Beside a source, "sales" is a cube's name, even where a folder has that name too.
                named = key == "features" or (key == "cube" and bool(self.source))
                plain = partial(_portable, named=named) if key in PATH_KEYS else lambda item: item
                stored[key] = [plain(item) for item in value] if isinstance(value, tuple) else plain(value)
        return stored


def _portable(source: object, *, named: bool) -> str:
    if not isinstance(source, str):
        return f"<{type(source).__name__} given in Python>"
    if "://" in source:
        from kgml.queries.credentials import public

        return public(source)
    from kgml.loaders.sources import is_file

    path = Path(source).expanduser()
    return str(path.resolve()) if exists(path) and (is_file(source) or not named) else source  # noqa: PTH110
