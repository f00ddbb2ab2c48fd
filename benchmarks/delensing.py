"""One whole delensing realisation at lmax 3000, beside lenspyx and the yardstick transform."""

import resource
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

import ducc0
import numpy as np
from timing import Row, cpu_seconds

from bilc.core.cmb import fiducial_spectra
from bilc.core.harmonics import scale
from bilc.core.random import Streams
from bilc.delensing.chain import reconstruct_kappa
from bilc.delensing.filters import design_reconstruction
from bilc.sky.lensing import unlensed_sky
from bilc.workflow.template.simulated import DelensingSettings, LensedSky, simulated_survey

LMAX = 3000
# Seconds of lenspyx and its estimator on a machine where the yardstick took 3.7.
PEER_ESTIMATE, PEER_TOTAL, PEER_YARDSTICK = 34, 51, 3.7


def rows() -> Iterator[Row]:
    unlensed = unlensed_sky(fiducial_spectra().up_to(LMAX), rng=np.random.default_rng(0))
    eb = unlensed[1:].astype(complex)
    rings = {"geometry": "GL", "ntheta": LMAX + 1, "nphi": 2 * LMAX + 2}
    transform = partial(ducc0.sht.synthesis_2d, alm=eb, spin=2, lmax=LMAX, **rings)
    # A simulation makes the process keep its freed memory, which speeds up the others too.
    yield Row(
        "Yardstick: a spin-2 synthesis, lmax 3000, in fresh memory", cpu_seconds(transform, 3)
    )
    survey = simulated_survey(DelensingSettings(lmax=LMAX))
    teb = survey.observe(LensedSky(Streams(0), LMAX))
    reconstruction = survey.filters.reconstruction
    yardstick = cpu_seconds(transform, 3)
    scaled = yardstick / PEER_YARDSTICK
    yield Row("Yardstick, in reused memory", yardstick)
    whole = cpu_seconds(lambda: survey.template(LensedSky(Streams(1), LMAX)), 2)
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    yield Row(
        f"Lensing, observation, estimate, tracers and template, lmax 3000 ({gigabytes:.1f} GB)",
        whole,
        "lenspyx's lensing and estimate alone, scaled by the yardstick",
        PEER_TOTAL * scaled,
    )
    peer = cpu_seconds(lambda: _lenspyx(unlensed)) if find_spec("lenspyx") else None
    yield Row("Lens T, E, B and return to harmonics", cpu_seconds(_lens), "lenspyx", peer)
    yield Row(
        "Minimum-variance estimate of kappa",
        cpu_seconds(lambda: reconstruct_kappa(teb, reconstruction, survey.coverage)),
        "lenspyx's, scaled by the yardstick",
        PEER_ESTIMATE * scaled,
    )
    design = ("MV", fiducial_spectra(), survey.noise, survey.settings.cuts)
    yield Row("Response, N0 and mean field", cpu_seconds(lambda: design_reconstruction(*design)))


def _lens() -> None:
    sky = LensedSky(Streams(0), LMAX)
    sky.grid.quadrature(sky.temperature(slice(None)), 0, LMAX)
    sky.grid.quadrature(sky.polarisation, 2, LMAX)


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
