"""Maps with defects, made with plain healpy and PySM. Nothing here uses bilc's simulator."""

from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import healpy as hp
import numpy as np

import bilc
from bilc.core.filtering import Filter
from bilc.sphere.beams import pixel_window
from bilc.support.types import Complexes, Reals


@dataclass(frozen=True)
class Survey:
    """`patch` is a field of a tenth of the sky or so, whose depth falls towards its edges."""

    instrument: str
    nside: int
    lmax: int
    splits: int = 1
    patch: bool = False
    sky: str = "d1s1"
    r: float = 0.0


@dataclass(frozen=True)
class Defects:
    """The first five map a band's name, or "all", to its error."""

    gain: dict[str, float] = field(default_factory=dict)
    frequency: dict[str, float] = field(default_factory=dict)
    beam: dict[str, float] = field(default_factory=dict)
    angle_deg: dict[str, float] = field(default_factory=dict)
    depth: dict[str, float] = field(default_factory=dict)
    drawn: float = 0
    units: float = 1
    filter: tuple[float, float] | None = None  # where half the power is kept, and how steeply
    stated: bool = False
    filters_noise: bool = True
    source_jy: float = 0
    holes: int = 0
    weighted: bool = False
    degraded_from: int = 0
    pixel_window: bool = True
    e_modes: bool = True


@cache
def _foreground(sky: str, ghz: float, lmax: int) -> Complexes:
    if sky == "gaussian":
        ell, rng = np.maximum(np.arange(lmax + 1), 2), np.random.default_rng(0)
        shape = (ell / 80) ** -0.4 * 2 * np.pi / (ell * (ell + 1))
        dust, sync = (np.array([_gaussian(n * shape, rng) for n in (2, 1)]) for _ in range(2))
        grey = (ghz / 353) ** 2.54 * np.expm1(353 / 416.7) / np.expm1(ghz / 416.7)
        return _uk_cmb_per_rj(ghz) * (0.41 * grey * dust + 1.25 * (ghz / 23) ** -3 * sync)
    import pysm3

    emission = _pysm(sky).get_emission(ghz * pysm3.units.GHz).value * _uk_cmb_per_rj(ghz)
    last = min(lmax, 512)
    alm = hp.map2alm(emission.astype(float), last, iter=0)[1:]
    return np.array([_resized(one, lmax) for one in alm])


def _resized(alm: Complexes, lmax: int) -> Complexes:
    last = hp.Alm.getlmax(alm.size)
    return hp.resize_alm(alm, last, last, lmax, lmax)


@cache
def _pysm(sky: str) -> Any:
    import pysm3

    return pysm3.Sky(nside=256, preset_strings=[sky[:2], sky[2:]])


def _uk_cmb_per_rj(ghz: float) -> float:
    x = ghz / 56.79
    return float(np.expm1(x) ** 2 / (x**2 * np.exp(x)))


def _shifted_foreground(sky: str, ghz: float, shift: float, lmax: int) -> Complexes:
    nodes = np.array([-0.04, 0, 0.04])
    shares = np.linalg.solve(np.vander(nodes).T, np.vander([shift], 3)[0]) if shift else [0, 1, 0]
    return sum(w * _foreground(sky, ghz * (1 + n), lmax) for w, n in zip(shares, nodes) if w)


def _gaussian(cl: Reals, rng: np.random.Generator) -> Complexes:
    ell, m = hp.Alm.getlm(cl.size - 1)
    real, imaginary = rng.standard_normal((2, ell.size))
    return np.where(m, (real + 1j * imaginary) / 2**0.5, real) * np.sqrt(cl[ell])


def _to_map(eb: Complexes, nside: int) -> Reals:
    return np.array(hp.alm2map_spin(eb, nside, 2, hp.Alm.getlmax(eb.shape[1])))


@cache
def _hits(nside: int) -> Reals:
    """Deepest at the south Galactic pole's side. Spread evenly, they would cover a tenth."""
    distance = hp.rotator.angdist(
        hp.ang2vec(270, -65, lonlat=True), hp.pix2vec(nside, np.arange(12 * nside**2))
    )
    hits = np.cos(np.pi / 2 * np.clip(distance / np.radians(52), 0, 1)) ** 2
    return np.where(hits > 0.02, 0.1 * hits / hits.mean(), 0)


