"""The embedded Galaxy: clumpy polarised emission with a bright plane, made without any data."""

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt

from bilc.core.components import DUST, FIDUCIAL, SYNC, Component
from bilc.core.seds import dust_sed, sync_sed
from bilc.simulation.emission import Emission
from bilc.simulation.gaussian import component_alm, power_law_field
from bilc.sphere.grid import gauss_legendre_grid
from bilc.support.random import Streams
from bilc.support.settings import Settings
from bilc.support.types import Reals

_DUST_SLOPE = -0.4  # of D_l, before the clumps add small scales
_CLUMPINESS = 0.5  # rms of the logarithm of the local brightness
_COLD_BETA, _COLD_TEMPERATURE = 1.8, 14.0
_ALIGNMENT = 0.3  # correlation of the dust and synchrotron patterns


class GalaxySettings(Settings):
    """`seed` picks the Galaxy, which then stays the same in every realisation."""

    seed: NonNegativeInt = 0
    index_variation: NonNegativeFloat = 1.0
    sync_curvature: float = 0.0
    cold_dust: NonNegativeFloat = 0.0


def embedded_galaxy(settings: GalaxySettings, lmax: int, varying: bool) -> Emission:
    """Dust and synchrotron with the power of `sky: gaussian` at |b| = 45 degrees.

    If `varying`, beta_dust, T_dust and beta_sync have rms 0.04, 1.5 K and 0.06 over the sky,
    times `index_variation`. `cold_dust` is the relative amplitude at 353 GHz of a second kind
    of dust, which has clumps and polarisation angles of its own.
    """
    lmax = max(lmax, 128)
    grid = gauss_legendre_grid(2 * lmax + 64)
    streams = Streams(settings.seed)
    n_phi = int(grid.nphi[0])
    height = np.repeat(np.abs(np.cos(grid.theta)), n_phi)
    inward = np.tile(1 + np.cos(2 * np.pi * np.arange(n_phi) / n_phi), grid.theta.size) / 2

    def field(name: str, slope: float) -> Reals:
        return grid.synthesis(power_law_field(slope, lmax, rng=streams(name)), 0)[0]

    def brightness(name: str, plane: float, thickness: float) -> Reals:
        slab = 0.78 / (height + 0.07)
        ridge = plane * (0.3 + inward**2) * np.exp(-height / thickness)
        return (slab + ridge) * np.exp(_CLUMPINESS * field(name, -2.8) - _CLUMPINESS**2)

    def pattern(component: Component, name: str = "", slope: float | None = None) -> Reals:
        return grid.synthesis(component_alm(component, lmax, streams, name, slope), 2)

    aligned = _ALIGNMENT * pattern(SYNC, "dust")
    dust = brightness("dust clumps", 25, 0.05) * pattern(DUST, "dust", _DUST_SLOPE)
    cold = brightness("cold clumps", 25, 0.05) * pattern(DUST, "cold dust", _DUST_SLOPE)
    sync = brightness("sync clumps", 8, 0.08) * (
        aligned + np.sqrt(1 - _ALIGNMENT**2) * pattern(SYNC)
    )
    scatter = settings.index_variation * varying
    beta_dust = FIDUCIAL["beta_dust"] + 0.04 * scatter * field("beta dust", -2.5)
    typical = FIDUCIAL["T_dust"]
    temperature = typical * np.exp(1.5 / typical * scatter * field("dust temperature", -2.5))
    beta_sync = FIDUCIAL["beta_sync"] + 0.06 * scatter * field("beta sync", -3.0)
    beta_cold = _COLD_BETA + 0.04 * scatter * field("beta cold", -2.5)

    def at(ghz: float) -> Reals:
        running = settings.sync_curvature * np.log(ghz / SYNC.pivot_ghz)
        return (
            dust * dust_sed(ghz, beta_dust, temperature)
            + settings.cold_dust * cold * dust_sed(ghz, beta_cold, _COLD_TEMPERATURE)
            + sync * sync_sed(ghz, beta_sync + running)
        )

    return Emission(grid, lmax, at)
