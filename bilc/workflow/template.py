"""`bilc template`: a lensing template from a user's high-resolution maps and mass tracers."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from bilc.core.cmb import CMBSpectra, camb_spectra, fiducial_spectra
from bilc.core.errors import InputError
from bilc.core.grid import healpix_grid, nside_for, nside_of
from bilc.core.harmonics import alm_size, cross_spectra, lmax_of, resize, scale
from bilc.core.lensing_survey import TracerSpectra, within
from bilc.core.maps import ChannelMap, Maps, clear_missing, combine_masks, unmasked
from bilc.core.progress import progress
from bilc.core.resolution import regrade
from bilc.core.types import Array
from bilc.delensing.chain import build_template, expected_spectra
from bilc.delensing.coverage import COVERAGE_NSIDE, Coverage, survey_coverage
from bilc.delensing.estimators import cmb_matrix
from bilc.delensing.filters import design_reconstruction, design_template
from bilc.delensing.harmonic_input import (
    coadd,
    expected_power,
    masked_alm,
    require_power,
    usable_lmax,
)
from bilc.delensing.prediction import TemplateSpectra, band_ratio
from bilc.io.channels import to_channels
from bilc.io.fits import FitsMap, read_scalar, read_temperature, read_weights, write_map
from bilc.io.observation import read_observation
from bilc.io.store import reading
from bilc.io.tables import write_columns
from bilc.io.template_file import TemplateSettings, read_template_settings, read_tracer_spectra


@dataclass(frozen=True, eq=False)
class Template:
    """A template's B coefficients, and what to expect of them.

    Attributes
    ----------
    in_field, on_sphere
        Its predicted spectra under the B-mode survey's weights, and averaged over the whole sky.
    """

    b_modes: Array
    in_field: TemplateSpectra
    on_sphere: TemplateSpectra
    lensing_bb: Array
    coverage: Coverage
    frame: str | None


def template_command(settings_file: Path, output: Path) -> str:
    """Write the template's Q and U to `output`, and its predicted spectrum beside it."""
    settings = read_template_settings(settings_file)
    if output.suffix.lower() != ".fits":
        output = output.with_name(f"{output.name}.fits")
    table = output.with_suffix(".spectrum.txt")
    _require_replaceable(output)
    template = make_template(settings)
    lmax = lmax_of(template.b_modes)
    # From the cut on, the template holds the sky's own B modes by way of the EB estimator.
    valid = np.arange(lmax + 1) < settings.cuts.polarisation[0]
    eb = np.array([np.zeros_like(template.b_modes), scale(template.b_modes, valid)])
    q, u = healpix_grid(nside_for(lmax)).synthesis(eb, 2)
    output.unlink(missing_ok=True)  # an older map must never stand beside the new spectrum
    write_columns(table, {"l": np.arange(lmax + 1), "C_l": template.in_field.removed * valid})
    keywords = {"BILCKIND": "lensing template", "LMAX": int(valid.sum()) - 1}
    write_map(output, {"Q": q, "U": u}, frame=template.frame, keywords=keywords)
    measured, top = cross_spectra(template.b_modes[None])[0, 0], min(300, int(valid.sum()) - 1)
    return (
        f"Wrote {output} and {table}\n"
        f"Multipoles: below {valid.sum()}, where the estimators' B modes begin\n"
        f"Sky fraction: {template.coverage.mask.mean():.3f}\n"
        f"Lensing power removed at l = 30-{top}: "
        f"{band_ratio(template.in_field.removed, template.lensing_bb, lmax=top):.1%} (predicted)\n"
        f"Template power, measured over predicted: "
        f"{band_ratio(measured, template.on_sphere.auto, lmax=top):.3f}"
    )


def _require_replaceable(output: Path) -> None:
    """A slip in the output's name must not cost the user one of their maps."""
    if output.exists():
        with reading(output), output.open("rb") as stream:
            if b"'lensing template'" not in stream.read(4 * 2880):
                raise InputError("exists and is not a lensing template; choose another name")


