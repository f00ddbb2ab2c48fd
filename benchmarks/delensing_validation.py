"""Write docs/results/delensing_*: python benchmarks/delensing_validation.py [PART ...]

It uses the Simons Observatory's hit maps from $BILC_REFERENCE_DATA.
"""

import os
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from sizes import RESULTS, sized
from templates import expected, planned, true_and_template

from bilc.core.cmb import fiducial_spectra
from bilc.core.lensing_cuts import Cuts
from bilc.core.presets import LENSING_INSTRUMENTS
from bilc.delensing.chain import reconstruct_kappa
from bilc.delensing.estimators import QuadraticEstimator, cmb_matrix, quadratic_estimator
from bilc.delensing.filters import design_reconstruction, design_template
from bilc.delensing.harmonic_input import cmb_harmonics
from bilc.delensing.plan import TemplatePlan
from bilc.delensing.response import response, variance
from bilc.delensing.template import band_ratio, predict_spectra, removed_power
from bilc.io.table_writer import write_csv
from bilc.plots.spectra_campaign import draw_template_maps
from bilc.simulation.lensing import LensedSky
from bilc.simulation.lensing_survey import LensingSurvey
from bilc.simulation.settings import DelensingSettings
from bilc.sphere.grid import healpix_grid
from bilc.sphere.harmonics import cross_spectra, lmax_of, resize
from bilc.sphere.mixing import diagonal, product
from bilc.sphere.rings import interpolate
from bilc.support.random import Streams

LMAX, KAPPA_LMAX = sized((3000, 2048), (600, 600))
REALISATIONS = sized(100, 2)
CMB = fiducial_spectra()


def reference(name: str) -> Path:
    return Path(os.environ["BILC_REFERENCE_DATA"]) / name


def settings(**changes: object) -> DelensingSettings:
    hits = {"hits": reference("so/lat_hits.fits.gz"), "field_hits": reference("so/sat_hits.fits")}
    return DelensingSettings(**hits | {"lmax": LMAX} | changes)


@cache
def survey(**changes: object) -> TemplatePlan:
    return planned(settings(**changes))


def noise_level() -> float:
    return survey().coverage.mean_noise_level(survey().field)


def weightings() -> dict[str, np.ndarray]:
    field = interpolate(survey().field, healpix_grid(256)).astype(float)
    return {"SAT field": field, "overlap": field * survey().coverage.mask ** 8}


def template(count: int = REALISATIONS) -> list[dict]:
    """Measured against predicted spectra, and the map figure."""
    grid, areas = healpix_grid(256), weightings()
    spectra: dict[str, list] = {area: [] for area in areas}
    for realisation in range(count):
        streams = Streams(1, realisation)
        b_modes = true_and_template(settings(), streams, 400)
        if realisation == 0:
            overlap = areas["SAT field"] * (survey().coverage.mask > 0.5)
            draw_template_maps(*b_modes, overlap, RESULTS / "delensing_maps.png")
        maps = grid.synthesis(b_modes[:, None], 0)
        for area, weights in areas.items():
            alm = grid.quadrature(maps * weights.astype(np.float32), 0, 300)[:, 0]
            spectra[area].append(cross_spectra(alm) / np.mean(weights**2))
    rows = []
    for area, weights in areas.items():
        predicted = removed_power(*expected(survey(), weights))
        for band in [(30, 279), (30, 99), (100, 199), (200, 279)]:
            eq_3 = band_ratio(predicted, CMB.lensing_bb, *band)
            sums = np.array(spectra[area])[..., band[0] : band[1] + 1].sum(axis=-1)
            true, cross, auto = sums[:, 0, 0], sums[:, 0, 1], sums[:, 1, 1]
            lensing = CMB.lensing_bb[band[0] : band[1] + 1].sum()
            removed = (2 * cross - auto) / true
            rows.append(
                {
                    "area": area,
                    "multipoles": "{}-{}".format(*band),
                    "bb_over_camb": true.mean() / lensing,
                    "auto_over_eq3": auto.mean() / lensing / eq_3,
                    "cross_over_eq3": cross.mean() / lensing / eq_3,
                    "removed_predicted": eq_3,
                    "removed": removed.mean(),
                    "removed_error": removed.std(ddof=1) / np.sqrt(count),
                }
            )
    return rows


def internal(count: int = 3) -> list[dict]:
    """Eq. 3 with fewer tracers, where it leans on the reconstruction, over the whole sphere."""
    rows = []
    for names in ((), ("cib",), settings().tracers):
        chosen, spectra = survey(tracers=names), 0
        for streams in (Streams(1, realisation) for realisation in range(count)):
            b_modes = true_and_template(settings(tracers=names), streams, 300)
            spectra += cross_spectra(b_modes) / count
        predicted, cross, auto = expected(chosen, np.ones(12)), spectra[0, 1], spectra[1, 1]
        rows.append(
            {
                "external_tracers": len(names),
                "auto_over_eq3": band_ratio(auto, predicted[0], lmax=279),
                "cross_over_eq3": band_ratio(cross, predicted[1], lmax=279),
                "removed_over_eq3": band_ratio(
                    2 * cross - auto, removed_power(*predicted), lmax=279
                ),
            }
        )
    return rows


