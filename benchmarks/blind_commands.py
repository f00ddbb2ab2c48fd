"""The blind route's commands on an empty cache, in elapsed seconds on all cores."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from sizes import sized, vary, write_run_files
from timing import Row, command_row

from bilc.io.yaml_file import read_yaml, write_yaml

TRIVIAL = "lambda r, A_lens: -((r - 0.01) / 0.002)**2 / 2 - ((A_lens - 1) / 0.2)**2 / 2"


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        write_run_files(Path(name))
        yield from _rows(Path(name))


def _rows(folder: Path) -> Iterator[Row]:
    row = partial(command_row, folder=folder)
    yield row("bilc --help")
    run = read_yaml(folder / "yaml/bilc_r.yaml")
    trivial = {"likelihood": {"trivial": TRIVIAL}, "theory": None, "output": "chains/trivial"}
    write_yaml(folder / "trivial.yaml", run | trivial)
    floor = row("cobaya-run trivial.yaml")
    yield row("cobaya-run yaml/bilc_r.yaml").beside("a trivial likelihood", floor)
    yield row("bilc plot chains/bilc_r", cached=True)
    yield row("mpirun -n 2 cobaya-run yaml/bilc_pico21.yaml")
    steps = sized(100, 1)
    vary(folder, "bilc_cosmo", "cosmo", sampler={"mcmc": {"max_samples": steps, "seed": 0}})
    yield row("cobaya-run cosmo.yaml", note=f"{steps} samples of `bilc_cosmo.yaml`")
    yield row(f"bilc simulate yaml/bilc_pico21.yaml --nside {sized(256, 16)}")
    yield row("bilc clean output/maps/observation.yaml")
    campaign = f"bilc campaign yaml/bilc_r.yaml -n {sized(60, 2)}"
    yield row(campaign).beside("one worker", row(f"{campaign} -j 1 -o serial"))
    vary(folder, "bilc_r", "paper", theory={"cobaya_plugins.BayesianILC": {"method": "paper"}})
    campaign = f"mpirun -n 2 bilc campaign paper.yaml -n {sized(400, 2)}"
    yield row(campaign, note="`bilc_r.yaml` with `method: paper`")
