"""The one rule by which commands write: all outputs or none, and never over the user's files."""

import json
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from bilc.io.store import atomic_path
from bilc.support.errors import InputError
from bilc.support.fingerprint import fingerprint
from bilc.support.paths import is_input
from bilc.support.progress import progress

RECORD = ".bilc-outputs.json"
_LARGEST_HASHED = 2**26  # bytes

Files = dict[str, Callable[[Path], None]]  # each file's name, and what writes it to a given path


def write_files(folder: Path, files: Files, *, force: bool, keep_own: bool = False) -> None:
    """As `staged`."""
    with staged(folder, files, force=force, keep_own=keep_own) as new:
        for name in progress(files, "writing"):
            files[name](new / name)


@contextmanager
def staged(
    folder: Path, names: Iterable[str], *, force: bool, keep_own: bool = False
) -> Iterator[Path]:
    """Yield an empty folder, whose files move to `folder` if the block succeeds.

    Parameters
    ----------
    names
        Every file that the block may write, relative to `folder`. Those that it leaves out are
        removed if they are bilc's own, so that two results never mix.
    force
        Also replace files that bilc did not write, or that have been changed since.
    keep_own
        Without `force`, do not replace bilc's own files either.
    """
    names = list(names)
    require_writable(folder, names, force=force, keep_own=keep_own)
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=".bilc-", dir=folder) as scratch:
            new, old = Path(scratch, "new"), Path(scratch, "old")
            new.mkdir()
            yield new
            # The work may have taken hours, and has named all its inputs by now.
            require_writable(folder, names, force=force, keep_own=keep_own)
            _swap(folder, names, new, old)
    finally:
        with suppress(OSError):
            for path in created:
                path.rmdir()


def require_writable(
    folder: Path, names: Iterable[str], *, force: bool, keep_own: bool = False
) -> None:
    """Raise `InputError` if `staged` may not write these files."""
    record = _record(folder)
    for name in names:
        if not (path := folder / name).exists():
            continue
        if is_input(path):
            raise InputError(f"{path} is an input of this command; choose another output")
        if not path.is_file():
            raise InputError(f"{path} is a folder; choose another output")
        is_own = record.get(name) == _stamp(path)
        if not force and (keep_own or not is_own):
            whose = "" if is_own else ", and is not as bilc wrote it"
            raise InputError(
                f"{path} exists{whose}; choose another output, or pass --force to replace it"
            )


def _swap(folder: Path, names: list[str], new: Path, old: Path) -> None:
    record = _record(folder)
    written = {path.relative_to(new).as_posix() for path in new.rglob("*") if path.is_file()}
    assert written <= set(names), f"undeclared outputs: {written - set(names)}"
    with ExitStack() as undo:

        def move(source: Path, target: Path) -> None:
            target.parent.mkdir(parents=True, exist_ok=True)
            source.replace(target)
            undo.callback(target.replace, source)

        for name in names:
            path = folder / name
            if path.exists() and (name in written or record.get(name) == _stamp(path)):
                move(path, old / name)
        for name in filter(written.__contains__, names):
            move(new / name, folder / name)
            record[name] = _stamp(folder / name)
        with atomic_path(folder / RECORD) as temporary:
            temporary.write_text(json.dumps(record, indent=0))
        undo.pop_all()


def _record(folder: Path) -> dict[str, str]:
    """What bilc has written to `folder`. Without it, every file there is the user's."""
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((folder / RECORD).read_bytes()))
    return {}


def _stamp(path: Path) -> str:
    status = path.stat()
    if status.st_size > _LARGEST_HASHED:
        return f"{status.st_size} bytes at {status.st_mtime_ns}"
    return fingerprint(path)
