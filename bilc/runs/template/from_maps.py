"""A lensing template from a user's high-resolution maps and mass tracers."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bilc.core.cmb import CMBSpectra, camb_spectra, fiducial_spectra
from bilc.core.lensing_cuts import within
from bilc.core.maps import ChannelMap, Maps
from bilc.core.tracers import TracerSpectra
from bilc.delensing.chain import build_template, expected_spectra, reconstruct_kappa
from bilc.delensing.checks import expected_power, require_correlations, require_power
from bilc.delensing.coverage import COVERAGE_NSIDE, Coverage, survey_coverage
from bilc.delensing.estimators import cmb_matrix
from bilc.delensing.filters import design_reconstruction, design_template
from bilc.delensing.harmonic_input import coadd, masked_alm, usable_lmax
from bilc.delensing.prediction import band_ratio
from bilc.io.fits import read_weights
from bilc.io.observation import read_observation
from bilc.io.template_file import TemplateSettings, read_template_settings, read_tracer_spectra
from bilc.runs.template.scalar_maps import check_scalar_maps
from bilc.sphere.grid import healpix_grid, nside_for
from bilc.sphere.harmonics import alm_size, cross_spectra, lmax_of, resize, scale
from bilc.sphere.resolution import regrade
from bilc.support.errors import InputError, reading
from bilc.support.progress import progress
from bilc.support.types import Array


@dataclass(frozen=True, eq=False)
class Template:
    """A template's B coefficients, and the C_l that `CrossSpectra` needs with them.

    Both are zero above `lmax`, where the EB estimator would put the sky's own B modes in them.

    Attributes
    ----------
    removed
        The predicted share of the lensing power that it removes, from l = 30 to at most 300.
    power_ratio
        Its measured power over the predicted one, at those multipoles.
    """

    b_modes: Array
    cl: Array
    lmax: int
    frame: str | None
    fsky: float
    removed: float
    power_ratio: float

    def qu(self) -> Array:
        """Q and U in uK_CMB, with no beam and no pixel window."""
        eb = np.array([np.zeros_like(self.b_modes), self.b_modes])
        return healpix_grid(nside_for(lmax_of(eb))).synthesis(eb, 2)


def make_template(settings_file: str | Path) -> Template:
    """Run the whole chain on the files that a settings file names."""
    settings = read_template_settings(Path(settings_file))
    cuts = settings.cuts
    cmb = (
        camb_spectra(settings.cosmology, settings.lmax)
        if settings.cosmology
        else fiducial_spectra()
    )
    kappa = cmb.kappa[: min(cuts.kappa[1], settings.lmax) + 1]
    spectra = read_tracer_spectra(settings.tracers, kappa)
    maps = read_observation(settings.observation)
    lmax = _common_lmax(maps, settings)
    frame, temperature, tracer_maps, observed = check_scalar_maps(settings, maps)
    with reading(settings.observation):
        coverage = survey_coverage(_hits(maps) * observed, settings.apodisation_deg)
    field = read_weights(settings.field_hits, frame) if settings.field_hits else coverage.mask
    with reading(settings.field_hits or settings.observation):
        design = (cuts, coverage.mean_noise_level(field))
    teb, noise = _cmb_harmonics(maps, temperature, coverage, cmb.up_to(lmax), settings)
    spectra = spectra.up_to(min(kappa.size - 1, lmax), [2 * item.nside for item in tracer_maps])
    tracers = _tracer_harmonics(tracer_maps, spectra, coverage, settings)
    reconstruction = design_reconstruction("MV" if temperature else "POL", cmb, noise, *design)
    filters = design_template(reconstruction, spectra, cmb, noise, *design)
    reconstructed = reconstruct_kappa(teb, reconstruction, coverage)
    require_correlations(reconstructed, tracers, filters, coverage)
    b_modes = build_template(teb, reconstructed, tracers, filters, coverage)
    valid = np.arange(lmax_of(b_modes) + 1) < cuts.polarisation[0]
    last = int(valid.sum()) - 1
    cl = expected_spectra(filters, coverage, field).removed * valid
    on_sphere = expected_spectra(filters, coverage, np.ones(12)).auto
    return Template(
        scale(b_modes, valid),
        cl,
        last,
        frame,
        float(coverage.mask.mean()),
        band_ratio(cl, cmb.lensing_bb, lmax=min(last, 300)),
        band_ratio(cross_spectra(b_modes[None])[0, 0], on_sphere, lmax=min(last, 300)),
    )


def _common_lmax(maps: Maps, settings: TemplateSettings) -> int:
    for item in maps.channel_maps:
        if not item.channel.has_noise_model:
            raise InputError(f"{item.source}: the filters need depth_uk_arcmin or noise")
    lmax = max(usable_lmax(item, settings.lmax) for item in maps.channel_maps)
    needed = max(512, settings.cuts.lowest_lmax)
    if lmax < needed:
        raise InputError(
            f"{settings.observation}: lmax, the pixels and the beams allow only l <= {lmax}, "
            f"but a template with these cuts needs {needed} or more"
        )
    return lmax


def _hits(maps: Maps) -> Array:
    """The channels' relative hits, weighted as the channels are at l = 500."""
    hits = [np.ones(12) if item.hits is None else item.hits for item in maps.channel_maps]
    weights = [
        item.transfer(500)[-1] ** 2 / item.channel.noise(500)[-1] for item in maps.channel_maps
    ]
    return np.average([regrade(values, COVERAGE_NSIDE) for values in hits], 0, weights)


