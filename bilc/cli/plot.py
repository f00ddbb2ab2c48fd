"""`bilc plot`: the figures of a cobaya chain or of stored Gibbs samples."""

import contextlib
import io
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from bilc.inference.posterior import summarise
from bilc.io.chain_record import restore_settings, run_folders
from bilc.io.outputs import staged
from bilc.io.yaml_file import read_yaml
from bilc.plots.samples import draw_posterior, draw_samples
from bilc.plots.style import figure_names, figure_suffix
from bilc.plots.triangle import draw_triangle
from bilc.runs import blind
from bilc.runs.run_file import Run, read_run
from bilc.support.errors import InputError

_BURN_IN = 0.3
_FIGURES = ("r", "triangle", "spectrum", "multipoles", "maps", "tests", "spectra", "residuals")


def plot_command(source: Path, output: Path | None, pdf: bool, force: bool = False) -> str:
    """`source` is a chain's prefix, the run file that wrote it, or the output of `bilc clean`."""
    figure_suffix.set(".pdf" if pdf else ".png")
    if source.suffix == ".npz" or (source / "samples.npz").exists():
        path = source if source.suffix == ".npz" else source / "samples.npz"
        folder, names = output or path.parent, figure_names(_FIGURES[0], *_FIGURES[2:6])
        draw = partial(_plot_samples, path)
    else:
        folders = [Path(), Path("yaml")]
        if source.suffix in (".yaml", ".yml") and source.is_file():
            folders.append(source.parent)
            source = _prefix_of(source)
        folder = output or source.with_name(f"{source.name}_plots")
        names = [*figure_names(*_FIGURES[1:], "cmb"), "cmb.fits"]
        draw = partial(_plot_chain, source, run_folders(source) or tuple(folders))
    with staged(folder, names, force=force) as new:
        words = draw(new)
    return f"{words}\nWrote the figures to {folder}"


def _prefix_of(run_file: Path) -> Path:
    """cobaya-run takes `output` from the folder in which it ran: here, or near the run file."""
    prefix = Path(str(read_yaml(run_file).get("output", run_file)))
    places = [folder / prefix for folder in (Path(), run_file.parent, run_file.parent / "..")]
    return next((place for place in places if Path(f"{place}.1.txt").exists()), prefix)


def _plot_samples(path: Path, folder: Path) -> str:
    samples, stored = blind.load_samples(path), blind.load_posterior(path)
    posterior = stored or blind.r_posterior(samples.likelihood)
    summary = posterior.summary()
    draw_posterior(posterior, folder / "r.png")
    draw_samples(samples, summary.peak, posterior.mean("A_lens"), folder)
    return summary.in_words() + ("" if stored else ", for flat priors")


def _plot_chain(prefix: Path, folders: tuple[Path, ...], folder: Path) -> str:
    from getdist import loadMCSamples

    restore_settings(prefix)
    settings_file = prefix.with_name(f"{prefix.name}.updated.yaml")
    if not settings_file.exists() or not prefix.with_name(f"{prefix.name}.1.txt").exists():
        raise InputError(f"{prefix}: no chain here; run cobaya-run first")
    run = replace(read_run(settings_file), folders=folders)
    is_markov = "mcmc" in run.blocks.get("sampler", ["mcmc"])  # a post-processed chain does not say
    burn_in = {"ignore_rows": _BURN_IN * is_markov}
    with contextlib.redirect_stdout(io.StringIO()):
        chain = loadMCSamples(str(prefix.absolute()), no_cache=True, settings=burn_in)
    sampled = [name.name for name in chain.paramNames.names if not name.isDerived]
    if "r" not in sampled:
        raise InputError(f"{prefix}: the chain does not sample r")
    density = chain.get1DDensity("r")
    words = summarise(density.x, density.P).in_words()
    draw_triangle(chain, sorted(sampled, key=lambda name: (name != "r", name != "A_lens")), folder)
    best_fit = {name: float(chain[name][np.argmin(chain.loglikes)]) for name in sampled}
    try:
        if run.uses("BlackwellRao"):
            _plot_blind_run(run, best_fit, folder)
        if run.uses("CrossSpectra"):
            from bilc.plots.spectra import plot_run

            words += "\n" + plot_run(run, best_fit, folder)
    except InputError as error:
        words += f"\nThe data are not drawn: {error}"
    return words


def _plot_blind_run(run: Run, best_fit: dict[str, float], folder: Path) -> None:
    if stored := run.settings(blind.StoredSamples).samples:
        samples = blind.load_samples(stored)
    else:
        recorded = (run.entry(blind.BlindSettings.plugin) or {})["fingerprint"]
        samples = blind.recorded_samples(recorded, lambda: run.settings(blind.BlindSettings))
    draw_samples(samples, best_fit["r"], best_fit.get("A_lens", 1.0), folder)
