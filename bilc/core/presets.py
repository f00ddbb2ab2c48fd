"""Published instruments."""

from functools import partial

import numpy as np

from bilc.core.instrument import Channel, LensingInstrument
from bilc.core.seds import Bandpass
from bilc.sphere.beams import ARCMIN

# Rows are GHz, FWHM in arcmin, and polarisation depth in uK-arcmin.
# fmt: off
_PICO6 = [  # Yadav & Saha 2020, table 1
    (90, 9.5, 2.09), (108, 7.9, 1.70), (129, 7.4, 1.53), (155, 6.2, 1.28), (186, 4.3, 3.54),
    (268, 3.2, 2.63),
]
_PICO21 = [  # arXiv:1902.10541
    (21, 38.4, 23.9), (25, 32.0, 18.4), (30, 28.3, 12.4), (36, 23.6, 7.9), (43, 22.2, 7.9),
    (52, 18.4, 5.7), (62, 12.8, 5.4), (75, 10.7, 4.2), (90, 9.5, 2.8), (108, 7.9, 2.3),
    (129, 7.4, 2.1), (155, 6.2, 1.8), (186, 4.3, 4.0), (223, 3.6, 4.5), (268, 3.2, 3.1),
    (321, 2.6, 4.2), (385, 2.5, 4.5), (462, 2.1, 9.1), (555, 1.5, 45.8), (666, 1.3, 177),
    (799, 1.1, 1050),
]
_LITEBIRD = [  # the PTEP 2023 design
    (40, 70.5, 37.42), (50, 58.5, 33.46), (60, 51.1, 21.31), (68, 47.1, 16.87),
    (78, 43.8, 12.07), (89, 41.5, 11.30), (100, 37.8, 6.56), (119, 33.6, 4.58),
    (140, 30.8, 4.79), (166, 28.9, 5.57), (195, 28.6, 5.85), (235, 24.7, 10.79),
    (280, 22.5, 13.80), (337, 20.9, 21.95), (402, 17.9, 47.45),
]
# GHz, FWHM, (baseline, goal) depth, (pessimistic, optimistic) knee, slope
_SO_SAT = [
    (27, 91, (46, 33), (30, 15), -2.4), (39, 63, (28, 22), (30, 15), -2.4),
    (93, 30, (3.5, 2.5), (50, 25), -2.5), (145, 17, (4.4, 2.8), (50, 25), -3),
    (225, 11, (8.4, 5.5), (70, 35), -3), (280, 9, (21, 14), (100, 40), -3),
]
# fmt: on


def _satellite(rows: list) -> tuple[Channel, ...]:
    return tuple(Channel(f"{ghz:03d}", Bandpass.tophat(ghz), *rest) for ghz, *rest in rows)


def _so_sat(goal: bool, optimistic: bool) -> tuple[Channel, ...]:
    return tuple(
        Channel(f"{ghz:03d}", Bandpass.tophat(ghz), fwhm, depth[goal], knee[optimistic], slope)
        for ghz, fwhm, depth, knee, slope in _SO_SAT
    )


INSTRUMENTS = {
    "pico6": partial(_satellite, _PICO6),
    "pico21": partial(_satellite, _PICO21),
    "litebird": partial(_satellite, _LITEBIRD),
    "so_sat_goal": partial(_so_sat, goal=True, optimistic=True),
    "so_sat_goal_pessimistic": partial(_so_sat, goal=True, optimistic=False),
    "so_sat_baseline": partial(_so_sat, goal=False, optimistic=True),
    "so_sat_baseline_pessimistic": partial(_so_sat, goal=False, optimistic=False),
}
# The share of the sky over which a ground-based preset's depths hold.
DEPTH_FSKY = {name: 0.1 for name in INSTRUMENTS if name.startswith("so_sat")}


# The sky fraction over which the depths of the presets hold.
PRESET_FSKY = 0.4

# GHz, FWHM, (baseline, goal) depth in T, atmospheric power at l = 1000 in uK^2 s, tubes
_SO_LAT = [
    (93, 2.2, (8.0, 5.8), 954, 4),
    (145, 1.4, (10, 6.3), 12000, 4),
    (225, 1.0, (22, 15), 2.66e5, 2),
]
_SO_SECONDS = 0.85 * 365.25 * 86400


def _so_lat(goal: bool, correlated: bool = False) -> LensingInstrument:
    """The observatory's own noise model has `correlated`: 93 and 145 GHz share an optics tube."""
    temperature, polarisation = [], []
    for ghz, fwhm, depths, power, tubes in _SO_LAT:
        band = partial(Channel, f"{ghz:03d}", Bandpass.tophat(ghz), fwhm)
        atmosphere = 0.5 * power * 4 * np.pi * PRESET_FSKY / _SO_SECONDS / tubes
        depth = depths[goal]
        knee = 1000 * (atmosphere / (depth * ARCMIN) ** 2) ** (1 / 3.5)
        temperature.append(band(depth, knee, -3.5))
        polarisation.append(band(depth * 2**0.5, 700, -1.4))
    correlation = np.zeros((len(_SO_LAT), len(_SO_LAT)))
    correlation[0, 1] = correlation[1, 0] = 0.9 * correlated
    return LensingInstrument(tuple(temperature), tuple(polarisation), correlation)


LENSING_INSTRUMENTS = {
    "so_lat_goal": partial(_so_lat, goal=True),
    "so_lat_goal_correlated": partial(_so_lat, goal=True, correlated=True),
    "so_lat_baseline": partial(_so_lat, goal=False),
    "so_lat_baseline_correlated": partial(_so_lat, goal=False, correlated=True),
}
