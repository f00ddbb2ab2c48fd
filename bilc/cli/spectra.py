"""`bilc spectra`."""

from dataclasses import replace
from pathlib import Path

from bilc.io.outputs import staged
from bilc.io.sacc_writer import write_sacc
from bilc.runs.run_file import read_run
from bilc.runs.spectra import measured_spectra
from bilc.runs.spectra_settings import CrossSpectraSettings
from bilc.support.errors import InputError


def spectra_command(source: Path, output: Path, force: bool = False) -> str:
    """Write the spectra of a run file or an observation file, with their noise and fiducial."""
    settings = read_run(source).settings(CrossSpectraSettings)
    if settings.data:
        raise InputError(f"{source}: its spectra are already in {settings.data}")
    if output.suffix != ".fits" or output.is_dir():
        raise InputError(f"{output}: the output must be a file name ending in .fits")
    names = [f"{output.stem}{part}.fits" for part in ("", "_noise", "_fiducial")]
    with staged(output.parent, names, force=force) as new:
        measured = measured_spectra(settings)
        data = measured.data
        write_sacc(new / names[0], data)
        for name, values in zip(names[1:], (measured.noise, measured.fiducial)):
            write_sacc(new / name, replace(data, values=values, covariance=None, with_e=None))
    return "".join(f"{note}\n" for note in data.notes) + (
        f"Wrote {len(data.values)} pairs' EE, EB and BB in {data.ell.size} bins to {output}, "
        f"and for `form: hl` {names[1]} and {names[2]} beside it."
    )
