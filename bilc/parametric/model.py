"""The predicted bandpowers of every pair of channels."""

import numpy as np

from bilc.core.bandpowers import Bandpowers, pairs
from bilc.parametric.foregrounds import (
    FOREGROUND_PARAMETERS,
    MOMENT_PARAMETERS,
    BandResponse,
    Parameters,
    PowerLaw,
)
from bilc.parametric.moments import INDEX_LMAX, index_spectrum, index_variance, product_spectrum
from bilc.support.types import Array

_WINDOW_PRECISION = 1e-9


class BandpowerModel:
    """CMB, dust, synchrotron, their correlation, and optionally the moment expansion.

    A channel without a band is a lensing template. Its auto-spectrum is the predicted one. Its
    cross with each band is that times sqrt(A_lens), as A_lens rescales the sky's lensing B modes.
    """

    def __init__(self, spectra: Bandpowers, moments: bool = True) -> None:
        self.moments = moments
        self.lmax = spectra.lmax
        self.parameters = ("A_lens", *FOREGROUND_PARAMETERS, *(MOMENT_PARAMETERS * moments))
        self._first, self._second = pairs(len(spectra.channels))
        self._response = BandResponse(spectra.channels, 3 if moments else 1)
        self._n_ell = max(self.lmax, INDEX_LMAX * moments) + 1
        self._power_law = PowerLaw(self._n_ell - 1)

        windows = spectra.windows[..., : self.lmax + 1]
        self._shares, basis = _window_basis(windows)
        self._windows = np.ascontiguousarray(basis.reshape(-1, self.lmax + 1).T)
        self._n_bin = windows.shape[1]

        has_band = np.array([channel.band is not None for channel in spectra.channels], int)
        n_bands = (has_band[self._first] + has_band[self._second])[:, None]
        self._sees_cmb = (n_bands == 2).astype(float)
        self._template = None
        if not has_band.all():
            assert spectra.template_cl is not None
            binned = windows @ spectra.template_cl[: self.lmax + 1]
            self._template = binned * (n_bands == 0), binned * (n_bands == 1)

    def __call__(self, parameters: Parameters, cmb_bb: Array) -> Array:
        """Bandpowers (n, n_pair, n_bin).

        `cmb_bb` is the CMB's whole C_l, tensors and scaled lensing, as (n, at least lmax + 1).
        """
        p, n = parameters, len(cmb_bb)
        n_term = 6 if self.moments else 4
        cls = np.empty((n, n_term, self.lmax + 1))
        factors = np.empty((n, n_term, self._first.size))
        cls[:, 0], factors[:, 0] = cmb_bb[:, : self.lmax + 1], self._sees_cmb[:, 0]

        power = np.empty((n, 2, self._n_ell))
        power[:, 0] = self._power_law(p["A_dust"], p["alpha_dust"])
        power[:, 1] = self._power_law(p["A_sync"], p["alpha_sync"])
        cls[:, 1:3] = power[..., : self.lmax + 1]
        cls[:, 3] = p["epsilon"] * np.sqrt(np.abs(cls[:, 1] * cls[:, 2]))

        dust = self._response.dust(p["beta_dust"], p["T_dust"])
        seds = np.empty((n, 2, *dust.shape[-2:]))
        seds[:, 0], seds[:, 1] = dust, self._response.sync(p["beta_sync"])
        a, b = seds.take(self._first, axis=-1), seds.take(self._second, axis=-1)
        factors[:, 1:3] = a[:, :, 0] * b[:, :, 0]
        factors[:, 3] = a[:, 0, 0] * b[:, 1, 0] + a[:, 1, 0] * b[:, 0, 0]

        if self.moments:
            index = np.zeros_like(power)
            index[:, 0, : INDEX_LMAX + 1] = index_spectrum(p["B_dust"], p["gamma_dust"])
            index[:, 1, : INDEX_LMAX + 1] = index_spectrum(p["B_sync"], p["gamma_sync"])
            variance = index_variance(index[..., : INDEX_LMAX + 1])[..., None]
            factors[:, 1:3] += variance / 2 * (a[:, :, 2] * b[:, :, 0] + a[:, :, 0] * b[:, :, 2])
            cls[:, 4:] = product_spectrum(power, index, self.lmax)
            factors[:, 4:] = a[:, :, 1] * b[:, :, 1]

        bandpowers = self._binned(cls, factors)
        if self._template is not None:
            auto, cross = self._template
            bandpowers += auto + np.sqrt(np.maximum(p["A_lens"], 0))[..., None] * cross
        return bandpowers

    def _binned(self, cls: Array, factors: Array) -> Array:
        """The sum over terms of each pair's factor times the term's bandpowers."""
        n, _, n_ell = cls.shape
        binned = (cls.reshape(-1, n_ell) @ self._windows).reshape(n, -1, self._n_bin)
        mixed = (factors[:, :, None] * self._shares).reshape(n, -1, self._first.size)
        return mixed.mT @ binned


def _window_basis(windows: Array) -> tuple[Array, Array]:
    """The few sets of windows that span every pair's, and each pair's share of them.

    Pairs have the same windows, or ones that differ smoothly with their beams.
    """
    sizes = np.abs(windows).max(axis=(0, 2))[:, None]
    flat = (windows / sizes).reshape(len(windows), -1)
    _, strengths, shares = np.linalg.svd(np.linalg.qr(flat.T, "r"), full_matrices=False)
    shares = shares[strengths > _WINDOW_PRECISION * strengths[0]]
    return shares, np.tensordot(shares, windows, 1)
