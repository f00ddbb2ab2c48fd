"""What both routes return, and its summary."""

from dataclasses import dataclass

import numpy as np

from bilc.support.types import Reals

_ONE_SIGMA = 0.6827


@dataclass(frozen=True)
class Summary:
    """`lower` and `upper` bound the shortest 68% interval; `limit_95` is the 95% quantile."""

    peak: float
    mean: float
    sigma: float
    lower: float
    upper: float
    limit_95: float

    def in_words(self, name: str = "r") -> str:
        """An interval if the peak stands clear of zero, and otherwise an upper limit."""
        below, above = self.peak - self.lower, self.upper - self.peak
        if self.lower >= 0 and self.peak < 2 * below + 1e-3 * self.sigma:
            return f"{name} < {self.limit_95:.2g} (95%)"
        digits = max(1 - int(np.floor(np.log10(self.sigma))), 0)
        return f"{name} = {self.peak:.{digits}f} +{above:.{digits}f} -{below:.{digits}f} (68%)"


@dataclass(frozen=True, eq=False)
class Posterior:
    """Weighted points, from a grid or a sampler, and the marginal density of r.

    `points` has a column for each of `names`, and `weights` sum to 1.
    """

    names: list[str]
    points: Reals
    weights: Reals
    r: Reals
    r_density: Reals

    def mean(self, name: str) -> float:
        return float(self.weights @ self.points[:, self.names.index(name)])

    def summary(self) -> Summary:
        return summarise(self.r, self.r_density)


def summarise(values: Reals, density: Reals) -> Summary:
    """Summarise a smooth, unnormalised density given at increasing `values`."""
    from scipy.interpolate import CubicSpline

    fine = np.interp(np.linspace(0, values.size - 1, 8001), np.arange(values.size), values)
    height = np.maximum(CubicSpline(values, density)(fine), 0)
    mass = height * np.gradient(fine)
    mass /= mass.sum()
    mean = mass @ fine
    tallest = np.argsort(-height)
    inside = fine[tallest[: np.searchsorted(np.cumsum(mass[tallest]), _ONE_SIGMA) + 1]]
    return Summary(
        peak=float(fine[tallest[0]]),
        mean=float(mean),
        sigma=float(np.sqrt(mass @ (fine - mean) ** 2)),
        lower=float(inside.min()),
        upper=float(inside.max()),
        limit_95=float(np.interp(0.95, np.cumsum(mass), fine)),
    )
