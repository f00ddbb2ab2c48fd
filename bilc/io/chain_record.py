"""A hidden record beside each chain: its settings files, and where its run looked for files.

cobaya's --force deletes the settings before any plugin can check the new run.
"""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from bilc.io.store import FORMAT_VERSION, atomic_path

_ENDINGS = (".input.yaml", ".updated.yaml")


def chain_prefix(settings_file: Path) -> Path:
    return settings_file.with_suffix("").with_suffix("")


def _path(prefix: Path) -> Path:
    return prefix.with_name(f".{prefix.name}.bilc.json")


def read_record(prefix: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(_path(prefix).read_bytes()))
    return {}


def write_record(prefix: Path, record: dict[str, Any]) -> None:
    with atomic_path(_path(prefix)) as temporary:
        temporary.write_text(json.dumps(record))


def record_chain(prefix: Path, folders: Iterable[Path]) -> None:
    """The folders are kept relative to the chain, so that a project can move."""
    files = {end: Path(f"{prefix}{end}") for end in _ENDINGS}
    record = {
        "format_version": FORMAT_VERSION,
        "settings": {end: path.read_text("utf-8") for end, path in files.items() if path.exists()},
        "folders": [os.path.relpath(one.resolve(), prefix.parent.resolve()) for one in folders],
    }
    write_record(prefix, record)


def run_folders(prefix: Path) -> tuple[Path, ...]:
    """Where the chain's run looked for its files. Empty if that is not known."""
    return tuple(prefix.parent / folder for folder in read_record(prefix).get("folders", ()))


def restore_settings(prefix: Path, replacing: bool = False) -> None:
    for end, text in read_record(prefix).get("settings", {}).items():
        path = Path(f"{prefix}{end}")
        if end in _ENDINGS and (replacing or not path.exists()):
            path.write_text(text, "utf-8")
