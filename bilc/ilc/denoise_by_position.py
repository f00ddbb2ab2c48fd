"""Denoising the faint foreground rows, differently in each part of the sky.

A regression on noisy rows shrinks the weights and leaves foreground behind. Regressing on each
row's Wiener estimate does not, and it brings in the row's noise only where the Galaxy is bright
enough to be worth it.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bilc.ilc.mask_response import Geometry
from bilc.ilc.recombine import Combinations
from bilc.ilc.residual import residual_covariance
from bilc.ilc.tuning import TUNING
from bilc.ilc.variance import Precision, expand, improve, times, total
from bilc.sphere.harmonics import span
from bilc.support.types import Reals

_CONVERGED = 1.0  # in ln L; a filter need not be the very best
_MOST_ITERATIONS = 10


@dataclass(frozen=True, eq=False)
class FilteredRows:
    """The rows of `Combinations` as data, less the noise that the CMB-free ones reveal.

    Attributes
    ----------
    rows
        (n, n_data).
    passed
        For each filtered row, the covariance of its unit noise that is left.
    templates, residuals
        For each bright row, from the faintest: its foreground, and the covariance of that times a
        field. They hold the same filtered modes as `rows`. With any others, the field could fit
        away the cleaned map's noise, and r would fall to make up for it.
    """

    combinations: Combinations
    geometry: Geometry
    rows: Reals
    passed: Mapping[int, Reals]
    templates: Mapping[int, Reals]
    residuals: Mapping[int, Reals]

    @property
    def data(self) -> Reals:
        return self.rows[-1]

    @property
    def regressors(self) -> Reals:
        return self.rows[self.combinations.n_null : -1]

    def noise(self, amounts: Reals) -> Reals:
        """The cleaned data's noise covariance, with the foreground that the filters miss."""
        reaching = self._reaching(amounts)
        whole = np.linalg.norm(reaching[:, self._unfiltered()], axis=1)
        terms = [self.geometry.scaled(self.geometry.unit_noise(), whole)]
        terms += [self.geometry.scaled(left, reaching[:, row]) for row, left in self.passed.items()]
        return total(terms, np.ones(len(terms))) if self.passed else terms[0]

    def noise_power(self, amounts: Reals) -> float:
        """The mean of that covariance's diagonal, near enough and much sooner."""
        return sum(self._powers(amounts))

    def missed_share(self, amounts: Reals) -> float:
        """Of `noise_power`: the foreground that the filters miss, which rests on their priors."""
        return self._powers(amounts)[1] / self.noise_power(amounts)

    def _powers(self, amounts: Reals) -> tuple[float, float]:
        ell = self.geometry.ell[self.combinations.data.measured[self.geometry.ell]]
        power = np.mean(self._reaching(amounts)[ell] ** 2, axis=0)
        unit = _mean_diagonal(self.geometry.unit_noise())
        filtered = sum(power[row] * _mean_diagonal(left) for row, left in self.passed.items())
        return float(unit * power[self._unfiltered()].sum()), float(filtered)

    def _reaching(self, amounts: Reals) -> Reals:
        return self.combinations.cleaning_weights(amounts) @ self.combinations.noise_factor

    def _unfiltered(self) -> list[int]:
        return [
            row for row in range(self.combinations.n_null, len(self.rows)) if row not in self.passed
        ]


def _mean_diagonal(covariance: Reals) -> float:
    return float(np.mean(covariance if covariance.ndim == 1 else covariance.diagonal()))


def filter_rows(combinations: Combinations, geometry: Geometry) -> FilteredRows:
    """Each faint row is taken to be a residual of the brighter ones."""
    ell, modes = geometry.ell, span(2, geometry.lmax)
    rows = combinations.modes[:, 1, modes].copy()
    whitened = combinations.whitened[:, 1, modes]
    for row in range(combinations.n_null):
        rows -= combinations.noise_in_rows(row, whitened[row], ell)
    passed = {}
    templates: dict[int, Reals] = {}
    residuals: dict[int, Reals] = {}
    isotropic = geometry.sky_covariance(
        np.maximum(np.arange(ell[-1] + 1.0), 1) ** TUNING.foreground_slope
    )
    for row in reversed(combinations.foreground_rows):
        if combinations.power[row] < TUNING.noiseless_power:
            whitening = 1 / combinations.noise_factor[:, row, row]
            shapes = [isotropic, *residuals.values()]
            if np.ptp(whitening[ell]) > 0.1 * whitening[ell].max():
                shapes = [geometry.scaled(shape, whitening) for shape in shapes]
            noise, passed[row] = _wiener(
                geometry.compress(whitened[row]), geometry.unit_noise(), shapes
            )
            rows -= combinations.noise_in_rows(row, geometry.expand(noise), ell)
        # Higher moments of an SED's variation follow the lower ones, so all bright rows serve.
        if (
            combinations.power[row] > TUNING.template_power
            and len(templates) < TUNING.most_templates
        ):
            templates[row] = combinations.template(row, rows[row] if row in passed else None)
            shape = residual_covariance(templates[row], geometry.lmax, combinations.data.fsky)
            residuals[row] = geometry.compress_covariance(shape)
    by_power = (dict(sorted(found.items())) for found in (templates, residuals))
    return FilteredRows(combinations, geometry, geometry.compress(rows), passed, *by_power)


def _wiener(data: Reals, noise: Reals, shapes: list[Reals]) -> tuple[Reals, Reals]:
    """The expected noise in `data`, and the covariance about it, once the shapes are fitted."""
    excess = max(np.mean(data**2) - _mean_diagonal(noise), 0.1)
    amplitudes = np.array([excess / len(shapes) / _mean_diagonal(shape) for shape in shapes])
    amplitudes[0] *= 0.1
    for _ in range(_MOST_ITERATIONS):
        precision = Precision.of(
            total([noise, *shapes], [1, *amplitudes]), np.zeros((0, data.size))
        )
        amplitudes, gain = improve(*expand(data, shapes, amplitudes, precision))
        if gain < _CONVERGED:
            break
    revealing = times(noise, precision.matrix())
    return data @ revealing, total([noise], [1]) - times(noise, revealing.T)
