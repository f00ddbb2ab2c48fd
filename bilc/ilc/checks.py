"""Tests of the data against the model. Each failure stops the run and names its likely cause."""

import numpy as np
from scipy.special import chdtr, chdtrc, ndtri

from bilc.calibration.causes import FILTER_ADVICE
from bilc.calibration.nulls import NullTest, residual_tests
from bilc.core.cmb import CMBSpectra
from bilc.ilc.denoise_by_scale import Denoised
from bilc.ilc.fit import LAYER, LENSING, Model
from bilc.ilc.recombine import Combinations
from bilc.ilc.reduce import HarmonicData
from bilc.ilc.tuning import TUNING
from bilc.sphere.harmonics import ell_of, mode_power, span
from bilc.support.errors import UntrustworthyError
from bilc.support.types import Bools, Reals


def check_combinations(combinations: Combinations) -> dict[str, Reals]:
    """Null tests: the faintest CMB-free rows must hold only the stated noise."""
    data, n_null = combinations.data, combinations.n_null
    if combinations.power.size:
        _check_for_filter(combinations)
        _check_each_noise(combinations)
        if n_null == 0:
            raise too_few_bands(combinations.power.size)
        _check_pooled_noise(combinations)
    null_power = mode_power(combinations.whitened[:n_null, 1])[:, : data.lmax + 1] / data.fsky
    return {"combination_power": combinations.power, "null_power": null_power}


