"""FITS files like those that users bring, for the commands that read them."""

from dataclasses import replace
from pathlib import Path

import healpy
import numpy as np

import bilc
from bilc.core.maps import ChannelMap
from bilc.io.fits_writer import write_map
from bilc.io.table_writer import write_columns
from bilc.io.yaml_file import read_yaml, write_yaml
from bilc.simulation.footprint import galactic_cut, lat_hits, sat_hits
from bilc.simulation.lensing import LensedSky
from bilc.simulation.tracers import simulate_tracers, tracer_spectra
from bilc.sphere.beams import ARCMIN, gaussian_beam, pixel_window
from bilc.sphere.grid import healpix_grid
from bilc.sphere.harmonics import scale
from bilc.support.random import Streams


def write_many_channels(folder: Path, count: int, nside: int) -> None:
    """sky.yaml lists deep full-sky maps; cut.yaml adds a NESTED mask, and hits for each channel."""

    def single_precision(item: ChannelMap) -> ChannelMap:
        return replace(item, load=lambda: item.load().astype(np.float32))

    bands = [
        {"frequency_ghz": float(ghz), "fwhm_arcmin": 10, "depth_uk_arcmin": 4}
        for ghz in np.geomspace(25, 500, count)
    ]
    sky = {"instrument": bands, "r": 0.01, "seed": 12, "sky_lmax": min(383, 3 * nside - 1)}
    maps = bilc.simulate_maps(**sky, nside=nside)
    maps = replace(maps, channel_maps=tuple(map(single_precision, maps.channel_maps)))
    bilc.write_observation(folder / "sky.yaml", maps)
    hits = np.random.default_rng(0).uniform(99, 101, 12 * nside**2)
    mask = healpy.reorder(galactic_cut(0.6, nside, "G"), r2n=True)
    for name, values in (("mask", mask), ("hits", hits)):
        healpy.write_map(folder / f"{name}.fits", values, nest=True, dtype=np.float32)
    observation = read_yaml(folder / "sky.yaml")
    for number, entry in enumerate(observation["channels"]):
        entry["hits"] = f"hits_{number}.fits"
        (folder / entry["hits"]).hardlink_to(folder / "hits.fits")
    write_yaml(folder / "cut.yaml", observation | {"mask": "mask.fits"})


def write_manual_template(folder: Path, nside: int) -> None:
    """The files of the example in docs/delensing.md, and template.yaml."""
    rng, lmax, grid = np.random.default_rng(0), min(2 * nside, 3000), healpix_grid(nside)
    ell = np.arange(lmax + 1)
    sky = LensedSky(Streams(12), lmax)
    teb = np.concatenate([sky.temperature(), sky.polarisation(lmax)])
    channels = []
    for ghz, fwhm, depth in ((93, 2.2, 8.0), (145, 1.4, 9.0), (225, 1.0, 21.0)):
        alm = scale(teb, gaussian_beam(fwhm, lmax) * pixel_window(nside, lmax))
        tqu = np.concatenate([grid.synthesis(alm[:1], 0), grid.synthesis(alm[1:], 2)])
        tqu += depth / healpy.nside2resol(nside, True) * rng.standard_normal(tqu.shape, np.float32)
        name = f"lat_{ghz:03d}"
        write_map(folder / f"{name}.fits", dict(zip("IQU", tqu)), frame="C")
        noise = {"l": ell, "N_l": np.full(ell.size, (depth * ARCMIN) ** 2)}
        write_columns(folder / f"{name}_tt_noise.txt", noise)
        entry = {"map": f"{name}.fits", "frequency_ghz": ghz, "fwhm_arcmin": fwhm}
        channels.append(entry | {"depth_uk_arcmin": depth})
    write_yaml(folder / "lat.yaml", {"channels": channels, "mask": "lat_mask.fits"})
    spectra = tracer_spectra(lmax).select(["cib", "galaxies_3"])
    alm = simulate_tracers(sky.unlensed[2], bilc.fiducial_spectra().kappa, spectra, rng=rng)
    tracers = grid.synthesis(alm[:, None], 0)
    footprint = (lat_hits(256) > 0.1).astype(np.float32)
    scalars = {"cib_353": tracers[0, 0], "overdensity": tracers[1, 0], "sat_hits": sat_hits(64)}
    for name, values in (scalars | {"lat_mask": footprint, "galaxy_mask": footprint}).items():
        write_map(folder / f"{name}.fits", {"VALUE": values}, frame="C", unit=None)
    tables = {
        "cib_kappa": spectra.with_kappa[0],
        "cib_auto": spectra.total[0, 0],
        "cib_galaxies": spectra.total[0, 1],
        "galaxies_kappa": spectra.with_kappa[1],
        "galaxies_auto": spectra.total[1, 1],
    }
    for name, cl in tables.items():
        write_columns(folder / f"{name}.txt", {"l": ell, "C_l": cl})
    manual = (Path(__file__).resolve().parents[1] / "docs/delensing.md").read_text()
    (folder / "template.yaml").write_text(manual.split("```yaml\n")[1].split("```")[0])
