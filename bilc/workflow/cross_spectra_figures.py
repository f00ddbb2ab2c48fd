"""Figures of the cross-spectrum route: one run's fit, and a campaign's results."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bilc.core.bandpowers import Bandpowers, pairs
from bilc.core.cmb import fiducial_spectra
from bilc.core.errors import InputError
from bilc.core.types import Array
from bilc.io.tables import write_csv
from bilc.parametric.foregrounds import FIDUCIAL
from bilc.workflow.cross_spectra import build_likelihood, run_settings
from bilc.workflow.outcome import Outcome
from bilc.workflow.run_file import plugin_options
from bilc.workflow.style import COLOURS, as_text, figure
from bilc.workflow.template_figure import draw_template_maps
from bilc.workflow.theory import run_templates

Outcomes = Mapping[str, Sequence[Outcome]]

_WEIGHT_LABELS = {"optimal": "Lensing and noise", "hits": "Hit count", "uniform": "Uniform"}


def plot_run(run: Mapping[str, Any], best_fit: Mapping[str, float], folder: Path) -> str:
    """Draw the spectra with the best fit, and their residuals. Return the chi-square in words."""
    from scipy.stats import chi2 as chi2_distribution

    settings = run_settings(run)
    recorded = {(options or {}).get("fingerprint") for options in run["likelihood"].values()}
    if recorded != {None} and settings.fingerprint() not in recorded:
        raise InputError("the input data have changed since this chain was run")
    likelihood = build_likelihood(settings)
    data, point = likelihood.data, {**FIDUCIAL, **_fixed(run), **best_fit}
    cmb_bb, note = fiducial_spectra().bb(point["r"], point["A_lens"]), ""
    if plugin_options(run, "BModeTemplates") is None:
        note = ", with the fiducial cosmology's spectra"
    else:
        templates = run_templates(run)
        cmb_bb = point["r"] * templates.tensor + point["A_lens"] * templates.lensing
    (model,) = likelihood.model(point, cmb_bb[None])
    chi2 = likelihood.chi2(point, cmb_bb)
    n_free = sum(
        name in best_fit and name not in _fixed(run) for name in ("r", *likelihood.model.parameters)
    )
    freedom = max(data.values.size - n_free, 1)
    verdict = (
        f"= {chi2:.1f} for {freedom} degrees of freedom "
        f"(probability to exceed {chi2_distribution.sf(chi2, freedom):.2g}){note}"
    )
    assert data.covariance is not None
    errors = np.sqrt(np.diag(data.covariance)).reshape(model.shape)
    _draw_spectra(data, model, errors, rf"$\chi^2$ {verdict}", folder / "spectra.png")
    _draw_residuals(
        data, (data.values - model) / errors, rf"$\chi^2$ {verdict}", folder / "residuals.png"
    )
    return f"Best fit: chi-square {verdict}"


def _fixed(run: Mapping[str, Any]) -> dict[str, float]:
    entries = (run.get("params") or {}).items()
    values = {name: e.get("value") if isinstance(e, Mapping) else e for name, e in entries}
    return {name: value for name, value in values.items() if isinstance(value, int | float)}


def _panels(canvas: Any, data: Bandpowers, title: str, label: str, shared: bool) -> list[Any]:
    """One panel for each pair, in a lower triangle."""
    n = len(data.names)
    grid = canvas.subplots(n, n, sharex=True, sharey=shared, squeeze=False)
    for axes in grid[np.triu_indices(n, 1)]:
        axes.remove()
    panels = [grid[b, a] for a, b in zip(*pairs(n))]
    for axes, a, b in zip(panels, *pairs(n)):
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


def _draw_spectra(data: Bandpowers, model: Array, errors: Array, title: str, path: Path) -> None:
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


def _draw_residuals(data: Bandpowers, pulls: Array, title: str, path: Path) -> None:
    with figure(path, *_size(data)) as canvas:
        panels = _panels(canvas, data, title, "(Data $-$ best fit) / error", shared=True)
        for axes, pull in zip(panels, pulls):
            axes.axhspan(-1, 1, color="0.9", lw=0)
            axes.plot(data.ell, pull, ".", ms=3)
        limit = max(4, 1.1 * np.abs(pulls).max())
        panels[0].set_ylim(-limit, limit)


def campaign_figures(outcomes: Outcomes, folder: Path) -> None:
    """The content of figures 2-4 of Hertig et al. 2024, as far as the cases allow."""
    first = {case: found[0].arrays for case, found in outcomes.items() if found and found[0].arrays}
    for arrays in first.values():
        if "b modes" in arrays:
            lensing, template = arrays["b modes"]
            draw_template_maps(lensing, template, arrays["overlap"], folder / "template_maps.png")
            break
    for cases in _groups(first, "but for weights"):
        if len({str(first[case]["weights"]) for case in cases}) > 1:
            _draw_weightings([first[case] for case in cases], outcomes[cases[0]][0].true_r, folder)
            break
    compared = [
        sorted(cases, key=lambda case: "b modes" in first[case])
        for cases in _groups(first, "but for delensing")
        if sorted("b modes" in first[case] for case in cases) == [False, True]
    ]
    if compared:
        _compare_delensing(outcomes, compared, folder)


def _groups(first: Mapping[str, Mapping[str, Array]], key: str) -> list[list[str]]:
    groups = defaultdict(list)
    for case, arrays in first.items():
        groups[str(arrays[key])].append(case)
    return list(groups.values())


def _draw_weightings(posteriors: list[Mapping[str, Array]], true_r: float, folder: Path) -> None:
    with figure(folder / "weightings.png", 5.5, 3.6) as canvas:
        axes = canvas.subplots()
        for arrays, dashes in zip(posteriors, ["-", "--", ":", "-."] * len(posteriors)):
            name = str(arrays["weights"])
            label = _WEIGHT_LABELS.get(name, as_text(name))
            axes.plot(1e3 * arrays["r"], arrays["density"] / 1e3, dashes, label=label)
        axes.axvline(1e3 * true_r, color="0.6", lw=0.8)
        axes.set(xlabel="$10^3 r$", ylabel="Posterior density", ylim=(0, None))
        axes.legend(title="Pixel weights")


def _compare_delensing(outcomes: Outcomes, compared: list[list[str]], folder: Path) -> None:
    """Each pair of cases is one sky without the template and with it."""

    def means(case: str) -> Array:
        summaries = [outcome.summary for outcome in outcomes[case] if outcome.summary]
        return np.mean([(summary.peak, summary.sigma) for summary in summaries], axis=0)

    peaks, sigmas = np.array([[means(case) for case in pair] for pair in compared]).transpose(
        2, 0, 1
    )
    cuts, places = 1 - sigmas[:, 1] / sigmas[:, 0], np.arange(len(compared))
    truths = np.array([outcomes[case][0].true_r for case, _ in compared])
    columns = ("case", "delensed case", "sigma", "delensed sigma", "cut")
    rows = [(*pair, *sigma, cut) for pair, sigma, cut in zip(compared, sigmas, cuts)]
    write_csv(folder / "delensing.csv", [dict(zip(columns, row)) for row in rows])
    with figure(folder / "delensing.png", 6.5, 1.4 + 0.5 * len(compared)) as canvas:
        axes = canvas.subplots()
        axes.vlines(1e3 * truths, places - 0.5, places + 0.5, COLOURS[-1], lw=0.8, label="Input")
        for side, label in enumerate(("No template", "With the template")):
            rows_at = places + 0.3 * side - 0.15
            axes.errorbar(
                1e3 * peaks[:, side],
                rows_at,
                xerr=1e3 * sigmas[:, side],
                fmt="os"[side],
                ms=4,
                label=label,
            )
        axes.set_yticks(places, [as_text(case) for case, _ in compared])
        axes.set(xlabel=r"Mean of $10^3 (\hat r \pm \sigma)$", ylim=(len(compared) - 0.5, -0.5))
        right = axes.secondary_yaxis("right", ylabel=r"Cut in $\sigma(r)$")
        right.set_ticks(places, [f"{cut:.0%}" for cut in cuts])
        canvas.legend(loc="outside upper center", ncols=3)
