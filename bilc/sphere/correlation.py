"""Correlation functions of spin fields, in which sums over 3j symbols become products."""

from dataclasses import dataclass

import ducc0
import numpy as np

from bilc.support.types import Array, Reals


@dataclass(frozen=True, eq=False)
class Separations:
    """Angles between two points, and their weights as solid angles."""

    theta: Reals
    weights: Reals

    @classmethod
    def exact_to(cls, degree: int) -> "Separations":
        """The Gauss-Legendre angles that integrate any polynomial of `degree` in the cosine."""
        count = degree // 2 + 1
        return cls(ducc0.misc.GL_thetas(count), ducc0.misc.GL_weights(count, 1))

    def legendre(self, lmax: int) -> Reals:
        """P_l as (lmax + 1, n_angle), for many spin-0 sums on the same angles."""
        return np.polynomial.legendre.legvander(np.cos(self.theta), lmax).T

    def correlation(self, cl: Reals, m: int, n: int) -> Reals:
        """The sum over l of (2l + 1) C_l d^l_mn / 4 pi."""
        if not cl.any():
            return np.zeros(self.theta.size)
        options, projection = self._transform(cl.size - 1, m, n)
        alm = (cl * _norm(cl.size - 1)).astype(complex)[None]
        return (projection.conj() @ ducc0.sht.alm2leg(alm=alm, **options)[..., 0]).real

    def spectrum(self, correlation: Reals, m: int, n: int, lmax: int) -> Reals:
        """The inverse of `correlation`."""
        options, projection = self._transform(lmax, m, n)
        leg = np.outer(projection, correlation * self.weights)[..., None]
        cl = ducc0.sht.leg2alm(leg=leg, **options)[0].real / _norm(lmax)
        cl[: max(abs(m), abs(n))] = 0
        return cl

    def _transform(self, lmax: int, m: int, n: int) -> tuple[dict, Array]:
        """ducc0's transform for one order, and the combination of its outputs that is d^l_mn."""
        sign = 1
        if abs(m) > abs(n):
            m, n, sign = n, m, (-1) ** (m - n)
        if m < 0:
            m, n, sign = -m, -n, sign * (-1) ** (m - n)
        options = {
            "lmax": lmax,
            "theta": self.theta,
            "spin": abs(n),
            "mval": np.array([m], np.uint64),
            "mstart": np.zeros(1, np.uint64),
            "mode": "GRAD_ONLY" if n else "STANDARD",
        }
        if n == 0:
            return options, np.ones(1, complex)
        return options, -sign * (np.array([1, 1j]) if n > 0 else (-1) ** n * np.array([1, -1j]))


def _norm(lmax: int) -> Reals:
    return np.sqrt((2 * np.arange(lmax + 1) + 1) / (4 * np.pi))


def scalar_kernel(window_cl: Reals, lmax: int) -> Reals:
    """sum_L (2L + 1) C_L (l l' L; 0 0 0)^2 / 4 pi, as a matrix in l and l'."""
    angles = Separations.exact_to(2 * lmax + window_cl.size - 1)
    legendre = angles.legendre(lmax)
    weights = angles.correlation(window_cl, 0, 0) * angles.weights / (4 * np.pi)
    return legendre * weights @ legendre.T
