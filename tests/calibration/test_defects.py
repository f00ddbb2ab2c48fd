"""Each defect against the same sky without it, on maps that plain healpy made."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from healpy_maps import Defects, Survey, observe

import bilc
from bilc.parametric.priors import gentle_problem

SURVEYS = {
    "spectra": Survey("so_sat_goal", 128, 256, splits=2, patch=True, sky="gaussian", r=0.01),
    "blind": Survey("litebird", 32, 95, sky="gaussian", r=0.01),
}


def analysed(route, defects, calibration=True, weights="optimal", **changes):
    """r, its error and the report."""
    maps = observe(replace(SURVEYS[route], **changes), defects, seed=0)
    if route == "blind":
        options = {"lmax": 16, "chains": 8, "steps": 12, "calibration": calibration}
        samples = bilc.clean(maps, rng=np.random.default_rng(0), **options)
        found = bilc.r_posterior(samples.likelihood, a_lens=(1, 1)).summary()
        return found.mean, found.sigma, samples.report
    options = {"calibration": calibration, "check": calibration}
    data = bilc.estimate_spectra(maps, bin_width=20, n_bins=8, weights=weights, **options).data
    likelihood = bilc.GaussianLikelihood(data, moments=False, **options)
    problem = gentle_problem(likelihood).with_fixed({"A_lens": 1})
    best = problem.best_fit()
    return best[0], problem.covariance(best)[0, 0] ** 0.5, likelihood.report


@cache
def perfect(route, **changes):
    return analysed(route, Defects(), **changes)


HARMLESS = {
    "angles": Defects(angle_deg={"all": 1.5}),
    "drawn errors": Defects(drawn=1.5),
    "stated filter": Defects(filter=(50, 2), stated=True),
    "stated filter of the sky alone": Defects(filter=(50, 2), stated=True, filters_noise=False),
    "sources": Defects(source_jy=1),
    "holes": Defects(holes=60),
    "no pixel window": Defects(pixel_window=False),
}


@pytest.mark.parametrize("case", HARMLESS)
@pytest.mark.parametrize("route", SURVEYS)
def test_r_stays(route, case):
    defects = HARMLESS[case]
    if route == "blind" and defects.filter:
        defects = replace(defects, filter=(3, 4))
    # A filter changes the Galaxy's brightness, and so the default weights and the noise in r.
    same = {"weights": "hits"} if route == "spectra" and defects.filter else {}
    (wanted, usual, _), (found, sigma, _) = perfect(route, **same), analysed(route, defects, **same)
    # Data that are lost, or that the defect changes, move a single sky's r at random.
    assert abs(found - wanted) < 0.25 * sigma + 2 * np.sqrt(max(sigma**2 - usual**2, 0))
    assert sigma < 1.3 * usual


@pytest.mark.parametrize("route", SURVEYS)
def test_without_calibration_an_angle_raises_r(route):
    wanted, sigma, _ = perfect(route)
    assert (
        analysed(route, Defects(angle_deg={"all": 2.5}), calibration=False)[0] > wanted + 2 * sigma
    )


@pytest.mark.parametrize(("route", "band"), [("spectra", "145"), ("blind", "140")])
def test_the_report_finds_the_errors(route, band):
    defects = Defects(gain={band: 0.03}, angle_deg={band: 0.7}, depth={"all": 0.06})
    report = analysed(route, defects, splits=1)[2]
    for key, true in (("gain", np.log(1.03)), ("angle", np.radians(0.7)), ("noise", 1.06**2 - 1)):
        found, error = report.offsets[key][:, report.names.index(band)]
        assert abs(found - true) < 3 * error < 1.5 * true, key


@pytest.mark.parametrize("route", SURVEYS)
@pytest.mark.parametrize(
    ("defects", "cause"),
    [
        (
            Defects(units=1e-3),
            "0.001.* times their known amplitude in every channel. Check the units",
        ),
        (Defects(weighted=True), "multiplied by an apodised mask"),
        (Defects(filter=(50, 4)), "state the filter with `transfer:`"),
    ],
)
def test_misdescribed_maps_are_refused_with_their_cause(route, defects, cause):
    if route == "blind" and defects.filter:
        defects = replace(defects, filter=(5, 8))
    with pytest.raises(bilc.UntrustworthyError, match=cause):
        analysed(route, defects)


def test_ud_grade_is_named():
    with pytest.raises(bilc.UntrustworthyError, match="ud_grade"):
        analysed("blind", Defects(degraded_from=128))
    # Here the aliased power is a quarter of lensing's at lmax, and stands out only far above it.
    maps = observe(Survey("litebird", 64, 191, sky="gaussian"), Defects(degraded_from=256), 0)
    with pytest.raises(bilc.UntrustworthyError, match="This is aliasing"):
        bilc.clean(maps, rng=np.random.default_rng(0))


def test_a_band_with_the_wrong_beam_is_named():
    with pytest.raises(bilc.UntrustworthyError, match="channel 093 show a beam"):
        analysed("spectra", Defects(beam={"093": 0.3}))


def test_sources_are_listed_with_their_flux():
    fluxes = [
        float(note.split()[3]) for note in analysed("blind", Defects(source_jy=1))[2].notes[:-1]
    ]
    assert fluxes == pytest.approx([1] * 5, abs=0.2)


@pytest.mark.parametrize("route", SURVEYS)
def test_maps_without_e_modes_skip_the_calibrator_and_say_so(route):
    assert "hold no E modes" in str(analysed(route, Defects(e_modes=False))[2])
