"""Files of every stored format still open. Each folder is as the version that wrote it left it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import bilc
from bilc.cli import main
from bilc.core.components import FIDUCIAL
from bilc.io.store import FORMAT_VERSION
from bilc.io.template_file import TemplateFiles, with_template
from bilc.support.paths import paths_relative_to

CL = 1e-3 / np.maximum(np.arange(200.0), 1) ** 2


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def folder(request, tmp_path):
    return shutil.copytree(Path(__file__).with_name(f"format_{request.param}"), tmp_path / "old")


def test_samples_and_spectra_give_the_values_that_they_gave(folder):
    values = json.loads((folder / "values.json").read_text())
    for method in ("bayesian", "paper"):
        likelihood = bilc.load_samples(folder / f"{method}.npz").likelihood
        assert likelihood(CL) - likelihood(2 * CL) == pytest.approx(values[method], rel=1e-4)
    likelihood = bilc.GaussianLikelihood(
        bilc.read_sacc(folder / "spectra.fits"), calibration=False, departures=False
    )
    assert likelihood.chi2(FIDUCIAL, CL) == pytest.approx(values["spectra"])


def test_maps_and_their_observation_file_open_whole(folder):
    values = json.loads((folder / "values.json").read_text())
    maps = bilc.read_observation(folder / "maps/observation.yaml")
    assert maps.mask.mean() == pytest.approx(values["fsky"])
    for item, wanted in zip(maps.channel_maps, values["maps"], strict=True):
        found = {
            "name": item.channel.name,
            "rms": item.load().std(),
            "first": item.load()[1, 1, 5],
            "noise": item.sky_noise(8)[8],
            "transfer": item.transfer(8)[8],
            "hits": item.hits[7],
            "rj": item.channel.band.weights.sum(),
        }
        assert found == pytest.approx(wanted)


def test_a_template_opens_with_its_spectrum(folder):
    wanted = json.loads((folder / "values.json").read_text())["template"]
    with paths_relative_to(folder):
        files = TemplateFiles(map="template.fits", spectrum="template.spectrum.txt")
    item = with_template(bilc.simulate_maps(r=0, seed=0, nside=8, frame="C"), files).channel_maps[
        -1
    ]
    assert item.load().std() == pytest.approx(wanted["rms"])
    assert item.spectrum.under(np.ones(12))[40] == pytest.approx(wanted["cl"])


@pytest.mark.parametrize("prefix", ["", "spectra_"])
def test_a_later_version_reports_a_campaign_but_does_not_add_to_it(folder, prefix, capsys):
    run, output = folder / f"{prefix}run.yaml", folder / f"{prefix}campaign"
    before = (output / "summary.csv").read_text()
    (output / "summary.csv").unlink()
    assert main(["campaign", str(run), "-o", str(output), "-n", "1"]) == 0
    assert (output / "summary.csv").read_text() == before
    assert main(["campaign", str(run), "-o", str(output), "-n", "2"]) == 1
    assert "was begun with bilc 0.1.0" in capsys.readouterr().err
    run.write_text(run.read_text().replace("r: 0.05", "r: 0.04"))
    assert main(["campaign", str(run), "-o", str(output), "-n", "1"]) == 1
