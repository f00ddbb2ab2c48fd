"""Files of every stored format still open. Each folder is as the version that wrote it left it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import bilc
from bilc.campaign import run
from bilc.campaign.file import read_campaign
from bilc.io.store import FORMAT_VERSION
from bilc.parametric.foregrounds import FIDUCIAL

CL = 1e-3 / np.maximum(np.arange(200.0), 1) ** 2


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def folder(request, tmp_path):
    return shutil.copytree(Path(__file__).with_name(f"format_{request.param}"), tmp_path / "old")


def test_samples_and_spectra_give_the_values_that_they_gave(folder):
    values = json.loads((folder / "values.json").read_text())
    for method in ("bayesian", "paper"):
        likelihood = bilc.load_samples(folder / f"{method}.npz").likelihood
        assert likelihood(CL) - likelihood(2 * CL) == pytest.approx(values[method], rel=1e-4)
    likelihood = bilc.GaussianLikelihood(bilc.read_sacc(folder / "spectra.fits"))
    assert likelihood.chi2(FIDUCIAL, CL) == pytest.approx(values["spectra"])


def test_a_later_version_reports_a_campaign_but_does_not_add_to_it(folder, monkeypatch):
    monkeypatch.setattr(run, "package_versions", lambda: {"bilc": "99"})
    table = folder / "campaign/summary.csv"
    before = table.read_text().splitlines()
    table.unlink()
    run.run_campaign(read_campaign(folder / "run.yaml", 1), folder / "campaign")
    assert table.read_text().splitlines() == before
    with pytest.raises(bilc.InputError, match="was begun with bilc"):
        run.run_campaign(read_campaign(folder / "run.yaml", 2), folder / "campaign")
