"""The predicted bandpowers of every pair of channels."""

from collections.abc import Sequence

import numpy as np

from bilc.core.bandpowers import Bandpowers
from bilc.core.cmb import require_reach
from bilc.core.components import (
    COMPONENTS,
    CORRELATION,
    BandResponse,
    Component,
    Values,
    correlated,
)
from bilc.core.instrument import Kind
from bilc.parametric.decorrelation import LostPower
from bilc.parametric.moments import INDEX_LMAX, VARIANCE_PER_CL, index_spectrum, product_spectrum
from bilc.support.types import Reals

_WINDOW_PRECISION = 1e-9


class BandpowerModel:
    """The CMB, the foreground components, and optionally the moment expansion.

    A lensing template's auto-spectrum is the predicted one. Its cross with each band is that times
    sqrt(A_lens), as A_lens rescales the sky's lensing B modes.
    """

    def __init__(
        self,
        spectra: Bandpowers,
        moments: bool = True,
        components: Sequence[Component] = COMPONENTS,
    ) -> None:
        self.moments, self.components, self.lmax = moments, tuple(components), spectra.lmax
        self._first, self._second = spectra.sides
        self._seds = [BandResponse(one, spectra.channels) for one in components]
        self._varying = {
            place: BandResponse(one, spectra.channels, 3)
            for place, one in enumerate(components)
            if moments and one.moments[0] in one.parameters
        }
        self._lost = {
            place: LostPower(one, spectra)
            for place, one in enumerate(components)
            if one.decorrelation
        }
        self._correlated = correlated(components)
        windows = spectra.windows[..., : self.lmax + 1]
        self._shares, basis = _window_basis(windows)
        self._windows = np.ascontiguousarray(basis.reshape(-1, self.lmax + 1).T)
        self._n_bin = windows.shape[1]
        is_template = np.array([channel.kind == Kind.TEMPLATE for channel in spectra.channels])
        n_templates = is_template[spectra.sides].sum(axis=0)[:, None]
        self._sees_cmb = (n_templates[:, 0] == 0).astype(float)
        self._template = None
        if is_template.any():
            assert spectra.template_cl is not None
            binned = windows @ spectra.template_cl[: self.lmax + 1]
            self._template = binned * (n_templates == 2), binned * (n_templates == 1)

    def __call__(self, values: Values, cmb_bb: Reals, tilts: Reals | None = None) -> Reals:
        """Bandpowers (n, n_pair, n_bin).

        `cmb_bb` is the CMB's whole C_l, tensors and scaled lensing, as (n, at least lmax + 1).
        `tilts` multiply the components' SEDs, as (n, n_component, n_channel).
        """
        require_reach(cmb_bb, self.lmax)
        n, count = len(cmb_bb), len(self.components)
        varying = [
            p for p in self._varying if np.count_nonzero(values[self.components[p].moments[0]])
        ]
        # Each term is a spectrum times a factor for every pair of channels.
        cls = np.zeros((n, count + 2 + len(varying), self.lmax + 1))
        factors = np.zeros((n, cls.shape[1], self._first.size))
        seds = np.empty((n, count, self._second.max() + 1))
        for place, (component, sed) in enumerate(zip(self.components, self._seds)):
            cls[:, place], seds[:, place] = (
                component.spectrum(values, self.lmax),
                sed(values)[..., 0, :],
            )
        if tilts is not None:
            seds *= tilts
        a, b = seds.take(self._first, axis=-1), seds.take(self._second, axis=-1)
        factors[:, :count] = a * b
        cls[:, count], factors[:, count] = cmb_bb[:, : self.lmax + 1], self._sees_cmb
        if self._correlated:
            i, j = self._correlated
            cls[:, count + 1] = values[CORRELATION] * np.sqrt(np.abs(cls[:, i] * cls[:, j]))
            factors[:, count + 1] = a[:, i] * b[:, j] + a[:, j] * b[:, i]
        if varying:
            cls[:, count + 2 :], factors[:, count + 2 :], added = self._moments(
                varying, values, n, tilts
            )
            factors[:, varying] += added

        bandpowers = self._binned(cls, factors)
        for place, lost in self._lost.items():
            bandpowers -= (a[:, place] * b[:, place])[..., None] * lost(values, cls[:, place])
        if self._template is not None:
            auto, cross = self._template
            bandpowers += auto + np.sqrt(np.maximum(values["A_lens"], 0))[..., None] * cross
        return bandpowers

    def _moments(
        self, places: list[int], values: Values, n: int, tilts: Reals | None
    ) -> tuple[Reals, Reals, Reals]:
        """Varying indices' own spectra and factors, and what they add to the usual factors."""
        last = max(self.lmax, INDEX_LMAX)
        power, index = np.zeros((2, n, len(places), last + 1))
        seds = np.empty((n, len(places), 3, self._second.max() + 1))
        for row, place in enumerate(places):
            one = self.components[place]
            power[:, row], seds[:, row] = one.spectrum(values, last), self._varying[place](values)
            index[:, row, : INDEX_LMAX + 1] = index_spectrum(
                *(values[name] for name in one.moments)
            )
        if tilts is not None:
            seds *= tilts[:, places, None]
        a, b = (
            seds.take(side, axis=-1).transpose(2, 0, 1, 3) for side in (self._first, self._second)
        )
        variance = index[..., : INDEX_LMAX + 1] @ VARIANCE_PER_CL[:, None]
        added = variance / 2 * (a[2] * b[0] + a[0] * b[2])
        return product_spectrum(power, index, self.lmax), a[1] * b[1], added

    def _binned(self, cls: Reals, factors: Reals) -> Reals:
        """The sum over terms of each pair's factor times the term's bandpowers."""
        n, _, n_ell = cls.shape
        binned = (cls.reshape(-1, n_ell) @ self._windows).reshape(n, -1, self._n_bin)
        mixed = (factors[:, :, None] * self._shares).reshape(n, -1, self._first.size)
        return mixed.mT @ binned


def _window_basis(windows: Reals) -> tuple[Reals, Reals]:
    """The few sets of windows that span every pair's, and each pair's share of them.

    Pairs have the same windows, or ones that differ smoothly with their beams.
    """
    sizes = np.abs(windows).max(axis=(0, 2))[:, None]
    flat = (windows / sizes).reshape(len(windows), -1)
    _, strengths, shares = np.linalg.svd(np.linalg.qr(flat.T, "r"), full_matrices=False)
    shares = shares[strengths > _WINDOW_PRECISION * strengths[0]]
    return shares, np.tensordot(shares, windows, 1)
