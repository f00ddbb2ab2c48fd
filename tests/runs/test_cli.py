import sys

import healpy as hp
import numpy as np
import pytest

import bilc
from bilc.cli import main


def test_simulate_clean_and_plot(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    simulate = ["simulate", "--r", "5e-2", "--seed", "3", "--nside", "16", "-o", "my maps"]
    assert main(simulate) == 0
    assert main(["clean", "my maps/observation.yaml", "--lmax", "16"]) == 0
    samples = bilc.load_samples("output/clean/samples.npz")
    maps = bilc.simulate_maps(r=0.05, seed=3, nside=16)
    direct = bilc.clean(maps, lmax=16, rng=np.random.default_rng(0))
    found, wanted = (bilc.r_posterior(s.likelihood).summary() for s in (samples, direct))
    assert found.peak == pytest.approx(wanted.peak, abs=0.01 * wanted.sigma)
    assert np.allclose(hp.read_map("output/clean/b_mean.fits"), samples.b_maps(16)[0])
    assert "R-1 = 0.0" in capsys.readouterr().out
    assert main(["plot", "output/clean"]) == 0
    assert found.in_words() in capsys.readouterr().out

    before = (tmp_path / "output/clean/samples.npz").read_bytes()
    assert main(simulate) == 1
    assert "--force" in capsys.readouterr().err
    assert main(["clean", "my maps/observation.yaml", "--lmax", "33", "--force"]) == 1
    assert capsys.readouterr().err.count("\n") == 1
    assert (tmp_path / "output/clean/samples.npz").read_bytes() == before


def test_importing_bilc_and_its_command_loads_nothing_heavy(command):
    loaded = command(
        sys.executable, "-c", "import sys, bilc, bilc.cli; print(*sys.modules)"
    ).split()
    assert not {"numpy", "scipy", "healpy", "cobaya", "pydantic"} & set(loaded)


def test_the_python_interface_needs_no_cobaya(command):
    script = "import sys, bilc; [getattr(bilc, name) for name in dir(bilc)]; print(*sys.modules)"
    assert "cobaya" not in command(sys.executable, "-c", script).split()


def test_workers_need_no_fork_and_no_guard_in_the_callers_script(command, tmp_path, monkeypatch):
    (tmp_path / "script.py").write_text(
        "import multiprocessing; multiprocessing.set_start_method('spawn')\n"
        "from bilc.support.parallel import parallel_map\n"
        "print(list(parallel_map(abs, [-1, -2, -3], workers=2)))"
    )
    assert command(sys.executable, "script.py") == "[1, 2, 3]\n"
