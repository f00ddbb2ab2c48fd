"""Gaussian fields, and foregrounds with power-law spectra."""

from collections.abc import Sequence

import numpy as np

from bilc.core.components import COMPONENTS, DUST, FIDUCIAL, SYNC, Component, Values, power_law
from bilc.core.seds import Bandpass, cmb_sed
from bilc.sphere.draws import gaussian_alm
from bilc.support.random import Streams
from bilc.support.types import Complexes, Reals

# Each component's random stream, and the slope of its D_l^EE.
_E_MODES = {DUST.name: ("dust", -0.32), SYNC.name: ("synchrotron", -0.7)}


def polarisation_alm(ee: Reals, bb: Reals, streams: Streams, name: str) -> Complexes:
    """Uncorrelated E and B, as (2, n_alm)."""
    return np.array(
        [gaussian_alm(ee, rng=streams(f"{name} E")), gaussian_alm(bb, rng=streams(f"{name} B"))]
    )


def component_alm(
    component: Component, lmax: int, streams: Streams, name: str = "", slope: float | None = None
) -> Complexes:
    """E and B of the fiducial component at its pivot in uK_RJ, with twice as much power in E.

    `name` picks another random pattern, and `slope` replaces that of both spectra.
    """
    own_name, slope_ee = _E_MODES[component.name]
    bb = component.spectrum(FIDUCIAL, lmax)
    ee = power_law(2 * FIDUCIAL[component.amplitude], slope or slope_ee, lmax)
    alm = polarisation_alm(ee, ee / 2 if slope else bb, streams, name or own_name)
    return cmb_sed(component.pivot_ghz) * alm


def gaussian_foreground_alm(bands: Sequence[Bandpass], lmax: int, streams: Streams) -> Complexes:
    """The isotropic, fiducial components in uK_CMB, as (n_band, 2, n_alm)."""
    seds = [[band.weights @ one.sed(band.ghz, FIDUCIAL) for one in COMPONENTS] for band in bands]
    return np.tensordot(seds, [component_alm(one, lmax, streams) for one in COMPONENTS], 1)


def listed_component_alm(
    component: Component, sky: Values, bands: Sequence[Bandpass], lmax: int, streams: Streams
) -> Complexes:
    """An isotropic field in uK_CMB, as (n_band, 2, n_alm), with twice as much power in E."""
    bb = component.spectrum(sky, lmax)
    alm = polarisation_alm(2 * bb, bb, streams, f"component {component.name}")
    sed = [band.weights @ component.sed(band.ghz, sky) for band in bands]
    return np.multiply.outer(cmb_sed(component.pivot_ghz) * np.array(sed), alm)


def power_law_field(slope: float, lmax: int, *, rng: np.random.Generator) -> Complexes:
    """A scalar field with C_l proportional to l^slope, whose variance over l <= 192 is 1."""
    ell = np.arange(max(lmax, 192) + 1.0)
    cl = np.maximum(ell, 2) ** slope * (ell > 0)
    variance = ((2 * ell + 1) * cl)[:193].sum() / (4 * np.pi)
    return gaussian_alm(cl[: lmax + 1] / variance, rng=rng)[None]
