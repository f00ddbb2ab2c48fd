"""Everything about a template that depends on spectra alone: filters, weights and responses."""

from dataclasses import dataclass

import numpy as np

from bilc.core.cmb import CMBSpectra
from bilc.core.lensing_cuts import Cuts, within
from bilc.core.tracers import TracerSpectra
from bilc.delensing.estimators import QuadraticEstimator, cmb_matrix, quadratic_estimator
from bilc.delensing.response import modulation_response, response, variance
from bilc.sphere.mixing import diagonal, inverse
from bilc.support.types import Reals


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """A normalised estimator of kappa. Its spectra are functions of L.

    Attributes
    ----------
    noise_terms
        N0 as a quadratic in the local noise level (1 / hits), as (3, n_L), constant term first.
    mean_field
        The mean estimate per unit mask^2, and per unit mask^2 / hits, as (2, n_L).
    """

    estimator: QuadraticEstimator
    normalisation: Reals
    noise_terms: Reals
    mean_field: Reals

    def n0(self, noise_level: float = 1.0) -> Reals:
        return noise_level ** np.arange(3) @ self.noise_terms


def design_reconstruction(
    name: str, cmb: CMBSpectra, noise: Reals, cuts: Cuts, noise_level: float = 1.0
) -> Reconstruction:
    """The estimator `name` for maps with the (3, lmax + 1) spectra `noise` where hits are 1.

    Its filters are the best ones where the noise power is `noise_level` times that.
    """
    lmax = noise.shape[-1] - 1
    kappa_lmax = min(cuts.kappa[1], lmax)
    cmb = cmb.up_to(lmax)
    signal, noise = cmb_matrix(cmb), diagonal(*noise)
    estimator = quadratic_estimator(name, signal, signal + noise_level * noise, cuts.usable(lmax))
    raw = response(estimator, cmb_matrix(cmb, with_bb=False), kappa_lmax)
    measurable = within(cuts.kappa, kappa_lmax) & (raw > 1e-9 * raw.max())
    normalisation = np.divide(1, raw, out=np.zeros(raw.size), where=measurable)
    levels = np.arange(3.0)
    variances = [variance(estimator, signal + level * noise, kappa_lmax) for level in levels]
    mean_field = [modulation_response(estimator, part, kappa_lmax) for part in (signal, noise)]
    return Reconstruction(
        estimator,
        normalisation,
        np.linalg.solve(np.vander(levels, increasing=True), variances) * normalisation**2,
        np.array(mean_field) * normalisation,
    )


@dataclass(frozen=True, eq=False)
class TemplateFilters:
    """The Wiener filters of a template, and the spectra for which they were made.

    Attributes
    ----------
    tracer_weights
        Of the reconstruction and then of each external tracer, as (n + 1, n_L).
    """

    reconstruction: Reconstruction
    tracers: TracerSpectra
    tracer_weights: Reals
    e_filter: Reals
    kappa: Reals
    ee: Reals
    e_noise: Reals


def design_template(
    reconstruction: Reconstruction,
    tracers: TracerSpectra,
    cmb: CMBSpectra,
    noise: Reals,
    cuts: Cuts,
    noise_level: float = 1.0,
) -> TemplateFilters:
    """Combine the tracers to correlate best with kappa (Hertig et al., eq. 2), and filter E."""
    kappa = cmb.kappa[: reconstruction.normalisation.size]
    spectra = tracers.joint(kappa)
    with_kappa = spectra[0].copy()
    spectra[0, 0] += reconstruction.n0(noise_level)
    spectra[0, 0] *= reconstruction.normalisation > 0
    weights = np.einsum("ijl,jl->il", inverse(spectra), with_kappa)
    e_lmax = min(cuts.e_modes[1], noise.shape[-1] - 1)
    ee, e_noise = cmb.lensed_ee[: e_lmax + 1], noise[1, : e_lmax + 1]
    e_filter = ee / (ee + noise_level * e_noise) * within(cuts.e_modes, e_lmax)
    weights *= within(cuts.kappa, kappa.size - 1)
    return TemplateFilters(reconstruction, tracers, weights, e_filter, kappa, ee, e_noise)
