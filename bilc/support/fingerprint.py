"""Hashes of content, which key the caches and tell when an input has changed."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bilc.support.errors import reading
from bilc.support.settings import Settings

_digests: dict[tuple[int, ...], bytes] = {}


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
            whole = isinstance(part, float) and part.is_integer()  # 1.0 is 1
            digest.update(json.dumps(int(part) if whole else part).encode() + b";")
    return digest.hexdigest()[:32]


def _file_digest(path: Path) -> bytes:
    """cobaya asks several times a run, so a large file is hashed again only if it was touched."""
    status = path.stat()
    key = (status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns)
    if key not in _digests or status.st_size < 2**24:
        with path.open("rb") as stream:
            _digests[key] = hashlib.file_digest(stream, "sha256").digest()
    return _digests[key]
