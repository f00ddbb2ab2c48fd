"""Gaussian data whose covariance is a sum of known terms with unknown, positive amplitudes.

A covariance is a matrix, or a vector if it is diagonal.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.linalg
from scipy.linalg import blas, lapack
from scipy.optimize import nnls

from bilc.support.types import Reals


def times(covariance: Reals, vectors: Reals) -> Reals:
    """The covariance applied along the last axis."""
    return vectors * covariance if covariance.ndim == 1 else vectors @ covariance


def total(terms: Sequence[Reals], amplitudes: Sequence[float] | Reals) -> Reals:
    """The weighted sum, as a matrix."""
    size = len(terms[0])
    matrix = np.zeros(size * size)
    for term, amplitude in zip(terms, amplitudes):
        if term.ndim == 1:
            matrix[:: size + 1] += amplitude * term
        elif amplitude:
            blas.daxpy(term.ravel(), matrix, a=amplitude)
    return matrix.reshape(size, size)


@dataclass(frozen=True, eq=False)
class Precision:
    """The inverse covariance of data that also hold any amount of each of some regressors."""

    lower: Reals  # one triangle of the plain inverse, with zeros in the other
    regressors: Reals
    weighted: Reals  # the regressors times the plain inverse
    amount_covariance: Reals
    log_volume: float  # what ln L lacks of minus half the chi-square

    @classmethod
    def of(cls, covariance: Reals, regressors: Reals) -> "Precision":
        """`regressors` is (n_regressor, n_data). `covariance` is overwritten."""
        factor = scipy.linalg.cholesky(
            covariance.T, lower=True, overwrite_a=True, check_finite=False
        )
        weighted = scipy.linalg.cho_solve((factor, True), regressors.T, check_finite=False).T
        information = weighted @ regressors.T
        volume = np.log(factor.diagonal()).sum() + np.linalg.slogdet(information)[1] / 2
        lower = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
        return cls(lower, regressors, weighted, np.linalg.inv(information), float(volume))

    def amounts(self, data: Reals) -> Reals:
        """The best-fitting amount of each regressor."""
        return data @ self.weighted.T @ self.amount_covariance

    def times(self, vectors: Reals) -> Reals:
        plain = blas.dsymm(1.0, self.lower, np.atleast_2d(vectors).T, lower=True).T
        return plain.reshape(vectors.shape) - self.amounts(vectors) @ self.weighted

    def trace_with(self, covariance: Reals) -> float:
        diagonal = covariance if covariance.ndim == 1 else covariance.diagonal()
        plain = self.lower.diagonal() @ diagonal
        if covariance.ndim == 2:
            plain = 2 * np.vdot(self.lower.T, covariance) - plain
        overlap = times(covariance, self.weighted) @ self.weighted.T
        return float(plain - np.vdot(self.amount_covariance, overlap))

    def diagonal(self) -> Reals:
        return self.lower.diagonal() - np.sum(
            self.amount_covariance @ self.weighted * self.weighted, axis=0
        )

    def matrix(self) -> Reals:
        plain = self.lower + np.tril(self.lower, -1).T
        return plain - self.weighted.T @ self.amount_covariance @ self.weighted


@dataclass(frozen=True, eq=False)
class Expansion:
    """ln L to second order in the amplitudes, about `amplitudes`."""

    amplitudes: Reals
    gradient: Reals
    information: Reals

    def peak(self, lowest: Reals) -> Reals:
        """The maximum among amplitudes that are at least `lowest`."""
        norm = np.sqrt(self.information.diagonal())
        root = scipy.linalg.cholesky(
            self.information / np.outer(norm, norm) + 1e-8 * np.eye(norm.size)
        )
        target = scipy.linalg.solve_triangular(root, self.gradient / norm, trans="T")
        return lowest + nnls(root, target + root @ ((self.amplitudes - lowest) * norm))[0] / norm

    def gain(self, amplitudes: Reals) -> float:
        """The rise in ln L on moving to `amplitudes`."""
        step = amplitudes - self.amplitudes
        return float(self.gradient @ step - step @ self.information @ step / 2)

    def covariance(self, directions: Reals) -> Reals:
        """Of the amplitudes' moves along the rows of `directions`, with no other move allowed."""
        information = directions @ self.information @ directions.T
        norm = np.sqrt(np.outer(information.diagonal(), information.diagonal()))
        return np.linalg.inv(information / norm + 1e-6 * np.eye(len(norm))) / norm


def expand(
    data: Reals, terms: Sequence[Reals], amplitudes: Reals, precision: Precision
) -> tuple[Expansion, Reals]:
    """The restricted likelihood's expansion, and each term's ratio of found to expected power.

    The curvature is the average of the observed and the expected one, which needs no product
    of matrices (Gilmour, Thompson and Cullis 1995).
    """
    weighted = precision.times(data)
    pulled = np.array([times(term, weighted) for term in terms])
    found = pulled @ weighted
    expected = np.array([precision.trace_with(term) for term in terms])
    information = pulled @ precision.times(pulled).T / 2
    return Expansion(amplitudes, (found - expected) / 2, information), found / expected


def improve(expansion: Expansion, power_ratio: Reals) -> tuple[Reals, float]:
    """Better amplitudes, and the gain in ln L that is still to be had.

    Far from the peak a variance is nothing like a parabola, so each term is rescaled instead.
    """
    current = expansion.amplitudes
    proposed = expansion.peak(0.1 * current)
    gain = expansion.gain(proposed)
    if power_ratio.max() > 2.5:
        proposed = np.maximum(proposed, current * power_ratio)
    return proposed, gain
