import copy

import numpy as np
import pytest
from cobaya import get_model, run
from cobaya.log import LoggedError
from cobaya.yaml import yaml_dump_file
from getdist import loadMCSamples

import bilc
from bilc.core.cmb import FIDUCIAL_COSMOLOGY
from bilc.runs.blind import BlindSettings, gibbs_samples
from bilc.runs.run_file import Run

ILC, TEMPLATES, LIKELIHOOD = (
    f"cobaya_plugins.{n}" for n in ("BayesianILC", "BModeTemplates", "BlackwellRao")
)
SPECTRA = bilc.fiducial_spectra()


def run_settings(info):
    return Run(info).settings(BlindSettings)


def model_of(info):
    return get_model({block: info[block] for block in ("theory", "likelihood", "params")})


def with_own_maps(info, folder, seed=1):
    bilc.write_observation(
        folder / "my maps/obs.yaml", bilc.simulate_maps(r=0.01, seed=seed, nside=16)
    )
    info["theory"][ILC] = {"observation": "my maps/obs.yaml", "lmax": 16}
    return info


def test_the_main_job_gives_the_posterior_and_its_figures(command, repository, tmp_path):
    assert "The run has converged" in command("cobaya-run", repository / "yaml/bilc_r.yaml")
    chain = loadMCSamples(str(tmp_path / "chains/bilc_r"), settings={"ignore_rows": 0.2})
    from bilc.io.yaml_file import read_yaml

    samples = gibbs_samples(run_settings(read_yaml(repository / "yaml/bilc_r.yaml")))
    wanted = bilc.r_posterior(samples.likelihood).summary()
    assert chain.mean("r") == pytest.approx(wanted.mean, abs=0.15 * wanted.sigma)
    assert chain.std("r") == pytest.approx(wanted.sigma, rel=0.15)
    assert "r = 0.01" in command("bilc", "plot", "chains/bilc_r")
    drawn = {path.stem for path in (tmp_path / "chains/bilc_r_plots").glob("*.png")}
    assert drawn == {"triangle", "spectrum", "multipoles", "maps", "tests"}


def test_cobaya_stored_samples_and_python_give_one_number(short_run, tmp_path):
    samples = gibbs_samples(run_settings(short_run))
    wanted = samples.likelihood(SPECTRA.bb(0.02, 0.8))
    assert model_of(short_run).loglike([0.02, 0.8])[0] == pytest.approx(wanted)
    bilc.save_samples(tmp_path / "s.npz", samples)
    del short_run["theory"][ILC]
    short_run["likelihood"][LIKELIHOOD] = {"samples": str(tmp_path / "s.npz")}
    assert model_of(short_run).loglike([0.02, 0.8])[0] == pytest.approx(wanted)
    del short_run["params"]["A_lens"]
    assert model_of(short_run).loglike([0.02])[0] == pytest.approx(
        samples.likelihood(SPECTRA.bb(0.02))
    )


def test_camb_agrees_with_the_templates_however_it_is_set_up(short_run):
    short_run["theory"][ILC]["lmax"] = 32
    with_camb = copy.deepcopy(short_run)
    del with_camb["theory"][TEMPLATES]
    with_camb["theory"]["camb"] = {"extra_args": {"lens_potential_accuracy": 0, "lmax": 50}}
    with_camb["params"] |= {**FIDUCIAL_COSMOLOGY, "nt": 0, "nnu": 3.044}
    points = [[0.01, 1], [0.003, 1.5], [0.03, 0.5]]
    slow, fast = (
        [model.loglike(p)[0] for p in points] for model in map(model_of, (with_camb, short_run))
    )
    assert np.ptp(fast) > 5
    assert np.ptp(np.subtract(slow, fast)) < 0.05


def test_templates_for_another_cosmology():
    def bump(options):
        info = {"theory": {TEMPLATES: options}, "likelihood": {"one": None}, "params": {"r": 1}}
        model = get_model(info)
        model.add_requirements({"Cl": {"bb": 10}})
        model.logposterior({})
        return model.provider.get_Cl()["bb"][3]

    assert bump({"cosmology": {"tau": 0.08}}) / bump(None) == pytest.approx(1.6, abs=0.2)


