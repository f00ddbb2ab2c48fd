"""Slow, plain versions of the blind route's results, against which the fast ones are checked."""

from collections.abc import Callable

import healpy as hp
import numpy as np
import scipy.linalg
from scipy.interpolate import CubicSpline
from scipy.special import logsumexp

from bilc.core.cmb import fiducial_spectra
from bilc.core.maps import Maps
from bilc.ilc.bayesian import build_model
from bilc.ilc.marginalise import independent_modes
from bilc.inference.posterior import Summary, summarise
from bilc.inference.quadrature import GridPosterior
from bilc.support.types import Array


def exact_summary(maps: Maps, lmax: int, grid: GridPosterior, nodes: int = 9) -> Summary:
    """The posterior of r over the range of `grid`, from the model's Gaussian likelihood.

    The weights are projected out. One eigendecomposition for each A_lens and residual power then
    gives every r, in double precision and with no samples.
    """
    model, denoised, _ = build_model(maps, lmax)
    spectra = fiducial_spectra()
    free = scipy.linalg.null_space(model.regressors)
    data = model.data @ free
    terms = np.array([free.T @ (np.diag(t) if t.ndim == 1 else t) @ free for t in model.terms])
    rest = np.tensordot((model.fit.amplitudes * (model.residual_mixture() == 0))[2:], terms[2:], 1)
    residual = np.tensordot(model.residual_mixture(), terms, 1)

    def over_r(a_lens: float, rms: float) -> Array:
        values, vectors = scipy.linalg.eigh(rest + a_lens * terms[1] + rms**2 * residual, terms[0])
        variance = values + grid.r[:, None]
        return -(np.log(variance) + (data @ vectors) ** 2 / variance).sum(axis=1) / 2

    rms = _rms_nodes(lambda rms: over_r(grid.mean_a_lens(), rms).max(), nodes)
    a_lens = np.linspace(*np.sqrt(grid.a_lens[[0, -1]] + 0.1), nodes) ** 2 - 0.1
    coarse = np.array([[over_r(a, x) for x in rms] for a in a_lens])
    edges = np.linspace(*np.sqrt(rms[[0, -1]]), 201)  # the prior is flat in sqrt(rms)
    summed = logsumexp(
        CubicSpline(rms, coarse, axis=1)(((edges[1:] + edges[:-1]) / 2) ** 2), axis=1
    )
    fine_a = np.linspace(a_lens[0], a_lens[-1], 201)
    values = CubicSpline(np.sqrt(a_lens + 0.1), summed)(np.sqrt(fine_a + 0.1))
    cl = grid.r[:, None] * spectra.tensor_bb[: lmax + 1]
    cl = cl + fine_a[:, None, None] * spectra.lensing_bb[: lmax + 1]
    values += independent_modes(model, denoised, spectra).log_likelihood(cl)
    return summarise(grid.r, np.trapezoid(np.exp(values - values.max()), axis=0))


def _rms_nodes(profile: Callable[[float], float], count: int) -> Array:
    """Evenly spaced values that cover the residual's posterior."""
    trial = np.array([0, 0.2, 0.4, 0.55, 0.7, 0.85, 1, 1.3, 1.7, 2.3, 3.5, 6])
    values = np.array([profile(rms) for rms in trial])
    inside = np.flatnonzero(values > values.max() - 7)
    return np.linspace(
        trial[max(inside[0] - 1, 0)], trial[min(inside[-1] + 1, trial.size - 1)], count
    )


def plain_paper_chain(maps: Maps, lmax: int, start: Array, chi2: Array) -> Array:
    """Eqs. 4-15 of Yadav & Saha 2020 with healpy, one map and one transform a step.

    `start` and the rows of `chi2` run over 2 <= l <= lmax, as do the C_l samples returned.
    """
    nside, count = maps.channel_maps[0].nside, 2 * np.arange(2, lmax + 1) + 1
    alm, noise = [], []
    for item in maps.channel_maps:
        q, u = item.load()[0]
        fitted = hp.map2alm([0 * q, q, u], 3 * nside - 1, iter=3)[2]
        cut = hp.resize_alm(fitted, 3 * nside - 1, 3 * nside - 1, lmax, lmax)
        alm.append(hp.almxfl(cut, 1 / item.transfer(lmax)))
        noise.append(item.sky_noise(lmax)[2:])
    b_maps = np.array([hp.alm2map(one, nside) for one in alm])
    spectra = np.array([[hp.alm2cl(first, second)[2:] for first in alm] for second in alm])
    cl, samples = start, []
    for draw in chi2:
        weighted_noise = np.array(noise) @ (count / cl)
        whitening = weighted_noise**-0.5
        matrix = (spectra @ (count / cl) - np.diag(weighted_noise)) * np.outer(whitening, whitening)
        values, vectors = np.linalg.eigh(matrix)
        kept = vectors[:, values >= 1]
        weights = whitening * (kept / values[values >= 1] @ kept.T @ whitening)
        weights /= weights.sum()
        sky = hp.anafast(weights @ b_maps, lmax=lmax)[2:] - weights**2 @ noise
        cl = count * sky / draw
        samples.append(cl)
    return np.array(samples)
