"""Prints the tables of docs/speed.md: python benchmarks/run.py [GROUP ...]

Peers are used if they are installed: `pip install cmbroom lenspyx`, and NAMASTER_PYTHON for an
interpreter that has NaMaster, and BBPOWER for a checkout of it.
 BILC_REFERENCE_DATA adds the rows on other people's files.
"""

import os
import sys
import tempfile
from contextlib import redirect_stdout
from functools import partial
from importlib import import_module

from timing import Row

GROUPS = (
    "blind",
    "cross_spectra",
    "parametric",
    "delensing",
    "blind_commands",
    "spectra_commands",
    "large_inputs",
)


def duration(seconds: float) -> str:
    scale, unit = next(pair for pair in ((1, "s"), (1e-3, "ms"), (0, "us")) if seconds >= pair[0])
    return f"{float(f'{seconds / (scale or 1e-6):.2g}'):g} {unit}"


def cells(row: Row) -> list[str]:
    memory = f", {row.peak_gb:.1f} GB" if (row.peak_gb or 0) > 0.05 else ""
    other = row.peer_seconds
    beside = [row.peer, duration(other), f"{other / row.seconds:.3g}"] if other else [""] * 3
    return [row.work, duration(row.seconds) + memory, *beside]


def main() -> None:
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    write = partial(print, file=sys.stdout, flush=True)
    for group in sys.argv[1:] or GROUPS:
        write(f"\n{group}\n\n| Work | bilc | Beside | Its time | Ratio |\n|---|---|---|---|---|")
        # The peers print remarks of their own.
        with tempfile.TemporaryDirectory() as os.environ["BILC_CACHE"], redirect_stdout(sys.stderr):
            for row in import_module(group).rows():
                write("| " + " | ".join(cells(row)) + " |")


if __name__ == "__main__":
    main()
