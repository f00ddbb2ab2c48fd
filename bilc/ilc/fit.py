"""The Gaussian model of the cleaned B modes, fitted to the data.

least noisy map = CMB + weights x denoised foreground rows + residual + noise + leaked E
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np

from bilc.core.cmb import CMBSpectra
from bilc.ilc.denoise_by_position import FilteredRows, filter_rows
from bilc.ilc.denoise_by_scale import Denoised
from bilc.ilc.mask_response import Geometry
from bilc.ilc.recombine import Combinations
from bilc.ilc.residual import gradient_covariance, layer_covariance, plane_covariance
from bilc.ilc.tuning import TUNING
from bilc.ilc.variance import Expansion, Precision, expand, improve, total
from bilc.sphere.harmonics import mode_power, span
from bilc.support.errors import UntrustworthyError
from bilc.support.types import Bools, Reals

TENSOR, LENSING, NOISE, LEAKAGE, LAYER = "tensor", "lensing", "noise", "leakage", "second layer"
STRAY, ANGLES, PLANE = "stray", "angles", "plane"
_CONVERGED = 0.003  # in ln L
_MOST_ITERATIONS = 40


@dataclass(frozen=True, eq=False)
class Model:
    """The data, and their covariance as `terms` times `fit.amplitudes`.

    Attributes
    ----------
    regressors
        (n_row, n_data): the foreground rows. Their `amounts` have flat priors.
    terms
        Covariances by name: tensors (r), lensing (A_lens), noise, leakage if masked, any stray
        power, rotated E modes, residuals, and those of SEDs that vary as a trend or in the plane.
    residual_rows
        For each residual term, the row of `Combinations` that shaped it.
    precision
        At the best fit.
    widths
        Of each amplitude's Gaussian prior about 1, or infinite.
    """

    geometry: Geometry
    data: Reals
    regressors: Reals
    terms: dict[str, Reals]
    residual_rows: dict[str, int]
    fit: Expansion
    precision: Precision
    widths: Reals

    @property
    def amounts(self) -> Reals:
        return self.precision.amounts(self.data)

    def place(self, name: str) -> int:
        """Of a term in the vectors of `fit`."""
        return list(self.terms).index(name)

    def amplitude(self, name: str) -> float:
        return float(self.fit.amplitudes[self.place(name)])

    def errors(self) -> Reals:
        """Of each amplitude, with the others held."""
        return self.fit.information.diagonal() ** -0.5

    def among(self, *names: str) -> Bools:
        return np.array([name in names for name in self.terms])

    @property
    def is_residual(self) -> Bools:
        return ~self.among(TENSOR, LENSING, NOISE, LEAKAGE, STRAY, ANGLES)

    def covariance(self, amplitudes: Reals, *others: Reals) -> Reals:
        """The terms times `amplitudes`, plus any `others`."""
        return total([*self.terms.values(), *others], [*amplitudes, *np.ones(len(others))])

    def cmb_bb(self, spectra: CMBSpectra) -> Reals:
        """The best-fitting C_l."""
        return spectra.bb(self.amplitude(TENSOR), self.amplitude(LENSING))

    def residual_mixture(self) -> Reals:
        """Amplitudes of all terms for one unit of the residual whose power is marginalised.

        They are the best fit, plus each template's error, so that an undetected one counts too.
        A second layer looks far more like tensors than the rest do, so it stands alone.
        """
        varied = self.among(LAYER) if LAYER in self.terms else self.among(*self.residual_rows)
        return np.where(varied, self.fit.amplitudes + self.errors(), 0)


def fit_model(denoised: Denoised, geometry: Geometry, spectra: CMBSpectra) -> Model:
    combinations = denoised.combinations
    filtered = filter_rows(combinations, geometry)
    residuals = filtered.residuals
    stray = combinations.data.stray
    amounts = denoised.fit_amplitudes(spectra.bb(TUNING.starting_r))
    rows = {f"residual of row {row}": row for row in residuals}
    terms = {
        TENSOR: geometry.sky_covariance(spectra.tensor_bb),
        LENSING: geometry.sky_covariance(spectra.lensing_bb),
        NOISE: filtered.noise(amounts),
        **({} if geometry.leakage is None else {LEAKAGE: geometry.leakage}),
        **_rotated_e(combinations, geometry, amounts),
        **({STRAY: geometry.sky_covariance(stray)} if stray[2:].any() else {}),
        **{name: residuals[row] for name, row in rows.items()},
    }
    variations = _variations(filtered)
    terms |= variations
    r, residual = _first_guess(denoised, amounts, geometry, spectra)
    start = (
        {TENSOR: r} | dict.fromkeys(rows, residual / 2) | dict.fromkeys(variations, residual / 10)
    )
    amplitudes = np.array([start.get(name, 1.0) for name in terms])
    model = _maximise(filtered, terms, amplitudes, amounts, rows)
    if not rows:
        return model

    # A layer is added only on evidence: a term that can only be positive pulls r down.
    brightest = max(residuals)
    layer = layer_covariance(filtered.templates[brightest], geometry.lmax)
    terms = model.terms | {LAYER: geometry.compress_covariance(layer)}
    amplitudes = np.append(model.fit.amplitudes, 0)
    trial, _ = _expand(filtered, terms, amplitudes, model.precision)
    best = trial.peak(np.zeros(amplitudes.size))
    if dict(zip(terms, best))[LAYER] <= 0 or trial.gain(best) < TUNING.evidence_for_layer:
        return model
    amplitudes = np.maximum(best, 0.1 * amplitudes)
    # The plane is what shows the layer best, and its own terms would take that away.
    kept = [not name.startswith(PLANE) for name in terms]
    terms = dict(compress(terms.items(), kept))
    return _maximise(filtered, terms, amplitudes[kept], model.amounts, rows | {LAYER: brightest})


def _maximise(
    filtered: FilteredRows,
    terms: dict[str, Reals],
    amplitudes: Reals,
    amounts: Reals,
    rows: dict[str, int],
) -> Model:
    """`terms` hold the noise of `amounts`, and follow it as the weights settle."""
    noise_power = filtered.noise_power(amounts)
    for _ in range(_MOST_ITERATIONS):
        precision = Precision.of(total(list(terms.values()), amplitudes), filtered.regressors)
        amounts = precision.amounts(filtered.data)
        fit, power_ratio = _expand(filtered, terms, amplitudes, precision)
        amplitudes, gain = improve(fit, power_ratio)
        drift = abs(filtered.noise_power(amounts) / noise_power - 1)
        if drift > 0.2 * _noise_uncertainty(filtered, precision):
            terms[NOISE], noise_power = filtered.noise(amounts), filtered.noise_power(amounts)
        elif gain < _CONVERGED:
            given = (filtered.geometry, filtered.data, filtered.regressors)
            return Model(*given, terms, rows, fit, precision, _widths(filtered, terms, precision))
    raise UntrustworthyError("no model of the CMB, the noise and a Galactic residual fits the maps")


def _expand(
    filtered: FilteredRows, terms: dict[str, Reals], amplitudes: Reals, precision: Precision
) -> tuple[Expansion, Reals]:
    """As `expand`, with Gaussian priors about 1 on the noise and the leakage."""
    widths = _widths(filtered, terms, precision)
    bare, power_ratio = expand(filtered.data, list(terms.values()), amplitudes, precision)
    pull, stiffness = (1 - amplitudes) / widths**2, np.diag(widths**-2)
    fit = Expansion(amplitudes, bare.gradient + pull, bare.information + stiffness)
    return fit, np.where(np.isinf(widths), power_ratio, 1)


def _widths(filtered: FilteredRows, terms: dict[str, Reals], precision: Precision) -> Reals:
    missed = TUNING.filter_uncertainty * filtered.missed_share(precision.amounts(filtered.data))
    priors = {
        NOISE: np.hypot(_noise_uncertainty(filtered, precision), missed),
        **dict.fromkeys((LEAKAGE, STRAY, ANGLES), TUNING.leakage_uncertainty),
    }
    return np.array([priors.get(name, np.inf) for name in terms])


def _rotated_e(combinations: Combinations, geometry: Geometry, amounts: Reals) -> dict[str, Reals]:
    """The B modes that the errors left in the channels' angles make of their E modes."""
    data = combinations.data
    if data.angle_errors is None or not data.angle_errors.any():
        return {}
    weights = combinations.cleaning_weights(amounts) @ combinations.weights
    e_modes = geometry.compress(data.modes[:, 0, span(2, geometry.lmax)])
    turned = 2 * (weights * data.angle_errors)[:, None] * e_modes
    return {ANGLES: turned.T @ turned}


