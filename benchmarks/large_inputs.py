"""The largest inputs in real use, in elapsed seconds on all cores. It needs 20 GB of disk."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from inputs import write_manual_template, write_many_channels
from sizes import SMALL_SURVEY, sized, write_run_files
from timing import Row, command_row

from bilc.io.yaml_file import read_yaml, write_yaml

CHANNELS = sized(30, 6)


def rows() -> Iterator[Row]:
    for part in (_many_samples, _fine_maps, _fine_template, _fine_simulation):
        with tempfile.TemporaryDirectory() as name:
            yield from part(Path(name))


def _many_samples(folder: Path) -> Iterator[Row]:
    nside = sized(128, 32)
    write_many_channels(folder, CHANNELS, nside)
    for options in (
        f"--lmax {2 * nside}",
        f"--steps {sized(640, 8)}",
        f"--method paper --steps {sized(100_000, 60)}",
    ):
        line = f"bilc clean sky.yaml -f {options}"
        yield command_row(line, folder, f"{CHANNELS} channels, Nside {nside}")


def _fine_maps(folder: Path) -> Iterator[Row]:
    nside, row = sized(2048, 64), partial(command_row, folder=folder)
    write_many_channels(folder, CHANNELS, nside)
    write_run_files(folder)
    yield row("bilc clean sky.yaml", note=f"{CHANNELS} channels, Nside {nside}")
    yield row("bilc clean cut.yaml -f", note="the same with a mask, and hits for each channel")
    run = read_yaml(folder / "yaml/bilc_r.yaml")
    run["theory"]["cobaya_plugins.BayesianILC"] = {"observation": "sky.yaml"}
    write_yaml(folder / "blind.yaml", run)
    yield row("cobaya-run blind.yaml", note="`BayesianILC` on `sky.yaml`")
    options = {"observation": "cut.yaml", "spectra": sized({}, SMALL_SURVEY["spectra"])}
    run = {
        "theory": {"cobaya_plugins.BModeTemplates": None},
        "likelihood": {"cobaya_plugins.CrossSpectra": options},
        "params": {"r": {"prior": [-0.1, 0.1]}, "A_lens": {"prior": [0, 2]}},
        "sampler": {"cobaya_plugins.ImportanceSampler": {"effective_samples": 500, "seed": 0}},
        "output": "chains/spectra",
    }
    write_yaml(folder / "spectra.yaml", run)
    yield row("bilc spectra spectra.yaml", note="all pairs of `cut.yaml`")
    note = "those spectra from the cache, 500 effective samples by `ImportanceSampler`"
    yield row("cobaya-run spectra.yaml", note=note, cached=True)
    yield row("bilc plot chains/spectra", cached=True)


def _fine_template(folder: Path) -> Iterator[Row]:
    nside = sized(2048, 256)
    write_manual_template(folder, nside)
    note = f"three bands and two tracers, Nside {nside}"
    yield command_row("bilc template template.yaml", folder, note)


def _fine_simulation(folder: Path) -> Iterator[Row]:
    line = f"bilc simulate --r 0 --seed 1 --nside {sized(2048, 32)}"
    yield command_row(line, folder, "six bands")
