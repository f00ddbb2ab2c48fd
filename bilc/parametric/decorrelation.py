"""The power that a component's cross-spectra lose to a parametrised decorrelation."""

import numpy as np

from bilc.core.bandpowers import Bandpowers
from bilc.core.components import PIVOT_ELL, BandResponse, Component, Values
from bilc.support.types import Reals


class LostPower:
    """For a component that has a `decorrelation`."""

    def __init__(self, component: Component, spectra: Bandpowers) -> None:
        assert component.decorrelation
        self._component, self._sides, self._form = component, spectra.sides, component.decorrelation
        self._response = BandResponse(component, spectra.channels)
        self._windows = spectra.windows[..., : spectra.lmax + 1]
        self._ell = np.maximum(np.arange(spectra.lmax + 1), 1) / PIVOT_ELL
        centres = [one.band.centre_ghz if one.band else 1.0 for one in spectra.channels]
        logs = np.log(self._response.ghz if self._form.within_bands else centres)
        self._distances = ((logs[:, None] - logs) / np.diff(np.log(self._form.pivots_ghz))) ** 2

    def __call__(self, values: Values, cl: Reals) -> Reals:
        """(n, n_pair, n_bin) for (n, lmax + 1) spectra, before the SEDs multiply it."""
        name, (first, second) = self._component.name, self._sides
        delta = np.reshape(values[f"Delta_{name}"], (-1, 1, 1))
        if self._form.within_bands:
            sed = np.atleast_2d(self._component.sed(self._response.ghz, values))
            shares = sed[..., None] * self._response.weights
            shares = shares / (shares.sum(axis=1, keepdims=True) + 1e-300)
            lost = (shares.mT @ (1 - delta**self._distances) @ shares)[:, first, second, None]
        else:
            growth = self._ell ** np.reshape(values[f"n_Delta_{name}"], (-1, 1, 1))
            exponent = self._distances[first, second, None] * growth
            # Above 1, BICEP/Keck mirror the curve, so that a fit to no decorrelation has no edge.
            lost = np.sign(1 - delta) * (1 - (1 - np.abs(1 - delta)) ** exponent)
        return ((lost * cl[:, None]).swapaxes(0, 1) @ self._windows.mT).swapaxes(0, 1)
