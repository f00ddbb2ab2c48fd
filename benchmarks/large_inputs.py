"""The largest inputs in real use, in elapsed seconds on two cores. It needs 13 GB of disk."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from timing import Row, run_command

import bilc
from bilc.core.maps import ChannelMap

CHANNELS = [
    {"frequency_ghz": float(ghz), "fwhm_arcmin": 10, "depth_uk_arcmin": 4}
    for ghz in np.geomspace(25, 500, 30)
]


def single_precision(item: ChannelMap) -> ChannelMap:
    return replace(item, load=lambda: item.load().astype(np.float32))


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for nside, options in ((128, "--lmax 256"), (128, "--steps 640"), (2048, "")):
            sky = {"instrument": CHANNELS, "sky": "embedded_varying", "r": 0.01, "seed": 12}
            maps = bilc.simulate_maps(**sky, nside=nside, sky_lmax=383)
            maps = replace(maps, channel_maps=tuple(map(single_precision, maps.channel_maps)))
            bilc.write_observation(folder / "obs.yaml", maps)
            seconds, peak = run_command(
                ["bilc", "clean", "obs.yaml", "-f", *options.split()], folder
            )
            command = f"bilc clean {options}".strip()
            yield Row(f"`{command}`, 30 channels at Nside {nside}", seconds, peak_gb=peak)
