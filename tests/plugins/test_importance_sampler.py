"""The quick sampler against quadrature, and CrossSpectra under MPI."""

import sys

import numpy as np
import pytest
from cobaya import get_model, run
from cobaya.log import LoggedError
from getdist import loadMCSamples
from sizes import shortened

from bilc.core.components import FIDUCIAL
from bilc.io.yaml_file import read_yaml, write_yaml

SAMPLER = "cobaya_plugins.ImportanceSampler"


@pytest.fixture
def survey(repository, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    info = shortened(read_yaml(repository / "yaml/so_r.yaml"))
    return info | {"sampler": {SAMPLER: {"seed": 1}}}


def test_another_likelihood_and_a_prior_count_as_in_quadrature(survey):
    survey["params"] = FIDUCIAL | {"A_dust": {"prior": [0, 80]}, "r": {"prior": [0, 0.1]}}
    survey["likelihood"]["cobaya_plugins.CrossSpectra"]["departures"] = False
    survey["likelihood"]["other"] = "lambda r: -((r - 0.012) / 0.002)**2 / 2"
    survey["prior"] = {"tilt": "lambda A_dust: -0.3 * A_dust"}
    chain = run(survey)[1].samples(to_getdist=True)
    model = get_model({key: survey[key] for key in ("theory", "likelihood", "params", "prior")})
    grid = np.meshgrid(np.linspace(15, 45, 41), np.linspace(0.001, 0.025, 41))
    points = dict(zip(("A_dust", "r"), np.reshape(grid, (2, -1))))
    logs = [model.logpost(dict(zip(points, point))) for point in zip(*points.values())]
    weights = np.exp(logs - np.max(logs))
    for name, values in points.items():
        mean, sigma = (
            np.average(values, 0, weights),
            np.cov(values, aweights=weights, ddof=0) ** 0.5,
        )
        assert chain.mean(name) == pytest.approx(mean, abs=0.08 * sigma)
        assert chain.std(name) == pytest.approx(sigma, rel=0.06)


def test_it_varies_a_parameter_of_the_users_own(survey):
    """x is r plus a Gaussian, so its mean and variance follow from those of r."""
    survey["likelihood"]["more"] = "lambda x, r: -((x - r) / 0.02)**2 / 2"
    survey["params"] |= {"x": {"prior": [-0.15, 0.15]}}
    survey["sampler"][SAMPLER]["effective_samples"] = 1000
    chain = run(survey)[1].samples(to_getdist=True)
    assert chain.mean("x") == pytest.approx(chain.mean("r"), abs=0.1 * chain.std("x"))
    assert chain.std("x") == pytest.approx(np.hypot(0.02, chain.std("r")), rel=0.07)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("block", "changes"),
    [
        ("likelihood", {"far": "lambda r: -((r - 0.09) / 0.001)**2"}),
        ("prior", {"far": "lambda r: -np.inf if r < 0.09 else 0"}),
    ],
)
def test_a_run_far_from_the_spectras_posterior_matches_quadrature(survey, block, changes):
    survey["params"] = FIDUCIAL | {"r": {"prior": [0, 0.1]}}
    survey[block] = survey.get(block, {}) | changes
    chain = run(survey)[1].samples(to_getdist=True)
    model = get_model({key: survey[key] for key in survey.keys() - {"sampler", "output"}})
    r = np.arange(0.08, 0.1, 2e-5) + 1e-5
    logs = np.array([model.logpost([one]) for one in r])
    weights = np.exp(logs - logs.max())
    sigma = np.cov(r, aweights=weights, ddof=0) ** 0.5
    assert chain.mean("r") == pytest.approx(np.average(r, 0, weights), abs=0.1 * sigma)
    assert chain.std("r") == pytest.approx(sigma, rel=0.07)


@pytest.mark.slow
def test_mpi_ranks_share_the_work_and_a_rerun_keeps_the_samples(survey, tmp_path, command):
    write_yaml(tmp_path / "run.yaml", survey)
    command("mpirun", "-n", 2, "cobaya-run", "run.yaml")
    first, second = (np.loadtxt(f"chains/so_r.{rank}.txt") for rank in (1, 2))
    assert not np.isin(first[:, 1], second[:, 1]).all()
    for option in ({}, {"resume": True}):
        with pytest.raises(LoggedError):
            run(survey | option)
    chain, alone = (
        loadMCSamples("chains/so_r"),
        run(survey | {"output": None})[1].samples(to_getdist=True),
    )
    assert chain.numrows == len(first) + len(second)
    assert chain.mean("r") == pytest.approx(alone.mean("r"), abs=0.12 * alone.std("r"))


def test_samples_gathers_every_rank(survey, tmp_path, command):
    write_yaml(tmp_path / "run.yaml", survey)
    script = (
        "import cobaya; sampler = cobaya.run('run.yaml')[1]; "
        "print(f'<{len(sampler.samples(True))} {sampler.samples(to_getdist=True).numrows}>')"
    )
    printed = command("mpirun", "-n", 2, sys.executable, "-c", script)
    total = loadMCSamples("chains/so_r").numrows
    assert printed.count(f"<{total} {total}>") == 2
