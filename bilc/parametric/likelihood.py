"""The Gaussian and Hamimeche-Lewis likelihoods of multi-frequency bandpowers."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack
from threadpoolctl import ThreadpoolController

from bilc.calibration.measure import calibrate, from_priors
from bilc.calibration.report import Report
from bilc.core.bandpowers import Bandpowers, b_fields
from bilc.core.cmb import BModeSpectra, fiducial_spectra
from bilc.core.components import Values, default_sky
from bilc.core.foregrounds import DEFAULT_FOREGROUNDS, components_of
from bilc.parametric.fiducial import Fiducial, departures_about
from bilc.parametric.instrument import InstrumentModel
from bilc.parametric.marginal import Marginal, marginalise
from bilc.parametric.model import BandpowerModel
from bilc.parametric.priors import gentle_problem, model_parameters
from bilc.support.errors import InputError, naming
from bilc.support.types import Reals

_FREE_FITS = 3  # without blur, after which the priors can only widen
_FIRST_BLUR, _FADING = 0.01, 0.05
_SLIGHT_BLUR = 0.99  # of a bandpower's whole error; it ends once no other is over seven times less
_LARGE = 3000  # bandpowers
_WITHOUT_E = "There is no EE or EB, so the angles are taken to be exact, and units go untested."


class GaussianLikelihood:
    """Bandpowers that scatter about the model with a fixed covariance.

    Parameters
    ----------
    moments
        Allow for SEDs that vary over the sky.
    calibration
        Correct and marginalise the instrument's errors. False takes it to be as stated.
    check
        Raise `UntrustworthyError` if the E modes show more than such errors.
    foregrounds
        The names of the components, as in a run file.
    departures
        With `moments`, marginalise all that the foregrounds may have beyond the model. False
        leaves only the expansion in the spectral indices, with its parameters B and gamma.
    cmb
        The spectra that r and A_lens multiply in the likelihood's own fits, if not the fiducial BB.
    covariance
        In place of that of `data`, a function from the sky that fits to its covariance.

    Attributes
    ----------
    fiducial
        The best fit under gentle priors, if the departures or the calibration needed one.
    """

    is_quadratic = True  # in the model's bandpowers

    def __init__(
        self,
        data: Bandpowers,
        moments: bool = True,
        calibration: bool = True,
        check: bool = True,
        *,
        foregrounds: Sequence[str] = DEFAULT_FOREGROUNDS,
        departures: bool = True,
        cmb: BModeSpectra | None = None,
        covariance: Callable[[Fiducial], Reals] | None = None,
    ) -> None:
        self.data, self.source, self.lmax = data, data.source, data.lmax
        components, self.cmb = components_of(foregrounds), cmb or fiducial_spectra()
        self.options: dict[str, Any] = {"foregrounds": foregrounds, "departures": departures}
        self.parameters = model_parameters(components, moments, departures)
        usual = default_sky(components)
        self.defaults = {name: usual[name] for name in ("r", "A_lens", *self.parameters)}
        self.funnels = {
            slope: size
            for size, slope in (one.moments for one in components)
            if size in self.parameters
        }
        self._held = {name: one.default for name, one in self.parameters.items() if not one.prior}
        self.fiducial = Fiducial(self.defaults, components)
        self.marginal: Marginal | None = None
        self.report = Report(notes=data.notes)
        with self.threads():
            self.model = BandpowerModel(data, moments, components)
            if covariance is None:  # before the departures can hide a fault
                _require_symmetric(data)
                self._whitener = _inverse_cholesky(data, np.array(data.covariance, float))
            instrument = self._instrument(check) if calibration else None
            if moments and departures:
                self._fit_departures(instrument, covariance)
            elif instrument:
                self._fit(instrument)
        if self.marginal:
            self.report = self.marginal.report.with_notes(*data.notes)

    def _instrument(self, check: bool) -> InstrumentModel | None:
        data = self.data
        found = from_priors(data.channels, _WITHOUT_E)
        if data.with_e:
            with naming(data.source):
                found = calibrate(data.with_e, data.channels, check=check)
        self.data, self.report = (
            data.turned_back(found.angles[0]),
            found.report().with_notes(*data.notes),
        )
        instrument = InstrumentModel(data, self.model, found)
        return instrument if instrument.size else None

    def _fit(self, instrument: InstrumentModel | None) -> None:
        """Set `fiducial` and `marginal`, starting from their last values."""
        start, last, self.marginal = self.fiducial.sky, self.marginal, None
        if instrument:
            self.marginal = marginalise(
                self, instrument, self.misfit, start, last.z if last else None
            )
            sky = self.marginal.sky
        else:
            problem = gentle_problem(self)
            sky = self.defaults | dict(zip(problem.names, problem.best_fit(start).tolist()))
        self.fiducial = Fiducial(sky, self.model.components, self.marginal)

    def _fit_departures(
        self, instrument: InstrumentModel | None, covariance: Callable[[Fiducial], Reals] | None
    ) -> None:
        """Their priors follow the sky that fits, and that the priors, so both are repeated.

        A bright foreground needs its SED to parts in 1e5, which a fit finds only from nearby. So
        the first fits allow every bandpower an error of its own, which then fades.
        """
        data, departures = self.data, departures_about(self.fiducial, self.data)
        autos = np.abs(data.values[np.equal(*data.sides)])
        blur, stated = (
            _FIRST_BLUR * np.sqrt(autos[data.sides].prod(axis=0)).ravel(),
            data.covariance,
        )
        sharp = 0
        while True:
            if covariance and (stated is None or not (blur.any() or sharp)):
                stated = covariance(self.fiducial)
            assert stated is not None
            whole = departures.added_to(stated)
            whole[np.diag_indices_from(whole)] += blur**2
            self._whitener = _inverse_cholesky(data, whole)
            self._fit(instrument)
            sky = self.fiducial.sky
            model = self.bandpowers(sky, self.cmb.bb(sky["r"], sky["A_lens"], self.lmax)[None])
            fitted = departures.fitted(self.misfit(model)[0], self._whitener)
            self.fiducial = replace(self.fiducial, departed=(departures, *fitted))
            sharp += not blur.any()
            # From now on the modes stay, or they would follow the fit along its degeneracies.
            kept = departures if sharp else None
            previous, departures = departures, departures_about(self.fiducial, data, kept)
            if sharp >= _FREE_FITS:  # never end on priors that are narrower than the data ask for
                departures = replace(
                    departures, allowed=np.maximum(departures.allowed, previous.allowed)
                )
            if sharp == 2 * _FREE_FITS or (sharp and departures.is_like(previous)):
                break
            blur *= _FADING * (np.max(blur * self._whitener.diagonal()) > _SLIGHT_BLUR)

    def best_sky(self) -> Fiducial:
        """`fiducial`, which is fitted now if nothing has needed it before."""
        if self.fiducial.sky is self.defaults:
            self._fit(None)
        return self.fiducial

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
            (residual,) = self.residuals(self._held | dict(parameters), cmb_bb[None])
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
        self, data: Bandpowers, noise: Reals, fiducial: Reals, *options: bool, **named: Any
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


def _require_symmetric(data: Bandpowers) -> None:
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


def _inverse_cholesky(data: Bandpowers, covariance: Reals) -> Reals:
    """`covariance` is overwritten."""
    variance = covariance.diagonal().copy()
    factor, failed_at = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)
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
