"""The covariance of what constant weights leave of a foreground whose SED varies over the sky.

That residual is a template's Q and U times a Gaussian scalar field g. Unlike the CMB it is
brightest where the Galaxy is, which is how the data tell the two apart.
"""

from dataclasses import dataclass
from functools import lru_cache

import ducc0
import numpy as np

from bilc.core.grid import Grid, gauss_legendre_grid
from bilc.core.harmonics import from_modes, multipoles
from bilc.core.types import Array
from bilc.ilc.harmonic_data import ell_of

FIELD_LMAX = 64
# The slope of C_l^g, against the template's last multipole. Where the template lacks small
# scales, g's must stand in for them. Half a unit moves A_lens by about 1 sigma, and r by 0.1.
_SLOPES = {32: -2.3, FIELD_LMAX: -2.9}
_ROUNDING = 1e-5  # keeps a single-precision product positive definite


@dataclass(frozen=True, eq=False)
class _Tables:
    """Harmonics on a grid, each as a function of the ring times a wave around it."""

    grid: Grid
    wave_of_mode: Array  # (n_mode,)
    b_rings: Array  # (2, n_mode, n_ring), for Q and U
    b_waves: Array  # (2, n_wave, n_phi)
    field_rings: list[Array]  # for each of g's waves, (n_l, n_ring), times rms and pixel area
    field_waves: Array  # (n_wave, n_phi)


def field_spectrum(template_lmax: int) -> Array:
    """C_l^g, up to a factor."""
    slope = np.interp(template_lmax, list(_SLOPES), list(_SLOPES.values()))
    return (np.arange(FIELD_LMAX + 1.0) + 2) ** slope


def residual_covariance(template: Array, lmax: int) -> Array:
    """Covariance of the B modes, 2 <= l <= lmax, of g times the (2, n_mode) `template`."""
    template = template[:, : (FIELD_LMAX + 1) ** 2]
    tables = _tables(lmax, int(np.sqrt(template.shape[1])) - 1)
    qu = tables.grid.synthesis(from_modes(template / np.abs(template).max()), 2)
    rings = qu.reshape(2, 1, tables.grid.theta.size, -1).astype(np.float32)
    overlaps = np.tensordot(tables.field_waves, rings * tables.b_waves[:, :, None], (1, 3))
    coupling = np.empty(((FIELD_LMAX + 1) ** 2, tables.wave_of_mode.size), np.float32)
    start = 0
    for overlap, field_rings in zip(overlaps, tables.field_rings):
        along_rings = np.einsum("skr,skr->kr", overlap[:, tables.wave_of_mode], tables.b_rings)
        np.matmul(field_rings, along_rings.T, out=coupling[start : start + len(field_rings)])
        start += len(field_rings)
    covariance = (coupling.T @ coupling).astype(float)
    covariance[np.diag_indices_from(covariance)] *= 1 + _ROUNDING
    return covariance / covariance.diagonal().mean()


@lru_cache(maxsize=2)
def _tables(lmax: int, template_lmax: int) -> _Tables:
    grid = gauss_legendre_grid(lmax + template_lmax + FIELD_LMAX)
    n_phi = int(grid.nphi[0])
    ell = ell_of(2, lmax)
    wave_of_mode = np.arange(ell.size) + 4 - ell**2
    q_rings, u_rings = _ring_functions(grid, lmax, 2)[:, ell, (wave_of_mode + 1) // 2]
    b_waves = _waves(lmax, n_phi)
    rms = np.sqrt(field_spectrum(template_lmax))
    field = _ring_functions(grid, FIELD_LMAX, 0)[0].real * rms[:, None, None] * grid.pixel_area
    return _Tables(
        grid,
        wave_of_mode,
        np.array([q_rings.imag, u_rings.real], np.float32),
        np.array([-b_waves.imag, b_waves.real], np.float32),
        [field[m:, m].astype(np.float32) for m in (np.arange(2 * FIELD_LMAX + 1) + 1) // 2],
        _waves(FIELD_LMAX, n_phi).real.astype(np.float32),
    )


def _ring_functions(grid: Grid, lmax: int, spin: int) -> Array:
    """(n_field, l, m, n_ring): the harmonics at zero longitude. For spin 2, those of B."""
    functions = []
    for degree in range(lmax + 1):
        alm = np.zeros((2 if spin else 1, multipoles(lmax).size), complex)
        alm[-1] = multipoles(lmax) == degree
        functions.append(ducc0.sht.alm2leg(alm=alm, lmax=lmax, theta=grid.theta, spin=spin))
    return np.transpose(functions, (1, 0, 3, 2))


def _waves(lmax: int, n_phi: int) -> Array:
    """Their real parts are how the 2 lmax + 1 real modes of a multipole vary with longitude."""
    index = np.arange(2 * lmax + 1)
    amplitude = np.where(index == 0, 1, np.sqrt(2) * np.where(index % 2, 1, 1j))
    return amplitude[:, None] * np.exp(
        2j * np.pi * np.outer((index + 1) // 2, range(n_phi)) / n_phi
    )
