"""Slow, plain versions of the blind route's results, against which the fast ones are checked."""

from collections.abc import Callable, Iterable, Iterator

import healpy as hp
import numpy as np
import scipy.linalg
from scipy.interpolate import CubicSpline, PchipInterpolator, RectBivariateSpline
from scipy.special import logsumexp
from scipy.stats import norm

from bilc.core.cmb import fiducial_spectra
from bilc.core.maps import Maps
from bilc.ilc.coupled import build_model, prepare
from bilc.ilc.fit import LEAKAGE, LENSING, NOISE, TENSOR
from bilc.ilc.marginalise import expansion_point
from bilc.ilc.other_terms import free_moves
from bilc.ilc.residual import field_spectrum
from bilc.ilc.tuning import TUNING
from bilc.inference.posterior import Summary, summarise
from bilc.inference.quadrature import GridPosterior
from bilc.sphere.harmonics import from_modes, lmax_of
from bilc.support.types import Reals


def exact_summary(maps: Maps, lmax: int, grid: GridPosterior, nodes: int = 9) -> Summary:
    """The posterior of r over the range of `grid`, from the model's Gaussian likelihood.

    The weights are projected out. One eigendecomposition for each A_lens and residual power then
    gives every r, in double precision and with no samples. The other amplitudes are fitted again
    for each r and A_lens.
    """
    prepared = prepare(maps, lmax)
    model, denoised, _ = build_model(prepared)
    model = expansion_point(model)
    free = scipy.linalg.null_space(model.regressors)
    data = model.data @ free
    terms = {
        name: free.T @ (np.diag(term) if term.ndim == 1 else term) @ free
        for name, term in model.terms.items()
    }
    held = (model.residual_mixture() == 0) & ~model.among(TENSOR, LENSING)
    rest, residual = (
        np.tensordot(amplitudes, list(terms.values()), 1)
        for amplitudes in (model.fit.amplitudes * held, model.residual_mixture())
    )
    moves = free_moves(model)
    changes = np.tensordot(moves, list(terms.values()), 1)
    prior_slopes = moves @ ((1 - model.fit.amplitudes) / model.widths**2)
    prior_information = moves / model.widths**2 @ moves.T
    products = np.linalg.solve(np.tensordot(model.fit.amplitudes, list(terms.values()), 1), changes)
    information = np.einsum("aij,bji", products, products) / 2 + prior_information
    information += 1e-3 * np.eye(len(moves))
    others = np.linalg.inv(np.linalg.cholesky(information))[bool(model.residual_rows) :]

    weights = denoised.combinations.cleaning_weights(model.amounts) @ denoised.combinations.weights
    power_error = 2 * np.linalg.norm(weights @ prepared.gain_root)
    scales = np.exp(power_error * norm.ppf(np.arange(0.005, 1, 0.01)))
    r = np.linspace(*np.sqrt(grid.r[[0, -1]] * scales[[0, -1]]), 99) ** 2

    def refitted(covariance: Reals) -> float:
        """The gain in ln L, with the residual's common power left to its own sum."""
        inverse, value = np.linalg.inv(covariance), _log_density(covariance, data)
        weighted = inverse @ data
        slopes = (changes @ weighted @ weighted - np.tensordot(changes, inverse)) / 2 + prior_slopes
        step = others @ slopes @ others
        gains = [
            _log_density(covariance + np.tensordot(move, changes, 1), data)
            + move @ (prior_slopes - prior_information @ move / 2)
            for move in (step, step / 2)
        ]
        whole, half = np.maximum(gains, value - 1e3) - value
        slope, bend = 4 * half - whole, 4 * whole - 8 * half  # of the parabola through them
        is_near = 0 < slope < -3 * bend and whole > -1e3
        # Larger gains come only far from the peak.
        return min(-(slope**2) / (2 * bend) if is_near else max(whole, half, 0), 8)

    def over_r(a_lens: float, rms: float) -> Reals:
        values, vectors = scipy.linalg.eigh(
            rest + a_lens * terms[LENSING] + rms**2 * residual, terms[TENSOR]
        )
        variance = values + r[:, None]
        return -(np.log(variance) + (data @ vectors) ** 2 / variance).sum(axis=1) / 2

    rms = _rms_nodes(lambda rms: over_r(grid.mean("A_lens"), rms).max(), nodes)
    a_lens = np.linspace(*np.sqrt(grid.a_lens[[0, -1]] * scales[[0, -1]] + 0.1), nodes) ** 2 - 0.1
    coarse = np.array([[over_r(a, x) for x in rms] for a in a_lens])
    flat = 2 * TUNING.prior_power  # the prior is flat in this power of the rms
    edges = np.linspace(*rms[[0, -1]] ** flat, 201)
    summed = logsumexp(
        CubicSpline(rms, coarse, axis=1)(((edges[1:] + edges[:-1]) / 2) ** (1 / flat)), axis=1
    )
    at_best = np.tensordot(
        model.fit.amplitudes * ~model.among(TENSOR, LENSING), list(terms.values()), 1
    )
    gains = [
        [refitted(at_best + a * terms[LENSING] + one * terms[TENSOR]) for one in r[::14]]
        for a in a_lens
    ]
    summed += PchipInterpolator(np.sqrt(r[::14]), gains, axis=1)(np.sqrt(r))
    fine_a = np.linspace(a_lens[0], a_lens[-1], 201)
    values = CubicSpline(np.sqrt(a_lens + 0.1), summed)(np.sqrt(fine_a + 0.1))
    exact, allowed = RectBivariateSpline(fine_a, r, values), np.linspace(*grid.a_lens[[0, -1]], 201)
    values = logsumexp([exact(scale * allowed, scale * grid.r) for scale in scales], axis=0)
    return summarise(grid.r, np.trapezoid(np.exp(values - values.max()), axis=0))


