"""`bilc spectra`."""

from dataclasses import replace
from pathlib import Path

from bilc.io.sacc_file import require_replaceable
from bilc.io.sacc_writer import write_sacc
from bilc.runs.run_file import read_run
from bilc.runs.spectra import measured_spectra
from bilc.runs.spectra_settings import CrossSpectraSettings
from bilc.support.errors import InputError


def spectra_command(source: Path, output: Path) -> str:
    """Write the spectra of a run file or an observation file, with their noise and fiducial."""
    settings = read_run(source).settings(CrossSpectraSettings)
    if settings.data:
        raise InputError(f"{source}: its spectra are already in {settings.data}")
    if output.suffix != ".fits" or output.is_dir():
        raise InputError(f"{output}: the output must be a file name ending in .fits")
    paths = [output.with_stem(output.stem + part) for part in ("", "_noise", "_fiducial")]
    for path in paths:
        require_replaceable(path)
    measured = measured_spectra(settings)
    data = measured.data
    output.unlink(missing_ok=True)  # never beside the noise of another run
    for path, values in zip(paths[1:], (measured.noise, measured.fiducial)):
        write_sacc(path, replace(data, values=values, covariance=None))
    write_sacc(output, data)
    return (
        f"Wrote {len(data.values)} spectra in {data.ell.size} bins to {output}, "
        f"and for `form: hl` {paths[1].name} and {paths[2].name} beside it."
    )
