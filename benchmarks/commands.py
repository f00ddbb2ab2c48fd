"""Whole commands on an empty cache, in elapsed seconds on all cores."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from inputs import write_template_inputs
from sizes import QUICK_SAMPLER, sized, write_run_files
from timing import Row, command_row

from bilc.io.yaml_file import read_yaml, write_yaml
from bilc.workflow.run_file import overridden

TRIVIAL = "lambda r, A_lens: -((r - 0.01) / 0.002)**2 / 2 - ((A_lens - 1) / 0.2)**2 / 2"


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        write_run_files(Path(name))
        yield from _blind(Path(name))
        yield from _cross_spectra(Path(name))


def _vary(folder: Path, source: str, target: str, **blocks: Any) -> None:
    """Write `target`.yaml, which is a shipped run file with changes. A sampler is replaced."""
    run = overridden(read_yaml(folder / f"yaml/{source}.yaml"), blocks)
    run |= {"sampler": blocks.get("sampler", run["sampler"]), "output": f"chains/{target}"}
    write_yaml(folder / f"{target}.yaml", run)


def _blind(folder: Path) -> Iterator[Row]:
    row = partial(command_row, folder=folder)
    yield row("bilc --help")
    run = read_yaml(folder / "yaml/bilc_r.yaml")
    trivial = {"likelihood": {"trivial": TRIVIAL}, "theory": None, "output": "chains/trivial"}
    write_yaml(folder / "trivial.yaml", run | trivial)
    floor = row("cobaya-run trivial.yaml")
    yield row("cobaya-run yaml/bilc_r.yaml").beside("a trivial likelihood", floor)
    yield row("bilc plot chains/bilc_r", cached=True)
    yield row("mpirun -n 2 cobaya-run yaml/bilc_pico21.yaml")
    steps = sized(30, 1)
    _vary(folder, "bilc_cosmo", "cosmo", sampler={"mcmc": {"max_samples": steps, "seed": 0}})
    yield row("cobaya-run cosmo.yaml", note=f"{steps} samples of `bilc_cosmo.yaml`")
    yield row(f"bilc simulate yaml/bilc_pico21.yaml --nside {sized(256, 16)}")
    yield row("bilc clean output/maps/observation.yaml")
    campaign = f"bilc campaign yaml/bilc_r.yaml -n {sized(60, 2)}"
    yield row(campaign).beside("one worker", row(f"{campaign} -j 1 -o serial"))
    _vary(folder, "bilc_r", "paper", theory={"cobaya_plugins.BayesianILC": {"method": "paper"}})
    campaign = f"mpirun -n 2 bilc campaign paper.yaml -n {sized(400, 2)}"
    yield row(campaign, note="`bilc_r.yaml` with `method: paper`")


def _cross_spectra(folder: Path) -> Iterator[Row]:
    row = partial(command_row, folder=folder)
    yield row("bilc forecast litebird --fsky 0.6")
    yield row("bilc spectra yaml/so_r.yaml")
    count = sized(500, 80)
    simulated = {"spectra": {"covariance": "simulations", "simulations": count}}
    _vary(folder, "so_r", "sims", likelihood={"cobaya_plugins.CrossSpectra": simulated})
    yield row("bilc spectra sims.yaml", note=f"the same with {count} covariance simulations")
    for launcher, name in (("", "so_r"), ("mpirun -n 2 ", "so_delensed"), ("", "joint")):
        chain = row(f"{launcher}cobaya-run yaml/{name}.yaml")
        yield chain
        _vary(folder, name, "quick", sampler=QUICK_SAMPLER)
        quick = row(f"{launcher}cobaya-run quick.yaml -f", note="the same by `ImportanceSampler`")
        yield quick.beside("`mcmc`", chain)
    yield row("bilc plot chains/joint", cached=True)
    yield row(f"bilc campaign yaml/so_r.yaml -n {sized(10, 2)}")
    nside = sized(512, 256)
    write_template_inputs(folder, nside)
    yield row("bilc template template.yaml", note=f"three bands and two tracers, Nside {nside}")
