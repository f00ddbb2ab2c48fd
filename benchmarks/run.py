"""Prints the tables of docs/speed.md: python benchmarks/run.py [GROUP ...]

Peers are used if they are installed: `pip install cmbroom lenspyx`, and NAMASTER_PYTHON for an
interpreter that has NaMaster. BILC_REFERENCE_DATA adds the rows on other people's files.
"""

import os
import sys
import tempfile
from importlib import import_module

GROUPS = (
    "blind",
    "cross_spectra",
    "delensing",
    "blind_commands",
    "spectra_commands",
    "large_inputs",
)


def duration(seconds: float) -> str:
    scale, unit = next(pair for pair in ((1, "s"), (1e-3, "ms"), (0, "us")) if seconds >= pair[0])
    return f"{float(f'{seconds / (scale or 1e-6):.2g}'):g} {unit}"


def main() -> None:
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    for group in sys.argv[1:] or GROUPS:
        print(f"\n{group}\n\n| Work | bilc | Beside | Its time | Ratio |\n|---|---|---|---|---|")
        with tempfile.TemporaryDirectory() as os.environ["BILC_CACHE"]:
            for row in import_module(group).rows():
                own = duration(row.seconds) + (
                    f", {row.peak_gb:.1f} GB" if (row.peak_gb or 0) > 0.05 else ""
                )
                other = row.peer_seconds
                beside = [row.peer, duration(other), f"{other / row.seconds:.3g}"] if other else []
                print("| " + " | ".join([row.work, own, *(beside or [""] * 3)]) + " |", flush=True)


if __name__ == "__main__":
    main()
