"""The Gaussian and Hamimeche-Lewis likelihoods of multi-frequency bandpowers."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache

import numpy as np
from scipy.linalg import blas, lapack
from threadpoolctl import ThreadpoolController

from bilc.calibration.measure import calibrate, from_priors
from bilc.calibration.report import Report
from bilc.core.bandpowers import Bandpowers, b_fields
from bilc.core.components import COMPONENTS, FIDUCIAL, Values, foreground_parameters
from bilc.parametric.instrument import InstrumentModel
from bilc.parametric.marginal import Marginal, marginalise
from bilc.parametric.model import BandpowerModel
from bilc.support.errors import InputError, naming
from bilc.support.types import Reals

_LARGE = 3000  # bandpowers
_WITHOUT_E = "There is no EE or EB, so the angles are taken to be exact, and units go untested."


class GaussianLikelihood:
    """Bandpowers that scatter about the model with a fixed covariance.

    Parameters
    ----------
    moments
        Allow for spectral indices that vary over the sky.
    calibration
        Correct and marginalise the instrument's errors. False takes it to be as stated.
    check
        Raise `UntrustworthyError` if the E modes show more than such errors.
    """

    is_quadratic = True  # in the model's bandpowers

    def __init__(
        self, data: Bandpowers, moments: bool = True, calibration: bool = True, check: bool = True
    ) -> None:
        self.data, self.source, self.lmax = data, data.source, data.lmax
        names = ("r", "A_lens", *foreground_parameters(moments))
        self.defaults = {name: FIDUCIAL[name] for name in names}
        self.funnels = {one.moments[1]: one.moments[0] for one in COMPONENTS if moments}
        self.marginal: Marginal | None = None
        self.report = Report(notes=data.notes)
        with self.threads():
            self.model = BandpowerModel(data, moments)
            self._whitener = self._whitening()
            if calibration:
                self._calibrate(check)

    def _whitening(self) -> Reals:
        return _inverse_cholesky(self.data)

    def _calibrate(self, check: bool) -> None:
        data = self.data
        found = from_priors(data.channels, _WITHOUT_E)
        if data.with_e:
            with naming(data.source):
                found = calibrate(data.with_e, data.channels, check=check)
        self.data = data.turned_back(found.angles[0])
        instrument, report = InstrumentModel(data, self.model, found), found.report()
        if instrument.size:
            self.marginal = marginalise(self, instrument, self.misfit)
            report = self.marginal.report
        self.report = report.with_notes(*data.notes)

    def quadratic(self) -> "GaussianLikelihood":
        """The Gaussian form of this likelihood."""
        return self

    def bandpowers(self, parameters: Values, cmb_bb: Reals) -> Reals:
        """The model at n points, as (n, n_pair, n_bin), for the instrument that fits best."""
        if self.marginal is None:
            return self.model(parameters, cmb_bb)
        z = self.marginal.z_at(parameters, len(cmb_bb))
        return self.marginal.instrument(parameters, cmb_bb, z)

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
        if self.marginal is None:
            return self.misfit(self.model(parameters, cmb_bb))
        return self.marginal.residuals(parameters, cmb_bb, self.misfit)

    def misfit(self, bandpowers: Reals) -> Reals:
        """Those of n sets of bandpowers, for an instrument that is exactly as they assume."""
        offsets = self._offsets(bandpowers).reshape(len(bandpowers), -1)
        if len(offsets) == 1:
            return blas.dtrmv(self._whitener, offsets[0], lower=True)[None]
        return blas.dtrmm(1.0, self._whitener, offsets.T, lower=True, overwrite_b=True).T

    def _offsets(self, model: Reals) -> Reals:
        return self.data.values - model


class HamimecheLewisLikelihood(GaussianLikelihood):
    """Allows for the skewness of bandpowers with few modes (Hamimeche & Lewis 2008).

    `noise` and `fiducial` have the shape of `data.values`. The fiducial signal is the one for
    which the covariance was computed. The other parameters are those of `GaussianLikelihood`.
    """

    is_quadratic = False

    def __init__(
        self, data: Bandpowers, noise: Reals, fiducial: Reals, *options: bool, **named: bool
    ) -> None:
        self._gaussian = GaussianLikelihood(data, *options, **named)
        vars(self).update(vars(self._gaussian))
        self._places = data.rows(b_fields(data.names))
        self._noise = noise
        self._observed = self._positive(self.data.values, "data")
        scales, axes = np.linalg.eigh(self._positive(fiducial, "fiducial spectra"))
        self._fiducial_root = axes * np.sqrt(scales)[:, None] @ axes.mT

    def quadratic(self) -> GaussianLikelihood:
        return self._gaussian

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