def _variations(filtered: FilteredRows) -> dict[str, Reals]:
    """Without the plane's own terms, it would set the residual that is taken off the faint sky."""
    combinations, geometry = filtered.combinations, filtered.geometry
    forms: dict[str, Callable[[Reals, int], Reals]] = {"gradient": gradient_covariance}
    if combinations.data.fsky > TUNING.sky_with_plane:
        # Without its lowest multipoles a template rings, and only its brightest part is the plane.
        is_filtered = not combinations.data.measured[2:].all()
        forms[PLANE] = partial(plane_covariance, start=TUNING.plane_brightness[is_filtered])
    return {
        f"{name} of row {row}": geometry.compress_covariance(
            form(filtered.templates[row], geometry.lmax)
        )
        for name, form in forms.items()
        for row in list(filtered.templates)[-TUNING.most_variations :]
    }


def _first_guess(
    denoised: Denoised, amounts: Reals, geometry: Geometry, spectra: CMBSpectra
) -> tuple[float, float]:
    """r and the residual's mean power, from the spectrum of the isotropically cleaned map."""
    ell = np.flatnonzero(denoised.combinations.data.measured[2 : geometry.lmax + 1]) + 2
    known = spectra.lensing_bb[ell] + denoised.noise(amounts)[ell]
    excess = mode_power(denoised.cleaned(amounts)[1])[ell] - known
    if geometry.leakage is not None:  # the spectrum is then mostly leaked E
        return TUNING.starting_r, 0.1 * known.mean()
    r = float(np.clip(np.quantile((excess / spectra.tensor_bb[ell])[:10], 0.4), 2e-4, None))
    return r, max(np.mean(excess[-15:]) - r * spectra.tensor_bb[ell[-1]], 0.05 * known.mean())


def _noise_uncertainty(filtered: FilteredRows, precision: Precision) -> float:
    """The relative error of the cleaned noise, most of which comes from that of the weights."""
    amounts, power = precision.amounts(filtered.data), filtered.noise_power
    steps = np.linalg.cholesky(precision.amount_covariance).T
    changes = [(power(amounts + step) - power(amounts - step)) / 2 for step in steps]
    return float(np.hypot(TUNING.noise_uncertainty, np.linalg.norm(changes) / power(amounts)))