def band_residuals(combinations: Combinations) -> list[NullTest]:
    """What the faintest CMB-free rows show of each band's B modes, against its stated noise."""
    data, count = combinations.data, max(combinations.n_null, combinations.power.size // 2)
    if not count:
        return []
    ell = np.flatnonzero(data.measured[2:]) + 2
    rows = combinations.weights[:count]
    precision = rows.T @ np.linalg.inv(rows * data.noise.T[ell, None] @ rows.T) @ rows
    power = np.array(
        [
            np.sum((matrix @ data.modes[:, 1, span(one, one)]) ** 2, axis=1) / matrix.diagonal()
            for matrix, one in zip(precision, ell.tolist())
        ]
    )
    starts = np.unique(np.log2(ell).astype(int), return_index=True)[1]  # of the octaves
    modes = np.add.reduceat(2 * ell + 1, starts)
    ratios = np.add.reduceat(power, starts) / modes[:, None] / data.fsky
    return residual_tests(data.names, ratios, modes * data.independent_fraction)


def _scatter(data: HarmonicData, count: float) -> float:
    """Of the mean square of `count` unit modes."""
    return float(np.sqrt(2 / (count * data.independent_fraction)))


def _check_for_filter(combinations: Combinations) -> None:
    """Noise that fades towards low multipoles has been filtered, and the sky with it."""
    data, null = combinations.data, combinations.whitened[: combinations.n_null]
    ell = np.flatnonzero(data.measured[2 : min(12, data.reach)]) + 2
    if not (len(null) and ell.size):
        return
    count = 2 * len(null) * (2 * ell + 1) * data.independent_fraction
    power = mode_power(null).mean(axis=(0, 1)) / data.fsky
    found = np.cumsum(count * power[ell]) / min(power[data.reach // 2 :].mean(), 1)
    if (
        chdtr(np.cumsum(count), (1 + TUNING.noise_tolerance) * found).min()
        < TUNING.smallest_p_value
    ):
        raise UntrustworthyError(
            f"the noise fades on large scales, to {power[ell[0]]:.2g} of that stated at "
            f"l = {ell[0]}, as in filtered maps: {FILTER_ADVICE}"
        )


def _check_each_noise(combinations: Combinations) -> None:
    """Foregrounds fall steeply with l, so a flat excess or any deficit is the noise's."""
    data = combinations.data
    third = max(data.reach // 3, 2)
    low, high = (
        combinations.whitened[..., span(*ends)].reshape(combinations.power.size, -1)
        for ends in ((2, third), (data.reach - third + 1, data.reach))
    )
    directions, singular, _ = np.linalg.svd(high, full_matrices=False)
    high_power = singular**2 / (high.shape[1] * data.fsky)
    low_power = np.mean((directions.T @ low) ** 2, axis=1) / data.fsky
    spread = (np.sqrt(len(high) / 2) + TUNING.sigmas / 2) * _scatter(
        data, high.shape[1]
    ) + TUNING.noise_tolerance / 2
    flat = np.abs(np.log(low_power / high_power)) < 0.3
    wrong = (high_power < max(1 - spread, 0) ** 2) | (flat & (high_power > (1 + spread) ** 2))
    if wrong.any():
        worst = np.argmax(np.abs(np.log(high_power + 1e-300)) * wrong)
        loadings = (directions[:, worst] @ combinations.weights[:-1]) ** 2 * data.noise[:, -1]
        every = wrong.sum() > 1 and 2 * wrong.sum() >= np.sum(high_power < 10 * high_power.min())
        raise noise_error(
            high_power[worst],
            "every channel" if every else f"channel {data.names[loadings.argmax()]}",
        )


def _check_pooled_noise(combinations: Combinations) -> None:
    data, null = combinations.data, combinations.whitened[: combinations.n_null]
    small_scales = null[..., span(data.reach // 2, data.reach)]
    power = np.mean(small_scales**2) / data.fsky
    if abs(power - 1) > TUNING.noise_tolerance + TUNING.sigmas * _scatter(data, small_scales.size):
        raise noise_error(power, "every channel")
    large_scales = null[:, 1, span(2, min(8, data.reach))]
    # One or two rows may hold a faint foreground, which the residual model takes care of.
    power = np.median(np.mean(large_scales**2, axis=1)) / data.fsky
    if len(null) > 2 and power > 1.2 + TUNING.sigmas * _scatter(data, large_scales.size / 1.6):
        raise noise_error(power, "every channel at l <= 8, where 1/f noise shows")


def noise_error(power: float, suspect: str) -> UntrustworthyError:
    return UntrustworthyError(
        f"the noise model is contradicted: CMB-free combinations have {power:.3g} times the stated "
        f"noise power. Check the noise, units and smoothing of {suspect}"
    )


def too_few_bands(rows: int) -> UntrustworthyError:
    return UntrustworthyError(
        f"too few bands for this sky: all {rows} CMB-free combinations stand above the stated "
        "noise, so none shows that the foregrounds are used up"
    )


def too_much_b(a_lens: float) -> UntrustworthyError:
    return UntrustworthyError(
        f"the cleaned map has {a_lens:.0f} times the B power of lensing, all over the sky. "
        "Check the maps' units and their polarisation convention (POLCCONV)"
    )


def check_model(model: Model, denoised: Denoised, spectra: CMBSpectra) -> dict[str, Reals]:
    """Goodness of fit of the cleaned map, and its E modes as a calibrator."""
    a_lens = model.amplitude(LENSING)
    if a_lens - TUNING.sigmas * model.errors()[model.place(LENSING)] > TUNING.largest_a_lens:
        raise too_much_b(a_lens)
    _check_calibration(model, denoised, spectra)
    pulls, p_value = _goodness_of_fit(model, denoised.combinations.data.measured)
    if p_value < TUNING.smallest_p_value:
        raise UntrustworthyError(
            f"no sum of tensors, lensing, noise and a Galactic residual fits the cleaned map "
            f"(p = {p_value:.1g}; worst at l = {np.abs(pulls).argmax() + 2}). "
            "Check the polarisation convention (POLCCONV) and the noise, or mask more"
        )
    residual = np.array([model.amplitude(name) for name in model.residual_rows])
    return {
        "pulls": pulls,
        "p_value": np.array(p_value),
        "residual_power": residual,
        "has_layer": np.array(LAYER in model.terms),
    }


def _check_calibration(model: Model, denoised: Denoised, spectra: CMBSpectra) -> None:
    data, amounts = denoised.combinations.data, model.amounts
    ell = np.flatnonzero(data.measured[16:]) + 16  # below, E modes depend too much on tau
    if ell.size < 8:
        return
    powers = np.vstack([mode_power(denoised.cleaned(amounts)) / data.fsky, denoised.noise(amounts)])
    e, b, noise = np.average(powers[:, ell] / spectra.lensed_ee[ell], 1, 2 * ell + 1)
    # The B power bounds both what a mask took from E and what foregrounds added to it.
    slack = TUNING.calibration_tolerance + TUNING.sigmas * (1 + noise) * _scatter(
        data, float(np.sum(2 * ell + 1))
    )
    # A simulation may hold B modes alone. Weights that cancel the CMB leave neither E nor B.
    fitted_b = model.cmb_bb(spectra)[ell].mean() / spectra.lensing_bb[ell].mean()
    only_b_modes = e - 3 * b < 0.1 and fitted_b > 0.4
    if not only_b_modes and not (e + b - 2 * noise > 1 - slack and e - 3 * b < 1 + slack):
        raise UntrustworthyError(
            f"the cleaned map has {max(e - noise, 0):.2g} times the CMB's E-mode power. "
            "Check each band's units, calibration and beam"
        )


def _goodness_of_fit(model: Model, measured: Bools) -> tuple[Reals, float]:
    """Each multipole's excess of weighted power, in standard deviations, and their p-value."""
    weighted, precision = model.precision.times(model.data), model.precision.matrix()
    if (response := model.geometry.response) is not None:
        weighted, precision = weighted @ response, response.T @ precision @ response
    starts = np.unique(ell_of(2, model.geometry.lmax), return_index=True)[1]
    found, expected = np.add.reduceat([weighted**2, precision.diagonal()], starts, axis=1)
    covariance = np.add.reduceat(np.add.reduceat(precision**2, starts, axis=1), starts)
    count = expected**2 / covariance.diagonal()
    pulls = (
        np.clip(ndtri(chdtr(count, count * found / expected)), -9, 9) * measured[2 : count.size + 2]
    )
    correlation = covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    freedom = pulls.size**2 / np.sum(correlation**2)
    return pulls, float(chdtrc(max(freedom - 2, 1), freedom * np.mean(pulls**2)))
