"""Self-describing array files, and atomic writes."""

import json
import uuid
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from bilc.support.errors import InputError
from bilc.support.types import Array

FORMAT_VERSION = 1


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
    path: Path,
    kind: str,
    arrays: Mapping[str, Array],
    settings: Mapping[str, Any],
    own_format: int | None = None,
) -> None:
    """Write an .npz file whose JSON `header` says what it is and how it was made.

    `own_format` is for a kind whose format has moved on from the others'.
    """
    header = {
        "kind": kind,
        "format_version": own_format or FORMAT_VERSION,
        "arrays": list(arrays),
        "settings": settings,
        "versions": package_versions(),
    }
    with atomic_path(path) as temporary, temporary.open("wb") as stream:
        np.savez(stream, allow_pickle=False, header=json.dumps(header, default=str), **arrays)


def load_arrays(
    path: Path, kind: str, own_format: int | None = None
) -> tuple[dict[str, Array], dict[str, Any]]:
    """Read the arrays and the settings that `save_arrays` wrote."""
    try:
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as file:
            # numpy never reaches an array's checksum if damage has shrunk its shape.
            if damaged := file.zip.testzip():  # type: ignore[union-attr]
                raise ValueError(f"{damaged} is damaged")
            header = json.loads(str(file["header"]))
            arrays = {name: file[name] for name in header["arrays"]}
    except (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: cannot be read as bilc {kind}: {error}") from error
    if header["kind"] != kind:
        raise InputError(f"{path}: holds {header['kind']}, not {kind}")
    if header["format_version"] > (own_format or FORMAT_VERSION):
        raise InputError(f"{path}: format {header['format_version']} needs a newer bilc")
    return arrays, header["settings"]
