"""The Gaussian model of the cleaned B modes, fitted to the data.

least noisy map = CMB + weights x denoised foreground rows + residual + noise + leaked E
"""

from dataclasses import dataclass

import numpy as np

from bilc.core.cmb import CMBSpectra
from bilc.core.errors import UntrustworthyError
from bilc.core.types import Array
from bilc.ilc.combinations import Combinations
from bilc.ilc.filtering import FilteredRows, filter_rows
from bilc.ilc.geometry import Geometry
from bilc.ilc.harmonic_data import mode_power
from bilc.ilc.isotropic import Denoised
from bilc.ilc.residual import residual_covariance
from bilc.ilc.variance import Expansion, Precision, expand, improve, total

NUISANCE = slice(2, None)  # the terms after tensors and lensing
_TEMPLATE_POWER = 10  # rows this far above their noise shape the residual
_MOST_TEMPLATES = 6
_NOISE_UNCERTAINTY = 0.03
_LEAKAGE_UNCERTAINTY = 0.15  # mostly that of tau
_CONVERGED = 0.03  # in ln L
_MOST_ITERATIONS = 40


@dataclass(frozen=True, eq=False)
class Model:
    """The data, and their covariance as `terms` times `fit.amplitudes`.

    Attributes
    ----------
    regressors
        (n_row, n_data): the foreground rows. Their `amounts` have flat priors.
    terms
        Tensors (r), lensing (A_lens), noise, leakage if masked, then one residual a template.
    template_rows
        The rows of `Combinations` that shaped those residuals.
    precision
        At the best fit.
    """

    geometry: Geometry
    data: Array
    regressors: Array
    terms: list[Array]
    template_rows: list[int]
    fit: Expansion
    precision: Precision

    @property
    def amounts(self) -> Array:
        return self.precision.amounts(self.data)

    @property
    def residual_terms(self) -> slice:
        return slice(len(self.terms) - len(self.template_rows), None)

    def residual_mixture(self) -> Array:
        """Amplitudes of all terms that make up one unit of the residual, and nothing else.

        They are the best fit, plus each template's error, so that an undetected one counts too.
        """
        errors = self.fit.information.diagonal() ** -0.5
        mixture = np.zeros(len(self.terms))
        mixture[self.residual_terms] = (self.fit.amplitudes + errors)[self.residual_terms]
        return mixture


def fit_model(denoised: Denoised, geometry: Geometry, spectra: CMBSpectra) -> Model:
    residuals = _residuals(denoised.combinations, geometry)
    filtered = filter_rows(denoised.combinations, geometry, residuals)
    data, regressors = filtered.rows[-1], filtered.rows[denoised.combinations.n_null : -1]
    amounts = denoised.fit_amplitudes(spectra.bb(0.003))
    leakage = [] if geometry.leakage is None else [geometry.leakage]
    terms = [
        geometry.sky_covariance(spectra.tensor_bb),
        geometry.sky_covariance(spectra.lensing_bb),
        filtered.noise(amounts),
        *leakage,
        *residuals.values(),
    ]
    noise_power = filtered.noise_power(amounts)
    r, residual = _first_guess(denoised, amounts, geometry, spectra)
    amplitudes = np.array([r, 1, 1, *[1] * len(leakage), *[residual / 2] * len(residuals)])
    widths = np.full(amplitudes.size, np.inf)
    widths[3 : 3 + len(leakage)] = _LEAKAGE_UNCERTAINTY
    for _ in range(_MOST_ITERATIONS):
        precision = Precision.of(total(terms, amplitudes), regressors)
        amounts = precision.amounts(data)
        widths[2] = np.hypot(_NOISE_UNCERTAINTY, _noise_scatter(filtered, amounts, precision))
        bare, power_ratio = expand(data, terms, amplitudes, precision)
        pull, stiffness = (1 - amplitudes) / widths**2, np.diag(widths**-2)
        fit = Expansion(amplitudes, bare.gradient + pull, bare.information + stiffness)
        amplitudes, gain = improve(fit, np.where(np.isinf(widths), power_ratio, 1))
        if abs(filtered.noise_power(amounts) / noise_power - 1) > 0.2 * widths[2]:
            terms[2], noise_power = filtered.noise(amounts), filtered.noise_power(amounts)
        elif gain < _CONVERGED:
            return Model(geometry, data, regressors, terms, list(residuals), fit, precision)
    raise UntrustworthyError("no model of the CMB, the noise and a Galactic residual fits the maps")


def _residuals(combinations: Combinations, geometry: Geometry) -> dict[int, Array]:
    """Higher moments of an SED's variation follow the lower ones, so all bright rows serve."""
    bright = np.flatnonzero(combinations.power > _TEMPLATE_POWER)[-_MOST_TEMPLATES:]
    return {
        int(row): geometry.compress_covariance(
            residual_covariance(combinations.template(row), geometry.lmax)
        )
        for row in bright
    }


def _first_guess(
    denoised: Denoised, amounts: Array, geometry: Geometry, spectra: CMBSpectra
) -> tuple[float, float]:
    """r and the residual's mean power, from the spectrum of the isotropically cleaned map."""
    ell = np.arange(2, geometry.lmax + 1)
    known = spectra.lensing_bb[ell] + denoised.noise(amounts)[ell]
    excess = mode_power(denoised.cleaned(amounts)[1])[ell] - known
    if geometry.leakage is not None:  # the spectrum is then mostly leaked E
        return 0.003, 0.1 * known.mean()
    r = float(np.clip(np.quantile((excess / spectra.tensor_bb[ell])[:10], 0.4), 2e-4, None))
    return r, max(np.mean(excess[-15:]) - r * spectra.tensor_bb[ell[-1]], 0.05 * known.mean())


def _noise_scatter(filtered: FilteredRows, amounts: Array, precision: Precision) -> float:
    """The relative error of the cleaned noise that comes from the error of the weights."""
    steps = np.linalg.cholesky(precision.amount_covariance).T
    changes = [filtered.noise_power(amounts + s) - filtered.noise_power(amounts - s) for s in steps]
    return float(np.linalg.norm(changes) / 2 / filtered.noise_power(amounts))
