"""HEALPix maps to harmonics, and maps from one resolution or frame to another."""

from collections.abc import Callable
from functools import lru_cache

import ducc0
import numpy as np

from bilc.sphere.grid import Grid, healpix_grid, nside_of
from bilc.sphere.harmonics import resize
from bilc.support.types import Array, Complexes, Ints, Reals

_BLOCK = 2**17


def analyse(maps: Reals, spin: int, lmax: int, grid: Grid | None = None) -> Complexes:
    """Coefficients of full-sky maps on `grid`, which is HEALPix's unless given.

    HEALPix has no exact quadrature, and E modes that alias into B would outshine them. Coarse
    maps are therefore fitted with every multipole that they can hold.
    """
    grid = grid or healpix_grid(nside_of(maps))
    nside = grid.nside
    if not grid.is_healpix:
        return grid.quadrature(maps, spin, lmax)
    if nside > 128:
        fitted, iterations = lmax, int(8 * lmax > nside)
    else:
        fitted, iterations = max(lmax, min(3 * nside - 1, 6 * lmax)), 3 if nside <= 32 else 1
    alm = grid.quadrature(maps, spin, fitted)
    for _ in range(iterations):
        alm += grid.quadrature(maps - grid.synthesis(alm, spin), spin, fitted)
    return resize(alm, lmax)


def regrade(values: Array, nside: int) -> Array:
    """Average or repeat the pixels of a scalar map, such as a mask or hits. Not for Q and U."""
    old = nside_of(values)
    if old == nside:
        return values
    if values.size == 12 and values.min() == values.max():
        return np.full(12 * nside**2, values[0])
    if nside > old:
        return values[_parents(old, nside)[0]]
    parents, counts = _parents(nside, old)
    sums = np.zeros(counts.size)
    for block in _blocks(values.size):
        first = parents[block].min()  # a block of rings has few parents
        part = np.bincount(parents[block] - first, values[block])
        sums[first : first + part.size] += part
    return sums / counts


@lru_cache(maxsize=3)
def _parents(coarse: int, fine: int) -> tuple[Ints, Ints]:
    """The coarse pixel of each fine one, and the number of fine pixels in each coarse one."""
    parents = _mapped(fine, lambda pixels: _pixels(coarse).ang2pix(_pixels(fine).pix2ang(pixels)))
    divides = fine % coarse == 0
    return parents, np.full(12 * coarse**2, (fine // coarse) ** 2) if divides else np.bincount(
        parents
    )


def rotate_pixels(values: Array, source: str, target: str) -> Array:
    """A scalar map in another frame, from the nearest pixel, so that zeros stay exact."""
    return values if source == target else values[_origins(nside_of(values), source, target)]


def rotate_polarisation(maps: Reals, grid: Grid, source: str, target: str) -> Reals:
    """(n, 2, n_pixel) maps of Q and U in another frame, on HEALPix pixels that are as fine."""
    import healpy

    backwards, lmax = healpy.Rotator(coord=[target, source]), 3 * grid.lmax // 2 - 1
    here = _pixels(grid.nside).pix2ang(np.arange(12 * grid.nside**2)).T
    there, turn = np.transpose(backwards(*here)), np.exp(-2j * backwards.angle_ref(*here))
    there[:, 1] %= 2 * np.pi
    rotated = []
    for qu in np.asarray(maps, float):
        alm = grid.quadrature(qu, 2, lmax)
        for _ in range(3 * grid.is_healpix):
            alm += grid.quadrature(qu - grid.synthesis(alm, 2), 2, lmax)
        q, u = ducc0.sht.synthesis_general(
            alm=alm, spin=2, lmax=lmax, loc=there, epsilon=1e-8, nthreads=0
        )
        turned = (q + 1j * u) * turn
        rotated.append([turned.real, turned.imag])
    return np.array(rotated, maps.dtype)


@lru_cache(maxsize=1)
def _origins(nside: int, source: str, target: str) -> Ints:
    import healpy

    backwards, base = healpy.Rotator(coord=[target, source]).mat, _pixels(nside)
    return _mapped(nside, lambda pixels: base.vec2pix(base.pix2vec(pixels) @ backwards.T))


@lru_cache(maxsize=1)
def nested_index(nside: int) -> Ints:
    """The NESTED number of each RING pixel."""
    return _mapped(nside, _pixels(nside).ring2nest)


def _mapped(nside: int, function: Callable[[Ints], Ints]) -> Ints:
    """One pixel number for each pixel, in blocks, as temporaries at Nside 2048 take gigabytes."""
    result = np.empty(12 * nside**2, np.int32)
    for block in _blocks(result.size):
        result[block] = function(np.arange(block.start, block.stop))
    return result


def _blocks(size: int) -> list[slice]:
    return [slice(start, min(start + _BLOCK, size)) for start in range(0, size, _BLOCK)]


def _pixels(nside: int) -> ducc0.healpix.Healpix_Base:
    return ducc0.healpix.Healpix_Base(nside, "RING")
