"""The posterior of r and A_lens on a grid, which needs no sampler."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bilc.inference.posterior import Summary, summarise
from bilc.support.types import Array

_NEGLIGIBLE = 14.0  # in ln P
_COARSE, _FINE = (17, 9), (49, 25)


@dataclass(frozen=True, eq=False)
class GridPosterior:
    """`density` is (n_r, n_a_lens), with a peak of 1."""

    r: Array
    a_lens: Array
    density: Array

    def marginal_r(self) -> Array:
        return np.trapezoid(self.density, axis=1) if self.a_lens.size > 1 else self.density[:, 0]

    def sliced_r(self) -> Array:
        """The density at the best A_lens, which is narrower than the posterior of r."""
        return self.density[:, self.density.max(axis=0).argmax()]

    def summary(self) -> Summary:
        return summarise(self.r, self.marginal_r())

    def mean_a_lens(self) -> float:
        return float(np.average(self.a_lens, weights=np.trapezoid(self.density, self.r, axis=0)))


def grid_posterior(
    log_posterior: Callable[[Array, Array], Array],
    r_range: tuple[float, float],
    a_lens_range: tuple[float, float],
) -> GridPosterior:
    """Close in on the peak within the ranges. Equal ends fix A_lens."""
    ranges = [r_range, a_lens_range]
    for _ in range(12):
        axes, values = _evaluate(log_posterior, ranges, _COARSE)
        occupied = np.nonzero(values > values.max() - _NEGLIGIBLE)
        ends = [
            (max(index.min() - 1, 0), min(index.max() + 1, axis.size - 1))
            for index, axis in zip(occupied, axes)
        ]
        ranges = [(axis[first], axis[last]) for axis, (first, last) in zip(axes, ends)]
        if all(2 * (last - first) >= axis.size - 1 for axis, (first, last) in zip(axes, ends)):
            break
    axes, values = _evaluate(log_posterior, ranges, _FINE)
    return GridPosterior(axes[0], axes[1], np.exp(values - values.max()))


def _evaluate(
    log_posterior: Callable[[Array, Array], Array], ranges: list, counts: tuple[int, int]
) -> tuple[list[Array], Array]:
    (r_low, r_high), (a_low, a_high) = ranges
    # Posteriors of r rise steeply and fall slowly, so the points crowd at the low end.
    r = r_low + (r_high - r_low) * np.linspace(0, 1, counts[0]) ** 2
    a_lens = np.linspace(a_low, a_high, counts[1] if a_high > a_low else 1)
    return [r, a_lens], log_posterior(*np.meshgrid(r, a_lens, indexing="ij"))
