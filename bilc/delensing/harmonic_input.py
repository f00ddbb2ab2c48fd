"""A user's HEALPix maps as the masked coefficients that the estimators take."""

from collections.abc import Iterable

import numpy as np

from bilc.core.maps import ChannelMap
from bilc.sphere.grid import Grid, healpix_grid, nside_of
from bilc.sphere.harmonics import from_modes, resize, scale
from bilc.sphere.rings import interpolate, observed_band
from bilc.support.types import Array


def masked_alm(maps: Array, mask: Array, lmax: int) -> Array:
    """Coefficients of a (1, n_pixel) map or of Q and U, times a smooth `mask` of any Nside."""
    grid, band = observed_band(healpix_grid(nside_of(maps)), mask)
    weights = interpolate(mask, grid) * (interpolate(mask > 0, grid) > 0.5)
    masked = np.where(weights > 0, maps[:, band], 0).astype(np.float32)
    if len(maps) == 1:
        masked -= _monopole_and_dipole(masked[0], weights, grid)
    masked *= weights
    return grid.quadrature(masked, 2 * (len(maps) - 1), lmax)


def _monopole_and_dipole(values: Array, weights: Array, grid: Grid) -> Array:
    """They can outshine the small scales enough to leak into them through the mask."""
    basis = grid.synthesis(from_modes(np.eye(4, dtype=np.float32))[:, None], 0)[:, 0]
    sample = slice(None, None, 1 + values.size // 10**6)
    design, data = (np.asarray(a[..., sample] * weights[sample], float) for a in (basis, values))
    return np.linalg.lstsq(design.T, data)[0].astype(np.float32) @ basis


def coadd(channel_maps: Iterable[ChannelMap], mask: Array, lmax: int) -> tuple[Array, Array]:
    """The channels' inverse-variance mean with the beams divided out, and its noise spectrum."""
    total, weight = np.zeros((1, 1), np.complex64), np.zeros(lmax + 1)
    for item in channel_maps:
        top = usable_lmax(item, lmax)
        inverse_noise = 1 / item.sky_noise(top)
        alm = masked_alm(item.load().mean(axis=0), mask, top)
        total = total + resize(scale(alm, inverse_noise / item.transfer(top)), lmax)
        weight[: top + 1] += inverse_noise
    # Where no channel reaches, the noise is too large for any filter to let a mode through.
    noise = 1 / np.maximum(weight, 1e-12 * weight.max())
    return scale(total, noise), noise


def usable_lmax(item: ChannelMap, lmax: int) -> int:
    """The highest multipole, up to `lmax`, that a channel's pixels and beam support."""
    return int(np.flatnonzero(item.transfer(min(lmax, 2 * item.nside)) > 0.01)[-1])
