"""Quadratic estimators of kappa.

Every estimator multiplies one filtered copy of (T, E, B) by the gradient of another, so it is a
pair of 3 x 3 matrices in l. One evaluator runs them all, and the minimum-variance combination
costs no more transforms than its legs.
"""

from dataclasses import dataclass

import numpy as np

from bilc.core.cmb import CMBSpectra
from bilc.sphere.grid import Grid
from bilc.sphere.harmonics import deflection_per_kappa, ladder
from bilc.sphere.mixing import diagonal, inverse, mix, product, without_curl
from bilc.support.types import Bools, Complexes, Reals

# For each estimator: the fields of its plain leg, and which CMB spectra weight its gradient leg.
ESTIMATORS = {
    "TT": ("T", ["TT"]),
    "TE": ("TE", ["TE", "ET"]),
    "EE": ("E", ["EE"]),
    "EB": ("B", ["EE"]),
    "TB": ("B", ["ET"]),
    "POL": ("EB", ["EE"]),
    "MV": ("TEB", ["TT", "TE", "ET", "EE"]),
}


@dataclass(frozen=True, eq=False)
class QuadraticEstimator:
    """Two (3, 3, lmax + 1) filters on T, E and B. The gradient leg holds no B."""

    plain_leg: Reals
    gradient_leg: Reals

    @property
    def lmax(self) -> int:
        return self.plain_leg.shape[-1] - 1


def cmb_matrix(cmb: CMBSpectra, *, with_bb: bool = True) -> Reals:
    """The lensed spectra of T, E and B, as (3, 3, lmax + 1)."""
    spectra = diagonal(cmb.lensed_tt, cmb.lensed_ee, cmb.lensing_bb * with_bb)
    spectra[0, 1] = spectra[1, 0] = cmb.lensed_te
    return spectra


def quadratic_estimator(
    name: str, signal: Reals, total: Reals, usable: Bools
) -> QuadraticEstimator:
    """One of `ESTIMATORS`. "MV" filters T and E jointly, which is the least noisy combination.

    Parameters
    ----------
    signal, total
        Spectra of the CMB and of the maps, as (3, 3, lmax + 1).
    usable
        Which multipoles of T, E and B to use, as (3, lmax + 1).
    """
    fields, weights = ESTIMATORS[name]
    coupled = np.ones((3, 3, 1)) if name == "MV" else np.eye(3)[..., None]
    filters = inverse(total * coupled * usable * usable[:, None])
    in_plain_leg = np.array([field in fields for field in "TEB"])
    weighting = np.array([[a + b in weights for b in "TEB"] for a in "TEB"])
    return QuadraticEstimator(
        filters * in_plain_leg[:, None, None], product(signal * weighting[..., None], filters)
    )


def evaluate(estimator: QuadraticEstimator, teb: Complexes, grid: Grid, lmax: int) -> Complexes:
    """The unnormalised estimate to `lmax`, from the (3, n_alm) coefficients of masked maps."""
    plain, gradient = estimator.plain_leg, estimator.gradient_leg
    pull = np.zeros(grid.n_pixel, np.complex64)
    if plain[0].any():
        pull = derivative(gradient[:1] * ladder(estimator.lmax, 0, 1), teb, 1, grid)
        pull *= grid.synthesis(mix(plain[:1], teb), 0)[0]
    if plain[1:].any():
        polarisation = as_complex(grid.synthesis(mix(plain[1:] / 2, teb), 2))
        lowered, raised = e_mode_derivatives(gradient[1:2], teb, grid)
        pull -= np.multiply(np.conj(lowered, out=lowered), polarisation, out=lowered)
        pull -= np.multiply(np.conj(polarisation, out=polarisation), raised, out=raised)
    divergence = grid.quadrature(as_pair(pull), 1, lmax)[:1]
    return mix(deflection_per_kappa(lmax)[None, None], divergence)[0]


def e_mode_derivatives(weights: Reals, alm: Complexes, grid: Grid) -> tuple[Complexes, Complexes]:
    """The spin-1 and spin-3 derivatives of Q + iU, for the E modes `mix(weights, alm)`."""
    lmax = weights.shape[-1] - 1
    lowered, raised = (
        derivative(weights * ladder(lmax, 2, step), alm, 2 + step, grid) for step in (-1, 1)
    )
    return lowered, raised


def derivative(weights: Reals, alm: Complexes, spin: int, grid: Grid) -> Complexes:
    """The complex map of that spin whose gradient modes are `mix(weights, alm)`."""
    return as_complex(grid.synthesis(without_curl(mix(weights, alm)), spin))


def as_complex(pair: Reals) -> Complexes:
    values = np.empty(pair.shape[-1], np.complex64)
    values.real, values.imag = pair
    return values


def as_pair(values: Complexes) -> Reals:
    return values.view(np.float32).reshape(-1, 2).T
