"""The error on r that an instrument can expect, by either route."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bilc.core.foregrounds import DEFAULT_FOREGROUNDS, components_of, sky_with
from bilc.core.presets import DEPTH_FSKY
from bilc.parametric.likelihood import GaussianLikelihood
from bilc.parametric.mode_counting import expected_spectra
from bilc.parametric.priors import gentle_problem
from bilc.power.settings import SpectraSettings
from bilc.power.weights import choose_weights
from bilc.runs.blind import BlindSettings, r_posterior, sample
from bilc.simulation.settings import SimulationSettings
from bilc.simulation.survey import Simulation
from bilc.sphere.resolution import regrade
from bilc.support.errors import InputError
from bilc.support.settings import parse

_WIDE_SURVEY = 0.3  # the share of the sky from which a Galactic mask, not the scan, sets the edges
_BLIND_SKIES, _BLIND_LMAX = 3, 200
_DUST_BY_SKY = (0.3, 0.6, 0.7), (28, 45, 65)  # A_dust under the default weights on PySM's d1
_NSIDE = 64


def forecast(
    instrument: str,
    *,
    fsky: float | None = None,
    mask: str | Path | None = None,
    hits: str | Path | None = None,
    route: str = "parametric",
    r: float = 0.0,
    residual_lensing: float = 1.0,
    free_lensing: bool = True,
    moments: bool = True,
    calibration: bool = True,
    foregrounds: Sequence[str] = DEFAULT_FOREGROUNDS,
    values: Mapping[str, float] | None = None,
) -> float:
    """sigma(r) with the foregrounds and the instrument's errors marginalised.

    Parameters
    ----------
    instrument
        A preset or an instrument table.
    fsky, mask, hits
        The share of the sky that is used; or a FITS mask, a hit map or both. `hits` may also be
        a name, as in a simulation.
    route
        "parametric" gives the Fisher error over l = 32-301. "blind" analyses three simulations up
        to l = 200, and gives their posteriors' mean standard deviation.
    r, residual_lensing, free_lensing
        The true r, the share of the lensing power that is left, and whether A_lens is fitted.
    moments, calibration, foregrounds
        As in `CrossSpectra`.
    values
        The foregrounds' parameters, where they are not at their defaults.
    """
    if (fsky is None) == (mask is None and hits is None):
        raise InputError("a forecast needs either fsky, or a mask or a hit map")
    if fsky is not None and not 0 < fsky <= 1:
        raise InputError(f"fsky must be above 0 and at most 1, not {fsky:g}")
    if not 0 <= r <= 1:
        raise InputError(f"r must lie between 0 and 1, not {r:g}")
    if not 0 <= residual_lensing <= 1:
        raise InputError(f"the residual lensing must lie between 0 and 1, not {residual_lensing:g}")
    components = components_of(foregrounds)
    sky = sky_with(components, values or {}) | {"r": r, "A_lens": residual_lensing}
    survey: dict[str, Any] = {
        "instrument": instrument,
        "r": r,
        "A_lens": residual_lensing,
        "seed": 0,
    }
    survey |= {"mask": mask, "hits": hits, "nside": _NSIDE}
    survey |= {"frame": "equatorial"} if hits and hits != "satellite" and not mask else {}
    if route == "blind":
        added = [name for name in foregrounds if name not in DEFAULT_FOREGROUNDS]
        survey |= {"sky": ["embedded_varying", *added], "values": values or {}}
        return _blind(survey, fsky, calibration, free_lensing)
    if route != "parametric":
        raise InputError(f"the route must be parametric or blind, not {route!r}")
    simulation = Simulation(parse(SimulationSettings, survey | {"fsky": fsky or 1}, "forecast"))
    if fsky and fsky < _WIDE_SURVEY:
        area, noise_factor = fsky, 1.0
    else:
        area, noise_factor = _weighted_area(simulation)
    if fsky and fsky >= _WIDE_SURVEY and "A_dust" in sky.keys() - (values or {}).keys():
        sky["A_dust"] = float(np.interp(fsky, *_DUST_BY_SKY))
    if fsky:  # a ground-based preset has a fixed observing time, so a wider survey is shallower
        noise_factor = fsky / DEPTH_FSKY.get(instrument.lower(), fsky)
    edges = np.array(SpectraSettings().suited_to(len(simulation.channels)).bins.limits)
    data = expected_spectra(simulation.channels, components, sky, edges, area, noise_factor)
    likelihood = GaussianLikelihood(data, moments, calibration, False, foregrounds=foregrounds)
    problem = gentle_problem(likelihood)
    held = {name: sky[name] for name in problem.fixed if name not in problem.priors}
    problem = problem.with_fixed(held | ({} if free_lensing else {"A_lens": residual_lensing}))
    covariance = problem.covariance(np.array([sky[name] for name in problem.names]))
    return float(np.sqrt(np.diag(covariance)[problem.names.index("r")]))


def _weighted_area(simulation: Simulation) -> tuple[float, float]:
    """The share of the sky's modes that a run's weights keep, and their noise over the stated."""
    maps = simulation.maps()
    weights = choose_weights(maps, SpectraSettings(), None).at(_NSIDE) ** 2
    hits = maps.channel_maps[0].hits
    variance = (
        np.ones(weights.size) if hits is None else 1 / np.maximum(regrade(hits, _NSIDE), 1e-3)
    )
    # Sky and noise count about equally in the cleaned map.
    profile = weights * (1 + variance / np.average(variance, weights=weights))
    return profile.mean() ** 2 / np.mean(profile**2), float(np.average(variance, weights=weights))


def _blind(survey: dict[str, Any], fsky: float | None, calibration: bool, free: bool) -> float:
    simulation = survey | {"nside": 128, "sky_lmax": 256}
    options: dict[str, Any] = {
        "lmax": _BLIND_LMAX,
        "chains": 2,
        "steps": 8,
        "calibration": calibration,
    }
    if fsky and survey["instrument"].lower() in DEPTH_FSKY:
        raise InputError("the blind forecast of a ground-based survey needs `hits`, such as so_sat")
    options |= {"simulation": simulation, "galactic_mask": fsky if fsky != 1 else None}
    settings, a_lens = parse(BlindSettings, options, "forecast"), survey["A_lens"]
    sigmas = []
    for one in map(settings.later, range(_BLIND_SKIES)):
        likelihood = sample(one, one.maps()).likelihood
        sigmas.append(
            r_posterior(likelihood, a_lens=(0, 2) if free else (a_lens, a_lens)).summary().sigma
        )
    return float(np.mean(sigmas))
