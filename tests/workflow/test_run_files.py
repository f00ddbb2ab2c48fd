"""Every shipped run file works, shortened, with the network blocked."""

import socket
from pathlib import Path

import numpy as np
import pytest
from cobaya import run

from bilc.io.yaml_file import read_yaml
from bilc.workflow.campaign.file import read_campaign
from bilc.workflow.run_file import overridden

SHIPPED = {
    path.name: read_yaml(path) for path in (Path(__file__).parents[2] / "yaml").glob("*.yaml")
}
SMALL_SURVEY = {
    "simulation": {"nside": 64, "sky_lmax": 128},
    "spectra": {"bin_width": 15, "n_bins": 4},
}


@pytest.fixture(autouse=True)
def _offline(monkeypatch, tmp_path):
    def refuse(*arguments):
        raise AssertionError("reached for the network")

    for name in ("connect", "connect_ex", "sendto"):
        monkeypatch.setattr(socket.socket, name, refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.delenv("PYSM_LOCAL_DATA", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", sorted(name for name in SHIPPED if "sampler" in SHIPPED[name]))
def test_run_file(name):
    info = SHIPPED[name]
    if options := info["likelihood"].get("cobaya_plugins.CrossSpectra"):
        lensing = (
            {"delensing": {"lmax": 600}} if "delensing" in options else {"lensing": "gaussian"}
        )
        changes = {"cobaya_plugins.CrossSpectra": SMALL_SURVEY | lensing}
        info = overridden(info, {"likelihood": changes})
    steps = 1 if "camb" in info["theory"] else 30
    short = {"max_samples": steps, "burn_in": 0, "measure_speeds": False, "seed": 0}
    run(overridden(info, {"sampler": {"mcmc": short}}), no_mpi=True)
    chain = np.loadtxt(f"chains/{Path(name).stem}.1.txt", ndmin=2)
    assert len(chain) == steps and np.isfinite(chain).all()


@pytest.mark.parametrize("name", sorted(name for name in SHIPPED if "run" in SHIPPED[name]))
def test_campaign_file_has_valid_and_distinct_cases(name, repository, reference_data):
    cases = read_campaign(repository / "yaml" / name)
    assert len({case.fingerprint() for case in cases}) == len(cases) > 1
