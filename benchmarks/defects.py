"""Write docs/results/defects_ROUTE.csv: python benchmarks/defects.py ROUTE

Each sky is analysed with and without each defect. Results are kept in output/defects as they come,
so an interrupted run goes on. It needs PySM's d1 and s1.
"""

import argparse
import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from healpy_maps import Defects, Survey, observe
from sizes import RESULTS, SMALL, sized

import bilc
from bilc.io.table_writer import write_csv
from bilc.power.settings import SpectraSettings
from bilc.runs.measure import measure_maps
from bilc.support.parallel import parallel_map

SURVEYS = {
    "spectra": Survey("so_sat_goal", sized(256, 64), sized(512, 128), splits=2, patch=True),
    "blind": Survey("litebird", sized(64, 32), sized(191, 95)),
    "local": Survey("so_sat_goal", sized(128, 64), sized(256, 128), patch=True),
}
SHARED = {
    "all angles off by 1 degree": Defects(angle_deg={"all": 1}),
    "all angles off by 1.5 degrees": Defects(angle_deg={"all": -1.5}),
    "all errors drawn at 1.5 times their size": Defects(drawn=1.5),
    "five sources of 0.15 Jy": Defects(source_jy=0.15),
    "five sources of 1 Jy": Defects(source_jy=1),
    "150 holes of 1 degree": Defects(holes=150),
    "multiplied by the mask": Defects(weighted=True),
    "no pixel window": Defects(pixel_window=False),
    "mK labelled uK": Defects(units=1e-3),
}
CASES = {
    "spectra": {
        **SHARED,
        "280 GHz centre 2% off": Defects(frequency={"280": 0.02}),
        "gains +3% and -3%": Defects(gain={"093": 0.03, "225": -0.03}),
        "angles +0.3 and -0.3 degrees": Defects(angle_deg={"093": 0.3, "145": -0.3}),
        "no splits: depths stated 5% too low": Defects(depth={"all": 0.05}),
        "filter at l = 50, stated": Defects(filter=(50, 2), stated=True),
        "filter at l = 50, unstated": Defects(filter=(50, 2)),
        "ud_grade from Nside 512": Defects(degraded_from=512),
    },
    "blind": {
        **SHARED,
        "280 GHz centre 3% off": Defects(frequency={"280": 0.03}),
        "gains +3% and -3%": Defects(gain={"100": 0.03, "235": -0.03}),
        "angles +1 and -1 degree": Defects(angle_deg={"100": 1, "140": -1}),
        "depths stated 7.5% too low": Defects(depth={"all": 0.075}),
        "filter at l = 5, stated": Defects(filter=(5, 8), stated=True),
        "filter at l = 5, unstated": Defects(filter=(5, 8)),
        "filter that erases l < 5, stated": Defects(filter=(4.5, 60), stated=True),
        "ud_grade from Nside 256": Defects(degraded_from=256),
    },
}
CASES["local"] = CASES["spectra"]
PERFECT, EXACT, UNSPLIT = "perfect", "perfect, with calibration: false", "no splits: perfect"


def analyse(route: str, maps: bilc.Maps, calibration: bool = True) -> dict[str, Any]:
    """With the default settings, but r may be negative in the spectra and A_lens is 1 if blind."""
    rng = np.random.default_rng(0)
    try:
        if route != "spectra":
            # The likelihood does not depend on the length of these chains.
            options = {"lmax": 32 if route == "blind" else sized(200, 120), "chains": 2, "steps": 8}
            samples = bilc.clean(maps, rng=rng, calibration=calibration, **options)
            found = bilc.r_posterior(samples.likelihood, a_lens=(1, 1))
            return vars(found.summary()) | {"report": str(samples.report)}
        bins = SpectraSettings(**sized({}, {"bin_width": 15, "n_bins": 4}))
        data = measure_maps(maps, bins, calibration, with_e_covariance=False).data
        likelihood = bilc.GaussianLikelihood(data, calibration=calibration)
        return vars(bilc.spectra_posterior(likelihood, rng=rng).summary()) | {
            "report": str(likelihood.report)
        }
    except bilc.UntrustworthyError as error:
        return {"refusal": str(error)}


def outcome(route: str, case: str, seed: int) -> dict[str, Any]:
    path = Path("output/defects", route, f"{case.replace(':', '')} {seed}.json")
    if not path.exists():
        survey = replace(SURVEYS[route], r=0.01 if route == "local" else 0.005)
        survey = replace(survey, splits=1) if case.startswith("no splits") else survey
        maps = observe(survey, CASES[route].get(case, Defects()), seed)
        found = analyse(route, maps, case != EXACT)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(found))
    return json.loads(path.read_text())


def sky(route: str, cases: list[str], seed: int) -> dict[str, dict[str, Any]]:
    needed = [PERFECT, *cases] + [UNSPLIT] * any(case.startswith("no splits") for case in cases)
    return {case: outcome(route, case, seed) for case in needed}


def row(case: str, skies: list[dict[str, dict[str, Any]]]) -> dict[str, Any]:
    pairs = [
        (one[case], one[UNSPLIT if case.startswith("no splits") else PERFECT]) for one in skies
    ]
    refusals = [pair[0]["refusal"] for pair in pairs if "refusal" in pair[0]]
    found = {"case": case, "skies": len(pairs), "refused": len(refusals)}
    if kept := [pair for pair in pairs if "mean" in pair[0] and "mean" in pair[1]]:
        means, sigmas = (
            np.array([[one[key] for one in pair] for pair in kept]).T for key in ("peak", "sigma")
        )
        shifts = (means[0] - means[1]) / sigmas[0].mean()
        found |= {"sigma": sigmas[0].mean(), "sigma ratio": sigmas[0].mean() / sigmas[1].mean()}
        found |= {
            "shift": shifts.mean(),
            "shift error": shifts.std() / max(len(kept) - 1, 1) ** 0.5,
        }
    return found | {"first refusal": refusals[0] if refusals else ""}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("route", choices=SURVEYS)
    parser.add_argument("--skies", type=int, default=sized(20, 1))
    parser.add_argument("--only", default="", help="the cases whose names hold these words")
    given = parser.parse_args()
    chosen = [case for case in (PERFECT, EXACT, *CASES[given.route]) if given.only in case]
    chosen = chosen[:3] if SMALL else chosen
    done = list(parallel_map(partial(sky, given.route, chosen), range(given.skies)))
    table = RESULTS / f"defects_{given.route}.csv"
    write_csv(table, [row(case, done) for case in chosen])
    print(table.read_text())
