"""Typed settings, checked where they come in."""

import difflib
from collections.abc import Iterator
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

from bilc.support.errors import InputError


class Settings(BaseModel):
    """An immutable group of options that refuses unknown keys."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True
    )


SettingsT = TypeVar("SettingsT", bound=Settings)


def parse(kind: type[SettingsT], data: Any, source: object) -> SettingsT:
    """Validate `data`, or raise one `InputError` that names `source` and the key."""
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        # A misspelt key also shows up as a missing one; the misspelling is the cause.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    path = [f"entry {key + 1}" if isinstance(key, int) else key for key in fault["loc"]]
    if fault["type"] == "extra_forbidden":
        key = path.pop()
        close = difflib.get_close_matches(key, sorted(set(_keys(kind)) - {key}), n=1)
        cause = f"unknown key {key!r}" + (f"; did you mean {close[0]!r}?" if close else "")
    elif fault["type"] == "missing":
        cause = f"the key {path.pop()!r} is missing"
    elif fault["type"] == "value_error":
        cause = str(fault["ctx"]["error"])
    else:
        cause = f"{fault['msg']}, not {fault['input']!r}"
    raise InputError(": ".join([str(source), *path, cause]))


def _keys(annotation: Any) -> Iterator[str]:
    if isinstance(annotation, type) and issubclass(annotation, Settings):
        for name, field in annotation.model_fields.items():
            yield name
            yield from _keys(field.annotation)
    for argument in get_args(annotation):
        yield from _keys(argument)