def _log_density(covariance: Reals, data: Reals) -> float:
    root, failed = scipy.linalg.lapack.dpotrf(covariance, lower=True)
    white = scipy.linalg.solve_triangular(root, data, lower=True)
    return -np.inf if failed else float(-np.log(root.diagonal()).sum() - white @ white / 2)


def _rms_nodes(profile: Callable[[float], float], count: int) -> Reals:
    """Evenly spaced values that cover the residual's posterior."""
    trial = np.array([0, 0.2, 0.4, 0.55, 0.7, 0.85, 1, 1.3, 1.7, 2.3, 3.5, 6])
    values = np.array([profile(rms) for rms in trial])
    inside = np.flatnonzero(values > values.max() - 7)
    return np.linspace(
        trial[max(inside[0] - 1, 0)], trial[min(inside[-1] + 1, trial.size - 1)], count
    )


def _healpy_modes(qu: Reals, lmax: int) -> Reals:
    """The real B modes from l = 2 of the plain sum over pixels: m = 0, then Re and Im of each m."""
    alm = hp.map2alm([0 * qu[0], *qu], lmax, iter=0)[2]
    parts = (
        [alm[hp.Alm.getidx(lmax, ell, 0)].real]
        + [
            2**0.5 * part(alm[hp.Alm.getidx(lmax, ell, m)])
            for m in range(1, ell + 1)
            for part in (np.real, np.imag)
        ]
        for ell in range(2, lmax + 1)
    )
    return np.concatenate(list(parts))


def _unit_maps(field: int, nside: int, lmin: int, lmax: int) -> Iterator[tuple[int, Reals]]:
    """The multipole, and T, Q and U, of every real mode of T, E or B with unit variance."""
    for ell in range(lmin, lmax + 1):
        for m, value in [(0, 1), *((m, z / 2**0.5) for m in range(1, ell + 1) for z in (1, 1j))]:
            alm = np.zeros((3, hp.Alm.getsize(lmax)), complex)
            alm[field, hp.Alm.getidx(lmax, ell, m)] = value
            yield ell, hp.alm2map(alm, nside)


