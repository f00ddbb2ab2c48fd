"""Figures of one cross-spectrum run: the spectra with their best fit, and the residuals."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bilc.core.bandpowers import Bandpowers, b_fields, pairs
from bilc.core.cmb import fiducial_spectra
from bilc.io.sacc_writer import write_sacc
from bilc.parametric.cmb_only import cmb_only_bandpowers
from bilc.plots.style import D_ELL_LABEL, as_text, d_ell, figure
from bilc.runs.parametric import build_likelihood
from bilc.runs.run_file import Run
from bilc.runs.spectra_settings import CrossSpectraSettings
from bilc.runs.theory import TheorySettings, load_templates
from bilc.support.errors import InputError
from bilc.support.types import Reals

_MOST_CHANNELS = 8  # more would not fit a page


def plot_run(run: Run, best_fit: Mapping[str, float], folder: Path) -> str:
    """Draw the spectra, their residuals and the CMB's part. Return the chi-square in words."""
    from scipy.stats import chi2 as chi2_distribution

    settings = run.settings(CrossSpectraSettings)
    if (run.entry(settings.plugin) or {}).get("fingerprint") not in (None, settings.fingerprint()):
        raise InputError("they, or bilc itself, have changed since the chain was run")
    likelihood = build_likelihood(settings)
    data, point = likelihood.data, {**likelihood.defaults, **_fixed(run), **best_fit}
    cmb_bb, note = fiducial_spectra().bb(point["r"], point["A_lens"]), ""
    if not run.uses(TheorySettings.plugin):
        note = ", with the fiducial cosmology's spectra"
    else:
        cmb_bb = load_templates(run.settings(TheorySettings), data.lmax).bb(
            point["r"], point["A_lens"]
        )
    (model,) = likelihood.bandpowers(point, cmb_bb[None])
    chi2 = likelihood.chi2(point, cmb_bb)
    n_free = sum(name in best_fit and name not in _fixed(run) for name in likelihood.defaults)
    freedom = max(likelihood.residuals(point, cmb_bb[None]).size - n_free, 1)
    verdict = (
        f"= {chi2:.1f} for {freedom} degrees of freedom "
        f"(probability to exceed {chi2_distribution.sf(chi2, freedom):.2g}){note}"
    )
    cmb_only = cmb_only_bandpowers(likelihood)
    write_sacc(folder / "cmb.fits", cmb_only)
    _draw_cmb(cmb_only, point["r"], point["A_lens"], folder / "cmb.png")
    assert data.covariance is not None
    errors = np.sqrt(np.diag(data.covariance)).reshape(model.shape)
    title = rf"$\chi^2$ {verdict}"
    if len(data.names) > _MOST_CHANNELS:
        title += f"; {_MOST_CHANNELS} of the {len(data.names)} channels are shown"
        kept = np.linspace(0, len(data.names) - 1, _MOST_CHANNELS).round().astype(int)
        names = [data.names[place] for place in kept]
        rows = data.rows(b_fields(names))[pairs(kept.size)]
        data = replace(data, covariance=None).select(names)
        model, errors = model[rows], errors[rows]
    _draw_spectra(data, model, errors, title, folder / "spectra.png")
    _draw_residuals(data, (data.values - model) / errors, title, folder / "residuals.png")
    return f"Best fit: chi-square {verdict}\n{likelihood.report}".strip()


def _fixed(run: Run) -> dict[str, float]:
    entries = (run.blocks.get("params") or {}).items()
    values = {name: e.get("value") if isinstance(e, Mapping) else e for name, e in entries}
    return {name: value for name, value in values.items() if isinstance(value, int | float)}


def _panels(canvas: Any, data: Bandpowers, title: str, label: str, shared: bool) -> list[Any]:
    """One panel for each pair, in a lower triangle."""
    n = len(data.names)
    grid = canvas.subplots(n, n, sharex=True, sharey=shared, squeeze=False)
    for axes in grid[np.triu_indices(n, 1)]:
        axes.remove()
    panels = [grid[b, a] for a, b in zip(*data.sides)]
    for axes, a, b in zip(panels, *data.sides):
        name = rf"{as_text(data.names[a])} $\times$ {as_text(data.names[b])}"
        axes.set_title(name, fontsize=9, pad=2)
        axes.tick_params(labelsize=8)
        axes.yaxis.get_offset_text().set_fontsize(8)
    canvas.supxlabel(r"Multipole $\ell$")
    canvas.supylabel(label)
    canvas.suptitle(title)
    return panels


def _size(data: Bandpowers) -> tuple[float, float]:
    return max(1.8 * len(data.names), 6), max(1.35 * len(data.names), 4)


def _draw_spectra(data: Bandpowers, model: Reals, errors: Reals, title: str, path: Path) -> None:
    with figure(path, *_size(data)) as canvas:
        panels = _panels(canvas, data, title, r"Bandpower $D_\ell^{BB}$ [$\mu$K$^2$]", shared=False)
        for axes, values, fit, error in zip(panels, data.values, model, errors):
            # Where a wide beam makes the errors explode, they would flatten the rest.
            margin = 4 * np.quantile(error, 0.35)
            shown = error < np.ptp(fit) + 2 * margin
            points = data.ell[shown], values[shown], error[shown]
            axes.errorbar(*points, fmt=".", ms=3, lw=0.7, label="Data")
            axes.plot(data.ell, fit, lw=1.2, label="Best fit")
            axes.set_ylim(fit.min() - margin, fit.max() + margin)
        canvas.legend(*panels[0].get_legend_handles_labels(), loc=(0.8, 0.8))


def _draw_cmb(found: Bandpowers, r: float, a_lens: float, path: Path) -> None:
    assert found.covariance is not None
    cmb, errors = fiducial_spectra(), np.sqrt(found.covariance.diagonal())
    last = int(1.05 * found.ell[-1])
    with figure(path) as canvas:
        axes = canvas.add_subplot()
        axes.axhline(0, color="0.8", lw=0.8)
        axes.plot(d_ell(cmb.bb(r, a_lens, last)), label="Lensing and tensors")
        axes.plot(
            d_ell(cmb.bb(0, a_lens, last)),
            "--",
            label=rf"Lensing, $A_\mathrm{{lens}} = {a_lens:.2f}$",
        )
        axes.plot(d_ell(cmb.bb(r, 0, last)), ":", label=f"Tensors, $r = {r:.2g}$")
        axes.errorbar(found.ell, found.values[0], errors, fmt="k.", lw=0.9, label="CMB alone")
        axes.set(xlim=(2, last), xlabel=r"Multipole $\ell$", ylabel=D_ELL_LABEL)
        axes.legend(loc="upper left")


def _draw_residuals(data: Bandpowers, pulls: Reals, title: str, path: Path) -> None:
    with figure(path, *_size(data)) as canvas:
        panels = _panels(canvas, data, title, "(Data $-$ best fit) / error", shared=True)
        for axes, pull in zip(panels, pulls):
            axes.axhspan(-1, 1, color="0.9", lw=0)
            axes.plot(data.ell, pull, ".", ms=3)
        limit = max(4, 1.1 * np.abs(pulls).max())
        panels[0].set_ylim(-limit, limit)