def test_resume_minimize_and_post(short_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    info = with_own_maps(short_run, tmp_path)
    run(info, no_mpi=True)
    info["sampler"]["mcmc"]["max_samples"] = 400
    run(info, resume=True, no_mpi=True)
    assert len(np.loadtxt("chains/bilc_r.1.txt")) == 400

    peak = run(info, minimize=True, no_mpi=True)[1].products()["minimum"]
    likelihood = gibbs_samples(run_settings(info)).likelihood
    grid = bilc.r_posterior(likelihood)
    best = likelihood(SPECTRA.bb(grid.r[:, None, None], grid.a_lens[:, None])).max()
    assert -peak["chi2"] / 2 == pytest.approx(best, abs=0.1)

    changed = {
        "add": {
            "likelihood": {LIKELIHOOD: None},
            "prior": {"lensing": "lambda A_lens: -50 * (A_lens - 1)**2"},
        }
    }
    changed["remove"] = {"likelihood": {LIKELIHOOD: None}}
    run({"output": "chains/bilc_r", "post": {"suffix": "a", **changed}}, no_mpi=True)
    assert loadMCSamples("./chains/bilc_r.post.a").std("A_lens") < 0.15


def test_changed_maps_are_not_resumed_and_bad_input_keeps_the_chain(
    short_run, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    info = with_own_maps(short_run, tmp_path)
    run(info, no_mpi=True)
    chain = (tmp_path / "chains/bilc_r.1.txt").read_bytes()
    with_own_maps(info, tmp_path, seed=2)
    with pytest.raises(LoggedError, match="not compatible"):
        run(info, resume=True, no_mpi=True)
    with pytest.raises(LoggedError, match="have changed"):
        run("chains/bilc_r.updated.yaml", resume=True, no_mpi=True)
    info["theory"][ILC]["lmax"] = 40
    with pytest.raises(LoggedError, match=r"090GHz\.fits: lmax 40 is above 2 Nside"):
        run(info, force=True, no_mpi=True)
    assert (tmp_path / "chains/bilc_r.1.txt").read_bytes() == chain


def test_a_misspelt_key_is_one_line(short_run, tmp_path, command):
    short_run["theory"][ILC]["simulation"]["nsid"] = 8
    yaml_dump_file(str(tmp_path / "run.yaml"), short_run)
    printed = command("cobaya-run", "run.yaml", fails=True)
    assert printed.count("unknown key 'nsid'; did you mean 'nside'?") == 1
    assert "Traceback" not in printed


OUTSIDE = """
import os, numpy as np, bilc
from bilc.core.seds import cmb_sed, dust_sed, sync_sed

def known_seds(maps, lmax):
    with open("calls.txt", "a") as calls:
        calls.write("called\\n")
    ghz = np.array([c.band.centre_ghz for c in maps.channels])
    depth = np.array([c.depth_uk_arcmin for c in maps.channels])
    seds = np.array([cmb_sed(ghz), dust_sed(ghz, 1.54, 20), sync_sed(ghz, -3)]) / cmb_sed(ghz)
    w = np.linalg.pinv(seds / depth)[:, 0] / depth
    qu = sum(weight * item.load() for weight, item in zip(w, maps.channel_maps))
    channel = bilc.Channel("clean", None, 0, np.linalg.norm(w * depth), smoothed_to_arcmin=540)
    return bilc.Maps.from_arrays([qu], [channel])
"""


def test_an_outside_method_runs_once_under_mpi_from_another_folder(
    short_run, tmp_path, command, monkeypatch
):
    (tmp_path / "theirs.py").write_text(OUTSIDE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    short_run["theory"][ILC]["calibration"] = False
    wanted = gibbs_samples(run_settings(short_run)).likelihood
    bilc.write_observation(tmp_path / "runs/maps/obs.yaml", run_settings(short_run).maps())
    short_run["theory"][ILC] = {
        "observation": "maps/obs.yaml",
        "lmax": 16,
        "method": "theirs:known_seds",
        "calibration": False,
    }
    yaml_dump_file(str(tmp_path / "runs/run.yaml"), short_run)
    text = (tmp_path / "runs/run.yaml").read_text()
    (tmp_path / "runs/run.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    command("mpirun", "-n", 2, "cobaya-run", "runs/run.yaml")
    assert (tmp_path / "calls.txt").read_text() == "called\n"
    for rank in (1, 2):
        _, _, r, a_lens, *_, chi2 = np.loadtxt(tmp_path / f"chains/bilc_r.{rank}.txt").T
        assert np.std(chi2 / 2 + wanted(SPECTRA.bb(r[:, None], a_lens[:, None]))) < 0.3


@pytest.mark.parametrize(
    ("plugin", "option"), [(ILC, "lmax: 32"), (TEMPLATES, "cosmology:"), (LIKELIHOOD, "samples:")]
)
def test_doc_and_bib(plugin, option, capsys):
    from cobaya.bib import bib_script
    from cobaya.doc import doc_script

    doc_script([plugin])
    assert option in capsys.readouterr().out
    bib_script([plugin])
    assert "@article" in capsys.readouterr().out.partition(plugin.partition(".")[2])[2]


def test_class_agrees_with_camb(short_run):
    pytest.importorskip("classy", reason="the `class` extra is not installed")
    short_run["theory"][ILC]["lmax"] = 32
    with_class = copy.deepcopy(short_run)
    del with_class["theory"][TEMPLATES]
    neutrinos = {"N_ncdm": 1, "m_ncdm": 0.06, "N_ur": 2.0308}
    with_class["theory"]["classy"] = {"path": "global", "extra_args": {"modes": "s,t", **neutrinos}}
    names = ("H0", "omega_b", "omega_cdm", "tau_reio", "A_s", "n_s")
    with_class["params"] |= dict(zip(names, FIDUCIAL_COSMOLOGY.values()), n_t=0, alpha_t=0)
    model = model_of(with_class)
    model.loglike([0.01, 1])
    likelihood, found = (
        gibbs_samples(run_settings(short_run)).likelihood,
        model.likelihood[LIKELIHOOD],
    )
    tensors, lensing = found.bb(0)[:33] / 0.01, (found.bb(1) - found.bb(0))[:33]
    for a_lens in ((1, 1), (0, 2)):
        theirs, ours = (
            bilc.r_posterior(one, a_lens=a_lens).summary()
            for one in (likelihood, rescaled(likelihood, tensors, lensing))
        )
        assert ours.mean == pytest.approx(theirs.mean, abs=0.1 * theirs.sigma)


def rescaled(likelihood, tensors, lensing):
    """The likelihood of spectra in which these take the place of the shipped templates."""
    shipped = np.linalg.pinv([SPECTRA.tensor_bb[:33], SPECTRA.lensing_bb[:33]])

    def at(cl):
        return likelihood(cl @ shipped @ [tensors, lensing])

    at.lmax = 32
    return at


def test_cobayas_own_keys_are_accepted(short_run):
    wanted = model_of(short_run).loglike([0.01, 1])[0]
    keys = {"renames": {"a": "b"}, "package_install": "pip"}
    short_run["theory"][ILC] |= keys
    short_run["theory"][TEMPLATES] = keys
    short_run["likelihood"][LIKELIHOOD] = keys | {"aliases": ["low l"]}
    assert model_of(short_run).loglike([0.01, 1])[0] == wanted


def test_a_table_of_spectra_that_ends_too_soon(short_run, tmp_path):
    np.savetxt(
        tmp_path / "t", np.c_[np.arange(12), SPECTRA.tensor_bb[:12], SPECTRA.lensing_bb[:12]]
    )
    short_run["theory"][TEMPLATES] = {"spectra": str(tmp_path / "t")}
    with pytest.raises(LoggedError, match="end at l = 11, but 16 is needed"):
        model_of(short_run)
