"""The likelihood of C_l^BB that Gibbs samples of bandpowers carry.

A Blackwell-Rao sum over samples needs ever more of them as bandpowers are added, and falls off far
too fast outside them. So each sample gives instead the slope of its own Blackwell-Rao term, whose
mean is that of ln L. A Gaussian in transformed bandpowers (Rudjord et al. 2009) is fitted to those
slopes. That holds whatever the prior of the chains was, and at its edges too.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.linalg

from bilc.core.cmb import require_reach
from bilc.support.types import Reals

_LEAST_RATIO = 1e-3  # of a variance, to the measured power
_LEAST_CURVATURE = 0.02


def multipoles_up_to(cl: Reals, lmax: int) -> Reals:
    """From l = 2, along the last axis."""
    cl = np.asarray(cl)
    require_reach(cl, lmax)
    return cl[..., 2 : lmax + 1]


@dataclass(frozen=True, eq=False)
class Marginals:
    """Each bandpower's density, in the form of a noisy sky's:

    ln p = -count / 2 [ln(C + noise) + power / (C + noise)]
    """

    count: Reals
    power: Reals
    noise: Reals

    def _log_ratio(self, bandpowers: Reals) -> Reals:
        return np.log(np.maximum((bandpowers + self.noise) / self.power, _LEAST_RATIO))

    def pulls(self, bandpowers: Reals) -> Reals:
        """The unit Gaussians that the bandpowers are under these densities."""
        ratio = self._log_ratio(bandpowers)
        return np.copysign(np.sqrt(self.count * np.abs(np.expm1(-ratio) + ratio)), ratio)

    def slopes(self, bandpowers: Reals) -> Reals:
        """Of `pulls`."""
        ratio = self._log_ratio(bandpowers)
        away = np.where(np.abs(ratio) < 1e-5, 1e-5, ratio)
        steepness = np.abs(np.expm1(-away)) / np.sqrt(np.expm1(-away) + away)
        return np.sqrt(self.count) * steepness / (2 * self.power * np.exp(ratio))


@dataclass(frozen=True, eq=False)
class BlackwellRao:
    """ln L of C_l^BB in uK^2, indexed from l = 0 along the last axis, up to a constant.

    L is a sum over values of the residual's power. Each has its own `shift`, `pull` and `level`:

    ln L = level + pull . x - x . curvature . x / 2,  x = marginals.pulls(windows . C_l + shift)

    Attributes
    ----------
    windows
        (n_band, lmax - 1), from l = 2.
    shift, pull
        (n_value, n_band).
    """

    windows: Reals
    marginals: Marginals
    curvature: Reals
    shift: Reals
    pull: Reals
    level: Reals

    @property
    def lmax(self) -> int:
        return self.windows.shape[1] + 1

    @cached_property
    def _half_curvature(self) -> Reals:
        return self.curvature / 2

    def __call__(self, cl: Reals) -> Reals:
        cl = multipoles_up_to(cl, self.lmax)
        values = self.terms((cl @ self.windows.T)[..., None, :])
        return np.where(cl.min(axis=-1) < 0, -np.inf, np.logaddexp.reduce(values, axis=-1))[()]

    def terms(self, bandpowers: Reals) -> Reals:
        """ln L at each value of the residual's power."""
        x = self.marginals.pulls(bandpowers + self.shift)
        return self.level + np.einsum("...b,...b", self.pull - x @ self._half_curvature, x)

    def anchored(
        self, bandpowers: Reals, shift: Reals, values: Reals, slopes: Reals
    ) -> "BlackwellRao":
        """With terms that have these `values` and `slopes` at `bandpowers`."""
        x = self.marginals.pulls(bandpowers + shift)
        pull = slopes / self.marginals.slopes(bandpowers + shift) + x @ self.curvature
        found = replace(self, shift=shift, pull=pull, level=np.zeros(len(shift)))
        return replace(found, level=values - found.terms(bandpowers))

    def loosened(self, bandpowers: Reals, change: Reals) -> "BlackwellRao":
        """Summed over a unit Gaussian times a small `change`, about `bandpowers`."""
        direction = change * self.marginals.slopes(bandpowers)
        pushed, along = self.curvature @ direction, self.pull @ direction
        stiffness = 1 + direction @ pushed
        return replace(
            self,
            curvature=self.curvature - np.outer(pushed, pushed) / stiffness,
            pull=self.pull - np.outer(along, pushed) / stiffness,
            level=self.level + along**2 / (2 * stiffness),
        )

    def flattened(self, bandpowers: Reals, couplings: Reals) -> "BlackwellRao":
        """With the information `couplings.T @ couplings` taken off, about `bandpowers`."""
        root = np.linalg.cholesky(self.curvature)
        taken = np.linalg.solve(root, (couplings / self.marginals.slopes(bandpowers)).T)
        directions, sizes, _ = np.linalg.svd(taken, full_matrices=False)
        # The samples' curvature is not quite the expected one, and must stay positive.
        taken = root @ directions * np.minimum(sizes, (1 - _LEAST_CURVATURE) ** 0.5)
        return replace(self, curvature=self.curvature - taken @ taken.T)

    def times(self, other: "BlackwellRao") -> "BlackwellRao":
        """With an independent likelihood that has one term, and reaches as far or farther."""
        both = zip(vars(self.marginals).values(), vars(other.marginals).values())
        return BlackwellRao(
            np.vstack([np.pad(self.windows, ((0, 0), (0, other.lmax - self.lmax))), other.windows]),
            Marginals(*map(np.concatenate, both)),
            scipy.linalg.block_diag(self.curvature, other.curvature),
            np.hstack([self.shift, other.shift.repeat(self.level.size, 0)]),
            np.hstack([self.pull, other.pull.repeat(self.level.size, 0)]),
            self.level + other.level,
        )


