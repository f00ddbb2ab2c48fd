"""Pixelisations made of iso-latitude rings, and their harmonic transforms."""

from dataclasses import dataclass, replace
from functools import lru_cache
from math import isqrt
from typing import Any

import ducc0
import numpy as np

from bilc.sphere.harmonics import lmax_of
from bilc.support.errors import InputError
from bilc.support.limits import MAX_NSIDE
from bilc.support.types import Array, Complexes, Ints, Reals


@dataclass(frozen=True, eq=False)
class Grid:
    """Rings of pixels. Maps are (..., 1, n_pixel) for spin 0 and (..., 2, n_pixel) otherwise.

    Coefficients have the same leading axes. Spin 2 pairs (Q, U) with (E, B) as HEALPix does.
    Transforms keep the precision of their input, and use OMP_NUM_THREADS threads.
    """

    theta: Reals
    nphi: Ints
    phi0: Reals
    ringstart: Ints
    pixel_area: Reals  # of one pixel in each ring, in sr
    n_pixel: int
    lmax: int  # the highest multipole that maps on this grid measure accurately
    is_healpix: bool = False
    pixel_variance: float = 0.0  # of a point's offset within its pixel along one axis, in rad^2

    @property
    def nside(self) -> int:
        """The HEALPix resolution that is as fine."""
        return self.lmax // 2 if self.is_healpix else nside_for(self.lmax)

    def restricted(self, observed: Array) -> "Grid":
        """Skip the rings in which the map `observed` is all zero. Maps keep their layout."""
        keep = np.logical_or.reduceat(observed != 0, self.ringstart.astype(np.intp))
        rings = ("theta", "nphi", "phi0", "ringstart", "pixel_area")
        return replace(self, **{name: getattr(self, name)[keep] for name in rings})

    def synthesis(self, alm: Complexes, spin: int, mode: str = "STANDARD") -> Reals:
        """Maps from coefficients. With mode "GRAD_ONLY", `alm` holds the gradient part alone."""
        maps = np.zeros((*alm.shape[:-2], 2 if spin else 1, self.n_pixel), alm.real.dtype)
        ducc0.sht.synthesis(alm=alm, map=maps, spin=spin, mode=mode, **self._rings(lmax_of(alm)))
        return maps

    def quadrature(self, maps: Reals, spin: int, lmax: int, mode: str = "STANDARD") -> Complexes:
        """Coefficients as the area-weighted sum over pixels."""
        return ducc0.sht.adjoint_synthesis(
            map=maps, spin=spin, mode=mode, ringfactor=self.pixel_area, **self._rings(lmax)
        )

    def _rings(self, lmax: int) -> dict[str, Any]:
        return {
            "theta": self.theta,
            "nphi": self.nphi,
            "phi0": self.phi0,
            "ringstart": self.ringstart,
            "lmax": lmax,
            "nthreads": 0,
            "theta_interpol": True,
        }


@lru_cache(maxsize=16)
def healpix_grid(nside: int) -> Grid:
    rings = ducc0.healpix.Healpix_Base(nside, "RING").sht_info()
    n_pixel = 12 * nside**2
    area = np.full(rings["theta"].size, 4 * np.pi / n_pixel)
    return Grid(**rings, pixel_area=area, n_pixel=n_pixel, lmax=2 * nside, is_healpix=True)


@lru_cache(maxsize=16)
def gauss_legendre_grid(degree: int) -> Grid:
    """The smallest grid that integrates every function of band limit `degree` exactly."""
    n_ring, n_phi = degree // 2 + 1, ducc0.fft.good_size(degree + 1, True)
    return Grid(
        theta=ducc0.misc.GL_thetas(n_ring),
        nphi=np.full(n_ring, n_phi, np.uint64),
        phi0=np.zeros(n_ring),
        ringstart=np.arange(n_ring, dtype=np.uint64) * np.uint64(n_phi),
        pixel_area=ducc0.misc.GL_weights(n_ring, n_phi),
        n_pixel=n_ring * n_phi,
        lmax=degree // 2,
    )


def nside_of(maps: Array) -> int:
    return nside_from_size(maps.shape[-1])


def nside_from_size(n_pixel: int) -> int:
    nside = isqrt(n_pixel // 12)
    if nside == 0 or 12 * nside**2 != n_pixel:
        raise InputError(f"{n_pixel} pixels is not the size of a HEALPix map")
    if nside > MAX_NSIDE:
        raise InputError(f"Nside {nside} is above the limit of {MAX_NSIDE}")
    return nside


def nside_for(lmax: int) -> int:
    """The smallest power of two whose maps support `lmax`."""
    return 1 << max((lmax - 1).bit_length() - 1, 0)