def _cmb_harmonics(
    maps: Maps,
    temperature: list[ChannelMap],
    coverage: Coverage,
    cmb: CMBSpectra,
    settings: TemplateSettings,
) -> tuple[Array, Array]:
    """Masked T, E and B, and their noise spectra, checked against the data."""
    lmax = cmb.kappa.size - 1
    teb, noise = np.zeros((3, alm_size(lmax)), np.complex64), np.zeros((3, lmax + 1))
    teb[1:], noise[1:] = coadd(progress(maps.channel_maps, "polarisation"), coverage.mask, lmax)
    if temperature:
        teb[:1], noise[:1] = coadd(progress(temperature, "temperature"), coverage.mask, lmax)
    expected = expected_power(np.einsum("iil->il", cmb_matrix(cmb)), noise, coverage)
    used = settings.cuts.usable(lmax)
    advice = "the units, beams, noise levels, hits and the sign of U"
    for row, name in ((1, "E"), (2, "B")):
        # The mask's edge turns some of the much stronger E modes into B.
        clean = used[row] & (expected[1] < 20 * expected[row])
        require_power(
            teb[row], expected[row], clean, f"{settings.observation}: {name} modes", advice
        )
    if temperature:
        top = max(usable_lmax(item, lmax) for item in temperature)
        advice = "the units, beams and noise, which must include foregrounds and the atmosphere"
        source = str(settings.temperature[0].map)
        require_power(teb[0], expected[0], used[0] & within((2, top), lmax), source, advice)
    return teb, noise


def _tracer_harmonics(
    tracer_maps: list[ChannelMap],
    spectra: TracerSpectra,
    coverage: Coverage,
    settings: TemplateSettings,
) -> Array:
    """Tracers are nearly white, so they need no taper, and the E modes already carry one."""
    lmax, inside = spectra.total.shape[-1] - 1, (coverage.mask > 0).astype(float)
    alm = np.zeros((len(tracer_maps), alm_size(lmax)), np.complex64)
    for row, item in enumerate(progress(tracer_maps, "tracers")):
        alm[row] = resize(masked_alm(item.load()[0], inside, min(lmax, 2 * item.nside)), lmax)[0]
        auto = spectra.total[row, row]
        used = (auto > 0) & within(settings.cuts.kappa, lmax)
        advice = "that its spectra are C_l of the map as it stands: units, beam and noise included"
        require_power(alm[row], auto * inside.mean(), used, item.source, advice)
    return alm