def defined_terms(
    maps: Maps, lmax: int, basis: Reals, templates: dict[str, Reals], singles: Iterable[int] = ()
) -> dict[str, Reals]:
    """A masked case's covariances from their definitions, with one healpy map a mode.

    The data are `basis` times the B modes of the masked map over its beam. Any basis would do.
    Noise has unit power, and each residual a mean variance of 1 before that compression.
    Each multipole of `singles` gets a term of its own, for a C_l of 1.
    """
    item, cmb = maps.channel_maps[len(maps.channels) // 2], fiducial_spectra()
    nside, mask = item.grid.nside, maps.mask > 0
    beam = item.transfer(3 * nside - 1)
    ell = np.repeat(np.arange(2, lmax + 1), 2 * np.arange(2, lmax + 1) + 1)

    def covariance(fields: Iterable[Reals]) -> Reals:
        modes = np.array([_healpy_modes(qu, lmax) for qu in fields])
        return modes.T @ modes

    def sky(field: int, cl: Reals, last: int, first: int = 2) -> Reals:
        units = _unit_maps(field, nside, first, last)
        seen = covariance(mask * tqu[1:] * beam[n] * cl[n] ** 0.5 for n, tqu in units)
        return basis @ (seen / np.outer(beam[ell], beam[ell])) @ basis.T

    variance = mask / item.hits / np.mean(1 / item.hits[mask]) * 4 * np.pi / mask.size
    b_maps = np.array([tqu[1:] * variance**0.5 for _, tqu in _unit_maps(2, nside, 2, lmax)])
    terms = {
        TENSOR: sky(2, cmb.tensor_bb, lmax),
        LENSING: sky(2, cmb.lensing_bb, lmax),
        **{f"l = {one}": sky(2, 1.0 * (np.arange(lmax + 1) == one), one, one) for one in singles},
        LEAKAGE: sky(1, cmb.lensed_ee, 3 * nside - 1),
        NOISE: basis @ np.tensordot(b_maps, b_maps, ((1, 2), (1, 2))) @ basis.T,
    }
    for name, template in templates.items():
        alm = from_modes(template)
        qu, cl = (
            hp.alm2map([0 * alm[0], *alm], 2 * nside)[1:],
            field_spectrum(lmax_of(alm), mask.mean()),
        )
        units = _unit_maps(0, 2 * nside, 0, lmax + lmax_of(alm))
        product = covariance(qu * tqu[0] * cl[n] ** 0.5 for n, tqu in units)
        terms[name] = basis @ product @ basis.T / product.diagonal().mean()
    return terms


def defined_likelihood(maps: Maps, lmax: int, basis: Reals) -> Callable[[Reals], Reals]:
    """ln L of (n, lmax + 1) spectra, from one masked map of the CMB."""
    (item,), terms = maps.channel_maps, defined_terms(maps, lmax, basis, {}, range(2, lmax + 1))
    ell = np.repeat(np.arange(2, lmax + 1), 2 * np.arange(2, lmax + 1) + 1)
    data = basis @ (_healpy_modes(item.load()[0] * maps.mask, lmax) / item.transfer(lmax)[ell])
    level = item.sky_noise(lmax)[ell].mean() * np.mean(1 / item.hits[maps.mask > 0])
    singles = [terms[f"l = {one}"] for one in range(2, lmax + 1)]

    def log_likelihood(cl: Reals) -> Reals:
        covariance = terms[LEAKAGE] + level * terms[NOISE] + np.tensordot(cl[:, 2:], singles, 1)
        return -(np.linalg.slogdet(covariance)[1] + np.linalg.solve(covariance, data) @ data) / 2

    return log_likelihood


def plain_paper_chain(maps: Maps, lmax: int, start: Reals, chi2: Reals) -> Reals:
    """Eqs. 4-15 of Yadav & Saha 2020 with healpy, one map and one transform a step.

    `start` and the rows of `chi2` run over 2 <= l <= lmax, as do the C_l samples returned.
    """
    nside, count = maps.channel_maps[0].grid.nside, 2 * np.arange(2, lmax + 1) + 1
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
