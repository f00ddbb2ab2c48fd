"""The errors that users are meant to read."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A file, option or array cannot be used. The message names it and the cause."""


class UntrustworthyError(InputError):
    """The data contradict the model, so any r from them would mislead."""


@contextmanager
def reading(path: object) -> Iterator[None]:
    """Report any failure to read or understand `path` as one error that names it."""
    try:
        yield
    except (OSError, ValueError, EOFError, OverflowError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise InputError(cause if str(path) in cause else f"{path}: {cause}") from error


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Begin the message of any `InputError` with `source`, unless that is None."""
    try:
        yield
    except InputError as error:
        if source is None or str(source) in str(error):
            raise
        raise type(error)(f"{source}: {error}") from None
