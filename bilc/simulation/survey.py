"""From simulation settings to maps."""

from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from bilc.core.cmb import fiducial_spectra
from bilc.core.hits import relative_hits
from bilc.core.instrument import Channel
from bilc.core.lensing_cuts import DEFAULT_LMAX
from bilc.core.maps import Maps
from bilc.core.seds import Bandpass
from bilc.io.curves import read_bandpass
from bilc.io.fits import read_hits, read_weights
from bilc.simulation.footprint import galactic_cut, sat_hits, satellite_hits
from bilc.simulation.foregrounds import galactic_alm
from bilc.simulation.gaussian import gaussian_foreground_alm, polarisation_alm
from bilc.simulation.lensing import LensedSky
from bilc.simulation.observe import noise_alm, observe
from bilc.simulation.settings import SimulationSettings
from bilc.sphere.grid import healpix_grid
from bilc.sphere.harmonics import alm_size
from bilc.sphere.masks import combine_masks
from bilc.sphere.resolution import regrade, rotate_pixels
from bilc.support.errors import InputError
from bilc.support.random import Streams
from bilc.support.settings import parse
from bilc.support.types import Complexes, Reals


@dataclass(frozen=True, eq=False)
class Simulation:
    """The steps of one simulated observation. Coefficients are E and B, in the maps' frame.

    Attributes
    ----------
    lensing_lmax
        The multipole to which the sky is really lensed. None draws Gaussian lensing B modes.
    """

    settings: SimulationSettings
    lensing_lmax: int | None = None

    @property
    def streams(self) -> Streams:
        return Streams(self.settings.seed, self.settings.realisation)

    @cached_property
    def channels(self) -> tuple[Channel, ...]:
        settings, channels = self.settings, self.settings.instrument
        bands = [channel.band for channel in channels]
        if settings.bandpasses:
            if len(settings.bandpasses) != len(bands):
                raise InputError(f"{len(settings.bandpasses)} bandpasses for {len(bands)} channels")
            bands = list(map(read_bandpass, settings.bandpasses, (one.centre_ghz for one in bands)))
        elif settings.bandwidth:
            bands = [Bandpass.tophat(band.centre_ghz, settings.bandwidth) for band in bands]
        smoothing = settings.smoothed_to_arcmin
        return tuple(
            replace(channel, band=band, smoothed_to_arcmin=smoothing or channel.smoothed_to_arcmin)
            for channel, band in zip(channels, bands)
        )

    @cached_property
    def lensed_sky(self) -> LensedSky:
        return LensedSky(self.streams, self.lensing_lmax or DEFAULT_LMAX)

    def cmb(self) -> Complexes:
        """Tensors and lensed scalars, as (2, n_alm)."""
        cmb, r, a_lens = (
            fiducial_spectra().up_to(self.settings.lmax),
            self.settings.r,
            self.settings.A_lens,
        )
        tensors = polarisation_alm(r * cmb.tensor_ee, r * cmb.tensor_bb, self.streams, "tensor")
        if self.lensing_lmax:
            return tensors + self.lensed_sky.polarisation(self.settings.lmax) * np.sqrt(
                [[1.0], [a_lens]]
            )
        lensing = a_lens * cmb.lensing_bb
        return tensors + polarisation_alm(cmb.lensed_ee, lensing, self.streams, "scalar")

    def foregrounds(self) -> Complexes:
        """(n_channel, 2, n_alm) in uK_CMB. Most skies are the same in every realisation."""
        settings, lmax = self.settings, self.settings.lmax
        bands = tuple(channel.band for channel in self.channels if channel.band)
        total = np.zeros((len(bands), 2, alm_size(lmax)), complex)
        for name in settings.sky:
            if name == "gaussian":
                total += gaussian_foreground_alm(bands, lmax, self.streams)
            elif name != "none":
                total += galactic_alm(name, bands, settings, self.streams)
        return total

    def hits(self) -> Reals | None:
        """Relative hits. The depth holds at their mean, or spread evenly over `depth_fsky`."""
        hits, nside, frame = self.settings.hits, self.settings.nside, self.settings.frame
        if hits is None:
            return None
        if hits == "satellite":
            counts = satellite_hits(nside, frame)
        elif hits == "so_sat":
            counts = rotate_pixels(sat_hits(nside), "C", frame)
        else:
            counts = read_hits(hits, frame)
        counts, fsky = regrade(counts, nside), self.settings.depth_fsky
        return relative_hits(counts) if fsky is None else counts * fsky / counts.mean()

    def maps(self) -> Maps:
        """The CMB and the foregrounds as the instrument observes them, made on first use."""
        settings, hits, grid = self.settings, self.hits(), healpix_grid(self.settings.nside)

        @cache
        def skies() -> Complexes:
            alm = self.foregrounds()
            return np.add(alm, self.cmb(), out=alm)

        channel_maps = tuple(
            observe(
                channel,
                grid,
                partial(lambda row: skies()[row], row),
                partial(noise_alm, channel, settings.lmax, settings.splits, self.streams),
                n_splits=settings.splits,
                hits=hits,
            )
            for row, channel in enumerate(self.channels)
        )
        mask = combine_masks(
            read_weights(settings.mask, settings.frame) if settings.mask else None,
            galactic_cut(settings.fsky, settings.nside, settings.frame)
            if settings.fsky < 1
            else None,
            None if hits is None else hits > 0,
        )
        return Maps(channel_maps, mask, settings.frame)


def simulate_maps(lensing: str = "gaussian", **settings: Any) -> Maps:
    """Simulate an observation from the keys of a `simulation:` block. `r` and `seed` are needed.

    With `lensing="remapped"` the sky is really lensed.
    """
    if lensing not in ("gaussian", "remapped"):
        raise InputError(f"lensing must be gaussian or remapped, not {lensing!r}")
    lmax = DEFAULT_LMAX if lensing == "remapped" else None
    return Simulation(parse(SimulationSettings, settings, "simulation"), lmax).maps()
