"""Frozen, validated settings, built alike from flags, Python keywords and TOML."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from kgml.base.errors import UsageError, unknown


def _text(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def several(value: object) -> list[object]:
    """One item stands for a list of one, and a path for its text."""
    return [_text(item) for item in (value if isinstance(value, list | tuple) else [value])]


def _pairs(value: object) -> object:
    if isinstance(value, Mapping):
        return value
    pairs: dict[str, str] = {}
    for item in several(value):
        key, equals, given = (part.strip() for part in str(item).partition("="))
        if not equals:
            raise ValueError(f'"{item}" should have the form NAME=VALUE')
        if pairs.setdefault(key, given) != given:
            raise ValueError(f"{key} is given twice, as {pairs[key]} and as {given}")
    return pairs


Text = Annotated[str, BeforeValidator(_text)]
Texts = Annotated[tuple[str, ...], BeforeValidator(several)]
Pairs = Annotated[dict[str, str], BeforeValidator(_pairs)]
Assignments = Annotated[dict[str, Any], BeforeValidator(_pairs)]


class Settings(BaseModel):
    """Unknown keys are refused, and errors name the key."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, defer_build=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any], owner: str = "") -> Self:
        """Validate `values`, where None means "not given". `owner` goes before each key in an error."""
        prefix = f"{owner}." if owner else ""
        try:
            return cls.model_validate({key: value for key, value in values.items() if value is not None})
        except ValidationError as invalid:
            error = invalid.errors()[0]
            key = prefix + ".".join(map(str, error["loc"]))
            if error["type"] == "extra_forbidden":
                known = cls.model_fields if len(error["loc"]) == 1 else ()
                if known:
                    raise unknown("setting", key, (prefix + name for name in known)) from None
                raise UsageError(f'There is no setting "{key}".') from None
            reason = error["msg"].removeprefix("Value error, ")
            given = "" if error["type"] in ("missing", "value_error") else f", not {error['input']!r}"
            raise UsageError(f"{key}: {reason}{given}." if key else f"{reason}.") from None
