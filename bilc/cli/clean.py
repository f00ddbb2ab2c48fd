"""`bilc clean`."""

from pathlib import Path
from typing import Any

from bilc.io.fits_writer import write_map
from bilc.io.observation import channel_count
from bilc.io.outputs import staged
from bilc.runs.blind import BlindSettings, run_posterior, sample, save_samples
from bilc.runs.run_file import own_options, read_run
from bilc.sphere.grid import nside_for


def clean_command(source: Path, output: Path, force: bool, **changes: Any) -> str:
    """`source` is an observation file, or a run file that uses BayesianILC."""
    run = read_run(source)
    settings = run.settings(BlindSettings, changes)
    options = own_options(run.entry(settings.plugin) or {}) | changes
    names = ("samples.npz", "b_mean.fits", "b_std.fits")
    if settings.observation:
        channel_count(settings.observation)  # names every input
    with staged(output, names, force=force, keep_own=True) as new:
        maps = settings.maps()
        samples = sample(settings, maps)
        posterior, verdict = run_posterior(run, samples.likelihood)
        save_samples(new / names[0], samples, options, posterior)
        for name, values in zip(names[1:], samples.b_maps(2 * nside_for(samples.lmax))):
            write_map(new / name, {"B": values}, frame=maps.frame, keywords={"LMAX": samples.lmax})
    r_minus_1, effective = samples.convergence()
    lines = [
        f"Wrote samples.npz, b_mean.fits and b_std.fits to {output}",
        f"{samples.cl[..., 0].size} samples; worst multipole: R-1 = {r_minus_1:.3f}, "
        f"effective sample size {effective:.0f}",
    ]
    if "p_value" in samples.diagnostics:
        lines.append(f"Goodness of fit: p = {samples.diagnostics['p_value']:.2g}")
    return "\n".join(filter(None, [*lines, str(samples.report), verdict]))
