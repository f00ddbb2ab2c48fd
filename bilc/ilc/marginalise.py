"""What the data say about the CMB's B modes, once the weights and the nuisances are summed over."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bilc.core.cmb import CMBSpectra
from bilc.ilc.denoise_by_scale import Denoised
from bilc.ilc.fit import LENSING, TENSOR, Model
from bilc.ilc.reduce import HarmonicData
from bilc.ilc.variance import Expansion, Precision
from bilc.sphere.harmonics import ell_of
from bilc.support.types import Bools, Ints, Reals

_FAINTEST_REFERENCE = 0.1  # of the lensing power
_LENSING_WIDTH = 0.2
_FEWEST_MODES, _BLURRING = 4.9, 1.2


@dataclass(frozen=True, eq=False)
class CoupledModes:
    """ln L(s) = linear . s - s . precision . s / 2, for modes s in units of sqrt(reference).

    Attributes
    ----------
    reference
        The best-fitting C_l, or the noise where a filter has left nothing else.
    edges
        The multipoles at which the bands start, and where the last has ended. Within a band, C_l
        has the shape of `reference`.
    """

    reference: Reals
    precision: Reals
    linear: Reals
    edges: Ints

    @property
    def lmax(self) -> int:
        return self.reference.size - 1

    @cached_property
    def ell(self) -> Ints:
        return ell_of(2, self.lmax)

    @cached_property
    def members(self) -> Bools:
        """(n_band, lmax - 1): which multipoles, from l = 2, each band holds."""
        return np.repeat(np.eye(self.edges.size - 1, dtype=bool), np.diff(self.edges), axis=1)

    def sums(self, values: Reals) -> Reals:
        """Over each band's modes, along the last axis."""
        return np.add.reduceat(values, self.edges[:-1] ** 2 - 4, axis=-1)


def coupled_modes(model: Model, denoised: Denoised, spectra: CMBSpectra) -> CoupledModes:
    geometry, fitted = model.geometry, model.cmb_bb(spectra)
    reference = np.maximum(fitted, _FAINTEST_REFERENCE * spectra.lensing_bb)[: geometry.lmax + 1]
    data = denoised.combinations.data
    erased = np.flatnonzero(~data.measured[: reference.size])
    reference[erased] = denoised.noise(model.amounts)[erased]  # as far as their samples will stray
    others = model.covariance(model.fit.amplitudes * ~model.among(TENSOR, LENSING))
    nuisance = Precision.of(others, model.regressors)
    precision, linear = nuisance.matrix(), nuisance.times(model.data)
    if geometry.response is not None:
        precision = geometry.response.T @ precision @ geometry.response
        linear = linear @ geometry.response
    unit = np.sqrt(reference[geometry.ell])
    edges = np.arange(2, geometry.lmax + 2)
    return CoupledModes(reference, precision * np.outer(unit, unit), linear * unit, edges)


def expansion_point(model: Model) -> Model:
    """The point about which the likelihood is expanded, amid where posteriors will lie.

    A poorly measured A_lens is drawn towards 1, r stays a sigma above 0, and the rest follows.
    """
    fit, is_lensing = model.fit, model.among(LENSING) / _LENSING_WIDTH**2
    drawn = Expansion(
        fit.amplitudes,
        fit.gradient + is_lensing * (1 - fit.amplitudes),
        fit.information + np.diag(is_lensing),
    )
    return replace(
        model, fit=replace(fit, amplitudes=drawn.peak(model.among(TENSOR) * model.errors()))
    )


def band_edges(data: HarmonicData) -> Ints:
    """A band holds enough modes for a proper posterior, and is as wide as the mask blurs it."""
    lmax, edges, width = data.lmax, [2], max(round(_BLURRING / data.fsky), 1)
    for end in range(3, lmax + 2):
        enough = (end**2 - edges[-1] ** 2) * data.fsky >= _FEWEST_MODES and end >= edges[-1] + width
        if enough or end > lmax or data.measured[end] != data.measured[end - 1]:
            edges.append(end)
    return np.array(edges)
