"""Users' own code, named as `package:name`."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from bilc.support.errors import InputError


def imported(path: str, what: str) -> Callable[..., Any]:
    module, _, name = path.partition(":")
    try:
        found = getattr(import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"{what} {path!r} cannot be imported: {error}") from error
    if not callable(found):
        raise InputError(f"{what} {path!r} must be a function")
    return found
