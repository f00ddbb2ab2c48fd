"""Galactic foregrounds by name, cached because they are the same in every realisation."""

from collections.abc import Sequence

from bilc.core.maps import clear_missing
from bilc.core.seds import Bandpass, cmb_sed
from bilc.io.cache import cached
from bilc.io.fits import FitsMap, read_polarisation, read_scalar, read_temperature
from bilc.simulation.emission import Emission
from bilc.simulation.extrapolated import (
    GalacticMaps,
    dust_from_optical_depth,
    extrapolated_emission,
    pysm_templates,
)
from bilc.simulation.galaxy import GalaxySettings, embedded_galaxy
from bilc.simulation.pysm import dmsm_emission, pysm_emission, template_stamps
from bilc.sphere.harmonics import rotate
from bilc.support.errors import InputError
from bilc.support.settings import InputPath, Settings
from bilc.support.types import Array, Complexes, Reals


class ExtrapolationFiles(Settings):
    """Full-sky Galactic maps. The units stand in for those that a header lacks."""

    polarisation_23ghz: InputPath
    intensity_408mhz: InputPath
    dust_optical_depth: InputPath
    units_23ghz: str | None = None
    units_408mhz: str | None = "K_RJ"


def galactic_alm(
    name: str,
    bands: tuple[Bandpass, ...],
    lmax: int,
    frame: str,
    galaxy: GalaxySettings,
    files: ExtrapolationFiles | None,
) -> Complexes:
    """E and B of the sky `name` in uK_CMB, as (n_band, 2, n_alm)."""

    def compute() -> dict[str, Array]:
        return {
            "alm": rotate(_emission(name, lmax, galaxy, files).band_alm(bands, lmax), "G", frame)
        }

    inputs = (galaxy, files, sky_stamps([name]))
    return cached("foregrounds", (name, bands, lmax, frame, inputs), compute)["alm"]


def sky_stamps(names: Sequence[str]) -> list:
    """What these skies depend on besides their settings."""
    needs_no_data = {"none", "gaussian", "embedded", "embedded_varying"}
    return [] if needs_no_data.issuperset(names) else template_stamps()


def _emission(
    name: str, lmax: int, galaxy: GalaxySettings, files: ExtrapolationFiles | None
) -> Emission:
    if name in ("embedded", "embedded_varying"):
        return embedded_galaxy(galaxy, lmax, varying=name == "embedded_varying")
    if name == "extrapolated":
        return extrapolated_emission(_read_templates(files) if files else pysm_templates())
    return dmsm_emission() if name == "dmsm" else pysm_emission(name)


def _read_templates(files: ExtrapolationFiles) -> GalacticMaps:
    def full_sky(found: FitsMap, source: object) -> Reals:
        if found.frame not in ("G", None) or not clear_missing(found.values, None, source).all():
            raise InputError(f"{source}: must be a Galactic map of the full sky")
        return found.values

    sync, haslam, dust = files.polarisation_23ghz, files.intensity_408mhz, files.dust_optical_depth
    qu = full_sky(read_polarisation(sync, Bandpass.tophat(23), files.units_23ghz), sync)
    intensity = full_sky(
        read_temperature(haslam, Bandpass.tophat(0.408), files.units_408mhz), haslam
    )
    return GalacticMaps(
        qu * cmb_sed(23.0),
        intensity[0] * cmb_sed(0.408),
        dust_from_optical_depth(full_sky(read_scalar(dust), dust)[0]),
    )
