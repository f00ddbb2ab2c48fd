"""The other route's commands on an empty cache, in elapsed seconds on all cores."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from inputs import write_manual_template
from sizes import CHAIN_SAMPLER, sized, vary, write_run_files
from timing import Row, command_row


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        write_run_files(Path(name))
        yield from _rows(Path(name))


def _rows(folder: Path) -> Iterator[Row]:
    row = partial(command_row, folder=folder)
    yield row("bilc forecast litebird --fsky 0.6")
    yield row("bilc spectra yaml/so_r.yaml")
    count = sized(500, 80)
    simulated = {"spectra": {"covariance": "simulations", "simulations": count}}
    vary(folder, "so_r", "sims", likelihood={"cobaya_plugins.CrossSpectra": simulated})
    yield row("bilc spectra sims.yaml", note=f"the same with {count} covariance simulations")
    for launcher, name in (("", "so_r"), ("mpirun -n 2 ", "so_delensed"), ("", "joint")):
        quick = row(f"{launcher}cobaya-run yaml/{name}.yaml")
        if name == "so_r":
            vary(folder, name, "chain", sampler=CHAIN_SAMPLER)
            quick = quick.beside("`mcmc`", row("cobaya-run chain.yaml"))
        yield quick
    yield row("cobaya-run yaml/litebird_spectra.yaml")
    yield row("bilc plot chains/joint", cached=True)
    yield row(f"bilc campaign yaml/so_r.yaml -n {sized(10, 2)}")
    nside = sized(512, 256)
    write_manual_template(folder, nside)
    yield row("bilc template template.yaml", note=f"three bands and two tracers, Nside {nside}")
