"""`bilc mask`."""

from pathlib import Path

from bilc.core.galactic_mask import galactic_mask
from bilc.io.fits_writer import write_map
from bilc.io.observation import channel_count
from bilc.io.outputs import staged
from bilc.runs.blind import BlindSettings
from bilc.runs.run_file import read_run
from bilc.runs.spectra_settings import CrossSpectraSettings


def mask_command(source: Path, fsky: float, output: Path, force: bool) -> str:
    """`source` is an observation file, or a run file of either route."""
    run = read_run(source)
    settings = run.settings(
        BlindSettings if run.uses(BlindSettings.plugin) else CrossSpectraSettings
    )
    if settings.observation:
        channel_count(settings.observation)  # names every input
    with staged(output.parent, [output.name], force=force) as new:
        maps = settings.read(None)
        mask = galactic_mask(maps, fsky)
        write_map(new / output.name, {"MASK": mask}, frame=maps.frame, unit=None)
    return f"Wrote {output}, which keeps {(mask > 0).mean():.1%} of the sky"
