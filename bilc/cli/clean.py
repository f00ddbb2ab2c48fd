"""`bilc clean`."""

from pathlib import Path
from typing import Any

from bilc.core.maps import Maps
from bilc.ilc.local.weights import fit_weights
from bilc.ilc.products import cmb_bandpowers
from bilc.ilc.samples import GibbsSamples
from bilc.io.fits_writer import write_map
from bilc.io.observation import channel_count
from bilc.io.outputs import staged
from bilc.io.sacc_writer import write_sacc
from bilc.io.table_writer import write_columns
from bilc.runs.blind import BlindSettings, run_posterior, sample, save_samples
from bilc.runs.run_file import own_options, read_run
from bilc.runs.weights_file import save_weights
from bilc.sphere.grid import nside_for

_SAMPLED = ("samples.npz", "b_mean.fits", "b_std.fits")
_BANDPOWERS = ("bandpowers.fits", "bandpowers.txt")
_MAPS = ("cleaned.fits", "weights.npz")


def clean_command(source: Path, output: Path, force: bool, **changes: Any) -> str:
    """`source` is an observation file, or a run file that uses BayesianILC."""
    run = read_run(source)
    settings = run.settings(BlindSettings, changes)
    options = own_options(run.entry(settings.plugin) or {}) | changes
    if settings.observation:
        channel_count(settings.observation)  # names every input
    with staged(output, _SAMPLED + _BANDPOWERS + _MAPS, force=force, keep_own=True) as new:
        maps = settings.maps()
        samples = sample(settings, maps)
        posterior, verdict = run_posterior(run, samples.likelihood)
        save_samples(new / _SAMPLED[0], samples, options, posterior)
        for name, values in zip(_SAMPLED[1:], samples.b_maps(2 * nside_for(samples.lmax))):
            write_map(new / name, {"B": values}, frame=maps.frame, keywords={"LMAX": samples.lmax})
        if settings.method != "paper":
            _write_bandpowers(new, samples)
        if settings.method == "bayesian":
            _write_maps(new, maps, settings)
        written = [name for name in _SAMPLED + _BANDPOWERS + _MAPS if (new / name).exists()]
    r_minus_1, effective = samples.convergence()
    lines = [
        f"Wrote {', '.join(written[:-1])} and {written[-1]} to {output}",
        f"{samples.cl[..., 0].size} samples; worst multipole: R-1 = {r_minus_1:.3f}, "
        f"effective sample size {effective:.0f}",
    ]
    if "p_value" in samples.diagnostics:
        lines.append(f"Goodness of fit: p = {samples.diagnostics['p_value']:.2g}")
    return "\n".join(filter(None, [*lines, str(samples.report), verdict]))


def _write_bandpowers(folder: Path, samples: GibbsSamples) -> None:
    found, residual = cmb_bandpowers(samples)
    assert found.covariance is not None
    write_sacc(folder / _BANDPOWERS[0], found)
    columns = {"l": found.ell, "D_l": found.values[0], "error": found.covariance.diagonal() ** 0.5}
    write_columns(folder / _BANDPOWERS[1], columns | {"residual": residual})


def _write_maps(folder: Path, maps: Maps, settings: BlindSettings) -> None:
    # The samples' own tests have passed these maps.
    weights, modes = fit_weights(maps, settings.lmax, settings.calibration is not False, False)
    q, u = weights.qu(modes.plain, modes.footprint, 2 * nside_for(settings.lmax), 0)
    write_map(
        folder / _MAPS[0], {"Q": q, "U": u}, frame=maps.frame, keywords={"LMAX": weights.lmax}
    )
    save_weights(folder / _MAPS[1], weights)
