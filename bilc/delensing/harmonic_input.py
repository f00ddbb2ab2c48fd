"""Maps as the masked coefficients that the estimators take, tested against their spectra."""

import numpy as np

from bilc.core.instrument import Kind
from bilc.core.lensing_cuts import within
from bilc.core.maps import ChannelMap, Maps
from bilc.delensing.coverage import Coverage
from bilc.delensing.estimators import cmb_matrix
from bilc.delensing.filters import TemplateFilters
from bilc.delensing.plan import TemplatePlan, usable_lmax
from bilc.sphere.grid import Grid
from bilc.sphere.harmonics import alm_size, cross_spectra, from_modes, resize, scale
from bilc.sphere.masks import unmasked_on
from bilc.sphere.rings import interpolate, observed_band
from bilc.support.errors import UntrustworthyError
from bilc.support.progress import progress
from bilc.support.types import Bools, Complexes, Reals

_WORST_POWER_RATIO = 1.5
_CORRELATION_TOLERANCE, _SIGMAS = 0.25, 5


def masked_alm(item: ChannelMap, mask: Reals, lmax: int) -> Complexes:
    """Coefficients of a channel's full map times a smooth HEALPix `mask`."""
    grid, band = observed_band(item.grid, mask)
    weights = interpolate(mask, grid) * unmasked_on(mask, grid)
    maps = item.load()[..., band]
    masked = np.asarray(maps.mean(axis=0) if len(maps) > 1 else maps[0].copy(), np.float32)
    if len(masked) == 1:
        masked -= _monopole_and_dipole(masked[0], weights, grid)
    masked *= weights
    return grid.quadrature(masked, item.channel.kind.spin, lmax)


def _monopole_and_dipole(values: Reals, weights: Reals, grid: Grid) -> Reals:
    """They can outshine the small scales enough to leak into them through the mask."""
    basis = grid.synthesis(from_modes(np.eye(4, dtype=np.float32))[:, None], 0)[:, 0]
    sample = slice(None, None, 1 + values.size // 10**6)
    design, data = (np.asarray(a[..., sample] * weights[sample], float) for a in (basis, values))
    return np.linalg.lstsq(design.T, data)[0].astype(np.float32) @ basis


def cmb_harmonics(maps: Maps, plan: TemplatePlan) -> Complexes:
    """Masked, beam-free T, E and B as (3, n_alm), checked against the spectra of the filters."""
    lmax, temperature = plan.lmax, maps.of_kind(Kind.TEMPERATURE)
    teb = np.zeros((3, alm_size(lmax)), np.complex64)
    for rows, items in ((slice(1, 3), maps.of_kind(Kind.BAND, Kind.CMB)), (slice(1), temperature)):
        for item in progress(items, "harmonic transforms"):
            top = usable_lmax(item, lmax)
            share = plan.noise[rows, : top + 1] / item.sky_noise(top) / item.transfer(top)
            teb[rows] += resize(scale(masked_alm(item, plan.coverage.mask, top), share), lmax)

    area, signal = plan.coverage.mask**2, np.einsum("iil->il", cmb_matrix(plan.cmb))
    expected = signal * area.mean() + plan.noise * np.mean(area * plan.coverage.noise_level)
    used = plan.options.cuts.usable(lmax)
    advice = "the units, beams, noise levels, hits and the sign of U"
    for row, name in ((1, "E"), (2, "B")):
        # The mask's edge turns some of the much stronger E modes into B.
        clean = used[row] & (expected[1] < 20 * expected[row])
        require_power(teb[row], expected[row], clean, f"{name} modes", advice)
    if temperature:
        reached = within((2, max(usable_lmax(item, lmax) for item in temperature)), lmax)
        advice = "the units, beams and noise, which must include foregrounds and the atmosphere"
        require_power(teb[0], expected[0], used[0] & reached, temperature[0].source, advice)
    return teb


def tracer_harmonics(maps: Maps, plan: TemplatePlan) -> Complexes:
    """Tracers are nearly white, so they need no taper, and the E modes already carry one."""
    spectra, inside = plan.filters.tracers.total, (plan.coverage.mask > 0).astype(float)
    lmax = spectra.shape[-1] - 1
    alm = np.zeros((len(spectra), alm_size(lmax)), np.complex64)
    for row, item in enumerate(progress(maps.of_kind(Kind.TRACER), "tracers")):
        alm[row] = resize(masked_alm(item, inside, min(lmax, item.grid.lmax)), lmax)[0]
        used = (spectra[row, row] > 0) & within(plan.options.cuts.kappa, lmax)
        advice = "that its spectra are C_l of the map as it stands: units, beam and noise included"
        require_power(alm[row], spectra[row, row] * inside.mean(), used, item.source, advice)
    return alm


def require_power(alm: Complexes, expected: Reals, used: Bools, what: str, advice: str) -> None:
    """Refuse a field whose power is far from that for which its filter was made."""
    ell = np.flatnonzero(used)
    measured = cross_spectra(alm[None])[0, 0]
    for part in np.array_split(ell, min(4, ell.size // 100 + 1)) if ell.size else []:
        ratio = np.average(measured[part] / expected[part], weights=2 * part + 1)
        if not 1 / _WORST_POWER_RATIO < ratio < _WORST_POWER_RATIO:
            raise UntrustworthyError(
                f"{what}: the power at l = {part[0]} to {part[-1]} is {ratio:.3g} times that "
                f"expected; check {advice}"
            )


def require_correlations(
    reconstructed: Complexes, tracers: Complexes, filters: TemplateFilters, coverage: Coverage
) -> None:
    """Refuse a tracer that does not follow the CMB's own lensing as its spectra say."""
    spectra, reconstruction, area = filters.tracers, filters.reconstruction, coverage.mask**2
    level = float(np.average(coverage.noise_level, weights=area**2))
    power = float(np.mean(area**2)) * (filters.kappa + reconstruction.n0(level))
    modes = (2 * np.arange(power.size) + 1) * (reconstruction.normalisation > 0)
    for row, name in enumerate(spectra.names):
        measured = cross_spectra(reconstructed[None], tracers[row, None])[0, 0]
        expected = area.mean() * spectra.with_kappa[row]
        variance = power * spectra.total[row, row] + expected**2 / area.mean()
        weights = modes * np.divide(expected, variance, out=0 * expected, where=variance > 0)
        information = weights @ expected
        excess = weights @ measured - information
        if abs(excess) > _CORRELATION_TOLERANCE * information + _SIGMAS * np.sqrt(information):
            raise UntrustworthyError(
                f"tracer {name}: its cross-spectrum with the CMB's lensing is "
                f"{1 + excess / information:.2f} times that given; check the table, and the "
                "map's sign, frame and ordering"
            )
