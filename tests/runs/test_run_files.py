"""Every shipped run file works, shortened, with the network blocked."""

import socket
from pathlib import Path

import numpy as np
import pytest
from cobaya import run
from sizes import shortened

from bilc.campaign.file import read_campaign
from bilc.io.yaml_file import read_yaml

SHIPPED = {
    path.name: read_yaml(path) for path in (Path(__file__).parents[2] / "yaml").glob("*.yaml")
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
    info = shortened(SHIPPED[name])
    run(info, no_mpi=True)
    chain = np.loadtxt(f"chains/{Path(name).stem}.1.txt", ndmin=2)
    (options,) = info["sampler"].values()
    assert np.isfinite(chain).all()
    if "mcmc" in info["sampler"]:
        assert len(chain) == options["max_samples"]
    else:
        assert chain[:, 0].sum() ** 2 / np.sum(chain[:, 0] ** 2) >= options["effective_samples"]


@pytest.mark.parametrize("name", sorted(name for name in SHIPPED if "run" in SHIPPED[name]))
def test_campaign_file_has_valid_and_distinct_cases(name, repository, reference_data):
    cases = read_campaign(repository / "yaml" / name)
    assert len({case.fingerprint() for case in cases}) == len(cases) > 1
