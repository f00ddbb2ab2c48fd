"""The predicted bandpowers of every pair of channels."""

import numpy as np

from bilc.core.bandpowers import Bandpowers
from bilc.core.cmb import require_reach
from bilc.core.components import COMPONENTS, CORRELATION, BandResponse, Values
from bilc.core.instrument import Kind
from bilc.parametric.moments import INDEX_LMAX, VARIANCE_PER_CL, index_spectrum, product_spectrum
from bilc.support.types import Reals

_WINDOW_PRECISION = 1e-9


class BandpowerModel:
    """CMB, dust, synchrotron, their correlation, and optionally the moment expansion.

    A lensing template's auto-spectrum is the predicted one. Its cross with each band is that times
    sqrt(A_lens), as A_lens rescales the sky's lensing B modes.
    """

    def __init__(self, spectra: Bandpowers, moments: bool = True) -> None:
        self.moments = moments
        self.lmax = spectra.lmax
        self._first, self._second = spectra.sides
        self._seds = [BandResponse(one, spectra.channels, 1 + 2 * moments) for one in COMPONENTS]
        self._n_ell = max(self.lmax, INDEX_LMAX * moments) + 1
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
        n, count = len(cmb_bb), len(COMPONENTS)
        power = np.empty((n, count, self._n_ell))
        seds = np.empty((n, count, 1 + 2 * self.moments, self._second.max() + 1))
        for place, (component, sed) in enumerate(zip(COMPONENTS, self._seds)):
            power[:, place] = component.spectrum(values, self._n_ell - 1)
            seds[:, place] = sed(values)
        if tilts is not None:
            seds *= tilts[:, :, None]
        a, b = seds.take(self._first, axis=-1), seds.take(self._second, axis=-1)

        # Each term is a spectrum times a factor for every pair of channels.
        cmb, shared, own, varying = 0, 1, slice(2, 2 + count), slice(2 + count, None)
        cls = np.empty((n, 2 + count * (1 + self.moments), self.lmax + 1))
        factors = np.empty((n, cls.shape[1], self._first.size))
        cls[:, cmb], factors[:, cmb] = cmb_bb[:, : self.lmax + 1], self._sees_cmb
        cls[:, own], factors[:, own] = power[..., : self.lmax + 1], a[:, :, 0] * b[:, :, 0]
        product = (power[:, 0] * power[:, 1])[:, : self.lmax + 1]
        cls[:, shared] = values[CORRELATION] * np.sqrt(np.abs(product))
        factors[:, shared] = a[:, 0, 0] * b[:, 1, 0] + a[:, 1, 0] * b[:, 0, 0]
        if self.moments:
            index = np.zeros_like(power)
            for place, (amplitude, slope) in enumerate(one.moments for one in COMPONENTS):
                index[:, place, : INDEX_LMAX + 1] = index_spectrum(values[amplitude], values[slope])
            variance = index[..., : INDEX_LMAX + 1] @ VARIANCE_PER_CL[:, None]
            factors[:, own] += variance / 2 * (a[:, :, 2] * b[:, :, 0] + a[:, :, 0] * b[:, :, 2])
            cls[:, varying] = product_spectrum(power, index, self.lmax)
            factors[:, varying] = a[:, :, 1] * b[:, :, 1]

        bandpowers = self._binned(cls, factors)
        if self._template is not None:
            auto, cross = self._template
            bandpowers += auto + np.sqrt(np.maximum(values["A_lens"], 0))[..., None] * cross
        return bandpowers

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
