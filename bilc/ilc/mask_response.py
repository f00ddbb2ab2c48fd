"""How a mask and uneven noise couple the B modes, and how much E leaks into them."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from bilc.ilc.reduce import HarmonicData
from bilc.ilc.tuning import TUNING
from bilc.sphere.grid import gauss_legendre_grid, healpix_grid, nside_of
from bilc.sphere.harmonics import cross_spectra, ell_of, from_modes, span, to_modes
from bilc.support.errors import InputError
from bilc.support.memory import remembered
from bilc.support.types import Bools, Complexes, Ints, Reals

_FEWEST_MODES = 50


@dataclass(frozen=True, eq=False)
class Geometry:
    """The data are `basis` times the B modes of the masked maps, for 2 <= l <= lmax.

    None stands for the identity, which spares the full sky many products.

    Attributes
    ----------
    response
        From the sky's B modes to the data.
    noise
        The data's covariance for noise of unit power.
    leakage
        The data's covariance due to the CMB's E modes.
    """

    lmax: int
    basis: Reals | None = None
    response: Reals | None = None
    noise: Reals | None = None
    leakage: Reals | None = None

    @property
    def ell(self) -> Ints:
        return ell_of(2, self.lmax)

    def compress(self, modes: Reals) -> Reals:
        """From modes along the last axis to data."""
        return modes if self.basis is None else modes @ self.basis.T

    def expand(self, data: Reals) -> Reals:
        return data if self.basis is None else data @ self.basis

    def compress_covariance(self, covariance: Reals) -> Reals:
        """Single precision is enough for a covariance whose diagonal allows for its rounding."""
        if self.basis is None:
            return covariance
        basis = self.basis.astype(np.float32)
        half = (basis @ covariance.astype(np.float32) @ basis.T).astype(float) / 2
        return half + half.T

    def scaled(self, covariance: Reals, factor: Reals) -> Reals:
        """The covariance of data once their modes are multiplied by `factor`, a function of l."""
        factor = factor[self.ell]
        if covariance.ndim == 1:
            return covariance * factor**2
        if self.basis is None:
            return covariance * np.outer(factor, factor)
        operator = (self.basis * factor) @ self.basis.T
        return operator @ covariance @ operator

    def unit_noise(self) -> Reals:
        """`noise`, or its diagonal if that is all there is."""
        return np.ones(self.ell.size) if self.noise is None else self.noise

    def sky_covariance(self, cl: Reals) -> Reals:
        if self.response is None:
            return cl[self.ell]
        weighted = self.response * np.sqrt(cl[self.ell])
        return weighted @ weighted.T


def geometry_of(data: HarmonicData, lmax: int, ee: Reals) -> Geometry:
    """The geometry up to `lmax`, for a CMB with the E-mode spectrum `ee`."""

    def compute() -> Geometry:
        if data.mask is not None:
            return _masked(data, data.mask, lmax, ee)
        if data.noise_pattern is None:
            return Geometry(lmax)
        every_mode = np.eye(ell_of(2, lmax).size)
        return Geometry(lmax, noise=_times_map(every_mode, data.noise_pattern, lmax)[1])

    # A campaign meets the same geometry again and again.
    key = (lmax, data.mask, data.noise_pattern, data.transfer, data.filtered, ee)
    return remembered("geometry", 4, key, compute)


def _masked(data: HarmonicData, mask: Bools, lmax: int, ee: Reals) -> Geometry:
    beam = data.transfer[ell_of(2, lmax)]
    coupling = _times_map(np.eye(beam.size), mask, lmax)[1]
    _, inside = scipy.linalg.eigh(coupling, subset_by_value=(TUNING.least_concentration, np.inf))
    if inside.shape[1] < _FEWEST_MODES:
        raise InputError(
            f"the mask keeps {mask.mean():.1%} of the sky, which holds only {inside.shape[1]} "
            f"B modes up to l = {lmax}; the blind route needs {_FEWEST_MODES}"
        )
    basis = np.linalg.qr(inside * beam[:, None])[0].T
    probes = basis / beam  # what each datum multiplies the masked map by
    pattern = mask if data.noise_pattern is None else data.noise_pattern
    noise = basis @ _times_map(basis, pattern, lmax)[1].T
    seen = (
        data.transfer * np.pad(data.filtered, (0, data.transfer.size), "edge")[: data.transfer.size]
    )
    leakage = _leakage(probes, coupling, mask, ee[: data.transfer.size], seen)
    return Geometry(lmax, basis, probes @ coupling * seen[ell_of(2, lmax)], noise, leakage)


def _leakage(probes: Reals, coupling: Reals, mask: Bools, ee: Reals, transfer: Reals) -> Reals:
    observed = ee * transfer[: ee.size] ** 2
    exact = min(TUNING.leak_lmax, observed.size - 1)
    e_part, b_part = _times_map(probes.astype(np.float32), mask, exact)
    leaking = e_part * np.sqrt(observed[ell_of(2, exact)], dtype=np.float32)
    covariance = (leaking @ leaking.T).astype(float)
    last = min(observed.size - 1, 1500)
    if last > exact:
        # What the masked probes hold above that multipole is half E, spread as the mask's edges.
        rest = probes @ coupling @ probes.T - e_part @ e_part.T - b_part @ b_part.T
        values, vectors = np.linalg.eigh(rest)
        edges = cross_spectra(_pixel_sum(mask, last))[0, 0] * (2 * np.arange(last + 1) + 1)
        mean_power = np.average(observed[exact + 1 : last + 1], weights=edges[exact + 1 :])
        covariance += mean_power / 2 * (vectors * np.maximum(values, 0)) @ vectors.T
    return covariance


def _pixel_sum(weight: Reals | Bools, lmax: int) -> Complexes:
    return healpix_grid(nside_of(weight)).quadrature(weight[None].astype(float), 0, lmax)


def _times_map(b_modes: Reals, weight: Reals | Bools, lmax: int) -> Reals:
    """E and B modes, from l = 2 to `lmax`, of each row's pure-B field times a HEALPix map.

    The sum over pixels sees only the map's multipoles up to that of the product, so a small
    grid gives it exactly, whatever the Nside.
    """
    alm = from_modes(np.pad(b_modes, ((0, 0), (4, 0))))
    product_lmax = int(np.sqrt(b_modes.shape[1] + 4)) - 1 + lmax
    grid = gauss_legendre_grid(2 * product_lmax)
    smooth_weight = grid.synthesis(_pixel_sum(weight, product_lmax), 0).astype(b_modes.dtype)
    result = np.empty((2, len(alm), ell_of(2, lmax).size), b_modes.dtype)
    for row, b_alm in enumerate(alm.astype(np.result_type(b_modes, np.complex64))):
        field = grid.synthesis(np.array([0 * b_alm, b_alm]), 2)
        result[:, row] = to_modes(grid.quadrature(field * smooth_weight, 2, lmax))[:, span(2, lmax)]
    return result
