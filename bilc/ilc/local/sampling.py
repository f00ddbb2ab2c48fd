"""Samples of the needlet bands' powers, with the nuisances, and the likelihood that they carry."""

import numpy as np

from bilc.core.cmb import fiducial_spectra
from bilc.ilc.blackwell_rao import BlackwellRao, Marginals, refit
from bilc.ilc.local.bandpowers import CellModel
from bilc.ilc.local.calibrate import LocalData
from bilc.ilc.local.weights import CellValues
from bilc.ilc.samples import BandVariances, Estimates, GibbsSamples
from bilc.sphere.harmonics import mode_power, to_modes
from bilc.sphere.resolution import regrade
from bilc.support.types import Reals

_BURN_IN, _MOVES_PER_STEP = 5, 10
_TURNS = 0.1, 1.2  # in radians, from the present point to a fresh one; small moves leave the tails
_FEWEST = 32  # chains, and steps, that the likelihood needs
_VAST = 1e4  # a noise that makes a bandpower's density Gaussian
_VARIANCE_NSIDE = 32


def local_samples(
    local: LocalData, model: CellModel, chains: int, steps: int, *, rng: np.random.Generator
) -> GibbsSamples:
    """Each multipole's C_l is lensing's, scaled as the band that holds most of it."""
    bands, count = local.modes.footprint.bands, model.places.size
    points = _sample(model, max(chains, _FEWEST), max(steps, _FEWEST), rng)
    filters = np.array([band.filter for band in bands])
    nearest = filters[model.places].argmax(axis=0)
    shape = fiducial_spectra().lensing_bb[: nearest.size] * filters[model.places].any(axis=0)
    cl = (points[:chains, :steps, nearest] * shape).astype(np.float32)
    mean, variances = _sky(local, model, np.median(points[..., :count], axis=(0, 1)))
    # The spectrum of a sky that fluctuates about the mean is a noncentral chi-square.
    modes = 2 * np.arange(nearest.size) + 1
    unknown = variances.maps.mean(axis=1) @ filters**2 + 1e-100
    centre = modes * mode_power(mean) / unknown
    sky_cl = rng.noncentral_chisquare(modes, centre, cl.shape) * unknown / modes
    windows = local.modes.windows[model.places, 2:] / model.units[:, None]
    covariance = np.linalg.inv(model.information(model.best))
    return GibbsSamples(
        _likelihood(model, windows, points.reshape(-1, points.shape[-1])),
        cl,
        sky_cl.astype(np.float32),
        mean,
        np.zeros((0, mean.size)),
        model.cleaning.weights[model.used][0],
        estimates=Estimates(
            windows, model.best[:count], covariance[:count, :count], model.residual() / model.units
        ),
        band_variances=variances,
    )


def _sample(model: CellModel, chains: int, steps: int, rng: np.random.Generator) -> Reals:
    """(chains, steps, n_parameter), for flat priors on positive bandpowers.

    Crank-Nicolson moves would be exact for the posterior's Gaussian approximation, so few fail.
    """
    count, covariance = model.places.size, np.linalg.inv(model.information(model.best))
    # The moves turn about a point of positive bandpowers, with the nuisances that suit those.
    raised = np.maximum(0.3 * np.sqrt(covariance.diagonal()) - model.best, 0)[:count]
    best = model.best + covariance[:, :count] @ np.linalg.solve(covariance[:count, :count], raised)
    root = np.linalg.cholesky(covariance).T

    def log_ratio(white: Reals) -> Reals:
        point = best + white @ root
        value = model.log_posterior(point) + np.sum(white**2, axis=1) / 2
        return np.where(point[:, :count].min(axis=1) > 0, value, -np.inf)

    white, history = np.zeros((chains, best.size)), []
    current = log_ratio(white)
    for _ in range((_BURN_IN + steps) * _MOVES_PER_STEP):
        turn = rng.uniform(*_TURNS, (chains, 1))
        proposed = np.cos(turn) * white + np.sin(turn) * rng.standard_normal(white.shape)
        value = log_ratio(proposed)
        accepted = value - current > -rng.exponential(size=chains)
        white, current = (
            np.where(accepted[:, None], proposed, white),
            np.where(accepted, value, current),
        )
        history.append(white)
    return best + np.swapaxes(history[_BURN_IN * _MOVES_PER_STEP :: _MOVES_PER_STEP], 0, 1) @ root


def _likelihood(model: CellModel, windows: Reals, points: Reals) -> BlackwellRao:
    count, slopes, information = (
        model.places.size,
        model.slopes(points),
        model.information(model.best),
    )
    # The slopes in the nuisances have a mean of zero, and take most of the scatter with them.
    along = np.linalg.solve(information[count:, count:], information[count:, :count])
    slopes = slopes[:, :count] - slopes[:, count:] @ along
    # The nuisances undo part of any change in the bandpowers, at a cost that is Gaussian. Only
    # the rest reaches the cells, whose likelihood is skewed.
    alone = np.sqrt(information.diagonal()[:count])
    left = information[:count, :count] - information[:count, count:] @ along
    shares, vectors = np.linalg.eigh(left / np.outer(alone, alone))
    reaching = (vectors * shares @ vectors.T) * alone / alone[:, None]
    cost = (vectors * np.sqrt(np.abs(shares - shares**2))).T * alone
    level = model.band_means(model.predicted(model.best)) / model.units
    noise = np.append(level, np.full(count, _VAST))
    counts = 2 * (noise * np.append(alone, np.ones(count))) ** 2
    guess = Marginals(counts, noise, noise)
    return refit(
        guess, np.vstack([reaching, cost]), windows, model.best[:count], points[:, :count], slopes
    )


def _sky(local: LocalData, model: CellModel, powers: Reals) -> tuple[Reals, BandVariances]:
    """The real modes of the Wiener-filtered map, and its error in each band."""
    footprint, cells, cleaning = local.modes.footprint, model.cells, model.cleaning
    places = np.arange(len(footprint.bands))
    signal = np.interp(places, model.places, powers * model.units)
    share = signal[cells.band] / (signal[cells.band] + cleaning.noise + cleaning.leftover)
    filtering = CellValues(
        local.brightness, cells.band, cells.dimmest, cleaning.weights * share[:, None]
    )
    mean = to_modes(filtering.combined(local.modes.pure[:, 1], footprint.bands))
    brightness, taper = (
        regrade(one, _VARIANCE_NSIDE) for one in (local.brightness, footprint.weight)
    )
    variances = []
    for place in range(places.size):
        weights, rows = filtering.of_band(place, brightness)
        variances.append(signal[place] * (1 - weights.sum(axis=1)[rows] * taper * (2 - taper)))
    filters = np.array([band.filter for band in footprint.bands])
    return mean.astype(float), BandVariances(filters, np.maximum(variances, 0, dtype=np.float32))
