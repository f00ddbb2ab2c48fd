import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from scipy.stats import norm

import bilc
from bilc.campaign.file import read_campaign
from bilc.campaign.outcome import Outcome, load_outcome, summary_row
from bilc.campaign.run import run_campaign
from bilc.cli.campaign import campaign_command
from bilc.inference.posterior import Summary

CAMPAIGN = """
run: {run}
realisations: 8
theory: {{cobaya_plugins.BayesianILC: {{lmax: 16, steps: 12}}}}
cases:
  '=$\\frac_/..': {{simulation: {{r: {r}}}}}
  three bands:
    realisations: 1
    simulation:
      instrument:
      - {{frequency_ghz: 90, fwhm_arcmin: 9, depth_uk_arcmin: 2}}
      - {{frequency_ghz: 150, fwhm_arcmin: 9, depth_uk_arcmin: 2}}
      - {{frequency_ghz: 220, fwhm_arcmin: 9, depth_uk_arcmin: 2}}
"""


def write_campaign(folder, repository, r="1e-2"):
    (folder / "c.yaml").write_text(CAMPAIGN.format(run=repository / "yaml/bilc_r.yaml", r=r))
    return folder / "c.yaml"


def results(folder):
    return [load_outcome(path).summary for path in sorted(folder.glob("realisations/[!.]*"))]


@pytest.mark.slow
def test_killed_and_mpi_campaigns_match_a_serial_one(tmp_path, repository, command):
    path = write_campaign(tmp_path, repository)
    table = campaign_command(path, tmp_path / "serial", None, workers=1, pdf=False)
    wanted = results(tmp_path / "serial")
    assert len(set(wanted)) == 9 and wanted.count(None) == 1
    assert "=$\\frac_/.." in table
    assert len(list((tmp_path / "serial").glob("*/*.png"))) == 6

    arguments = [
        sys.executable,
        "-m",
        "bilc",
        "campaign",
        path,
        "-j",
        "2",
        "-o",
        tmp_path / "killed",
    ]
    with subprocess.Popen(arguments, start_new_session=True) as process:
        while process.poll() is None and not any(tmp_path.glob("killed/realisations/[!.]*")):
            time.sleep(0.005)
        os.killpg(process.pid, signal.SIGKILL)
    finished = {
        file: file.stat().st_mtime_ns for file in tmp_path.glob("killed/realisations/[!.]*")
    }
    assert 0 < len(finished) < 9
    command(*arguments)
    assert all(file.stat().st_mtime_ns == written for file, written in finished.items())
    command("mpirun", "-n", 2, "bilc", "campaign", path, "-o", "mpi")
    for name in ("killed", "mpi"):
        assert results(tmp_path / name) == wanted
        assert (tmp_path / name / "summary.csv").read_text() == (
            tmp_path / "serial/summary.csv"
        ).read_text()

    with pytest.raises(bilc.InputError, match="other settings"):
        run_campaign(
            read_campaign(write_campaign(tmp_path, repository, r=0.02)), tmp_path / "serial"
        )
    assert "other settings" in command(
        "mpirun", "-n", 2, "bilc", "campaign", path, "-o", "mpi", fails=True
    )
    assert results(tmp_path / "serial") == wanted


@pytest.mark.parametrize(("bias", "scatter"), [(0, 1), (0.5, 1), (0, 2)])
def test_the_table_recovers_a_known_bias_and_scatter(bias, scatter):
    peaks = np.random.default_rng(0).normal(10 + 3 * bias, 3 * scatter, 2000)
    row = summary_row([Outcome(10, Summary(p, p, 3, p - 3, p + 3, p + 5)) for p in peaks])
    coverage = norm.cdf(1, bias, scatter) - norm.cdf(-1, bias, scatter)
    for name, wanted in (
        ("bias_sigmas", bias),
        ("scatter_sigmas", scatter),
        ("coverage_68", coverage),
    ):
        assert abs(row[name] - wanted) < 3 * row[f"{name}_error"] < 0.15


def test_a_changed_table_of_spectra_changes_the_case(tmp_path, repository):
    theory = "{cobaya_plugins.BModeTemplates: {spectra: cl.txt}}"
    (tmp_path / "c.yaml").write_text(f"run: {repository / 'yaml/bilc_r.yaml'}\ntheory: {theory}")
    (case,) = read_campaign(tmp_path / "c.yaml")
    (tmp_path / "cl.txt").write_text("2 1 1")
    before = case.fingerprint()
    (tmp_path / "cl.txt").write_text("2 1 2")
    assert case.fingerprint() != before
