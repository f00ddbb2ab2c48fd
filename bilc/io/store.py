"""Self-describing array files, atomic writes, and the content-keyed cache."""

import dataclasses
import hashlib
import json
import os
import uuid
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from bilc.core.errors import InputError
from bilc.core.settings import Settings
from bilc.core.types import Array

FORMAT_VERSION = 1
_digests: dict[tuple[int, ...], bytes] = {}


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.{path.name}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@cache
def package_versions() -> dict[str, str]:
    return {name: version(name) for name in ("bilc", "numpy", "scipy", "ducc0", "camb", "pysm3")}


def save_arrays(
    path: Path, kind: str, arrays: Mapping[str, Array], settings: Mapping[str, Any]
) -> None:
    """Write an .npz file whose JSON `header` says what it is and how it was made."""
    header = {
        "kind": kind,
        "format_version": FORMAT_VERSION,
        "settings": settings,
        "versions": package_versions(),
    }
    with atomic_path(path) as temporary, temporary.open("wb") as stream:
        np.savez(stream, allow_pickle=False, header=json.dumps(header, default=str), **arrays)


def load_arrays(path: Path, kind: str) -> tuple[dict[str, Array], dict[str, Any]]:
    """Read the arrays and the settings that `save_arrays` wrote."""
    try:
        with path.open("rb") as stream:
            arrays = dict(np.lib.npyio.NpzFile(stream))
        header = json.loads(str(arrays.pop("header")))
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: cannot be read as bilc {kind}: {error}") from error
    if header["kind"] != kind:
        raise InputError(f"{path}: holds {header['kind']}, not {kind}")
    if header["format_version"] > FORMAT_VERSION:
        raise InputError(f"{path}: format {header['format_version']} needs a newer bilc")
    return arrays, header["settings"]


def fingerprint(*parts: Any) -> str:
    """A hash of nested values, arrays, dataclasses and settings. A Path counts by its bytes."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, Path):
            with reading(part):
                digest.update(_file_digest(part))
        elif isinstance(part, np.ndarray):
            digest.update(f"{part.dtype}{part.shape}".encode())
            digest.update(np.ascontiguousarray(part).data)
        elif isinstance(part, Settings):
            digest.update(fingerprint(dict(part)).encode())
        elif dataclasses.is_dataclass(part):
            values = [getattr(part, field.name) for field in dataclasses.fields(part)]
            digest.update(fingerprint(*values).encode())
        elif isinstance(part, Mapping):
            digest.update(fingerprint(*sorted(part.items(), key=lambda item: item[0])).encode())
        elif isinstance(part, list | tuple):
            digest.update(fingerprint(*part).encode())
        else:
            digest.update(json.dumps(part).encode() + b";")
    return digest.hexdigest()[:32]


def _file_digest(path: Path) -> bytes:
    """cobaya asks several times a run, so a large file is hashed again only if it was touched."""
    status = path.stat()
    key = (status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns)
    if key not in _digests or status.st_size < 2**24:
        with path.open("rb") as stream:
            _digests[key] = hashlib.file_digest(stream, "sha256").digest()
    return _digests[key]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report any failure to read or understand `path` as one error that names it."""
    try:
        yield
    except (OSError, ValueError, EOFError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise InputError(cause if str(path) in cause else f"{path}: {cause}") from error


def cache_folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("BILC_CACHE") or home / "bilc")


@cache
def _code_fingerprint() -> str:
    """Cached results depend on the code that made them, as well as on their inputs."""
    package = Path(__file__).parents[1]
    return os.environ.get("BILC_CACHE_TAG") or fingerprint(*sorted(package.glob("*/**/*.py")))


def cached(kind: str, key: Any, compute: Callable[[], dict[str, Array]]) -> dict[str, Array]:
    """Return the stored result for `key`, or compute it. A damaged entry is recomputed."""
    path = cache_folder() / f"{kind}-{fingerprint(key, _code_fingerprint())}.npz"
    with suppress(InputError):
        return load_arrays(path, kind)[0]
    arrays = compute()
    with suppress(OSError):  # a read-only home on a compute node must not stop the run
        save_arrays(path, kind, arrays, {})
    return arrays
