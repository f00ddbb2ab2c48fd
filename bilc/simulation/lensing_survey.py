"""A large telescope and mass tracers, which observe a lensed sky for its template."""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from bilc.core.cmb import fiducial_spectra
from bilc.core.instrument import Channel, Kind
from bilc.core.lensing_cuts import FEWEST_HITS
from bilc.core.maps import Maps
from bilc.core.presets import LENSING_INSTRUMENTS, PRESET_FSKY
from bilc.core.tracers import TracerSpectra
from bilc.io.fits import read_hits
from bilc.simulation.footprint import lat_hits, sat_hits
from bilc.simulation.lensing import LensedSky
from bilc.simulation.observe import observe
from bilc.simulation.settings import DelensingSettings
from bilc.simulation.tracers import TRACER_NAMES, simulate_tracers, tracer_spectra
from bilc.sphere.draws import white_alm
from bilc.sphere.grid import Grid, healpix_grid, nside_for
from bilc.sphere.masks import unmasked
from bilc.sphere.mixing import diagonal, mix
from bilc.sphere.resolution import regrade
from bilc.sphere.rings import observed_band, thinned_grid
from bilc.support.types import Complexes, Reals

_HITS_NSIDE = 256
_MASK_REACH = 256  # multipoles that the taper adds to a map's band limit


@dataclass(frozen=True, eq=False)
class LensingSurvey:
    """What `make_template` needs, for the settings of a `delensing:` block."""

    settings: DelensingSettings

    def field_hits(self) -> Reals:
        path = self.settings.field_hits
        return read_hits(path, "C") if path else sat_hits(_HITS_NSIDE)

    def tracer_spectra(self) -> TracerSpectra:
        spectra = tracer_spectra(min(self.settings.cuts.kappa[1], self.settings.lmax))
        return spectra.select([name for name in TRACER_NAMES if name in self.settings.tracers])

    def hits(self) -> Reals:
        """The observing time is fixed, so a wider survey is shallower."""
        path = self.settings.hits
        counts = read_hits(path, "C") if path else lat_hits(_HITS_NSIDE)
        hits = regrade(counts * PRESET_FSKY / counts.mean(), _HITS_NSIDE)
        return hits * (unmasked(counts, _HITS_NSIDE) & (hits > FEWEST_HITS))

    def maps(self, sky: LensedSky, healpix: bool = False) -> Maps:
        """The telescope's channels as their beam-free coadd, in Q and U and in T, and the tracers.

        They lie on the fewest rings that hold them, unless `healpix` pixels are asked for.
        """
        instrument = LENSING_INSTRUMENTS[self.settings.instrument]()
        lmax, hits, spectra = sky.lmax, self.hits(), self.tracer_spectra()
        noise = instrument.noise(lmax)

        def grid(last: int) -> Grid:
            if healpix:
                return healpix_grid(nside_for(last))
            return observed_band(thinned_grid(2 * last + _MASK_REACH), hits)[0]

        @cache
        def noise_alm() -> Complexes:
            white = white_alm(3, lmax, rng=sky.streams("high-resolution noise"))
            return mix(diagonal(*np.sqrt(noise * (np.arange(lmax + 1) >= 2))), white)[None]

        @cache
        def tracers() -> Complexes:
            kappa, rng = fiducial_spectra().kappa, sky.streams("mass tracers")
            return simulate_tracers(sky.unlensed[2], kappa, spectra, rng=rng)[:, None]

        band = instrument.polarisation[1].band  # only a label, as this sky has no foregrounds
        qu = Channel("lat", band, noise_table=noise[1])
        t = Channel("lat_t", band, noise_table=noise[0], kind=Kind.TEMPERATURE)
        look = partial(observe, hits=hits, pixel_window=False)
        items = [
            look(qu, grid(lmax), lambda: sky.polarisation(lmax), lambda: noise_alm()[:, 1:]),
            look(t, grid(lmax), sky.temperature, lambda: noise_alm()[:, :1]),
        ]
        tracer_grid = grid(spectra.total.shape[-1] - 1)
        for row, name in enumerate(spectra.names):
            channel = Channel(name, None, kind=Kind.TRACER)
            items.append(look(channel, tracer_grid, partial(lambda row: tracers()[row], row)))
        return Maps(tuple(items), (hits > 0).astype(np.float32), "C")
