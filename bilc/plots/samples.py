"""Figures of one set of Gibbs samples."""

from pathlib import Path

import numpy as np
from scipy.interpolate import CubicSpline

from bilc.core.cmb import fiducial_spectra
from bilc.ilc.samples import GibbsSamples
from bilc.inference.quadrature import GridPosterior
from bilc.plots.style import COLOURS, D_ELL_LABEL, d_ell, draw_sky, figure, panels
from bilc.sphere.beams import gaussian_beam
from bilc.sphere.grid import nside_for
from bilc.support.types import Reals


def draw_samples(samples: GibbsSamples, r: float, a_lens: float, folder: Path) -> None:
    """The spectrum against the model (r, a_lens), each multipole's posterior, maps and tests."""
    model = fiducial_spectra().bb(r, a_lens)[: samples.lmax + 1]
    _draw_spectrum(samples, model, a_lens, folder / "spectrum.png")
    draw_multipoles(samples.pooled_cl, model, "best-fitting model", folder / "multipoles.png")
    _draw_maps(samples, folder / "maps.png")
    if "pulls" in samples.diagnostics:
        _draw_tests(samples.diagnostics, folder / "tests.png")


def draw_posterior(posterior: GridPosterior, path: Path) -> None:
    summary, spline = posterior.summary(), CubicSpline(posterior.r, posterior.r_density)
    r = np.linspace(max(summary.mean - 4 * summary.sigma, 0), summary.mean + 5 * summary.sigma, 300)
    density = np.nan_to_num(spline(r, extrapolate=False))
    with figure(path, 4.5, 3.3) as canvas:
        axis = canvas.subplots()
        axis.plot(r, density / density.max())
        axis.set(xlabel="$r$", ylabel=r"$P / P_\mathrm{max}$", ylim=(0, 1.05))
        axis.margins(x=0)


def _draw_spectrum(samples: GibbsSamples, model: Reals, a_lens: float, path: Path) -> None:
    """Multipoles that share a bandpower are drawn once, at their middle."""
    every, cl = np.flatnonzero(samples.cl[0, 0]), samples.pooled_cl
    starts = np.flatnonzero(np.abs(np.diff(np.log(cl[0, every] / cl[-1, every]), prepend=9)) > 1e-5)
    ell = every[(starts + np.append(starts[1:], every.size) - 1) // 2]
    bounds = np.quantile(d_ell(cl)[:, ell], [0.5, 0.16, 0.84, 0.025, 0.975], axis=0)
    lensing = a_lens * d_ell(fiducial_spectra().lensing_bb)[every]
    with figure(path) as canvas:
        axis = canvas.subplots()
        axis.vlines(ell, *bounds[3:], COLOURS[0], linewidth=0.7)
        axis.vlines(ell, *bounds[1:3], COLOURS[0], linewidth=2.2)
        axis.plot(ell, bounds[0], "o", markersize=4, label="median, 68% and 95%")
        axis.plot(every, d_ell(model)[every], label="best-fitting model")
        axis.plot(every, lensing, "--", color="grey", label="its lensing")
        axis.set(xlabel=r"$\ell$", ylabel=D_ELL_LABEL, yscale="log")
        axis.set_xscale("log" if every[-1] > 30 * every[0] else "linear")
        axis.set_ylim(bottom=min(bounds[1].min(), d_ell(model)[every].min()) / 3)
        axis.legend(loc="lower right")


def draw_multipoles(cl: Reals, marked: Reals, marked_label: str, path: Path) -> None:
    """Histograms of (n_sample, lmax + 1) spectra at 30 multipoles, with a line at `marked`."""
    values, marks = 1e4 * d_ell(cl), 1e4 * d_ell(marked)
    multipoles = np.flatnonzero(cl[0])[:30]
    label = r"$\ell(\ell+1)C_\ell^{BB}/2\pi$ [$10^{-4}\,\mu$K$^2$]; dashed: " + marked_label
    with panels(path, len(multipoles), label, "posterior density", 6, 1.3) as axes:
        for axis, ell in zip(axes, multipoles):
            low, high = np.quantile(values[:, ell], [0.001, 0.9 if ell < 5 else 0.99])
            axis.hist(values[:, ell], 30, range=(low, high), histtype="stepfilled", alpha=0.7)
            axis.axvline(marks[ell], color=COLOURS[1], linestyle="--", linewidth=1)
            axis.text(0.95, 0.9, rf"$\ell={ell}$", ha="right", va="top", transform=axis.transAxes)
            axis.set_yticks([])
            axis.tick_params(labelsize=9)


def _draw_maps(samples: GibbsSamples, path: Path) -> None:
    fwhm_deg = 288 / samples.lmax
    mean, deviation = samples.b_maps(
        4 * nside_for(min(samples.lmax, 64)), gaussian_beam(60 * fwhm_deg, samples.lmax)
    )
    largest = np.abs(mean).max()
    with figure(path, 9, 3.2) as canvas:
        left, right = canvas.subplots(1, 2)
        images = (
            draw_sky(
                left, mean, f"Mean B map, {fwhm_deg:.2g}° beam", (-largest, largest), "RdBu_r"
            ),
            draw_sky(right, deviation, "Its standard deviation", (0, deviation.max()), "viridis"),
        )
        for image in images:
            canvas.colorbar(image, orientation="horizontal", shrink=0.7, aspect=30, label=r"$\mu$K")


def _draw_tests(diagnostics: dict[str, Reals], path: Path) -> None:
    power, null, pulls = (diagnostics[key] for key in ("combination_power", "null_power", "pulls"))
    with figure(path, 10 if null.size else 4, 3.1) as canvas:
        *null_axes, fit = canvas.subplots(1, 3 if null.size else 1, squeeze=False)[0]
        if null.size:
            rows, spectrum = null_axes
            rank = np.arange(power.size, 0, -1)
            rows.semilogy(rank[len(null) :], power[len(null) :], "o", label="foreground")
            rows.semilogy(rank[: len(null)], power[: len(null)], "s", label="null")
            rows.set(
                xlabel="CMB-free combination",
                ylabel="B power / noise",
                xticks=rank[:: -1 - power.size // 8],
            )
            rows.legend()
            ell = np.arange(2, null.shape[1])
            scatter = np.sqrt(2 / (len(null) * (2 * ell + 1)))
            spectrum.errorbar(ell, null.mean(axis=0)[2:], scatter, fmt="o", markersize=3)
            spectrum.set(xlabel=r"$\ell$", ylabel="null B power / noise")
            for axis in null_axes:
                axis.axhline(1, color="grey", linewidth=0.8)
        fit.axhspan(-2, 2, color="0.92")
        fit.axhline(0, color="grey", linewidth=0.8)
        fit.plot(np.arange(2, pulls.size + 2), pulls, "o", markersize=4)
        fit.set(xlabel=r"$\ell$", ylabel=r"(cleaned power $-$ model) / $\sigma$")
        fit.set_title(f"Goodness of fit: p = {diagnostics['p_value']:.2g}", fontsize=10)