def fit_likelihood(
    windows: Reals, bandpowers: Reals, slopes: Reals, noise: Reals, most_modes: Reals
) -> BlackwellRao:
    """From (n_sample, n_band) bandpowers, and the slopes in them of each sample's term.

    `noise` is the level below which the data no longer tell a bandpower from zero.
    """
    variance = bandpowers + noise
    inverse, scaled = 1 / variance, 2 * slopes * variance  # = count (power inverse - 1)
    centred = inverse - inverse.mean(axis=0)
    total = np.sum(centred * scaled, axis=0) / np.sum(centred**2, axis=0)
    count = np.clip(total * inverse.mean(axis=0) - scaled.mean(axis=0), 1, 1.2 * most_modes)
    power = np.maximum(1 + scaled.mean(axis=0) / count, 0.05) / inverse.mean(axis=0)
    marginals = Marginals(count, power, noise)

    x, found = marginals.pulls(bandpowers), slopes / marginals.slopes(bandpowers)
    return BlackwellRao(windows, marginals, *_regressed(x, found))


def refit(
    marginals: Marginals,
    blends: Reals,
    windows: Reals,
    peak: Reals,
    bandpowers: Reals,
    slopes: Reals,
) -> BlackwellRao:
    """The same, for a likelihood that is roughly the product of given `marginals`.

    These are of `blends` times the bandpowers' distance from their `peak`, and may outnumber the
    bandpowers. The samples settle the peak and the curvature, and the marginals only the skew.
    """
    changes = (bandpowers - peak) @ blends.T
    x, gradients = marginals.pulls(changes), marginals.slopes(changes)[..., None] * blends
    axes = np.linalg.qr(marginals.slopes(0 * marginals.noise)[:, None] * blends)[0]
    lacking = slopes + np.einsum("sx,sxb->sb", x, gradients)
    along = np.linalg.solve((axes.T @ gradients).mT, lacking[..., None])[..., 0]
    curvature, _, pull, level = _regressed(x @ axes, along - x @ axes)
    curvature = np.eye(len(axes)) + axes @ (curvature - np.eye(peak.size)) @ axes.T
    shift = -(blends @ peak)[None]
    return BlackwellRao(blends @ windows, marginals, curvature, shift, pull @ axes.T, level)


def _regressed(x: Reals, slopes: Reals) -> tuple[Reals, Reals, Reals, Reals]:
    """The curvature, shift, pull and level of the parabola that has these slopes at `x`."""
    centred, size = x - x.mean(axis=0), x.shape[1]
    ridge = np.eye(size) / 4  # towards no correlation, where the samples cannot show one
    curvature = np.linalg.solve(centred.T @ centred + ridge, ridge - centred.T @ slopes)
    values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
    curvature = vectors * np.maximum(values, _LEAST_CURVATURE) @ vectors.T
    pull = slopes.mean(axis=0) + x.mean(axis=0) @ curvature
    return curvature, np.zeros((1, size)), pull[None], np.zeros(1)
