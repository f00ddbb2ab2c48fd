"""The spectra of E and B on which the blind route calibrates, taken away from the bright Galaxy."""

import numpy as np

from bilc.core.channel_spectra import ChannelSpectra
from bilc.core.cmb import fiducial_spectra
from bilc.ilc.reduce import HarmonicData
from bilc.sphere.beams import gaussian_beam
from bilc.sphere.correlation import scalar_kernel
from bilc.sphere.grid import Grid, gauss_legendre_grid, healpix_grid, nside_of
from bilc.sphere.harmonics import cross_spectra, from_modes, mode_multipoles, scale, span, to_modes
from bilc.sphere.rings import interpolate
from bilc.support.types import Complexes, Reals

_FIRST_WEIGHTED = 10  # below it, the reionisation bump outshines what the Galaxy leaves
_BRIGHT = 5  # times the median foreground power, where the weight is a half
_SMOOTHING_ARCMIN = 480


def channel_spectra(data: HarmonicData) -> ChannelSpectra:
    """With a bin for each multipole that is measured."""
    n, ell = len(data.names), np.flatnonzero(data.measured[2:]) + 2
    cmb = np.array([_masked_ee(data), fiducial_spectra().lensing_bb[: data.reach + 1]])
    modes, levels = data.modes.swapaxes(0, 1), np.vstack([cmb, data.noise])
    count = (2 * np.arange(data.reach + 1.0) + 1) * data.fsky
    if n > 1 and data.reach >= 2 * _FIRST_WEIGHTED:
        # The scalar fields E and B are weighted, so the two do not mix. Whitening them first keeps
        # the bump from spreading.
        whitening = np.zeros(data.reach + 1)
        whitening[ell] = cmb[0, ell] ** -0.5
        grid = gauss_legendre_grid(3 * data.reach)
        fields = grid.synthesis(scale(from_modes(modes), whitening).reshape(2 * n, 1, -1), 0)
        weight, mean_square, efficiency = _faint_sky(data, fields.reshape(2, n, -1), grid)
        weighted = to_modes(grid.quadrature(fields * weight, 0, data.reach)).reshape(modes.shape)
        power = cross_spectra(grid.quadrature(weight[None], 0, data.reach))[0, 0]
        kernel = scalar_kernel(power, data.reach) * (2 * np.arange(data.reach + 1) + 1)
        kernel *= mean_square / (power @ (2 * np.arange(power.size) + 1) / (4 * np.pi))
        high, above = span(_FIRST_WEIGHTED, data.reach), slice(_FIRST_WEIGHTED, None)
        seen = (kernel @ (cmb[0] * whitening**2)) / np.maximum(cmb[0], 1e-30)
        modes = modes.copy()
        modes[..., high] = weighted[..., high] / np.sqrt(seen[mode_multipoles(data.reach)][high])
        levels[:, above] = (levels * whitening**2 @ kernel.T)[:, above] / seen[above]
        count[above] *= efficiency
    total = cross_spectra(from_modes(modes.reshape(2 * n, -1)))[..., ell] / data.fsky
    noise = levels[2:, ell].T
    signal = np.moveaxis(total, -1, 0).reshape(-1, 2, n, 2, n)
    signal = signal - noise[:, None, :, None, None] * np.eye(2 * n).reshape(2, n, 2, n)
    return ChannelSpectra(
        1.0 * ell, count[ell], signal, noise, levels[:2, ell], is_pure=data.mask is None
    )


def _faint_sky(data: HarmonicData, fields: Reals, grid: Grid) -> tuple[Reals, float, float]:
    """A smooth weight, its mean square where unmasked, and the share of modes that it keeps."""
    area = np.repeat(grid.pixel_area, grid.nphi.astype(int))
    area = area * (1 if data.mask is None else interpolate(1.0 * data.mask, grid))
    rms = fields[1].std(axis=1)
    quietest, others = fields[:, rms.argmin()], np.delete(fields, rms.argmin(), axis=1)
    brightness = np.zeros(grid.n_pixel)
    for other in others.swapaxes(0, 1):
        power = np.sum((other - quietest) ** 2, axis=0)  # the CMB cancels
        alm: Complexes = grid.quadrature(power[None], 0, data.reach)
        beam = gaussian_beam(max(_SMOOTHING_ARCMIN, 25_000 / data.reach), data.reach, 0)
        smooth = np.abs(grid.synthesis(scale(alm, beam), 0)[0])
        median = np.quantile(smooth, 0.5, weights=np.abs(area), method="inverted_cdf")
        brightness = np.maximum(brightness, smooth / (median + 1e-100))
    weight = 1 / (1 + brightness / _BRIGHT)
    second, fourth = (float(np.average(weight**power, weights=area)) for power in (2, 4))
    return weight, second, second**2 / fourth


def _masked_ee(data: HarmonicData) -> Reals:
    """The CMB's EE as the masked modes hold it, with what leaks into B."""
    ee = fiducial_spectra().lensed_ee
    if data.mask is None:
        return ee[: data.reach + 1]
    last = min(data.transfer.size, 4 * data.reach) - 1
    alm = healpix_grid(nside_of(data.mask)).quadrature(data.mask[None] * 1.0, 0, last)
    kernel = scalar_kernel(cross_spectra(alm)[0, 0], last) * (2 * np.arange(last + 1) + 1)
    seen = data.transfer[: last + 1] ** 2
    filtered = np.pad(data.filtered, (0, last), "edge")[: last + 1] ** 2
    return (kernel @ (ee[: last + 1] * seen * filtered) / seen)[: data.reach + 1] / data.fsky
