"""The files that users name, and their choices within those files."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, NonNegativeInt, StrictInt, model_validator

from bilc.support.errors import InputError
from bilc.support.settings import Settings

_folders: ContextVar[tuple[Path, ...]] = ContextVar("folders", default=(Path(),))
_inputs: ContextVar[set[Path] | None] = ContextVar("inputs", default=None)


@contextmanager
def paths_relative_to(*folders: Path) -> Iterator[None]:
    """Within the block, `locate` looks for files in these folders."""
    token = _folders.set(folders)
    try:
        yield
    finally:
        _folders.reset(token)


@contextmanager
def recording_inputs() -> Iterator[None]:
    """Within the block, `is_input` knows every file that has been named."""
    token = _inputs.set(set())
    try:
        yield
    finally:
        _inputs.reset(token)


def note_input(path: Path) -> Path:
    if (inputs := _inputs.get()) is not None:
        inputs.add(path.absolute())
    return path


def is_input(path: Path) -> bool:
    """Also under another name, or through a link."""
    return any(one.exists() and path.samefile(one) for one in _inputs.get() or ())


def locate(path: Any) -> Path:
    """The one existing file that a user's path can mean."""
    if isinstance(path, Mapping) and set(path) == {"file"}:
        path = path["file"]
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected the name of a file, which is read whole, not {path!r}")
    name = os.path.expandvars(os.path.expanduser(path))  # noqa: PTH111  (Path's may raise)
    candidates = [folder / name for folder in _folders.get()]
    found = {file.resolve(): file.absolute() for file in candidates if os.path.isfile(file)}  # noqa: PTH113
    if not found:
        raise InputError(f"{candidates[0]}: no such file")
    if len(found) > 1:
        raise InputError(f"{path} could be {' or '.join(map(str, found))}; give the full path")
    return note_input(found.popitem()[1])


InputPath = Annotated[Path, BeforeValidator(locate)]
Pick = StrictInt | str


class InputFile(Settings):
    """A path, or a path with choices of what to read. docs/files.md defines the keys."""

    file: InputPath
    column: Pick | tuple[Pick, Pick] | None = None
    hdu: Pick | None = None
    index: tuple[NonNegativeInt, ...] | NonNegativeInt | None = None
    rows: dict[str, Any] | None = None

    @model_validator(mode="before")
    @classmethod
    def _bare_path(cls, data: Any) -> Any:
        return data if isinstance(data, Mapping | InputFile) else {"file": locate(data)}

    def __str__(self) -> str:
        return str(self.file)

    def allow(self, *choices: str) -> None:
        """A choice that the reader would not act on must not pass in silence."""
        for name, value in self:
            if value is not None and name not in ("file", *choices):
                raise InputError(f"`{name}` does not apply to this file")


Source = InputFile | Path


def as_file(source: Source) -> InputFile:
    if isinstance(source, InputFile):
        return source
    return InputFile.model_construct(file=Path(source))


def picked(choice: Any, names: list[str], key: str) -> int:
    """The place among `names` of a name, or of a number from 0."""
    matches = [i for i, name in enumerate(names) if name == choice] or [
        i for i, name in enumerate(names) if name.lower() == str(choice).lower()
    ]
    if type(choice) is int and 0 <= choice < len(names):
        return choice
    if choice is not None and len(matches) == 1:
        return matches[0]
    raise InputError(f"there is no {key} {choice!r}; {offer(key, dict(enumerate(names)))}")


def offer(key: str, names: Mapping[int, str]) -> str:
    """The words that ask for a choice."""
    listed = ", ".join(f"{name} ({i})" if name else str(i) for i, name in names.items())
    return f"choose with {{file: ..., {key}: ...}} among {listed}"
