"""From simulation settings to maps."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from bilc.core.cmb import fiducial_spectra
from bilc.core.hits import relative_hits
from bilc.core.instrument import Channel
from bilc.core.lensing_cuts import DEFAULT_LMAX
from bilc.core.maps import Maps
from bilc.core.seds import Bandpass
from bilc.io.curves import read_bandpass
from bilc.io.fits import read_weights
from bilc.simulation.footprint import galactic_cut, sat_hits, satellite_hits
from bilc.simulation.foregrounds import galactic_alm
from bilc.simulation.gaussian import gaussian_foreground_alm, scalar_alm, tensor_alm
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

    @cached_property
    def lensed_sky(self) -> LensedSky:
        return LensedSky(self.streams, self.lensing_lmax or DEFAULT_LMAX)

    def cmb(self) -> Complexes:
        """Tensors and lensed scalars, as (2, n_alm)."""
        spectra, a_lens = fiducial_spectra().up_to(self.lmax), self.settings.A_lens
        if self.lensing_lmax:
            scalars = self.lensed_sky.polarisation(self.lmax) * np.sqrt([[1.0], [a_lens]])
        else:
            scalars = scalar_alm(spectra, a_lens, self.streams)
        return tensor_alm(spectra, self.settings.r, self.streams) + scalars

    def foregrounds(self) -> Complexes:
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
            counts = read_weights(hits, frame)
        counts, fsky = regrade(counts, nside), self.settings.depth_fsky
        return relative_hits(counts) if fsky is None else counts * fsky / counts.mean()

    def maps(self) -> Maps:
        """The CMB and the foregrounds as the instrument observes them."""
        settings, hits, grid = self.settings, self.hits(), healpix_grid(self.settings.nside)
        skies = self.foregrounds()
        skies += self.cmb()
        channel_maps = tuple(
            observe(
                channel,
                grid,
                partial(np.asarray, sky),
                partial(noise_alm, channel, self.lmax, settings.splits, self.streams),
                n_splits=settings.splits,
                hits=hits,
            )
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


def simulate_maps(lensing: str = "gaussian", **settings: Any) -> Maps:
    """Simulate an observation from the keys of a `simulation:` block. `r` and `seed` are needed.

    With `lensing="remapped"` the sky is really lensed.
    """
    if lensing not in ("gaussian", "remapped"):
        raise InputError(f"lensing must be gaussian or remapped, not {lensing!r}")
    lmax = DEFAULT_LMAX if lensing == "remapped" else None
    return Simulation(parse(SimulationSettings, settings, "simulation"), lmax).maps()
