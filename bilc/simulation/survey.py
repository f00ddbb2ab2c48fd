"""From simulation settings to maps."""

from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import filterfalse
from typing import Any

import numpy as np

from bilc.core.channel_spectra import rotation
from bilc.core.cmb import fiducial_spectra
from bilc.core.components import default_sky
from bilc.core.foregrounds import is_listed
from bilc.core.hits import relative_hits
from bilc.core.instrument import Channel
from bilc.core.lensing_cuts import DEFAULT_LMAX
from bilc.core.maps import ChannelMap, Maps
from bilc.core.seds import Bandpass
from bilc.io.curves import read_bandpass
from bilc.io.fits import read_hits, read_weights
from bilc.simulation.defects import Errors, hole_mask, instrument_errors, source_alm, true_channel
from bilc.simulation.footprint import galactic_cut, sat_hits, satellite_hits
from bilc.simulation.foregrounds import galactic_alm
from bilc.simulation.gaussian import gaussian_foreground_alm, listed_component_alm, polarisation_alm
from bilc.simulation.lensing import LensedSky
from bilc.simulation.observe import noise_alm, observe
from bilc.simulation.settings import SimulationSettings
from bilc.sphere.grid import healpix_grid
from bilc.sphere.harmonics import alm_size
from bilc.sphere.masks import apodise, combine_masks, unmasked
from bilc.sphere.resolution import regrade, rotate_pixels
from bilc.support.errors import InputError
from bilc.support.random import Streams
from bilc.support.settings import parse
from bilc.support.types import Complexes, Reals

_SHIFTS = np.array([-0.04, 0, 0.04])  # of the bands' centres, between which skies are interpolated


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
        stated = tuple(channel.band for channel in self.channels if channel.band)
        shifts = self.errors.frequency
        bands = tuple(band.shifted(shift) for band, shift in zip(stated, shifts))
        total = np.zeros((len(bands), 2, alm_size(lmax)), complex)
        for one in settings.components:
            sky = default_sky([one]) | settings.values
            total += listed_component_alm(one, sky, bands, lmax, self.streams)
        for name in filterfalse(is_listed, settings.sky):
            if name == "gaussian":
                total += gaussian_foreground_alm(bands, lmax, self.streams)
            elif name != "none" and not settings.defects.drawn:
                total += galactic_alm(name, bands, settings, self.streams)
            elif name != "none":  # new centres in each realisation would defeat the cache
                for node, share in zip(
                    _SHIFTS, np.linalg.solve(np.vander(_SHIFTS).T, np.vander(shifts, 3).T)
                ):
                    moved = tuple(band.shifted(node) for band in stated)
                    total += share[:, None, None] * galactic_alm(
                        name, moved, settings, self.streams
                    )
        if sources := settings.defects.sources:
            alm = source_alm(sources, self._depth(), lmax, Streams(settings.seed)("sources"))
            total += np.multiply.outer([band.uk_cmb_per_mjy_sr for band in bands], alm)
        return total

    @cached_property
    def errors(self) -> Errors:
        return instrument_errors(self.settings.defects, self.channels, self.streams)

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

    def _footprint(self, hits: Reals | None) -> Reals | None:
        settings = self.settings
        return combine_masks(
            read_weights(settings.mask, settings.frame) if settings.mask else None,
            galactic_cut(settings.fsky, settings.nside, settings.frame)
            if settings.fsky < 1
            else None,
            None if hits is None else hits > 0,
        )

    def _depth(self) -> Reals:
        """The hits within the mask, at the maps' Nside."""
        hits, nside = self.hits(), self.settings.nside
        parts = [one for one in (hits, self._footprint(hits)) if one is not None]
        return np.prod([np.ones(12 * nside**2), *(regrade(one, nside) for one in parts)], axis=0)

    def maps(self) -> Maps:
        """The CMB and the foregrounds as the instrument observes them, made on first use."""
        settings, defects, errors = self.settings, self.settings.defects, self.errors
        hits = self.hits()
        mask, taper = self._footprint(hits), None
        if defects.weighted_deg:
            if mask is None:
                raise InputError("defects: weighted_deg needs a mask, fsky or hits")
            mask = taper = apodise(unmasked(mask, settings.nside), defects.weighted_deg)
        if defects.holes:
            holes = hole_mask(defects.holes, self._depth(), Streams(settings.seed)("holes"))
            mask = combine_masks(mask, holes)

        @cache
        def skies() -> Complexes:
            alm = self.foregrounds()
            return np.add(alm, self.cmb(), out=alm)

        def sky(row: int) -> Complexes:
            turn = (1 + errors.gain[row]) * rotation(np.radians(errors.angle_deg[row]))
            return skies()[row] if np.array_equal(turn, np.eye(2)) else turn @ skies()[row]

        def delivered(row: int, observed: ChannelMap) -> Reals:
            values = observed.load()
            if defects.degraded_from:
                values = np.array([[regrade(one, settings.nside) for one in qu] for qu in values])
            if taper is not None or errors.units[row] != 1:
                values *= errors.units[row] * (1 if taper is None else taper)
            return values

        items = []
        for row, stated in enumerate(self.channels):
            true = true_channel(stated, errors, row, defects)
            observed = observe(
                true,
                healpix_grid(settings.observed_nside),
                partial(sky, row),
                partial(noise_alm, true, settings.lmax, settings.splits, self.streams),
                n_splits=settings.splits,
                pixel_window=defects.pixel_window,
                hits=hits,
            )
            if defects.filter and defects.filter.stated:
                stated = replace(stated, filter=true.filter)
            load, grid = partial(delivered, row, observed), healpix_grid(settings.nside)
            items.append(replace(observed, channel=stated, load=load, grid=grid, pixel_window=True))
        return Maps(tuple(items), mask, settings.frame)


def simulate_maps(lensing: str = "gaussian", **settings: Any) -> Maps:
    """Simulate an observation from the keys of a `simulation:` block. `r` and `seed` are needed.

    With `lensing="remapped"` the sky is really lensed.
    """
    if lensing not in ("gaussian", "remapped"):
        raise InputError(f"lensing must be gaussian or remapped, not {lensing!r}")
    lmax = DEFAULT_LMAX if lensing == "remapped" else None
    return Simulation(parse(SimulationSettings, settings, "simulation"), lmax).maps()