def make_template(settings: TemplateSettings) -> Template:
    """Run the whole chain on the files that `settings` names."""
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
    frame, temperature, tracer_maps, observed = _read_scalar_maps(settings, maps)
    with reading(settings.observation):
        coverage = survey_coverage(_hits(maps) * observed, settings.apodisation_deg)
    field = read_weights(settings.field_hits, frame) if settings.field_hits else coverage.mask
    with reading(settings.field_hits or settings.observation):
        design = (cuts, coverage.mean_noise_level(field))
    teb, noise = _cmb_harmonics(maps, temperature, coverage, cmb.up_to(lmax), settings)
    spectra = spectra.up_to(min(kappa.size - 1, lmax), [2 * nside_of(m) for m in tracer_maps])
    tracers = _tracer_harmonics(tracer_maps, spectra, coverage, settings)
    reconstruction = design_reconstruction("MV" if temperature else "POL", cmb, noise, *design)
    filters = design_template(reconstruction, spectra, cmb, noise, *design)
    return Template(
        build_template(teb, tracers, filters, coverage),
        expected_spectra(filters, coverage, field),
        expected_spectra(filters, coverage, np.ones(12)),
        cmb.lensing_bb,
        coverage,
        frame,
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


def _read_scalar_maps(
    settings: TemplateSettings, maps: Maps
) -> tuple[str | None, list[ChannelMap], list[Array], Array]:
    """The common frame, the temperature channels, the tracer maps, and the sky that all cover."""
    frame, observed = (
        maps.frame,
        unmasked(np.ones(12) if maps.mask is None else maps.mask, COVERAGE_NSIDE),
    )

    def admit(found: FitsMap, path: Path, mask_file: Path | None = None) -> Array:
        nonlocal frame, observed
        frame = frame or found.frame
        if found.frame not in (None, frame):
            raise InputError(f"{path}: its frame is {found.frame}, but the other maps have {frame}")
        own_mask = read_weights(mask_file, frame) > 0 if mask_file else None
        present = clear_missing(found.values, combine_masks(maps.mask, own_mask), path)
        for seen in (present, own_mask):
            observed = observed if seen is None else observed & unmasked(seen, COVERAGE_NSIDE)
        if not observed.any():
            raise InputError(f"{path}: shares no sky with the other maps")
        return found.values.astype(np.float32)

    temperature = []
    for entry, channel in zip(settings.temperature, to_channels(settings.temperature)):
        values = admit(read_temperature(entry.map, channel.band, entry.units), entry.map)
        load, window = partial(np.asarray, values[None]), maps.channel_maps[0].pixel_window
        temperature.append(ChannelMap(channel, load, nside_of(values), 1, window))
    entries = progress(settings.tracers.values(), "tracers")
    tracers = [admit(read_scalar(entry.map), entry.map, entry.mask) for entry in entries]
    return frame, temperature, tracers, observed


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
    tracer_maps: list[Array], spectra: TracerSpectra, coverage: Coverage, settings: TemplateSettings
) -> Array:
    """Tracers are nearly white, so they need no taper, and the E modes already carry one."""
    lmax, inside = spectra.total.shape[-1] - 1, (coverage.mask > 0).astype(float)
    alm = np.zeros((len(tracer_maps), alm_size(lmax)), np.complex64)
    for row, (values, entry) in enumerate(zip(tracer_maps, settings.tracers.values())):
        alm[row] = resize(masked_alm(values, inside, min(lmax, 2 * nside_of(values))), lmax)[0]
        auto = spectra.total[row, row]
        used = (auto > 0) & within(settings.cuts.kappa, lmax)
        advice = "that its spectra are C_l of the map as it stands: units, beam and noise included"
        require_power(alm[row], auto * inside.mean(), used, str(entry.map), advice)
    return alm
