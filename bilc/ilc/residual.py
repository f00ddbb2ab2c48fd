"""Covariances of what constant weights leave of the foregrounds.

Each is that of a known map times a Gaussian field. Unlike the CMB, such a product is brightest
where the Galaxy is, which is how the data tell the two apart.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from math import isqrt

import ducc0
import numpy as np

from bilc.ilc.tuning import TUNING
from bilc.sphere.grid import Grid, gauss_legendre_grid
from bilc.sphere.harmonics import ell_of, from_modes, multipoles, scale
from bilc.support.types import Ints, Reals

_LAYER_MARGIN = 10  # multipoles past lmax from which a layer's modes still reach the data
_FAINT_SKY = 0.3  # the share of the sky, about that above latitudes of 45 degrees
_ROUNDING = 1e-5  # keeps a single-precision product positive definite

# Harmonics that share one wave around the rings: that wave for Q and U, (2, n_phi), and their
# profiles across the rings, (n_harmonic, 2, n_ring).
_Family = tuple[Reals, Reals]


def field_spectrum(template_lmax: int, fsky: float = 1) -> Reals:
    """C_l^g, up to a factor. Where the template lacks small scales, g's stand in for them."""
    slope = float(np.interp(template_lmax, (32, TUNING.field_lmax), TUNING.field_slopes))
    slope = slope if fsky > TUNING.sky_with_plane else TUNING.masked_field_slope
    return (np.arange(TUNING.field_lmax + 1.0) + 2) ** slope


def layer_spectrum(lmax: int) -> Reals:
    """Of the E and of the B modes of a second layer, before the Galaxy's brightness shapes it."""
    return np.maximum(np.arange(lmax + _LAYER_MARGIN + 1.0), 2) ** TUNING.foreground_slope


def residual_covariance(template: Reals, lmax: int, fsky: float = 1) -> Reals:
    """For an SED that varies over the sky: each (2, n_mode) `template` times a scalar field g.

    The covariance is of the B modes with 2 <= l <= lmax, and has a mean diagonal of 1.
    """
    tables, qu = _on_grid(template, lmax)
    return _covariance(tables, qu, _scalar_field(tables, fsky))


def plane_covariance(template: Reals, lmax: int, start: float) -> Reals:
    """The same for an SED that varies where the emission is over `start` times the faint sky's."""
    tables, qu = _on_grid(template, lmax)
    bright = np.abs(brightness(qu[0], tables.grid, tables.template_lmax))
    area = np.repeat(tables.grid.pixel_area, tables.grid.nphi.astype(int))
    faint = np.quantile(bright[0], _FAINT_SKY, weights=area, method="inverted_cdf")
    weight = bright / (bright + start * faint)
    return _covariance(tables, qu * weight**2, _scalar_field(tables, 1))


def gradient_covariance(template: Reals, lmax: int) -> Reals:
    """The same for a field with only the very lowest multipoles, such as a trend with latitude."""
    tables, qu = _on_grid(template, lmax)
    return _covariance(tables, qu, tables.gradient_field)


def layer_covariance(template: Reals, lmax: int) -> Reals:
    """For a second layer of emission: as bright as `template`, but with angles of its own."""
    tables, qu = _on_grid(template, lmax)
    return _covariance(
        tables, [brightness(qu[0], tables.grid, tables.template_lmax)], tables.layer_field
    )


def brightness(qu: Reals, grid: Grid, lmax: int) -> Reals:
    """The polarised intensity, smoothed so that it has no power left at `lmax`."""
    alm = grid.quadrature(np.hypot(*qu)[None], 0, lmax)
    return grid.synthesis(scale(alm, np.exp(-0.5 * (3 * np.arange(lmax + 1) / lmax) ** 2)), 0)


@dataclass(frozen=True, eq=False)
class _Tables:
    """The data's B harmonics and the fields' harmonics, on a grid that sums products exactly."""

    grid: Grid
    template_lmax: int
    wave_of_mode: Ints  # (n_mode,)
    b_waves: Reals  # (n_wave, 2, n_phi)
    b_profiles: Reals  # (n_mode, 2, n_ring)
    scalar_field: list[_Family]  # with a flat spectrum
    gradient_field: list[_Family]
    layer_field: list[_Family]


