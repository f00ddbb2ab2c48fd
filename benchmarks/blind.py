"""The blind route from Python, in CPU seconds on one thread."""

import contextlib
import io
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any

import numpy as np
from cobaya import get_model
from oracles import plain_paper_chain
from sizes import ROOT, sized
from timing import Row, call_seconds, cpu_seconds

import bilc
from bilc.core.maps import Maps
from bilc.io.yaml_file import read_yaml
from bilc.simulation.settings import SimulationSettings
from bilc.simulation.survey import Simulation
from bilc.sphere.beams import gaussian_beam, pixel_window
from bilc.sphere.grid import healpix_grid
from bilc.sphere.harmonics import resize, scale
from bilc.support.settings import parse
from bilc.support.types import Reals

RNG = np.random.default_rng(0)
PAPER_SKY = {"nside": 16, "smoothed_to_arcmin": 540}
HARD_SKY = {"instrument": "pico21", "sky": "embedded_varying"}
MASKED = {"nside": 256, "sky_lmax": 400, "fsky": 0.6}
PATCH = {"instrument": "so_sat_goal", "hits": "so_sat", "frame": "C", "nside": 256}


def in_memory(**settings: Any) -> Maps:
    maps = bilc.simulate_maps(r=0.01, seed=11, **settings).held()
    for item in maps.channel_maps:
        item.load()
    return maps


def rows() -> Iterator[Row]:
    maps, cl = in_memory(**PAPER_SKY), bilc.fiducial_spectra().bb(0.01)
    chi2 = RNG.chisquare(2 * np.arange(2, 33) - 1, (sized(2000, 10), 31))
    plain = 50 * cpu_seconds(lambda: plain_paper_chain(maps, 32, cl[2:33], chi2), 2)
    paper = partial(bilc.clean, maps, method="paper", steps=sized(10_000, 60), rng=RNG)
    yield Row("`paper`: 100,000 steps", cpu_seconds(paper, 3), "one transform a step", plain)
    for work, settings, lmax in (
        ("6 bands, l_max 32", PAPER_SKY, 32),
        ("21 bands, varying SEDs, l_max 32", HARD_SKY, 32),
        ("the same on half the sky", HARD_SKY | {"fsky": 0.5, "hits": "satellite"}, 32),
        ("21 bands, varying SEDs, l_max 256", HARD_SKY | {"nside": 128}, 256),
        ("the same on 60% of the sky, to l = 300 from Nside 256", HARD_SKY | MASKED, 300),
        ("6 bands on a patch, to l = 250 from Nside 256", HARD_SKY | PATCH, 250),
    )[: sized(None, 1)]:
        clean = partial(bilc.clean, in_memory(**settings), lmax=lmax, rng=RNG)
        yield Row(f"`bayesian`: {work}", cpu_seconds(clean, 2))
    yield Row("Likelihood call", call_seconds(partial(bilc.clean(maps, rng=RNG).likelihood, cl)))
    yield Row("Likelihood call, `paper`", call_seconds(partial(paper().likelihood, cl)))
    run = read_yaml(ROOT / "yaml/bilc_r.yaml")
    model = get_model({key: run[key] for key in ("theory", "likelihood", "params")} | {"debug": 40})
    through_cobaya = call_seconds(lambda: model.loglike([0.01, 1.0], cached=False))
    yield Row("Theory and likelihood, through cobaya's `loglike`", through_cobaya)
    for nside in sized((64, 256), (32,)):
        yield _cleaned_map(nside)


def _cleaned_map(nside: int) -> Row:
    """Each map's error is against the true B modes, with the smoothing that its code leaves."""
    settings, lmax = {"nside": nside, "sky": "embedded_varying"}, 2 * nside
    maps = in_memory(**settings)
    sky = Simulation(parse(SimulationSettings, settings | {"r": 0.01, "seed": 11}, ""))
    b_modes = resize(sky.cmb()[1:], lmax)

    def error(found: Reals, smoothing: Reals) -> str:
        truth = healpix_grid(nside).synthesis(scale(b_modes, smoothing), 0)[0]
        return f"rms error {1000 * np.std(np.ravel(found) - truth):.0f} nK"

    own = partial(bilc.cleaned_b_map, maps, lmax, nside)
    row = Row(
        f"Cleaned B map, 6 bands, Nside {nside}: {error(own(), np.ones(lmax + 1))}",
        cpu_seconds(own, 2),
    )
    if not find_spec("broom"):
        return row
    theirs = error(nilc(maps), gaussian_beam(10, lmax) * pixel_window(nside, lmax))
    return row.beside(f"cmbroom NILC: {theirs}", Row("", cpu_seconds(partial(nilc, maps))))


def nilc(maps: Maps) -> Reals:
    from broom import Configs, component_separation

    nside, channels = maps.channel_maps[0].grid.nside, maps.channels
    needlets = [{"needlet_windows": "cosine"}, {"ell_peaks": [0, nside // 2, nside, 2 * nside]}]
    settings = {
        "nside": nside,
        "lmax": 2 * nside,
        "lmin": 2,
        "fwhm_out": 10,
        "data_type": "maps",
        "field_in": "QU",
        "field_out": "B",
        "save_compsep_products": False,
        "return_compsep_products": True,
        "instrument": {
            "frequency": [channel.band.centre_ghz for channel in channels],
            "fwhm": [channel.fwhm_arcmin for channel in channels],
            "depth_P": [channel.depth_uk_arcmin for channel in channels],
        },
        "compsep": [
            {
                "method": "ilc",
                "domain": "needlet",
                "needlet_config": needlets,
                "ilc_bias": 0.001,
                "adapt_nside": True,
            }
        ],
    }
    data = SimpleNamespace(total=np.array([item.load()[0] for item in maps.channel_maps]))
    with contextlib.redirect_stdout(io.StringIO()):
        return component_separation(Configs(config=settings), data).total
