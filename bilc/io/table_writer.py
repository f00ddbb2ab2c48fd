"""Text tables out."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bilc.io.store import atomic_path
from bilc.support.types import Array


def write_columns(path: Path, columns: Mapping[str, Array]) -> None:
    """Write numbers that `read_table` reads back exactly."""
    with atomic_path(path) as temporary:
        np.savetxt(temporary, np.transpose(list(columns.values())), header=" ".join(columns))


def write_csv(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Write a summary table."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    with atomic_path(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, names, lineterminator="\n")
        writer.writeheader()
        writer.writerows({name: _csv_cell(value) for name, value in row.items()} for row in rows)


def _csv_cell(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@")):
        return "'" + value  # a spreadsheet would run it as a formula
    return f"{value:.4g}" if isinstance(value, float) else value
