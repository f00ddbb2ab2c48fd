"""From masked T, Q and U maps and mass tracers to a template of the lensing B modes."""

import numpy as np

from bilc.delensing.coverage import Coverage
from bilc.delensing.estimators import evaluate
from bilc.delensing.filters import Reconstruction, TemplateFilters
from bilc.delensing.prediction import TemplateSpectra, predict_spectra
from bilc.delensing.template import lensing_b_modes
from bilc.sphere.grid import Grid
from bilc.sphere.harmonics import lmax_of, resize, scale
from bilc.sphere.mixing import mix
from bilc.support.types import Array

TEMPLATE_LMAX = 1024


def masked_harmonics(tqu: Array, mask: Array, grid: Grid, lmax: int) -> Array:
    """T, E and B of the (3, n_pixel) maps times `mask`. Overwrites the maps."""
    tqu *= mask
    return np.concatenate([grid.quadrature(tqu[:1], 0, lmax), grid.quadrature(tqu[1:], 2, lmax)])


def reconstruct_kappa(teb: Array, reconstruction: Reconstruction, coverage: Coverage) -> Array:
    """An estimate of mask^2 kappa without its mean field, from masked, beam-free T, E and B."""
    estimator, lmax = reconstruction.estimator, reconstruction.normalisation.size - 1
    raw = evaluate(estimator, teb, coverage.grid(2 * estimator.lmax + lmax), lmax)
    smooth_lmax = min(lmax, lmax_of(coverage.modulations))
    mean_field = mix(reconstruction.mean_field[None, :, : smooth_lmax + 1], coverage.modulations)
    return scale(raw, reconstruction.normalisation) - resize(mean_field[0], lmax)


def build_template(
    teb: Array, reconstructed: Array, tracers: Array, filters: TemplateFilters, coverage: Coverage
) -> Array:
    """The template's B coefficients, from `reconstruct_kappa` and (n, n_alm) external tracers."""
    kappa = scale(reconstructed, filters.tracer_weights[0])
    if len(tracers):
        kappa += mix(filters.tracer_weights[None, 1:], tracers)[0]
    e_modes = mix(filters.e_filter[None, None], teb[1:2])[0]
    lmax = min(TEMPLATE_LMAX, lmax_of(teb))
    grid = coverage.grid(lmax_of(e_modes) + lmax_of(kappa) + lmax)
    return lensing_b_modes(e_modes, kappa, grid, lmax)


def expected_spectra(
    filters: TemplateFilters, coverage: Coverage, weights: Array
) -> TemplateSpectra:
    """The spectra of `build_template`, as a survey with these HEALPix pixel weights sees them."""
    lmax = min(TEMPLATE_LMAX, filters.reconstruction.estimator.lmax)
    return predict_spectra(
        filters, lmax, coverage.mask, coverage.noise_level, coverage.regraded(weights)
    )
