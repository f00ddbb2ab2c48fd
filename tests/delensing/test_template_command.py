"""`bilc template` on FITS files that healpy wrote."""

import healpy
import numpy as np
import pytest
import yaml

import bilc
from bilc.cli.template import template_command
from bilc.core.cmb import fiducial_spectra
from bilc.core.seds import cmb_sed
from bilc.delensing.template import band_ratio
from bilc.io.curves import read_spectrum
from bilc.simulation.lensing import LensedSky
from bilc.simulation.tracers import simulate_tracers, tracer_spectra
from bilc.sphere.beams import ARCMIN, pixel_window
from bilc.sphere.harmonics import cross_spectra
from bilc.support.errors import InputError
from bilc.support.random import Streams

NSIDE, LMAX = 256, 512
BEAMS, DEPTH = (4.0, 12.0), 6.0


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    """Two channels in K with an offset, a cut full of NaN, and two tracers."""
    folder, rng = tmp_path_factory.mktemp("lat maps"), np.random.default_rng(6)
    sky = LensedSky(Streams(6), LMAX)
    teb = np.concatenate([sky.temperature(), sky.polarisation(LMAX)]).astype(complex)
    mask = healpy.pix2vec(NSIDE, np.arange(12 * NSIDE**2))[0] < 0.5

    def write(name, maps, **options):
        healpy.write_map(folder / name, maps, coord="C", dtype=np.float32, **options)

    for number, fwhm in enumerate(BEAMS):
        beam = healpy.gauss_beam(fwhm * ARCMIN, LMAX) * pixel_window(NSIDE, LMAX)
        tqu = healpy.alm2map([healpy.almxfl(alm, beam) for alm in teb], NSIDE)
        tqu += rng.normal(0, DEPTH / healpy.nside2resol(NSIDE, True), tqu.shape)
        tqu[0] += 2.7e5
        write(f"lat{number}.fits", np.where(mask, 1e-6 * tqu, np.nan), column_units="K_CMB")
    write("mask.fits", mask)
    spectra = tracer_spectra(LMAX).select(["cib", "galaxies_3"])
    tracers = simulate_tracers(sky.unlensed[2], fiducial_spectra().kappa, spectra, rng=rng)
    for name, alm in zip(("cib", "gal"), tracers):
        write(f"{name}.fits", 1 + healpy.alm2map(alm.astype(complex), NSIDE) * 1.0)
    write("upside_down.fits", healpy.read_map(folder / "cib.fits")[::-1])
    tables = {
        "cib_cib": spectra.total[0, 0],
        "cib_gal": spectra.total[0, 1],
        "gal_gal": spectra.total[1, 1],
        "cib_kappa": spectra.with_kappa[0],
        "gal_kappa": spectra.with_kappa[1],
        "tenfold": 10 * spectra.total[1, 1],
    }
    for name, cl in tables.items():
        np.savetxt(folder / f"{name}.txt", np.transpose([np.arange(cl.size), cl]))
    return folder, teb[2]


def describe(folder, change=lambda settings, observation: None):
    channels = [
        {"map": f"lat{i}.fits", "frequency_ghz": 90 + i, "fwhm_arcmin": b, "depth_uk_arcmin": DEPTH}
        for i, b in enumerate(BEAMS)
    ]
    observation = {"channels": channels, "mask": "mask.fits"}
    cib = {"kappa": "cib_kappa.txt", "cib": "cib_cib.txt", "gal": "cib_gal.txt"}
    settings = {
        "observation": "lat.yaml",
        "temperature": [dict(channels[0])],
        "cuts": {"temperature": [300, 512]},
        "tracers": {
            "cib": {"map": "cib.fits", "lmin": 100, "spectra": cib},
            "gal": {"map": "gal.fits", "spectra": {"kappa": "gal_kappa.txt", "gal": "gal_gal.txt"}},
        },
    }
    change(settings, observation)
    (folder / "lat.yaml").write_text(yaml.safe_dump(observation))
    (folder / "template.yaml").write_text(yaml.safe_dump(settings))
    return folder / "template.yaml"


def test_the_written_template_removes_what_its_spectrum_says(survey, tmp_path):
    folder, true_b = survey
    output = tmp_path / "template.fits"
    report = template_command(describe(folder), output)
    q, u = healpy.read_map(output, (0, 1))
    _, e, b = healpy.map2alm([0 * q, q, u], LMAX, iter=0)
    spectra = cross_spectra(np.array([true_b, b, e]))
    fsky = float(report.split("Sky fraction: ")[1].split()[0])
    predicted = fsky * read_spectrum(tmp_path / "template.spectrum.txt")
    assert predicted[299] > 0 and not predicted[300:].any()
    assert spectra[1, 1, 300:].max() < 1e-3 * predicted[299]
    assert 0.7 < fsky < 0.75
    assert band_ratio(spectra[1, 1], predicted, lmax=280) == pytest.approx(1, abs=0.04)
    assert band_ratio(spectra[0, 1], predicted, lmax=280) == pytest.approx(1, abs=0.06)
    assert band_ratio(spectra[2, 2], predicted) < 1e-3


