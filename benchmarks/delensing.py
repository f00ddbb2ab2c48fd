"""One whole delensing realisation at lmax 3000, beside lenspyx and the yardstick transform."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

import ducc0
import numpy as np
from sizes import sized
from templates import planned
from timing import Row, cpu_seconds

from bilc.core.cmb import fiducial_spectra
from bilc.delensing.chain import reconstruct_kappa
from bilc.delensing.filters import design_reconstruction
from bilc.delensing.harmonic_input import cmb_harmonics
from bilc.runs.template import make_template
from bilc.simulation.lensing import LensedSky, unlensed_sky
from bilc.simulation.lensing_survey import LensingSurvey
from bilc.simulation.settings import DelensingSettings
from bilc.sphere.harmonics import scale
from bilc.support.random import Streams

LMAX = sized(3000, 600)
# Seconds of lenspyx and its estimator on a machine where the yardstick took 3.7.
PEER_ESTIMATE, PEER_TOTAL, PEER_YARDSTICK = 34, 51, 3.7


def rows() -> Iterator[Row]:
    unlensed = unlensed_sky(fiducial_spectra().up_to(LMAX), rng=np.random.default_rng(0))
    eb = unlensed[1:].astype(complex)
    rings = {"geometry": "GL", "ntheta": LMAX + 1, "nphi": 2 * LMAX + 2}
    transform = partial(ducc0.sht.synthesis_2d, alm=eb, spin=2, lmax=LMAX, **rings)
    survey = LensingSurvey(DelensingSettings(lmax=LMAX))
    plan = planned(survey.settings)
    teb = cmb_harmonics(survey.maps(LensedSky(Streams(0), LMAX)), plan)
    reconstruction = plan.filters.reconstruction

    def realise() -> None:
        maps = survey.maps(LensedSky(Streams(1), LMAX))
        make_template(maps, survey.tracer_spectra(), survey.field_hits(), **survey.settings.options)

    yardstick = cpu_seconds(transform, 3)
    scaled = yardstick / PEER_YARDSTICK
    yield Row("The yardstick: one spin-2 synthesis", yardstick)
    whole = cpu_seconds(realise, 2)
    yield Row(
        "Lensing, observation, estimate, tracers and template",
        whole,
        "lenspyx's lensing and estimate alone, scaled",
        PEER_TOTAL * scaled,
    )
    peer = cpu_seconds(lambda: _lenspyx(unlensed)) if find_spec("lenspyx") else None
    yield Row("Lens T, E, B and return to harmonics", cpu_seconds(_lens), "lenspyx", peer)
    yield Row(
        "Minimum-variance estimate of kappa",
        cpu_seconds(lambda: reconstruct_kappa(teb, reconstruction, plan.coverage)),
        "lenspyx's, scaled",
        PEER_ESTIMATE * scaled,
    )
    design = ("MV", fiducial_spectra(), plan.noise, survey.settings.cuts)
    yield Row("Response, N0 and mean field", cpu_seconds(lambda: design_reconstruction(*design)))


def _lens() -> None:
    sky = LensedSky(Streams(0), LMAX)
    sky.temperature()
    sky.polarisation(LMAX)


def _lenspyx(unlensed: np.ndarray) -> None:
    import lenspyx

    t, e, kappa = unlensed.astype(complex)
    ell = np.maximum(np.arange(LMAX + 1), 1)
    geometry = ("thingauss", {"lmax": LMAX + 375, "smax": 2})
    deflection = scale(kappa, 2 / np.sqrt(ell * (ell + 1)))
    t, q, u = lenspyx.alm2lenmap([t, e], deflection, geometry=geometry, nthreads=1, epsilon=1e-4)
    grid = lenspyx.get_geom(geometry)
    grid.map2alm(t, LMAX, LMAX, 1)
    grid.map2alm_spin(np.array([q, u]), 2, LMAX, LMAX, 1)
