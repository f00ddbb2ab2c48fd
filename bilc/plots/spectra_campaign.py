"""A cross-spectrum campaign's figures."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from bilc.campaign.outcome import Outcomes
from bilc.core.lensing_cuts import within
from bilc.io.table_writer import write_csv
from bilc.plots.style import COLOURS, as_text, figure, figure_names, projected
from bilc.sphere.grid import healpix_grid, nside_of
from bilc.sphere.harmonics import resize, scale
from bilc.support.types import Array, Complexes, Reals

_MULTIPOLES = (20, 128)
_HALF_WIDTH_DEG, _HALF_HEIGHT_DEG = 40, 26
_WEIGHT_LABELS = {"optimal": "Lensing and noise", "hits": "Hit count", "uniform": "Uniform"}


def campaign_figure_names(cases: Sequence[str]) -> list[str]:
    return figure_names("template_maps", "weightings", "delensing")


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

    def means(case: str) -> Reals:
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


def draw_template_maps(
    true_b: Complexes, template_b: Complexes, weights: Reals, path: Path
) -> None:
    """Draw both around the peak of the HEALPix `weights`, leaving out where they are 0."""
    import healpy

    nside, lmax = nside_of(weights), _MULTIPOLES[1]
    view = {"xsize": 20 * _HALF_WIDTH_DEG, "ysize": 20 * _HALF_HEIGHT_DEG, "reso": 6, "lamb": True}
    view["rot"] = healpy.pix2ang(nside, weights.argmax(), lonlat=True)
    band = scale(resize(np.array([[true_b], [template_b]]), lmax), within(_MULTIPOLES, lmax))
    seen = np.where(weights > 0, healpix_grid(nside).synthesis(band, 0)[:, 0], np.nan)
    maps = [projected(values, "AzimuthalProj", **view)[::-1] for values in seen]
    limit = 3 * np.nanstd(maps[0])
    extent = (-_HALF_WIDTH_DEG, _HALF_WIDTH_DEG, -_HALF_HEIGHT_DEG, _HALF_HEIGHT_DEG)
    with figure(path, 9, 3.1) as canvas:
        panels = canvas.subplots(1, 2, sharey=True)
        for axes, values, title in zip(panels, maps, ("Lensing $B$ modes", "Template")):
            image = axes.imshow(values, "RdBu_r", vmin=-limit, vmax=limit, extent=extent)
            axes.set(title=title, xlabel="Offset to the west [deg]")
        panels[0].set_ylabel("Offset to the north [deg]")
        label = rf"$B$ [$\mu$K], ${_MULTIPOLES[0]} \leq \ell \leq {lmax}$"
        canvas.colorbar(image, ax=panels, label=label, shrink=0.9)