def estimators(count: int = 2) -> list[dict]:
    """Each estimator against the true kappa, and its power against C_L + N0, on masked skies."""
    names, bands = ("TT", "TE", "EE", "EB", "MV"), [(20, 2048), (20, 200), (201, 700), (701, 2048)]
    coverage, design = survey().coverage, (survey().noise, Cuts(), noise_level())
    designs = {name: design_reconstruction(name, CMB, *design) for name in names}
    grid, spectra = coverage.grid(2 * KAPPA_LMAX + 304), 0
    area = interpolate(coverage.mask, grid) ** 2
    for realisation in range(count):
        sky = LensedSky(Streams(1, realisation), LMAX)
        teb = cmb_harmonics(LensingSurvey(settings()).maps(sky), survey())
        kappa_map = grid.synthesis(resize(sky.unlensed[2:], KAPPA_LMAX + 152), 0)
        truth = grid.quadrature(area * kappa_map, 0, KAPPA_LMAX)
        estimates = [reconstruct_kappa(teb, designs[name], coverage) for name in names]
        spectra += cross_spectra(np.array([truth[0], *estimates])) / count
    rows, modes = [], 2 * np.arange(lmax_of(truth) + 1) + 1
    levels = [np.mean(coverage.mask**4 * coverage.noise_level**n) for n in range(3)]
    for row, name in enumerate(names, 1):
        kappa, power = spectra[0, 0], spectra[0, 0] + levels @ designs[name].noise_terms
        for low, high in bands[: sized(None, 3)]:
            band = slice(low, min(high, KAPPA_LMAX) + 1)
            weights = (modes * levels[0] * count)[band] * (
                CMB.kappa[band] * levels[0] / power[band]
            )
            rows.append(
                {
                    "estimator": name,
                    "multipoles": f"{low}-{high}",
                    "cross_over_kappa": np.average((spectra[0, row] / kappa)[band], 0, weights),
                    "error": weights.sum() ** -0.5,
                    "auto_over_kappa_plus_n0": np.mean((spectra[row, row] / power)[band]),
                }
            )
    return rows


def noise() -> list[dict]:
    """Normalisations and N0 against plancklens, and against the observatory's own curve."""
    peer, rows = np.load(reference("lensing/n0_phi.npz")), []
    ell = peer["ell"]
    signal = diagonal(peer["cl_tt"], peer["cl_ee"], 0 * ell)
    signal[0, 1] = signal[1, 0] = peer["cl_te"]
    total = signal + diagonal(peer["noise_t"], peer["noise_p"], peer["noise_p"] + peer["cl_bb"])

    def compare(what: str, ours: np.ndarray, theirs: np.ndarray) -> None:
        excess = ours / theirs - 1
        rows.append({"quantity": what, "least_excess": excess.min(), "most_excess": excess.max()})

    for name in ("TT", "TE", "EE", "EB"):
        estimator = quadratic_estimator(name, signal, total, np.array([ell >= 300] * 3))
        raw, to_phi = response(estimator, signal, 3000)[2:], (2 / (ell * (ell + 1.0))[2:]) ** 2
        n0 = to_phi * variance(estimator, total, 3000)[2:] / raw**2
        compare(
            f"{name} normalisation / plancklens", to_phi / raw, peer[f"plancklens_A_{name}"][2:]
        )
        compare(f"{name} N0 / plancklens", n0, peer[f"plancklens_N0_{name}"][2:])
    official = np.loadtxt(reference("so/lat_kappa_noise_goal_qe.dat"))[:2999, 6]
    cmb, usable = CMB.up_to(5000), np.array([np.arange(5001) >= 30] * 3)
    for instrument in ("so_lat_goal", "so_lat_goal_correlated"):
        total = cmb_matrix(cmb) + diagonal(*LENSING_INSTRUMENTS[instrument]().noise(5000))
        estimator = quadratic_estimator("POL", cmb_matrix(cmb), total, usable)
        raw = response(estimator, cmb_matrix(cmb, with_bb=False), 3000)[2:]
        n0 = variance(estimator, total, 3000)[2:] / raw**2
        compare(f"polarisation N0 of {instrument} / official", n0, official)
    return rows


def removed(filters: object) -> dict[str, float]:
    return {
        area: band_ratio(removed_power(*expected(survey(), w, filters)), CMB.lensing_bb)
        for area, w in weightings().items()
    }


