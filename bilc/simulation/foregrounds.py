"""Galactic foregrounds by name, cached because most are the same in every realisation."""

from collections.abc import Sequence

from bilc.core.foregrounds import is_listed, own_code
from bilc.core.seds import Bandpass
from bilc.io.cache import cached
from bilc.simulation.emission import Emission
from bilc.simulation.extrapolated import extrapolated_emission
from bilc.simulation.galaxy import embedded_galaxy
from bilc.simulation.pysm import dmsm_emission, is_random, pysm_emission, template_stamps
from bilc.simulation.settings import SimulationSettings
from bilc.sphere.harmonics import rotate
from bilc.support.random import Streams
from bilc.support.types import Array, Complexes

_NEEDS_NO_DATA = {"none", "gaussian", "embedded", "embedded_varying"}
_OWN = _NEEDS_NO_DATA | {"extrapolated", "dmsm"}


def galactic_alm(
    name: str, bands: tuple[Bandpass, ...], settings: SimulationSettings, streams: Streams
) -> Complexes:
    """E and B of the sky `name` in uK_CMB, as (n_band, 2, n_alm)."""
    lmax, frame = settings.lmax, settings.frame

    def compute() -> dict[str, Array]:
        return {"alm": rotate(_emission(name, settings, streams).band_alm(bands, lmax), "G", frame)}

    draw = streams if name not in _OWN and is_random(name) else None
    inputs = (settings.galaxy, settings.extrapolated, sky_stamps([name]), draw)
    return cached("foregrounds", (name, bands, lmax, frame, inputs), compute)["alm"]


def sky_stamps(names: Sequence[str]) -> list:
    """What these skies depend on besides their settings."""
    is_own = all(name in _NEEDS_NO_DATA or is_listed(name) for name in names)
    return own_code(names) + ([] if is_own else template_stamps())


def _emission(name: str, settings: SimulationSettings, streams: Streams) -> Emission:
    if name in ("embedded", "embedded_varying"):
        return embedded_galaxy(settings.galaxy, settings.lmax, varying=name == "embedded_varying")
    if name == "extrapolated":
        return extrapolated_emission(settings.extrapolated)
    return dmsm_emission() if name == "dmsm" else pysm_emission(name, streams(f"sky {name}"))
