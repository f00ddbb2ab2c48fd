"""The Gaussian model of the cleaned B modes, fitted to the data.

least noisy map = CMB + weights x denoised foreground rows + residual + noise + leaked E
"""

from dataclasses import dataclass

import numpy as np

from bilc.core.cmb import CMBSpectra
from bilc.ilc.denoise_by_position import FilteredRows, filter_rows
from bilc.ilc.denoise_by_scale import Denoised
from bilc.ilc.mask_response import Geometry
from bilc.ilc.recombine import Combinations
from bilc.ilc.residual import layer_covariance, residual_covariance
from bilc.ilc.variance import Expansion, Precision, expand, improve, total
from bilc.sphere.harmonics import mode_power
from bilc.support.errors import UntrustworthyError
from bilc.support.types import Array

NUISANCE = slice(2, None)  # the terms after tensors and lensing
_TEMPLATE_POWER = 10  # rows this far above their noise shape the residual
_MOST_TEMPLATES = 6
_NOISE_UNCERTAINTY = 0.03
_LEAKAGE_UNCERTAINTY = 0.15  # mostly that of tau
_CONVERGED = 0.03  # in ln L
_EVIDENCE_FOR_LAYER = 2.0  # in ln L
_MOST_ITERATIONS = 40


@dataclass(frozen=True, eq=False)
class Model:
    """The data, and their covariance as `terms` times `fit.amplitudes`.

    Attributes
    ----------
    regressors
        (n_row, n_data): the foreground rows. Their `amounts` have flat priors.
    terms
        Tensors (r), lensing (A_lens), noise, leakage if masked, then the residuals.
    template_rows
        The rows of `Combinations` that shaped those residuals.
    has_layer
        Whether the last residual is a second layer of emission.
    precision
        At the best fit.
    """

    geometry: Geometry
    data: Array
    regressors: Array
    terms: list[Array]
    template_rows: list[int]
    has_layer: bool
    fit: Expansion
    precision: Precision

    @property
    def amounts(self) -> Array:
        return self.precision.amounts(self.data)

    @property
    def residual_terms(self) -> slice:
        return slice(len(self.terms) - len(self.template_rows), None)

    def residual_mixture(self) -> Array:
        """Amplitudes of all terms for one unit of the residual whose power is marginalised.

        They are the best fit, plus each template's error, so that an undetected one counts too.
        A second layer looks far more like tensors than the rest do, so it stands alone.
        """
        varied = slice(-1, None) if self.has_layer else self.residual_terms
        mixture = np.zeros(len(self.terms))
        mixture[varied] = (self.fit.amplitudes + self.fit.information.diagonal() ** -0.5)[varied]
        return mixture


def fit_model(denoised: Denoised, geometry: Geometry, spectra: CMBSpectra) -> Model:
    combinations = denoised.combinations
    residuals = _residuals(combinations, geometry)
    filtered = filter_rows(combinations, geometry, residuals)
    amounts = denoised.fit_amplitudes(spectra.bb(0.003))
    leakage = [] if geometry.leakage is None else [geometry.leakage]
    terms = [
        geometry.sky_covariance(spectra.tensor_bb),
        geometry.sky_covariance(spectra.lensing_bb),
        filtered.noise(amounts),
        *leakage,
        *residuals.values(),
    ]
    r, residual = _first_guess(denoised, amounts, geometry, spectra)
    amplitudes = np.array([r, 1, 1, *[1] * len(leakage), *[residual / 2] * len(residuals)])
    rows = list(residuals)
    model = _maximise(filtered, terms, amplitudes, amounts, rows, has_layer=False)
    if not rows:
        return model
    # A layer is added only on evidence: a term that can only be positive pulls r down.
    layer = layer_covariance(combinations.template(rows[-1]), geometry.lmax)
    terms = [*model.terms, geometry.compress_covariance(layer)]
    amplitudes = np.append(model.fit.amplitudes, 0)
    trial, _ = _expand(filtered, terms, amplitudes, model.precision)
    best = trial.peak(np.zeros(amplitudes.size))
    if best[-1] <= 0 or trial.gain(best) < _EVIDENCE_FOR_LAYER:
        return model
    amplitudes = np.maximum(best, 0.1 * amplitudes)
    return _maximise(filtered, terms, amplitudes, model.amounts, [*rows, rows[-1]], has_layer=True)


def _maximise(
    filtered: FilteredRows,
    terms: list[Array],
    amplitudes: Array,
    amounts: Array,
    template_rows: list[int],
    has_layer: bool,
) -> Model:
    """`terms` hold the noise of `amounts`, and follow it as the weights settle."""
    noise_power = filtered.noise_power(amounts)
    for _ in range(_MOST_ITERATIONS):
        precision = Precision.of(total(terms, amplitudes), filtered.regressors)
        amounts = precision.amounts(filtered.data)
        fit, power_ratio = _expand(filtered, terms, amplitudes, precision)
        amplitudes, gain = improve(fit, power_ratio)
        drift = abs(filtered.noise_power(amounts) / noise_power - 1)
        if drift > 0.2 * _noise_uncertainty(filtered, precision):
            terms[2], noise_power = filtered.noise(amounts), filtered.noise_power(amounts)
        elif gain < _CONVERGED:
            given = (filtered.geometry, filtered.data, filtered.regressors)
            return Model(*given, terms, template_rows, has_layer, fit, precision)
    raise UntrustworthyError("no model of the CMB, the noise and a Galactic residual fits the maps")


def _expand(
    filtered: FilteredRows, terms: list[Array], amplitudes: Array, precision: Precision
) -> tuple[Expansion, Array]:
    """As `expand`, with Gaussian priors about 1 on the noise and the leakage."""
    widths = np.full(amplitudes.size, np.inf)
    widths[2] = _noise_uncertainty(filtered, precision)
    if filtered.geometry.leakage is not None:
        widths[3] = _LEAKAGE_UNCERTAINTY
    bare, power_ratio = expand(filtered.data, terms, amplitudes, precision)
    pull, stiffness = (1 - amplitudes) / widths**2, np.diag(widths**-2)
    fit = Expansion(amplitudes, bare.gradient + pull, bare.information + stiffness)
    return fit, np.where(np.isinf(widths), power_ratio, 1)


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


def _noise_uncertainty(filtered: FilteredRows, precision: Precision) -> float:
    """The relative error of the cleaned noise, most of which comes from that of the weights."""
    amounts, power = precision.amounts(filtered.data), filtered.noise_power
    steps = np.linalg.cholesky(precision.amount_covariance).T
    changes = [(power(amounts + step) - power(amounts - step)) / 2 for step in steps]
    return float(np.hypot(_NOISE_UNCERTAINTY, np.linalg.norm(changes) / power(amounts)))