def tracers() -> list[dict]:
    """What each tracer removes alone, added in turn, and what leaving it out costs."""
    base = survey().filters
    names = ["reconstruction", *base.tracers.names]

    def share(chosen: list[str]) -> float:
        own = base.reconstruction
        if "reconstruction" not in chosen:
            own = replace(own, normalisation=0 * own.normalisation)
        external = base.tracers.select([name for name in chosen if name != "reconstruction"])
        design = (CMB, survey().noise, Cuts(), noise_level())
        return removed(design_template(own, external, *design))["SAT field"]

    running = [0.0] + [share(names[: n + 1]) for n in range(len(names))]
    return [
        {
            "tracer": name,
            "alone": share([name]),
            "adds_in_turn": running[n + 1] - running[n],
            "lost_without": running[-1] - share([other for other in names if other != name]),
        }
        for n, name in enumerate(names)
    ]


def gains() -> list[dict]:
    """From the paper's recipe to the default and beyond, by eq. 3."""
    base, level, noise = survey().filters, noise_level(), survey().noise
    cmb = CMB.up_to(LMAX)
    unlensed = replace(
        cmb, lensed_tt=cmb.unlensed_tt, lensed_ee=cmb.unlensed_ee, lensed_te=cmb.unlensed_te
    )

    def separate(weights: object, tb: bool, level: float) -> object:
        """Diagonal filters. The estimators without and with a B leg are uncorrelated."""
        signal, noise_matrix = cmb_matrix(cmb), diagonal(*noise)
        total = np.einsum("iil->il", signal + level * noise_matrix)
        filters = diagonal(*Cuts().usable(total.shape[-1] - 1) / total)
        gradient = product(cmb_matrix(weights, with_bb=False), filters)
        is_b = np.array([0, 0, 1])[:, None, None]
        parts = [
            QuadraticEstimator(filters * (1 - is_b), gradient),
            QuadraticEstimator(filters * is_b, gradient * np.array([tb, 1, 0])[:, None]),
        ]
        raw = sum(response(part, cmb_matrix(cmb, with_bb=False), KAPPA_LMAX) for part in parts)
        power = [
            sum(variance(p, signal + n * noise_matrix, KAPPA_LMAX) for p in parts) for n in range(3)
        ]
        terms = np.linalg.solve(np.vander(range(3), increasing=True), power)
        own = replace(base.reconstruction, noise_terms=terms / np.maximum(raw, 1) ** 2)
        return design_template(own, base.tracers, cmb, noise, Cuts(), level)

    def joint(level: float, spectra: object = cmb) -> object:
        own = design_reconstruction("MV", spectra, noise, Cuts(), level)
        return design_template(own, base.tracers, cmb, noise, Cuts(), level)

    coverage = survey().coverage
    mean_level = coverage.mean_noise_level(coverage.mask)
    steps = {
        "TT, TE, EE and EB with unlensed weights": removed(separate(unlensed, False, mean_level)),
        "and lensed weights": removed(separate(cmb, False, mean_level)),
        "and TB": removed(separate(cmb, True, mean_level)),
        "and T and E filtered jointly": removed(joint(mean_level)),
        "and filters for the depth in the field (the default)": removed(base),
    }
    # Forecast: each pixel gets the best of a ladder of filters.
    ladder, local = np.geomspace(0.4, 10, 9), dict.fromkeys(weightings(), 0.0)
    rung = np.abs(np.log(coverage.noise_level[:, None] / ladder)).argmin(axis=1)
    for index, value in enumerate(ladder):
        filters = joint(value)
        for area, weights in weightings().items():
            part = weights * (rung == index)
            if part.any():
                share = band_ratio(
                    removed_power(*expected(survey(), part, filters)), cmb.lensing_bb
                )
                local[area] += share * np.sum(part**2) / np.sum(weights**2)
    steps["default with filters that follow the depth pixel by pixel (forecast)"] = local
    # Forecast: the estimators see only the B power that the last template left.
    filters = base
    for _ in range(3):
        terms = predict_spectra(filters, cmb.kappa.size - 1).sum(axis=1)
        left = cmb.lensing_bb - removed_power(*(level ** np.arange(4) @ terms))
        filters = joint(level, replace(cmb, lensing_bb=left))
    steps["default with the B legs delensed, iterated three times (forecast)"] = removed(filters)
    variants = {
        "lmax 4096": {"lmax": 4096},
        "E over 20-3000 and kappa over 8-3000": {"cuts": Cuts(e_modes=(20, 3000), kappa=(8, 3000))},
        "no temperature above l = 2000": {"cuts": Cuts(temperature=(500, 2000))},
        "so_lat_goal_correlated": {"instrument": "so_lat_goal_correlated"},
        "so_lat_baseline": {"instrument": "so_lat_baseline"},
    }
    for name, changes in variants.items():
        steps[f"default with {name}"] = removed(survey(**changes).filters)
    return [{"recipe": name, **shares} for name, shares in steps.items()]


PARTS = {part.__name__: part for part in (noise, estimators, template, internal, tracers, gains)}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        table = RESULTS / f"delensing_{name}.csv"
        write_csv(table, PARTS[name]())
        print(table.read_text())
