"""`bilc clean`."""

from pathlib import Path
from typing import Any

from bilc.io.fits_writer import write_map
from bilc.io.store import require_free
from bilc.runs.blind import BlindSettings, r_posterior, sample, save_samples
from bilc.runs.run_file import own_options, read_run
from bilc.sphere.grid import nside_for


def clean_command(source: Path, output: Path, force: bool, **changes: Any) -> str:
    """`source` is an observation file, or a run file that uses BayesianILC."""

    require_free(output / "samples.npz", force)
    run = read_run(source)
    settings = run.settings(BlindSettings, changes)
    maps = settings.maps()
    samples = sample(settings, maps)
    (output / "samples.npz").unlink(missing_ok=True)  # never beside the maps of another run
    for name, values in zip(("mean", "std"), samples.b_maps(2 * nside_for(samples.lmax))):
        write_map(
            output / f"b_{name}.fits",
            {"B": values},
            frame=maps.frame,
            keywords={"LMAX": samples.lmax},
        )
    options = own_options(run.entry(settings.plugin) or {}) | changes
    save_samples(output / "samples.npz", samples, options)
    r_minus_1, effective = samples.convergence()
    lines = [
        f"Wrote samples.npz, b_mean.fits and b_std.fits to {output}",
        f"{samples.cl[..., 0].size} samples; worst multipole: R-1 = {r_minus_1:.3f}, "
        f"effective sample size {effective:.0f}",
    ]
    if "p_value" in samples.diagnostics:
        lines.append(f"Goodness of fit: p = {samples.diagnostics['p_value']:.2g}")
    return "\n".join([*lines, r_posterior(samples.likelihood).summary().in_words()])