def test_units_ordering_sign_of_u_and_channel_order_change_nothing(survey):
    folder = survey[0]
    wanted = bilc.make_template(describe(folder))
    tqu = healpy.read_map(folder / "lat0.fits", (0, 1, 2), dtype=float) * [[1e3], [1e3], [-1e3]]
    healpy.write_map(
        folder / "other.fits",
        healpy.reorder(tqu * cmb_sed(90.0), r2n=True),
        nest=True,
        column_units="mK_RJ",
        extra_header=[("POLCCONV", "IAU")],
    )

    def change(settings, observation):
        settings["temperature"][0]["map"] = observation["channels"][0]["map"] = "other.fits"
        observation["channels"].reverse()

    found = bilc.make_template(describe(folder, change))
    np.testing.assert_allclose(found.cl, wanted.cl, rtol=1e-6)
    assert np.std(found.b_modes - wanted.b_modes) < 1e-3 * np.std(wanted.b_modes)


def test_arrays_give_the_template_of_their_files(survey):
    folder, spectra = survey[0], tracer_spectra(LMAX).select(["cib", "galaxies_3"])
    wanted = bilc.make_template(describe(folder))
    tqu = [1e6 * healpy.read_map(folder / f"lat{i}.fits", (0, 1, 2), dtype=float) for i in (0, 1)]
    band = bilc.Bandpass.tophat(90)
    channels = [bilc.Channel(str(fwhm), band, fwhm, DEPTH) for fwhm in BEAMS]
    channels.append(bilc.Channel("t", band, BEAMS[0], DEPTH, kind="temperature"))
    channels += [bilc.Channel(name, None, kind="tracer") for name in spectra.names]
    tracers = [healpy.read_map(folder / f"{name}.fits") for name in ("cib", "gal")]
    arrays = [tqu[0][1:], tqu[1][1:], tqu[0][0], *tracers]
    maps = bilc.Maps.from_arrays(arrays, channels, mask=healpy.read_map(folder / "mask.fits"))
    found = bilc.make_template(maps, spectra, cuts={"temperature": [300, 512]})
    np.testing.assert_allclose(found.cl, wanted.cl, rtol=1e-6)
    assert np.std(found.b_modes - wanted.b_modes) < 1e-3 * np.std(wanted.b_modes)


def test_polarisation_alone_suffices_and_replaces_an_older_template(survey, tmp_path):
    settings = describe(survey[0], lambda s, o: s.update(temperature=[], tracers={}))
    for _ in range(2):
        report = template_command(settings, tmp_path / "template")
    assert float(report.split()[-1]) == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda s, o: s["tracers"]["cib"]["spectra"].pop("gal"), "cib with gal once"),
        (lambda s, o: s["tracers"]["gal"]["spectra"].pop("kappa"), "a file for kappa"),
        (lambda s, o: s["tracers"]["gal"]["spectra"].update(lsst=0), "no tracer 'lsst'"),
        (lambda s, o: s["tracers"]["gal"]["spectra"].update(gal="no.txt"), "no.txt: no such"),
        (lambda s, o: s["tracers"]["gal"]["spectra"].update(kappa="tenfold.txt"), "above 1"),
        (
            lambda s, o: s["tracers"]["gal"]["spectra"].update(gal="tenfold.txt"),
            "gal.fits: the power",
        ),
        (lambda s, o: s["tracers"]["cib"].update(map="upside_down.fits"), "tracer cib: its cross"),
        (lambda s, o: s["temperature"][0].update(fwhm_arcmin=20), "lat0.fits: the power"),
        (lambda s, o: s["temperature"][0].pop("depth_uk_arcmin"), "give the noise"),
        (lambda s, o: o.update(polarisation_convention="IAU"), "sign of U"),
        (lambda s, o: [c.update(fwhm_arcmin=90) for c in o["channels"]], "allow only l <= 2"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(survey, tmp_path, change, cause):
    with pytest.raises(InputError, match=cause):
        template_command(describe(survey[0], change), tmp_path / "template.fits")
    assert not list(tmp_path.iterdir())


def test_another_map_is_never_overwritten(survey):
    victim = survey[0] / "cib.fits"
    before = victim.read_bytes()
    with pytest.raises(InputError, match="not as bilc wrote it"):
        template_command(describe(survey[0]), victim)
    assert victim.read_bytes() == before
