"""PySM presets, and the dmsm sky made from their templates."""

import os
import tomllib
from functools import cache, partial
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np

from bilc.core.seds import Bandpass, dust_sed, sync_sed
from bilc.simulation.emission import Emission
from bilc.sphere.beams import gaussian_beam
from bilc.sphere.draws import gaussian_alm
from bilc.sphere.grid import healpix_grid, nside_of
from bilc.sphere.harmonics import cross_spectra, scale
from bilc.sphere.resolution import analyse, regrade
from bilc.support.errors import InputError
from bilc.support.random import Streams
from bilc.support.types import Reals

_USUAL_NSIDE = 512


def pysm_component(preset: str, **changes: Any) -> Any:
    """A preset at its templates' own resolution, since PySM's resizing leaks E into B."""
    import pysm3
    from astropy.io import fits

    config = pysm3.sky.PRESET_MODELS.get(preset)
    if config is None:
        raise InputError(f"unknown sky {preset!r}: neither one of bilc's nor a PySM preset")
    try:
        nside = _USUAL_NSIDE
        if "{" not in config.get("map_Q", "{"):
            nside = fits.getval(pysm3.utils.RemoteData().get(config["map_Q"]), "NSIDE", 1)
        return pysm3.Sky(nside=nside, component_config={preset: config | changes}).components[0]
    except OSError as error:
        raise InputError(
            f"the templates of PySM's {preset} are not in PYSM_LOCAL_DATA "
            f"({os.environ.get('PYSM_LOCAL_DATA', 'unset')}) and could not be downloaded. Copy "
            "PySM's data folder from a connected machine, and set PYSM_LOCAL_DATA to it"
        ) from error


@cache
def _model_class(preset: str) -> str:
    """Read from PySM's list, as importing it would take longer than loading a cached sky."""
    presets = Path(str(distribution("pysm3").locate_file("pysm3/data/presets.cfg")))
    return str(tomllib.loads(presets.read_text("utf-8")).get(preset, {}).get("class"))


def is_random(preset: str) -> bool:
    """Whether PySM draws this sky anew each time, as it does d6, d11 and s6."""
    return _model_class(preset).startswith("Decorrelated") or "Realization" in _model_class(preset)


def pysm_emission(preset: str, rng: np.random.Generator) -> Emission:
    """`rng` takes the place of NumPy's global generator in the presets that are random."""
    import pysm3
    from pysm3.units import GHz

    kind = _model_class(preset)
    seeds = {"seeds": rng.integers(2**32, size=3).tolist()} if "Realization" in kind else {}
    component = pysm_component(preset, **seeds)
    emit, factor = component.get_emission, np.polynomial.Polynomial([1.0])
    length = np.inf
    if kind.startswith("Decorrelated"):
        # PySM draws each call's frequencies apart from all others. This series has its Gaussian
        # correlation in ln(frequency) between any two, and is 1 at the reference frequency.
        emit = partial(pysm3.ModifiedBlackBody.get_emission, component)
        length, terms = float(component.correlation_length), np.arange(1, 24)
        factor = np.polynomial.Polynomial([1, *rng.standard_normal(23) / np.cumprod(terms**0.5)])

    def at(ghz: float) -> Reals:
        # PySM leaves Q and U unscaled at exactly its reference frequency for intensity.
        qu = emit(ghz * (1 + 1e-9) * GHz).value[1:]
        if np.isinf(length):
            return qu
        x = np.log(ghz / component.freq_ref_P.to_value(GHz)) / length
        return qu * np.exp(-(x**2) / 2) * factor(x)

    def lines(band: Bandpass) -> Reals:
        if band.ghz.size == 1:
            return np.zeros((2, 12 * component.nside**2))
        return emit(band.ghz * GHz, band.transmission).value[1:]

    grid = healpix_grid(component.nside)
    return Emission(grid, 2 * component.nside, at, lines if kind == "COLines" else None)


def reference_qu(component: Any) -> Reals:
    """Q and U in uK_RJ at the component's pivot: 353 GHz for dust, 23 GHz for synchrotron."""
    return np.array([component.Q_ref.value, component.U_ref.value], float)


def smoothed(values: Reals, fwhm_arcmin: float, nside: int) -> Reals:
    """A scalar (1, n_pixel) or spin-2 (2, n_pixel) map, smoothed onto the pixels of `nside`."""
    spin, lmax = 2 * (len(values) - 1), min(2 * nside_of(values), 384)
    mean = values.mean() * (spin == 0)
    alm = scale(analyse(values - mean, spin, lmax), gaussian_beam(fwhm_arcmin, lmax, spin))
    return mean + healpix_grid(nside).synthesis(alm, spin)


def dmsm_emission() -> Emission:
    """An approximation of the dmsm sky of Wolz et al. 2024, which is not a PySM preset.

    It is d1 with its index and temperature smoothed to 2 degrees, and s1 with its index
    fluctuations raised by 1.6 and continued to small scales as l^-2.6.
    """
    d1, s1 = pysm_component("d1"), pysm_component("s1")
    nside = d1.nside
    dust, sync = reference_qu(d1), reference_qu(s1)
    beta_dust = smoothed(d1.mbb_index.value[None].astype(float), 120, nside)
    temperature = smoothed(d1.mbb_temperature.value[None].astype(float), 120, nside)
    beta_sync = _continued(regrade(s1.pl_index.value.astype(float), nside)[None], 1.6, -2.6)

    def at(ghz: float) -> Reals:
        return dust * dust_sed(ghz, beta_dust, temperature) + sync * sync_sed(ghz, beta_sync)

    return Emission(healpix_grid(nside), 2 * nside, at)


def _continued(index: Reals, boost: float, slope: float) -> Reals:
    """Raise the fluctuations, and fill what they lack above l = 36 of a power law fitted below."""
    nside, mean = nside_of(index), index.mean()
    alm = boost * analyse(index - mean, 0, 2 * nside)
    cl = cross_spectra(alm)[0, 0]
    ell = np.arange(cl.size)
    shape = np.maximum(ell, 1.0) ** slope
    fitted = (ell >= 2) & (ell <= 36)
    lacking = np.maximum(np.mean(cl[fitted] / shape[fitted]) * shape - cl, 0) * (ell > 36)
    alm += gaussian_alm(lacking, rng=Streams(0)("dmsm small scales"))
    return mean + healpix_grid(nside).synthesis(alm, 0)


def template_stamps() -> list[tuple[str, int, int]]:
    """The name, size and age of each local template, which tell when cached skies are stale."""
    folder = os.environ.get("PYSM_LOCAL_DATA")
    paths = sorted(Path(folder).rglob("*.fits*")) if folder else []
    return [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
