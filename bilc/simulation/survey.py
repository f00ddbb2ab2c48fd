"""From simulation settings to maps."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bilc.core.cmb import fiducial_spectra
from bilc.core.hits import relative_hits
from bilc.core.instrument import Channel
from bilc.core.maps import Maps, combine_masks
from bilc.core.seds import Bandpass
from bilc.io.curves import read_bandpass
from bilc.io.fits import read_weights
from bilc.simulation.coverage import galactic_cut, satellite_hits
from bilc.simulation.footprint import sat_hits
from bilc.simulation.foregrounds import galactic_alm
from bilc.simulation.gaussian import gaussian_foreground_alm, scalar_alm, tensor_alm
from bilc.simulation.observe import observe
from bilc.simulation.settings import SimulationSettings
from bilc.sphere.harmonics import alm_size, resize
from bilc.sphere.resolution import regrade, rotate_pixels
from bilc.support.errors import InputError
from bilc.support.random import Streams
from bilc.support.settings import parse
from bilc.support.types import Array


@dataclass(frozen=True, eq=False)
class Simulation:
    """The steps of one simulated observation. Coefficients are E and B, in the maps' frame."""

    settings: SimulationSettings

    @property
    def streams(self) -> Streams:
        return Streams(self.settings.seed, self.settings.realisation)

    @property
    def lmax(self) -> int:
        return self.settings.lmax

    @cached_property
    def channels(self) -> tuple[Channel, ...]:
        settings, channels = self.settings, self.settings.instrument
        bands = [channel.band for channel in channels]
        if settings.bandpasses:
            bands = [read_bandpass(path) for path in settings.bandpasses]
            if len(bands) != len(channels):
                raise InputError(f"{len(bands)} bandpasses for {len(channels)} channels")
            for path, band, channel in zip(settings.bandpasses, bands, channels):
                if not 0.7 < band.centre_ghz / channel.band.centre_ghz < 1.4:
                    raise InputError(f"{path}: not a bandpass of channel {channel.name}")
        elif settings.bandwidth:
            bands = [Bandpass.tophat(band.centre_ghz, settings.bandwidth) for band in bands]
        smoothing = settings.smoothed_to_arcmin
        return tuple(
            replace(channel, band=band, smoothed_to_arcmin=smoothing or channel.smoothed_to_arcmin)
            for channel, band in zip(channels, bands)
        )

    def tensor(self) -> Array:
        return tensor_alm(fiducial_spectra().up_to(self.lmax), self.settings.r, self.streams)

    def cmb(self) -> Array:
        """The Gaussian CMB, as (2, n_alm)."""
        spectra = fiducial_spectra().up_to(self.lmax)
        return self.tensor() + scalar_alm(spectra, self.settings.A_lens, self.streams)

    def foregrounds(self) -> Array:
        """(n_channel, 2, n_alm) in uK_CMB. Only `gaussian` changes with the realisation."""
        settings = self.settings
        bands = tuple(channel.band for channel in self.channels if channel.band)
        total = np.zeros((len(bands), 2, alm_size(self.lmax)), complex)
        for name in settings.sky:
            if name == "gaussian":
                total += gaussian_foreground_alm(bands, self.lmax, self.streams)
            elif name != "none":
                total += galactic_alm(
                    name, bands, self.lmax, settings.frame, settings.galaxy, settings.extrapolated
                )
        return total

    def hits(self) -> Array | None:
        """Relative hits. The depth holds at their mean, or spread evenly over `depth_fsky`."""
        hits, nside, frame = self.settings.hits, self.settings.nside, self.settings.frame
        if hits is None:
            return None
        if hits == "satellite":
            counts = satellite_hits(nside, frame)
        elif hits == "so_sat":
            counts = rotate_pixels(sat_hits(nside), "C", frame)
        else:
            counts = read_weights(hits, frame)
        counts, fsky = regrade(counts, nside), self.settings.depth_fsky
        return relative_hits(counts) if fsky is None else counts * fsky / counts.mean()

    def observe(self, cmb: Array, hits: Array | None) -> Maps:
        """Observe the (2, n_alm) `cmb` and the foregrounds, with noise power N_l / `hits`."""
        settings = self.settings
        skies = self.foregrounds()
        skies += resize(cmb, self.lmax)
        channel_maps = tuple(
            observe(channel, sky, settings.nside, hits, settings.splits, self.streams)
            for channel, sky in zip(self.channels, skies)
        )
        mask = combine_masks(
            read_weights(settings.mask, settings.frame) if settings.mask else None,
            galactic_cut(settings.fsky, settings.nside, settings.frame)
            if settings.fsky < 1
            else None,
            None if hits is None else hits > 0,
        )
        return Maps(channel_maps, mask, settings.frame)


def simulate(settings: SimulationSettings) -> Maps:
    simulation = Simulation(settings)
    return simulation.observe(simulation.cmb(), simulation.hits())


def simulate_maps(**settings: Any) -> Maps:
    """Simulate an observation from the keys of a `simulation:` block. `r` and `seed` are needed."""
    return simulate(parse(SimulationSettings, settings, "simulation"))
