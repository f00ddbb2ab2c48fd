"""Mask-deconvolved bandpowers of pure modes, for all pairs of channels."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bilc.core.bandpowers import pair_places, pairs
from bilc.core.cmb import fiducial_spectra
from bilc.holes.fill import Filler
from bilc.power.settings import Bins
from bilc.sphere.draws import gaussian_alm
from bilc.sphere.grid import Grid, healpix_grid, nside_of
from bilc.sphere.harmonics import cross_spectra
from bilc.sphere.masks import unmasked_on
from bilc.sphere.pure_coupling import pure_coupling
from bilc.sphere.purification import Purifier
from bilc.sphere.taper import PixelWeights
from bilc.support.types import Complexes, Reals


@dataclass(frozen=True, eq=False)
class BandpowerEstimator:
    """`transfers` is (n_channel, bins.lmax + 1): all that multiplies each channel's sky."""

    weights: PixelWeights
    bins: Bins
    transfers: Reals
    filler: Filler | None = None
    _purifiers: dict[Grid, Purifier] = field(default_factory=dict, repr=False)

    @cached_property
    def weight_coupling(self) -> Reals:
        return pure_coupling(self.weights.alm, self.bins.lmax)

    @cached_property
    def coupling(self) -> Reals:
        """From the sky's C_l^BB to the spectrum of the pure B modes, with any holes filled."""
        if self.filler is None:
            return self.weight_coupling
        used = slice(self.bins.lmax + 1)
        return self.weight_coupling @ self.filler.coupling[1, used, 1, used]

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

    def pure(self, maps: Reals, grid: Grid | None = None) -> Complexes:
        """Pure E and B coefficients (n, 2, n_alm) of maps (n, 2, n_pixel), with holes filled.

        The maps are HEALPix's, unless `grid` is given.
        """
        grid = grid or healpix_grid(nside_of(maps))
        parts = self.filler(maps, grid) if self.filler else [(maps, grid)]
        return np.sum([self._purifier(own)(values) for values, own in parts], axis=0)

    def _purifier(self, grid: Grid) -> Purifier:
        if grid not in self._purifiers:
            support = unmasked_on(self.weights.support, grid)
            self._purifiers[grid] = Purifier(self.weights.alm, grid, support, self.bins.lmax)
        return self._purifiers[grid]

    def spectra(self, modes: Sequence[Complexes]) -> tuple[Reals, Reals]:
        """Signal and noise, each (n_bin, k, n, k, n), from n channels' (n_split, k, n_alm) modes.

        Their sum is the spectrum of the full maps. Two channels with as many splits use unlike
        splits alone for the signal, which also removes noise that is common to the two.
        """
        n, kinds = len(modes), modes[0].shape[1]
        counts = np.array([len(splits) for splits in modes])
        means = np.array([splits.mean(axis=0, dtype=complex) for splits in modes])

        def between(alm: Complexes) -> Reals:
            return cross_spectra(alm.swapaxes(0, 1).reshape(kinds * n, -1)).reshape(
                kinds, n, kinds, n, -1
            )

        total = between(means)
        noise = np.zeros(total.shape)
        for count in set(counts) - {1}:
            for split in range(count):
                apart = [
                    one[split] - mean if len(one) == count else 0 * mean
                    for one, mean in zip(modes, means)
                ]
                noise += between(np.array(apart)) / (count * (count - 1))
        decoupling = self.decoupling[pair_places(n)]
        return tuple(np.einsum("ijbl,kxiyjl->kbxiyj", decoupling, [total - noise, noise]))

    def bandpowers(self, modes: Sequence[Complexes]) -> tuple[Reals, Reals]:
        """`spectra` of one kind of mode, (n_split, n_alm) for each channel, as (n_pair, n_bin)."""
        first, second = pairs(len(modes))
        found = self.spectra([splits[:, None] for splits in modes])
        return tuple(np.array(found)[:, :, 0, first, 0, second].mT)

    def leakage(self, nside: int, *, rng: np.random.Generator) -> Reals:
        """The BB that the weights make of one sky of E modes in each bin, over the lensing BB."""
        lmax, cmb = self.bins.lmax, fiducial_spectra()
        e_modes = gaussian_alm(cmb.lensed_ee[: min(2 * nside, lmax + 200) + 1], rng=rng)
        maps = healpix_grid(nside).synthesis(e_modes[None], 2, "GRAD_ONLY")
        leaked = cross_spectra(self._purifier(healpix_grid(nside))(maps)[1:])[0, 0]
        to_bins = self.bins.operators()[0][self.bins.kept]
        return to_bins @ leaked / (to_bins @ self.weight_coupling @ cmb.lensing_bb[: lmax + 1])
