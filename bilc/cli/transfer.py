"""`bilc transfer`."""

from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from bilc.core.maps import clear_missing
from bilc.io.filter_file import write_filter
from bilc.io.fits import read_polarisation, read_weights
from bilc.io.fits_writer import write_map
from bilc.io.outputs import Files, staged, write_files
from bilc.power.settings import SpectraSettings
from bilc.power.transfer import input_maps, measure_transfer, transfer_estimator
from bilc.runs.blind import BlindSettings
from bilc.runs.run_file import read_run
from bilc.runs.sources import MapSource
from bilc.runs.spectra_settings import CrossSpectraSettings
from bilc.sphere.grid import Grid
from bilc.support.errors import InputError
from bilc.support.limits import MAX_REALISATIONS
from bilc.support.paths import InputFile, locate
from bilc.support.progress import progress
from bilc.support.random import Streams
from bilc.support.types import Reals


def transfer_command(
    source: Path, inputs: Path, filtered: Path | None, output: Path, count: int, force: bool
) -> str:
    """Write simulations to `inputs` or, given their `filtered` copies, measure the filter."""
    run = read_run(source)
    settings: MapSource = run.settings(
        CrossSpectraSettings if run.uses("CrossSpectra") else BlindSettings
    )
    maps = settings.read(None)
    if filtered is None:
        if not 1 <= count <= MAX_REALISATIONS:
            raise InputError(f"the number of simulations must be from 1 to {MAX_REALISATIONS}")
        nside = min(item.grid.nside for item in maps.channel_maps)
        drawn = lru_cache(1)(lambda number: input_maps(nside, rng=Streams(0, number)("transfer")))

        def write(number: int, row: int, path: Path) -> None:
            write_map(path, dict(zip("QU", drawn(number)[row])), frame=maps.frame)

        files: Files = {
            f"{number:03d}_{mode}.fits": partial(write, number, row)
            for number in range(count)
            for row, mode in enumerate("EB")
        }
        write_files(inputs, files, force=force)
        return (
            f"Wrote {len(files)} maps to {inputs}. Filter each as your data were filtered, keep "
            "their names, and run this command again with --filtered FOLDER."
        )

    def load(folder: Path, stem: str) -> tuple[Reals, Grid]:
        paths = [locate(folder / f"{stem}_{mode}.fits") for mode in "EB"]
        found = [read_polarisation(path, None, "uK_CMB", own_units=False) for path in paths]
        values = np.array([one.values for one in found])
        clear_missing(values, maps.mask, paths[0], found[0].grid)
        return values, found[0].grid

    stems = sorted(path.name.removesuffix("_E.fits") for path in inputs.glob("*_E.fits"))
    if not stems:
        raise InputError(
            f"{inputs} holds no simulations; run this command without --filtered first"
        )
    if output.suffix != ".npz":
        raise InputError(f"{output}: the output must be a file name ending in .npz")
    spectra = getattr(settings, "estimation", SpectraSettings())
    own = (
        read_weights(spectra.weights, maps.frame)
        if isinstance(spectra.weights, InputFile)
        else None
    )
    with staged(output.parent, [output.name], force=force) as new:
        pairs = (
            [load(inputs, stem), load(filtered, stem)] for stem in progress(stems, "simulations")
        )
        found = measure_transfer(transfer_estimator(maps, spectra, own), pairs)
        write_filter(new / output.name, found)
    shown = [ell for ell in (2, 5, 10, 20, 50, 100, 200) if found.ell[0] <= ell <= found.ell[-1]]
    shares = ", ".join(f"{found.kept(ell)[ell]:.2f} at l = {ell}" for ell in shown)
    return f"Wrote {output} from {len(stems)} simulations. The B power that is kept: {shares}"
