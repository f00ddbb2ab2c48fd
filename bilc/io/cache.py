"""The cache on disk."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from bilc.io.store import load_arrays, package_versions, save_arrays
from bilc.support.errors import InputError
from bilc.support.fingerprint import fingerprint
from bilc.support.types import Array

LARGEST_CACHE_BYTES = 10 * 2**30
_ENTRIES = "*-" + "[0-9a-f]" * 32 + ".npz"


def cache_folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("BILC_CACHE") or home / "bilc")


@cache
def _code_fingerprint() -> str:
    """Cached results depend on the code and libraries that made them, besides their inputs."""
    package = Path(__file__).parents[1]
    own = sorted(path for suffix in ("py", "npz") for path in package.glob(f"*/**/*.{suffix}"))
    return os.environ.get("BILC_CACHE_TAG") or fingerprint(own, package_versions())


def cached(kind: str, key: Any, compute: Callable[[], dict[str, Array]]) -> dict[str, Array]:
    """Return the stored result for `key`, or compute it. A damaged entry is recomputed."""
    path = cache_folder() / f"{kind}-{fingerprint(key, _code_fingerprint())}.npz"
    with _taking_turns(path):
        with suppress(InputError):
            arrays = load_arrays(path, kind)[0]
            with suppress(OSError):
                os.utime(path)
            return arrays
        arrays = compute()
        with suppress(OSError):  # a read-only home on a compute node must not stop the run
            save_arrays(path, kind, arrays, {})
            _prune(path.parent)
        return arrays


@contextmanager
def _taking_turns(path: Path) -> Iterator[None]:
    """One process computes an entry while the others sleep, where MPI's own waits would spin.

    Where the folder allows no lock, each computes it.
    """
    lock = path.with_suffix(".lock")
    with ExitStack() as stack:
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            fcntl.lockf(stack.enter_context(lock.open("w")), fcntl.LOCK_EX)
        yield
        with suppress(OSError):
            lock.unlink()


def _prune(folder: Path) -> None:
    """Remove the entries that were used longest ago, but never the newest."""
    entries = {path: path.stat() for path in folder.glob(_ENTRIES)}
    size = sum(status.st_size for status in entries.values())
    for path in sorted(entries, key=lambda path: entries[path].st_mtime_ns)[:-1]:
        if size > LARGEST_CACHE_BYTES:
            path.unlink(missing_ok=True)
            size -= entries[path].st_size
