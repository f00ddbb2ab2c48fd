"""Galactic foregrounds by name, cached because they are the same in every realisation."""

from collections.abc import Sequence

from bilc.core.seds import Bandpass
from bilc.io.cache import cached
from bilc.simulation.emission import Emission
from bilc.simulation.extrapolated import ExtrapolationFiles, extrapolated_emission
from bilc.simulation.galaxy import GalaxySettings, embedded_galaxy
from bilc.simulation.pysm import dmsm_emission, pysm_emission, template_stamps
from bilc.sphere.harmonics import rotate
from bilc.support.types import Array, Complexes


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
        return extrapolated_emission(files)
    return dmsm_emission() if name == "dmsm" else pysm_emission(name)
