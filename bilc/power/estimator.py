"""Mask-deconvolved bandpowers of pure B modes, for all pairs of channels."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bilc.core.bandpowers import pairs
from bilc.core.cmb import fiducial_spectra
from bilc.power.coupling import pure_coupling
from bilc.power.purification import Purifier
from bilc.power.settings import Bins
from bilc.power.weights import PixelWeights
from bilc.sphere.draws import gaussian_alm
from bilc.sphere.grid import Grid, healpix_grid, nside_of
from bilc.sphere.harmonics import cross_spectra
from bilc.sphere.masks import unmasked_on
from bilc.support.types import Complexes, Reals


@dataclass(frozen=True, eq=False)
class BandpowerEstimator:
    """`transfers` is (n_channel, bins.lmax + 1): all that multiplies each channel's sky."""

    weights: PixelWeights
    bins: Bins
    transfers: Reals
    _purifiers: dict[Grid, Purifier] = field(default_factory=dict, repr=False)

    @cached_property
    def coupling(self) -> Reals:
        return pure_coupling(self.weights.alm, self.bins.lmax)

    @cached_property
    def _pair_transfers(self) -> Reals:
        first, second = pairs(len(self.transfers))
        return (self.transfers[first] * self.transfers[second])[:, None]

    @cached_property
    def decoupling(self) -> Reals:
        """From each pair's spectrum of pure modes to its bandpowers: (n_pair, n_bin, lmax + 1)."""
        to_bins, from_bins = self.bins.operators()
        binned = (to_bins @ self.coupling * self._pair_transfers) @ from_bins
        return np.linalg.inv(binned)[:, self.bins.kept] @ to_bins

    @cached_property
    def windows(self) -> Reals:
        return self.decoupling @ self.coupling * self._pair_transfers

    def pure_b(self, maps: Reals, grid: Grid | None = None) -> Complexes:
        """Pure B coefficients (..., n_alm) of maps (..., 2, n_pixel), HEALPix unless on `grid`."""
        grid = grid or healpix_grid(nside_of(maps))
        if grid not in self._purifiers:
            support = unmasked_on(self.weights.support, grid)
            self._purifiers[grid] = Purifier(self.weights.alm, grid, support, self.bins.lmax)
        return self._purifiers[grid](maps)

    def bandpowers(self, modes: Sequence[Complexes]) -> tuple[Reals, Reals]:
        """Signal and noise, each (n_pair, n_bin), from every channel's (n_split, n_alm) modes.

        Their sum is the spectrum of the full maps. Two channels with as many splits use unlike
        splits alone for the signal, which also removes noise that is common to the two.
        """
        spectra = cross_spectra(np.concatenate(modes).astype(complex))
        ends = np.cumsum([len(splits) for splits in modes])
        rows = [slice(end - len(splits), end) for end, splits in zip(ends, modes)]
        total, noise = np.zeros((2, len(self.decoupling), self.bins.lmax + 1))
        for pair, (a, b) in enumerate(zip(*pairs(len(modes)))):
            block, n_split = spectra[rows[a], rows[b]], len(modes[a])
            total[pair] = block.mean(axis=(0, 1))
            if len(modes[b]) == n_split > 1:
                noise[pair] = (np.trace(block) / n_split - total[pair]) / (n_split - 1)
        return tuple(np.einsum("pbl,kpl->kpb", self.decoupling, [total - noise, noise]))

    def leakage(self, nside: int, *, rng: np.random.Generator) -> Reals:
        """The BB that one sky of CMB E modes alone gives in each bin, over the lensing BB."""
        lmax, cmb = self.bins.lmax, fiducial_spectra()
        e_modes = gaussian_alm(cmb.lensed_ee[: min(2 * nside, lmax + 200) + 1], rng=rng)
        maps = healpix_grid(nside).synthesis(e_modes[None], 2, "GRAD_ONLY")
        leaked = cross_spectra(self.pure_b(maps[None]))[0, 0]
        to_bins = self.bins.operators()[0][self.bins.kept]
        return to_bins @ leaked / (to_bins @ self.coupling @ cmb.lensing_bb[: lmax + 1])
