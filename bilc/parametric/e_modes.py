"""The EE spectra fitted together with BB."""

import copy
from dataclasses import replace

import numpy as np

from bilc.core.bandpowers import Bandpowers
from bilc.core.cmb import BModeSpectra, fiducial_spectra
from bilc.core.components import CORRELATION, Parameter, Values
from bilc.core.instrument import Kind
from bilc.parametric.likelihood import GaussianLikelihood
from bilc.parametric.mode_counting import binned_fields, counted_covariance
from bilc.support.errors import InputError
from bilc.support.types import Reals

_SUFFIX = "_EE"


def ee_parameters(parameters: dict[str, Parameter]) -> dict[str, Parameter]:
    """EE has amplitudes, slopes and a correlation of its own, and shares the rest with BB."""
    components = [name.removeprefix("alpha_") for name in parameters if name.startswith("alpha_")]
    own = [f"{kind}_{name}" for name in components for kind in ("A", "alpha")] + [CORRELATION]
    return {
        name + _SUFFIX: replace(one, label=one.label + r"^{EE}")
        for name, one in parameters.items()
        if name in own
    }


class WithEE(GaussianLikelihood):
    """The likelihood `bb`, times a Gaussian one of the same bands' EE.

    The CMB's EE is that of the fiducial cosmology, without tensors. `calibration` is as in `bb`.
    """

    def __init__(self, bb: GaussianLikelihood, calibration: bool) -> None:
        spectra, cmb = _ee_spectra(bb), fiducial_spectra()
        vars(self).update(vars(bb))
        self._bb, self.is_quadratic = bb, bb.is_quadratic
        self._ee = GaussianLikelihood(
            spectra,
            bb.model.moments,
            calibration,
            cmb=BModeSpectra(cmb.tensor_ee, cmb.lensed_ee),
            **bb.options,
        )
        own, fitted = ee_parameters(bb.parameters), self._ee.best_sky().sky
        self._own = {name.removesuffix(_SUFFIX): name for name in own}
        self.parameters = bb.parameters | own
        self.defaults = bb.defaults | {name: fitted[plain] for plain, name in self._own.items()}

    def quadratic(self) -> GaussianLikelihood:
        if self.is_quadratic:
            return self
        found = copy.copy(self)
        found._bb, found.is_quadratic = self._bb.quadratic(), True
        return found

    def residuals(self, parameters: Values, cmb_bb: Reals) -> Reals:
        values = {**parameters, **{plain: parameters[name] for plain, name in self._own.items()}}
        cmb_ee = self._ee.cmb.bb(0.0, 1.0, self.lmax) * np.ones((len(cmb_bb), 1))
        return np.hstack(
            [self._bb.residuals(parameters, cmb_bb), self._ee.residuals(values, cmb_ee)]
        )


def _ee_spectra(bb: GaussianLikelihood) -> Bandpowers:
    """Their covariance is counted from the modes, as many as BB's own covariance implies."""
    data, sky = bb.data, bb.best_sky()
    if data.with_e is None:
        raise InputError(f"{data.source}: `fit_ee` needs the EE spectra of all pairs of bands")
    assert data.covariance is not None
    signals = [binned_fields(sky.amplitudes(data, mode), data.windows[0]) for mode in "EB"]
    counted = counted_covariance(signals[1], data.with_e.noise, data.with_e.count).diagonal()
    ratios = np.median((counted / data.covariance.diagonal()).reshape(data.values.shape), axis=0)
    found = replace(
        data,
        values=data.with_e.signal[:, 0, data.sides[0], 0, data.sides[1]].T,
        covariance=counted_covariance(signals[0], data.with_e.noise, data.with_e.count * ratios),
        with_e=None,
    )
    return found.select([one.name for one in data.channels if one.kind != Kind.TEMPLATE])
