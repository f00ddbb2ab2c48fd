"""A blind campaign's figures, which hold what figures 1-13 of Yadav & Saha 2020 do."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from bilc.campaign.outcome import Outcome, Outcomes
from bilc.core.cmb import fiducial_spectra
from bilc.plots.samples import draw_multipoles
from bilc.plots.style import COLOURS, D_ELL_LABEL, d_ell, draw_sky, figure, figure_names, panels
from bilc.support.types import Reals


def _folder(number: int, case: str) -> str:
    return f"{number:02d}_{re.sub(r'[^A-Za-z0-9.]+', '_', case)[:60]}"


def campaign_figure_names(cases: Sequence[str]) -> list[str]:
    stems = ("maps", "spectra", "posteriors", "noise", "joint", "multipoles")
    folders = [_folder(number, case) for number, case in enumerate(cases, 1)]
    return figure_names(*(f"{folder}/{stem}" for folder in folders for stem in stems))


def campaign_figures(outcomes: Outcomes, folder: Path) -> None:
    """One folder a case."""
    for number, (name, results) in enumerate(outcomes.items(), 1):
        kept = [outcome for outcome in results if outcome.summary]
        if len(kept) < 2:
            continue
        own = folder / _folder(number, name)
        same_size = ("input_cl", "best_cl", "error_map", "deviation_map")
        arrays = {key: np.array([outcome.arrays[key] for outcome in kept]) for key in same_size}
        _draw_maps(arrays["error_map"], arrays["deviation_map"], own / "maps.png")
        _draw_spectra(arrays["input_cl"], arrays["best_cl"], own / "spectra.png")
        _draw_posteriors(kept, own / "posteriors.png")
        first = kept[0].arrays
        if "joint" in first:
            _draw_noise(first["noise"], kept[0].true_r, own / "noise.png")
            _draw_joint(first, kept[0].true_r, own / "joint.png")
            draw_multipoles(first["cl"], first["input_cl"], "input sky", own / "multipoles.png")


def _draw_noise(noise: Reals, r: float, path: Path) -> None:
    ell = np.arange(2, noise.shape[1])
    with figure(path) as canvas:
        axis = canvas.subplots()
        lines = axis.semilogy(ell, d_ell(noise)[:, 2:].T, color="grey", linewidth=0.8)
        lines[0].set_label("noise of each band")
        axis.plot(ell, d_ell(fiducial_spectra().bb(r))[ell], label=f"CMB, $r = {r:g}$")
        axis.plot(ell, d_ell(fiducial_spectra().lensing_bb)[ell], "--", label="lensing")
        axis.set(xlabel=r"$\ell$", ylabel=D_ELL_LABEL)
        axis.legend()


def _draw_maps(errors: Reals, deviations: Reals, path: Path) -> None:
    shown = {
        f"Posterior deviation, realisation {i}": deviation
        for i, deviation in enumerate(deviations[:2])
    }
    shown |= {
        "Posterior deviation, mean": deviations.mean(axis=0),
        "Posterior deviation, scatter": deviations.std(axis=0),
        "True error, rms": np.sqrt(np.mean(errors**2, axis=0)),
        "True error, mean": errors.mean(axis=0),
    }
    with panels(path, len(shown), r"B maps with a 9° beam, in nK", columns=3, height=2.4) as axes:
        for axis, (title, values) in zip(axes, shown.items()):
            top, signed = 1e3 * np.abs(values).max(), values.min() < 0
            image = draw_sky(
                axis, 1e3 * values, title, (-top * signed, top), "RdBu_r" if signed else "viridis"
            )
            axis.figure.colorbar(image, orientation="horizontal", shrink=0.7, aspect=30)


def _draw_spectra(true: Reals, best: Reals, path: Path) -> None:
    ell = np.arange(2, true.shape[1])
    true, best = d_ell(true)[:, 2:], d_ell(best)[:, 2:]
    with figure(path, 6, 7) as canvas:
        top, middle, bottom = canvas.subplots(3, sharex=True)
        for shift, values, label in ((-0.15, true, "input sky"), (0.15, best, "posterior peak")):
            top.errorbar(ell + shift, values.mean(axis=0), values.std(axis=0), fmt=".", label=label)
        top.set_ylabel(D_ELL_LABEL)
        top.legend()
        error = best - true
        middle.errorbar(ell, error.mean(axis=0), error.std(axis=0), fmt=".")
        middle.set_ylabel(r"peak $-$ input [$\mu$K$^2$]")
        fraction = 100 * error / true.mean(axis=0)
        bottom.errorbar(
            ell, fraction.mean(axis=0), fraction.std(axis=0) / np.sqrt(len(true)), fmt="."
        )
        bottom.set(xlabel=r"$\ell$", ylabel="mean bias [%]")
        for axis in (middle, bottom):
            axis.axhline(0, color="grey", linewidth=0.8)
        for axis in (top, middle):
            axis.ticklabel_format(axis="y", scilimits=(0, 0), useMathText=True)


def _draw_joint(arrays: Mapping[str, Reals], true_r: float, path: Path) -> None:
    r = arrays["r"]
    with figure(path, 8, 3.3) as canvas:
        left, right = canvas.subplots(1, 2, sharex=True)
        for key, label in (
            ("density", r"marginal over $A_\mathrm{lens}$"),
            ("sliced", "slice at its best value"),
        ):
            right.plot(r, arrays[key] / arrays[key].max(), label=label)
        if arrays["a_lens"].size > 1:
            filled = left.contourf(
                r, arrays["a_lens"], arrays["joint"].T, np.linspace(0.02, 1, 8), cmap="Blues"
            )
            canvas.colorbar(filled, format="%.1f")
        left.set(xlabel="$r$", ylabel=r"$A_\mathrm{lens}$")
        right.set(xlabel="$r$", ylabel=r"$P / P_\mathrm{max}$", ylim=(0, 1.3))
        right.legend(fontsize=9)
        for axis in (left, right):
            axis.axvline(true_r, color="black", linestyle="--", linewidth=1)


def _draw_posteriors(outcomes: Sequence[Outcome], path: Path) -> None:
    """Some of the posteriors, and the product of all, which shows any bias."""
    from scipy.interpolate import PchipInterpolator

    last = max(
        outcome.summary.mean + 3 * outcome.summary.sigma for outcome in outcomes if outcome.summary
    )
    r = np.linspace(min(outcome.arrays["r"][0] for outcome in outcomes), last, 2000)
    logs = np.array([
        PchipInterpolator(o.arrays["r"], np.log(o.arrays["density"] + 1e-30), extrapolate=False)(r)
        for o in outcomes
    ])  # fmt: skip
    logs = np.nan_to_num(logs, nan=-70)
    product = logs.sum(axis=0)
    with figure(path) as canvas:
        axis = canvas.subplots()
        some = np.exp(logs[:12] - logs[:12].max(axis=1, keepdims=True))
        axis.plot(r, some.T, color=COLOURS[0], linewidth=0.7)[0].set_label("single realisations")
        label = f"product of all {len(outcomes)}"
        axis.fill_between(
            r, np.exp(product - product.max()), color=COLOURS[1], alpha=0.8, label=label
        )
        axis.axvline(outcomes[0].true_r, color="black", linestyle="--", linewidth=1, label="truth")
        axis.set(xlabel="$r$", ylabel=r"$P / P_\mathrm{max}$", ylim=(0, 1.05))
        axis.legend(loc="upper right")
