"""Maps of the lensing B modes and of their template, side by side (Hertig et al., figure 2)."""

from pathlib import Path

import ducc0
import numpy as np

from bilc.core.lensing_cuts import within
from bilc.plots.style import figure
from bilc.sphere.grid import nside_of
from bilc.sphere.harmonics import resize, scale
from bilc.support.types import Complexes, Reals

_MULTIPOLES = (20, 128)
_HALF_WIDTH_DEG, _HALF_HEIGHT_DEG = 40, 26


def draw_template_maps(
    true_b: Complexes, template_b: Complexes, weights: Reals, path: Path
) -> None:
    """Draw both around the peak of the HEALPix `weights`, leaving out where they are 0."""
    pixels = ducc0.healpix.Healpix_Base(nside_of(weights), "RING")
    places = _patch(*pixels.pix2ang(np.array([weights.argmax()]))[0])
    lmax, flat = _MULTIPOLES[1], places.reshape(-1, 2)
    maps = []
    for alm in (true_b, template_b):
        band = scale(resize(alm.astype(complex), lmax), within(_MULTIPOLES, lmax))[None]
        values = ducc0.sht.synthesis_general(alm=band, spin=0, lmax=lmax, loc=flat, epsilon=1e-4)
        seen = weights[pixels.ang2pix(flat)] > 0
        maps.append(np.where(seen, values[0], np.nan).reshape(places.shape[:2]))
    limit = 3 * np.nanstd(maps[0])
    extent = (-_HALF_WIDTH_DEG, _HALF_WIDTH_DEG, -_HALF_HEIGHT_DEG, _HALF_HEIGHT_DEG)
    with figure(path, 9, 3.1) as canvas:
        panels = canvas.subplots(1, 2, sharey=True)
        for axes, values, title in zip(panels, maps, ("Lensing $B$ modes", "Template")):
            image = axes.imshow(values, "RdBu_r", vmin=-limit, vmax=limit, extent=extent)
            axes.set(title=title, xlabel="Offset to the west [deg]")
        panels[0].set_ylabel("Offset to the north [deg]")
        label = rf"$B$ [$\mu$K], ${_MULTIPOLES[0]} \leq \ell \leq {lmax}$"
        canvas.colorbar(image, ax=panels, label=label, shrink=0.9)


def _patch(theta: float, phi: float) -> Reals:
    """Colatitude and longitude over a stereographic projection, with north up and east left."""
    import healpy

    east, north = np.meshgrid(
        np.radians(np.linspace(_HALF_WIDTH_DEG, -_HALF_WIDTH_DEG, 400)),
        np.radians(np.linspace(_HALF_HEIGHT_DEG, -_HALF_HEIGHT_DEG, 260)),
    )
    outward = 1 - (east**2 + north**2) / 4
    axes = healpy.ang2vec(theta, phi), np.array([-np.sin(phi), np.cos(phi), 0])
    points = np.stack([outward, east, north], axis=-1) @ np.array([*axes, np.cross(*axes)])
    return ducc0.healpix.vec2ang(points)
