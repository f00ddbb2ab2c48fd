"""A lensing template's map and spectrum, as `bilc template` writes them."""

from pathlib import Path

import numpy as np

from bilc.core.maps import ChannelMap, Maps, clear_missing
from bilc.core.template_spectrum import LocalSpectrum, TemplateSpectrum
from bilc.io.curves import read_spectrum
from bilc.io.fits import common_frame, read_polarisation
from bilc.io.fits_file import opened
from bilc.io.fits_writer import write_map
from bilc.io.table_writer import write_columns
from bilc.support.errors import reading
from bilc.support.paths import InputFile
from bilc.support.settings import Settings

_VARIATION = ("MASK", "NOISE_LEVEL", "TERMS")  # the extensions that hold a `LocalSpectrum`


class TemplateFiles(Settings):
    map: InputFile
    spectrum: InputFile


def write_template(path: Path, table: Path, item: ChannelMap, frame: str | None, lmax: int) -> None:
    assert item.spectrum and item.spectrum.variation
    ((q, u),), cl = item.load(), item.spectrum.cl
    write_columns(table, {"l": np.arange(cl.size), "C_l": cl})
    images = dict(zip(_VARIATION, vars(item.spectrum.variation).values()))
    keywords = {"BILCKIND": "lensing template", "LMAX": lmax}
    write_map(path, {"Q": q, "U": u}, frame=frame, keywords=keywords, images=images)


def with_template(maps: Maps, files: TemplateFiles) -> Maps:
    """`maps` with the template as their last channel."""
    found, variation = read_polarisation(files.map, None), None
    common_frame(maps.frame, found.frame, files.map)
    clear_missing(found.values, maps.mask, files.map, found.grid)
    with reading(files.map), opened(files.map) as hdus:
        if all(name in hdus for name in _VARIATION):
            variation = LocalSpectrum(*(hdus[name].data.astype(float) for name in _VARIATION))
    spectrum = TemplateSpectrum(read_spectrum(files.spectrum), variation)
    return maps.with_channels(
        ChannelMap.from_template(found.values, spectrum, str(files.map), found.grid)
    )
