"""Weights that vary with scale and position, and the maps that they make."""

from dataclasses import dataclass, replace

import numpy as np

from bilc.core.maps import UNSEEN, Maps
from bilc.ilc.local.calibrate import local_data
from bilc.ilc.local.cells import measure_cells
from bilc.ilc.local.cleaning import clean_cells
from bilc.ilc.local.footprint import Footprint, footprint_of, used_sky
from bilc.ilc.local.mixing import fit_mixing
from bilc.ilc.local.pure_modes import PureModes, correct, divisor, purify, require_reach
from bilc.ilc.tuning import TUNING
from bilc.sphere.beams import gaussian_beam
from bilc.sphere.grid import healpix_grid, nside_for
from bilc.sphere.harmonics import resize, scale
from bilc.sphere.masks import combine_masks, unmasked
from bilc.sphere.needlets import Band
from bilc.sphere.rings import interpolate
from bilc.support.errors import InputError
from bilc.support.types import Complexes, Ints, Reals

_FAINTEST_TAPER = 0.5  # that is divided out of a map


@dataclass(frozen=True, eq=False)
class CellValues:
    """Rows of `values` that hold in one needlet `band`, from the brightness `dimmest` upwards."""

    brightness: Reals
    band: Ints
    dimmest: Reals
    values: Reals

    def of_band(self, place: int, brightness: Reals) -> tuple[Reals, Ints]:
        """The band's rows, or the nearest band's, and the one for each value of `brightness`."""
        own = self.band == self.band[np.abs(self.band - place).argmin()]
        return self.values[own], np.searchsorted(self.dimmest[own][1:], brightness, "right")

    def combined(self, alm: Complexes, bands: list[Band]) -> Complexes:
        """From the channels' (n_channel, n_alm) scalars to one, with `values` as the weights."""
        total = np.zeros(alm.shape[1], alm.dtype)
        for place, band in enumerate(bands):
            weights, rows = self.of_band(place, interpolate(self.brightness, band.grid))
            # The foregrounds cancel here, which single precision could not do in every case.
            fields = band.fields((weights @ resize(alm, band.last)).astype(alm.dtype))
            total += band.coefficients(np.take_along_axis(fields, rows[None], 0))[0]
        return total


@dataclass(frozen=True, eq=False)
class LocalWeights:
    """A linear operation that keeps the CMB's polarisation up to `lmax`, and removes foregrounds.

    Attributes
    ----------
    names
        Of the channels, in the order of the weights.
    mask
        The HEALPix mask under which they were found.
    angles, responses
        (n_channel,) in radians and (n_channel, lmax + 1): the measured errors of the instrument.
    """

    names: tuple[str, ...]
    mask: Reals
    cells: CellValues
    angles: Reals
    responses: Reals

    @property
    def lmax(self) -> int:
        return self.responses.shape[1] - 1

    def apply(
        self, maps: Maps, nside: int | None = None, fwhm_arcmin: float = 0, calibrate: bool = True
    ) -> Reals:
        """Cleaned Q and U in uK_CMB, as (2, n_pixel) in RING order, with no pixel window.

        Parameters
        ----------
        maps
            With the channels and the frame of the maps that gave the weights. Their own beams and
            filters are divided out.
        nside
            By default, the least that holds `lmax`.
        fwhm_arcmin
            Of the result's Gaussian beam.
        calibrate
            Also undo the instrument's measured errors. Use False for maps that do not have them.

        Masked pixels, and those within about four degrees of the mask's edges, are UNSEEN.
        """
        if (names := tuple(one.name for one in maps.channels)) != self.names:
            raise InputError(f"the weights are for the channels {self.names}, not {names}")
        mask = combine_masks(self.mask)
        own = combine_masks(mask, maps.mask)
        if own is not None and np.mean(own > 0) < np.mean(self.mask > 0) - 1e-9:
            raise InputError("these maps lack some of the sky for which the weights were found")
        require_reach(maps, self.lmax)
        maps = replace(maps, mask=mask).each(lambda item: replace(item, hits=None))
        footprint = footprint_of(maps, self.lmax, 0)
        alm = np.array(
            [
                scale(own[1].mean(axis=0), 1 / divisor(item, self.lmax))
                for item, own in zip(maps.channel_maps, purify(maps, footprint))
            ]
        )
        alm = correct(alm, self.angles, self.responses) if calibrate else alm
        return self.qu(alm, footprint, nside, fwhm_arcmin)

    def qu(self, alm: Complexes, footprint: Footprint, nside: int | None, fwhm: float) -> Reals:
        """The same, from the (n_channel, 2, n_alm) plain modes of the tapered maps."""
        grid = healpix_grid(nside or nside_for(self.lmax))
        eb = np.array([self.cells.combined(one, footprint.bands) for one in alm.swapaxes(0, 1)])
        tapered = grid.synthesis(scale(eb, gaussian_beam(fwhm, self.lmax)), 2)
        taper = footprint.taper.at(grid.nside)
        kept = (taper > _FAINTEST_TAPER) & unmasked(self.mask, grid.nside)
        return np.where(kept, tapered / np.maximum(taper, _FAINTEST_TAPER), UNSEEN)


def fit_weights(
    maps: Maps, lmax: int, calibration: bool, check: bool
) -> tuple[LocalWeights, PureModes]:
    """The weights, and the calibrated modes that gave them."""
    require_reach(maps, lmax)
    if len(maps.channel_maps) < 2:
        raise InputError("weights need several channels")
    local = local_data(maps.held(), lmax, calibration, check=check)
    # A fit to few modes cancels some of the CMB by chance, so these cells are large.
    cells = measure_cells(local.modes, local.brightness, TUNING.fewest_for_maps)
    fitted = clean_cells(cells, fit_mixing(cells)).fitted
    weights = LocalWeights(
        tuple(one.name for one in maps.channels),
        used_sky(local.maps),
        CellValues(local.brightness, cells.band, cells.dimmest, fitted),
        local.found.angles[0],
        local.found.responses(lmax),
    )
    return weights, local.modes
