"""The Gaussian and Hamimeche-Lewis likelihoods of multi-frequency bandpowers."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache

import numpy as np
from scipy.linalg import blas, lapack
from threadpoolctl import ThreadpoolController

from bilc.core.bandpowers import Bandpowers, b_fields
from bilc.core.components import COMPONENTS, FIDUCIAL, Values, foreground_parameters
from bilc.parametric.model import BandpowerModel
from bilc.support.errors import InputError
from bilc.support.types import Reals

_LARGE = 3000  # bandpowers


class GaussianLikelihood:
    """Bandpowers that scatter about the model with a fixed covariance."""

    is_quadratic = True  # in the model's bandpowers

    def __init__(self, data: Bandpowers, moments: bool = True) -> None:
        self.data, self.source, self.lmax = data, data.source, data.lmax
        names = ("r", "A_lens", *foreground_parameters(moments))
        self.defaults = {name: FIDUCIAL[name] for name in names}
        self.funnels = {one.moments[1]: one.moments[0] for one in COMPONENTS if moments}
        with self.threads():
            self.model = BandpowerModel(data, moments)
            self._whitener = self._whitening()

    def _whitening(self) -> Reals:
        return _inverse_cholesky(self.data)

    def quadratic(self) -> "GaussianLikelihood":
        """The Gaussian form of this likelihood."""
        return self if self.is_quadratic else GaussianLikelihood(self.data, self.model.moments)

    def chi2(self, parameters: Values, cmb_bb: Reals) -> float:
        """-2 ln L at one point. `cmb_bb` is the CMB's C_l, which already holds r and A_lens."""
        with self.threads():
            (residual,) = self.residuals(parameters, cmb_bb[None])
        chi2 = float(residual @ residual)
        return chi2 if chi2 < np.inf else np.inf

    def threads(self) -> AbstractContextManager[object]:
        """Threads gain nothing on small products, and cost twentyfold on a busy machine."""
        return _blas().limit(limits=1) if self.data.values.size < _LARGE else nullcontext()

    def residuals(self, parameters: Values, cmb_bb: Reals) -> Reals:
        """Uncorrelated residuals of unit variance, (n, n_data), for the model's n points."""
        offsets = self._offsets(self.model(parameters, cmb_bb)).reshape(len(cmb_bb), -1)
        if len(offsets) == 1:
            return blas.dtrmv(self._whitener, offsets[0], lower=True)[None]
        return blas.dtrmm(1.0, self._whitener, offsets.T, lower=True, overwrite_b=True).T

    def _offsets(self, model: Reals) -> Reals:
        return self.data.values - model


class HamimecheLewisLikelihood(GaussianLikelihood):
    """Allows for the skewness of bandpowers with few modes (Hamimeche & Lewis 2008).

    `noise` and `fiducial` have the shape of `data.values`. The fiducial signal is the one for
    which the covariance was computed.
    """

    is_quadratic = False

    def __init__(
        self, data: Bandpowers, noise: Reals, fiducial: Reals, moments: bool = True
    ) -> None:
        super().__init__(data, moments)
        self._places = data.rows(b_fields(data.names))
        self._noise = noise
        self._observed = self._positive(data.values, "data")
        scales, axes = np.linalg.eigh(self._positive(fiducial, "fiducial spectra"))
        self._fiducial_root = axes * np.sqrt(scales)[:, None] @ axes.mT

    def _matrices(self, signal: Reals) -> Reals:
        """Signal plus noise, as (..., n_bin, n_channel, n_channel)."""
        return (signal + self._noise).mT.take(self._places, axis=-1)

    def _positive(self, signal: Reals, what: str) -> Reals:
        matrices = self._matrices(signal)
        bad = np.linalg.eigvalsh(matrices)[:, 0] <= 0
        if bad.any():
            raise InputError(
                f"{self.data.source}: the {what} plus the noise are not positive definite at "
                f"l = {self.data.ell[bad][0]:g}, as the Hamimeche-Lewis form needs"
            )
        return matrices

    def _offsets(self, model: Reals) -> Reals:
        scales, axes = np.linalg.eigh(self._matrices(model))
        impossible = (scales <= 0).any(axis=(1, 2))
        scales[impossible] = 1
        inverse_root = axes / np.sqrt(scales)[..., None, :] @ axes.mT
        ratios, axes = np.linalg.eigh(inverse_root @ self._observed @ inverse_root)
        excess = np.maximum(ratios, 1e-15) - 1
        transformed = np.sign(excess) * np.sqrt(2 * np.abs(excess - np.log1p(excess)))
        axes = self._fiducial_root @ axes
        offsets = (axes * transformed[..., None, :] @ axes.mT)[:, :, *self.data.sides].mT
        offsets[impossible] = np.nan
        return offsets


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _inverse_cholesky(data: Bandpowers) -> Reals:
    covariance = data.covariance
    if covariance is None:
        raise InputError(f"{data.source}: there is no covariance")
    variance = np.diag(covariance)
    if not np.isfinite(covariance).all():
        raise InputError(f"{data.source}: the covariance is not finite")
    for start in range(0, variance.size, 256):  # whole, the temporaries can take gigabytes
        rows = slice(start, start + 256)
        asymmetry = covariance[rows, start:] - covariance[start:, rows].T
        if np.any(asymmetry**2 > 1e-8 * np.abs(np.outer(variance[rows], variance[start:]))):
            raise InputError(f"{data.source}: the covariance is not symmetric")
    factor, failed_at = lapack.dpotrf(np.asarray(covariance, float).T, lower=True)
    # A singular matrix can pass the factorisation by rounding alone.
    redundant = np.flatnonzero(np.diag(factor) ** 2 < 1e-13 * variance)
    if failed_at or redundant.size:
        pair, place = divmod(failed_at - 1 if failed_at else redundant[0], data.ell.size)
        a, b = data.keys[pair]
        raise InputError(
            f"{data.source}: the covariance is not positive definite, "
            f"first at {a} x {b}, l = {data.ell[place]:g}"
        )
    return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