def observe(survey: Survey, defects: Defects, seed: int) -> bilc.Maps:
    """The same `seed` gives the same CMB and noise, whatever the defects."""
    nside = defects.degraded_from or survey.nside
    lmax = max(survey.lmax, 3 * defects.degraded_from - 1)
    ell, cmb = np.arange(lmax + 1), bilc.fiducial_spectra().up_to(max(lmax, 767))
    spectra = (cmb.lensed_ee + survey.r * cmb.tensor_ee, cmb.bb(survey.r))
    rng = np.random.default_rng([seed, 0])
    sky = np.array([_resized(_gaussian(cl[:768], rng), lmax) for cl in spectra])
    if lmax >= 768:
        sky += [_gaussian(cl * (ell >= 768), rng) for cl in spectra]
    hits = _hits(survey.nside) if survey.patch else np.ones(12 * survey.nside**2)
    kept = np.ones(lmax + 1)
    if defects.filter:
        kept = 1 / (1 + (defects.filter[0] / np.maximum(ell, 1)) ** defects.filter[1])
    window = pixel_window(nside, lmax) if defects.pixel_window else 1
    spots = np.random.default_rng([seed, 1])
    sources = np.zeros((3, hits.size))
    angles = spots.uniform(0, 2 * np.pi, 5)
    pixels = spots.choice(hits.size, 5, p=hits**2 / np.sum(hits**2))
    sources[1:, pixels] = (
        defects.source_jy * np.array([np.cos(angles), np.sin(angles)]) * hits.size / (4 * np.pi)
    )
    sources = hp.map2alm(sources, lmax, iter=0)[1:] if defects.source_jy else 0
    mask = 1.0 * (hits > 0)
    if defects.weighted:
        latitude = np.abs(hp.pix2ang(survey.nside, np.arange(hits.size), lonlat=True)[1])
        inward = (
            np.clip(hits / 0.2 - 0.15, 0, 1) if survey.patch else np.clip((latitude - 10) / 8, 0, 1)
        )
        mask = taper = np.sin(np.pi / 2 * inward) ** 2
    for pixel in np.random.default_rng(1).choice(np.flatnonzero(hits), defects.holes):
        mask = mask.copy()
        mask[hp.query_disc(survey.nside, hp.pix2vec(survey.nside, pixel), np.radians(0.5))] = 0

    maps, channels = [], []
    for row, stated in enumerate(bilc.load_instrument(survey.instrument)):
        drawn = defects.drawn * np.random.default_rng([seed, 2, row]).standard_normal(4)
        gain, shift, beam, angle, depth = np.append(drawn * [0.02, 0.02, 0.02, 1], 0) + [
            one.get(stated.name, one.get("all", 0))
            for one in (
                defects.gain,
                defects.frequency,
                defects.beam,
                defects.angle_deg,
                defects.depth,
            )
        ]
        ghz = stated.band.centre_ghz
        eb = sky + _shifted_foreground(survey.sky, ghz, shift, lmax)
        eb[0] *= defects.e_modes
        eb = eb + sources * _uk_cmb_per_rj(ghz) / (0.03072 * ghz**2)
        smoothing = hp.gauss_beam(np.radians(stated.fwhm_arcmin * (1 + beam) / 60), lmax, pol=True)[
            :, 2
        ]
        factor = (
            (1 + gain)
            * smoothing
            * window
            * (kept**0.5 if not defects.filters_noise or not survey.patch else 1)
        )
        qu = _to_map(np.array([hp.almxfl(one, factor) for one in eb]), nside)
        if defects.degraded_from:
            qu = np.array([hp.ud_grade(one, survey.nside) for one in qu])
        turned = (qu[0] + 1j * qu[1]) * np.exp(2j * np.radians(angle))
        noise_rng, splits = np.random.default_rng([seed, 3, row]), []
        power = (
            survey.splits
            * (1 + depth) ** 2
            * stated.noise(survey.lmax)
            * (ell[: survey.lmax + 1] > 1)
        )
        if defects.filters_noise and not survey.patch:
            power *= kept[: survey.lmax + 1]
        for _ in range(survey.splits):
            noise = _to_map(np.array([_gaussian(power, noise_rng) for _ in "EB"]), survey.nside)
            split = [turned.real, turned.imag] + noise / np.sqrt(np.maximum(hits, 0.01))
            if defects.filter and defects.filters_noise and survey.patch:
                alm = hp.map2alm_spin(split, 2, lmax)
                split = _to_map(np.array([hp.almxfl(one, kept**0.5) for one in alm]), survey.nside)
            splits.append(split * defects.units * (taper if defects.weighted else mask > 0))
        maps.append(np.array(splits, np.float32 if survey.patch else float))
        at_mean = stated.depth_uk_arcmin / hits[hits > 0].mean() ** 0.5
        described = Filter.isotropic(ell[2:], kept[2:]) if defects.stated else None
        channels.append(replace(stated, depth_uk_arcmin=at_mean, filter=described))
    return bilc.Maps.from_arrays(maps, channels, mask=mask, hits=hits if survey.patch else None)
