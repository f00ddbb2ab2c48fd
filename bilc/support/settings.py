"""Typed settings, checked where they come in."""

import difflib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from bilc.support.errors import InputError

_folders: ContextVar[tuple[Path, ...]] = ContextVar("folders", default=(Path(),))


@contextmanager
def paths_relative_to(*folders: Path) -> Iterator[None]:
    """Within the block, `locate` and `InputPath` look for files in these folders."""
    token = _folders.set(folders)
    try:
        yield
    finally:
        _folders.reset(token)


def locate(path: str | Path) -> Path:
    """The one existing file that a user's path can mean."""
    candidates = [folder / Path(os.path.expandvars(path)).expanduser() for folder in _folders.get()]
    found = {file.resolve(): file.absolute() for file in candidates if file.is_file()}
    if not found:
        raise InputError(f"{candidates[0]}: no such file")
    if len(found) > 1:
        raise InputError(f"{path} could be {' or '.join(map(str, found))}; give the full path")
    return found.popitem()[1]


InputPath = Annotated[Path, AfterValidator(locate)]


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
