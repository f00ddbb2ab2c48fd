"""From high-resolution maps and mass tracers to a template of the lensing B modes."""

from dataclasses import dataclass

import numpy as np

from bilc.core.lensing_cuts import TEMPLATE_LMAX, TemplateOptions
from bilc.core.maps import ChannelMap, Maps
from bilc.core.template_spectrum import LocalSpectrum, TemplateSpectrum
from bilc.core.tracers import TracerSpectra
from bilc.delensing.coverage import Coverage
from bilc.delensing.estimators import evaluate
from bilc.delensing.filters import Reconstruction, TemplateFilters
from bilc.delensing.harmonic_input import cmb_harmonics, require_correlations, tracer_harmonics
from bilc.delensing.plan import plan_template
from bilc.delensing.template import band_ratio, lensing_b_modes, removed_power
from bilc.sphere.grid import healpix_grid, nside_for
from bilc.sphere.harmonics import cross_spectra, lmax_of, resize, scale
from bilc.sphere.mixing import mix
from bilc.support.types import Complexes, Reals


@dataclass(frozen=True, eq=False)
class Template:
    """A template's B coefficients, and the spectrum that `CrossSpectra` needs with them.

    Both are zero above `lmax`, where the EB estimator would put the sky's own B modes in them.

    Attributes
    ----------
    removed
        The predicted share of the lensing power that it removes, from l = 30 to at most 300.
    power_ratio
        Its measured power over the predicted one, at those multipoles.
    """

    b_modes: Complexes
    spectrum: TemplateSpectrum
    lmax: int
    frame: str | None
    fsky: float
    removed: float
    power_ratio: float

    @property
    def cl(self) -> Reals:
        """The predicted C_l in uK_CMB^2 over the B-mode survey's field."""
        return self.spectrum.cl

    def qu(self) -> Reals:
        """Q and U in uK_CMB, with no beam and no pixel window."""
        return b_mode_map(self.b_modes)

    def channel_map(self) -> ChannelMap:
        """The template as one more channel of `Maps`."""
        return ChannelMap.from_template(self.qu(), self.spectrum, "the template")


def b_mode_map(b_modes: Complexes) -> Reals:
    """Q and U on the coarsest HEALPix pixels that hold these coefficients."""
    eb = np.array([np.zeros_like(b_modes), b_modes])
    return healpix_grid(nside_for(lmax_of(eb))).synthesis(eb, 2)


def estimate_template(
    maps: Maps, spectra: TracerSpectra, field_hits: Reals | None, options: TemplateOptions
) -> Template:
    """Run the whole chain on the bands, the temperature channels and the tracers of `maps`."""
    plan = plan_template(maps, spectra, field_hits, options)
    filters, coverage = plan.filters, plan.coverage
    teb = cmb_harmonics(maps, plan)
    tracers = tracer_harmonics(maps, plan)
    reconstructed = reconstruct_kappa(teb, filters.reconstruction, coverage)
    require_correlations(reconstructed, tracers, filters, coverage)
    b_modes = build_template(teb, reconstructed, tracers, filters, coverage)

    valid = np.arange(lmax_of(b_modes) + 1) < options.cuts.polarisation[0]
    last = int(valid.sum()) - 1
    auto, cross = plan.predicted
    removed = removed_power(auto, cross) * valid
    cl = coverage.average(removed, plan.field)
    ratio = np.divide(removed, cl, out=np.zeros(removed.shape), where=cl != 0)
    measured = cross_spectra(b_modes[None])[0, 0]
    return Template(
        scale(b_modes, valid),
        TemplateSpectrum(cl, LocalSpectrum(coverage.mask, coverage.noise_level, ratio)),
        last,
        maps.frame,
        float(coverage.mask.mean()),
        band_ratio(cl, plan.cmb.lensing_bb, lmax=min(last, 300)),
        band_ratio(measured, coverage.average(auto, np.ones(12)), lmax=min(last, 300)),
    )


def reconstruct_kappa(
    teb: Complexes, reconstruction: Reconstruction, coverage: Coverage
) -> Complexes:
    """An estimate of mask^2 kappa without its mean field, from masked, beam-free T, E and B."""
    estimator, lmax = reconstruction.estimator, reconstruction.normalisation.size - 1
    raw = evaluate(estimator, teb, coverage.grid(2 * estimator.lmax + lmax), lmax)
    smooth_lmax = min(lmax, lmax_of(coverage.modulations))
    mean_field = mix(reconstruction.mean_field[None, :, : smooth_lmax + 1], coverage.modulations)
    return scale(raw, reconstruction.normalisation) - resize(mean_field[0], lmax)


def build_template(
    teb: Complexes,
    reconstructed: Complexes,
    tracers: Complexes,
    filters: TemplateFilters,
    coverage: Coverage,
) -> Complexes:
    """The template's B coefficients, from `reconstruct_kappa` and (n, n_alm) external tracers."""
    kappa = scale(reconstructed, filters.tracer_weights[0])
    if len(tracers):
        kappa += mix(filters.tracer_weights[None, 1:], tracers)[0]
    e_modes = mix(filters.e_filter[None, None], teb[1:2])[0]
    lmax = min(TEMPLATE_LMAX, lmax_of(teb))
    grid = coverage.grid(lmax_of(e_modes) + lmax_of(kappa) + lmax)
    return lensing_b_modes(e_modes, kappa, grid, lmax)