def _on_grid(template: Reals, lmax: int) -> tuple[_Tables, Reals]:
    template = np.array(template, ndmin=3)[..., : (TUNING.field_lmax + 1) ** 2]
    tables = _tables(lmax, isqrt(template.shape[-1]) - 1)
    return tables, tables.grid.synthesis(from_modes(template / np.abs(template).max()), 2)


def _scalar_field(tables: _Tables, fsky: float) -> list[_Family]:
    rms = np.sqrt(field_spectrum(tables.template_lmax, fsky), dtype=np.float32)[:, None, None]
    return [(wave, profiles * rms[-len(profiles) :]) for wave, profiles in tables.scalar_field]


def _covariance(tables: _Tables, maps: Iterable[Reals], field: list[_Family]) -> Reals:
    coupling = np.vstack([row for known in maps for row in _coupling(tables, known, field)])
    covariance = (coupling.T @ coupling).astype(float)
    covariance[np.diag_indices_from(covariance)] *= 1 + _ROUNDING
    return covariance / covariance.diagonal().mean()


def _coupling(tables: _Tables, known: Reals, field: list[_Family]) -> list[Reals]:
    """Sums around the rings first, which is far quicker than one transform a mode."""
    rings = known.reshape(len(known), tables.grid.theta.size, -1).astype(np.float32)
    waves = np.transpose([wave for wave, _ in field], (1, 2, 0))
    overlaps = np.moveaxis((rings * tables.b_waves[:, :, None]) @ waves, -1, 0).copy()
    rows = []
    for overlap, (_, profiles) in zip(overlaps, field):
        across = overlap[tables.wave_of_mode]
        across *= tables.b_profiles
        rows.append(profiles.reshape(len(profiles), -1) @ across.reshape(len(across), -1).T)
    return rows


@lru_cache(maxsize=2)
def _tables(lmax: int, template_lmax: int) -> _Tables:
    grid = gauss_legendre_grid(lmax + template_lmax + TUNING.field_lmax)
    ell = ell_of(2, lmax)
    wave_of_mode = np.arange(ell.size) + 4 - ell**2
    b_waves, b_profiles = _harmonics(grid, lmax, "B")

    def families(kind: str, cl: Reals) -> list[_Family]:
        waves, profiles = _harmonics(grid, cl.size - 1, kind)
        profiles *= np.sqrt(cl)[:, None, None, None] * grid.pixel_area
        return [
            (wave, profiles[(i + 1) // 2 :, (i + 1) // 2].copy()) for i, wave in enumerate(waves)
        ]

    return _Tables(
        grid,
        template_lmax,
        wave_of_mode,
        b_waves,
        b_profiles[ell, (wave_of_mode + 1) // 2],
        families("scalar", np.ones(TUNING.field_lmax + 1)),
        families("scalar", (np.arange(TUNING.gradient_lmax + 1.0) + 2) ** -2),
        families("E", layer_spectrum(lmax)) + families("B", layer_spectrum(lmax)),
    )


def _harmonics(grid: Grid, lmax: int, kind: str) -> tuple[Reals, Reals]:
    """The real modes' waves, (2 lmax + 1, 2, n_phi), and profiles, (l, m, 2, n_ring)."""
    # The phase, in Q and in U, of a mode's complex profile.
    phases = np.array({"scalar": [1, 1], "E": [1, 1j], "B": [1j, 1]}[kind])[:, None]
    spin = 0 if kind == "scalar" else 2
    profiles = []
    for degree in range(lmax + 1):
        alm = np.zeros((2 if spin else 1, multipoles(lmax).size), complex)
        alm[int(kind == "B")] = multipoles(lmax) == degree
        profiles.append(ducc0.sht.alm2leg(alm=alm, lmax=lmax, theta=grid.theta, spin=spin))
    index, n_phi = np.arange(2 * lmax + 1), int(grid.nphi[0])
    amplitude = np.where(index == 0, 1, np.sqrt(2) * np.where(index % 2, 1, 1j))
    turns = np.outer((index + 1) // 2, np.arange(n_phi)) / n_phi
    waves = (amplitude[:, None] * np.exp(2j * np.pi * turns))[:, None] * phases
    real_profiles = (np.transpose(profiles, (0, 3, 1, 2)) / phases).real
    return waves.real.astype(np.float32), real_profiles.astype(np.float32)
