"""What the data say about the CMB's B modes, once the weights and the nuisances are summed over."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bilc.core.cmb import CMBSpectra
from bilc.ilc.denoise_by_scale import Denoised
from bilc.ilc.fit import LENSING, TENSOR, Model
from bilc.ilc.variance import Precision
from bilc.sphere.harmonics import ell_of, mode_power
from bilc.support.types import Ints, Reals

_FAINTEST_REFERENCE = 0.1  # of the lensing power


@dataclass(frozen=True, eq=False)
class CoupledModes:
    """ln L(s) = linear . s - s . precision . s / 2, for modes s in units of sqrt(reference).

    Attributes
    ----------
    reference
        The best-fitting C_l, or the noise where a filter has left nothing else.
    """

    reference: Reals
    precision: Reals
    linear: Reals

    @property
    def lmax(self) -> int:
        return self.reference.size - 1

    @cached_property
    def ell(self) -> Ints:
        return ell_of(2, self.lmax)


def coupled_modes(model: Model, denoised: Denoised, spectra: CMBSpectra) -> CoupledModes:
    geometry, fitted = model.geometry, model.cmb_bb(spectra)
    reference = np.maximum(fitted, _FAINTEST_REFERENCE * spectra.lensing_bb)[: geometry.lmax + 1]
    erased = np.flatnonzero(~denoised.combinations.data.measured[: reference.size])
    reference[erased] = denoised.noise(model.amounts)[erased]  # as far as their samples will stray
    others = model.covariance(model.fit.amplitudes * ~model.among(TENSOR, LENSING))
    nuisance = Precision.of(others, model.regressors)
    precision, linear = nuisance.matrix(), nuisance.times(model.data)
    if geometry.response is not None:
        precision = geometry.response.T @ precision @ geometry.response
        linear = linear @ geometry.response
    unit = np.sqrt(reference[geometry.ell])
    return CoupledModes(reference, precision * np.outer(unit, unit), linear * unit)


@dataclass(frozen=True, eq=False)
class IndependentModes:
    """Multipoles from `first` on, whose residual is taken to be isotropic noise.

    Attributes
    ----------
    modes
        The cleaned B modes.
    noise
        N_l, with the expected residual.
    count
        The number of modes that each multipole is worth, given that residual's uncertainty.
    """

    first: int
    modes: Reals
    noise: Reals
    count: Reals

    @cached_property
    def power(self) -> Reals:
        return mode_power(self.modes, self.first) if self.modes.size else self.modes

    def log_likelihood(self, cl: Reals) -> Reals:
        """For C_l from l = 0 along the last axis."""
        variance = cl[..., self.first : self.first + self.noise.size] + self.noise
        return -(np.log(variance) + self.power / variance) @ self.count / 2


def independent_modes(model: Model, denoised: Denoised, spectra: CMBSpectra) -> IndependentModes:
    """The multipoles between the coupled ones and lmax."""
    combinations, joint = denoised.combinations, model.geometry.lmax
    data = combinations.data
    ell = np.arange(joint + 1, data.lmax + 1)
    modes = slice((joint + 1) ** 2, (data.lmax + 1) ** 2)
    if not ell.size:
        return IndependentModes(joint + 1, *np.zeros((3, 0)))
    residual = _continued_residual(model, denoised)[ell]
    steps = np.linalg.cholesky(model.precision.amount_covariance).T
    rows = denoised.modes[combinations.n_null : -1, 1, modes]
    residual += mode_power(steps @ rows, joint + 1).sum(axis=0)
    noise = denoised.noise(model.amounts)[ell] + data.stray[ell]
    # The residual may be wrong by its whole size, in any pattern across these multipoles.
    share = residual / (model.cmb_bb(spectra)[ell] + noise + residual)
    count = 1 / (1 / (2 * ell + 1) + ell.size * share**2 / 2)
    cleaned = denoised.cleaned(model.amounts)[1, modes]
    return IndependentModes(joint + 1, cleaned, noise + residual, count)


def _continued_residual(model: Model, denoised: Denoised) -> Reals:
    """The residual's spectrum, which goes on from the last coupled modes as its templates' do."""
    combinations, joint = denoised.combinations, model.geometry.lmax
    last_modes = model.geometry.ell > joint - 8
    spectrum = np.zeros(combinations.data.reach + 1)
    for name, row in model.residual_rows.items():
        power = mode_power(combinations.modes[row]).sum(axis=0)
        level = model.amplitude(name) * model.terms[name].diagonal()[last_modes].mean()
        spectrum += level * power / power[joint - 7 : joint + 1].mean()
    return spectrum
