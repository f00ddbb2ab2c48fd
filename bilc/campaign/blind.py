"""One realisation of a blind campaign."""

import numpy as np

from bilc.campaign.outcome import Outcome
from bilc.ilc.samples import GibbsSamples
from bilc.inference.posterior import summarise
from bilc.inference.quadrature import grid_posterior
from bilc.runs.blind import BlindSettings, sample
from bilc.runs.run_file import Run
from bilc.runs.theory import TheorySettings, load_templates
from bilc.simulation.survey import Simulation
from bilc.sphere.beams import gaussian_beam
from bilc.sphere.grid import healpix_grid
from bilc.sphere.harmonics import cross_spectra, from_modes, resize, scale
from bilc.support.types import Reals

_MAP_NSIDE, _MAP_FWHM_ARCMIN = 16, 540

SETTINGS = BlindSettings


def realise(run: Run, settings: BlindSettings, first: bool) -> Outcome:
    """Simulate and analyse one realisation of a run file, without a chain."""
    cmb, simulation = load_templates(run.settings(TheorySettings)), settings.simulator()
    sky = simulation.settings
    samples = sample(settings, settings.maps())
    posterior = grid_posterior(samples.likelihood, cmb, run.priors())
    extras = {"A_lens": posterior.mean("A_lens")}
    if "has_layer" in samples.diagnostics:
        extras["second_layer"] = float(samples.diagnostics["has_layer"])
    if settings.method == "paper":
        sliced = summarise(posterior.r, posterior.sliced_r())
        covered = float(sliced.lower <= sky.r <= sliced.upper)
        extras |= {
            "sliced_peak": sliced.peak,
            "sliced_sigma": sliced.sigma,
            "sliced_coverage": covered,
        }
    arrays = {"r": posterior.r, "density": posterior.r_density, "sliced": posterior.sliced_r()}
    arrays |= _against_truth(samples, simulation)
    if first:
        cl = samples.pooled_cl
        arrays |= {
            "a_lens": posterior.a_lens,
            "joint": posterior.density,
            "cl": cl[:: 1 + len(cl) // 20_000],
        }
        arrays |= {"noise": np.array([c.sky_noise(samples.lmax) for c in simulation.channels])}
    return Outcome(sky.r, posterior.summary(), extras=extras, arrays=arrays)


def _against_truth(samples: GibbsSamples, simulation: Simulation) -> dict[str, Reals]:
    """Spectra and smoothed maps for the figures, made after the analysis is over."""
    true_alm = resize(simulation.cmb()[1:], samples.lmax)
    beam = gaussian_beam(_MAP_FWHM_ARCMIN, samples.lmax)
    error = scale(from_modes(samples.mean_sky[None]) - true_alm, beam)
    return {
        "input_cl": cross_spectra(true_alm)[0, 0],
        "best_cl": samples.best_cl(),
        "error_map": healpix_grid(_MAP_NSIDE).synthesis(error, 0)[0].astype(np.float32),
        "deviation_map": samples.b_maps(_MAP_NSIDE, beam)[1].astype(np.float32),
    }
