"""No command loses anything of the user's."""

from pathlib import Path

import healpy as hp
import numpy as np
import pytest
from sizes import shortened

from bilc.cli import main
from bilc.io.yaml_file import read_yaml, write_yaml

SIMULATE = ["simulate", "--r", "0.01", "--seed", "1", "--nside", "16"]


@pytest.fixture(autouse=True)
def _inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("force", [[], ["-f"]])
def test_an_input_is_never_replaced(capsys, force):
    hp.write_map("hits.fits", np.arange(1.0, 193), dtype=float)
    Path("sim.yaml").write_text("{r: 0, seed: 1, nside: 8, hits: hits.fits}")
    before = contents()
    assert main(["simulate", "sim.yaml", "-o", ".", *force]) == 1
    assert "hits.fits is an input" in capsys.readouterr().err
    assert contents() == before


def test_a_users_file_beside_the_output_is_replaced_only_with_force(repository, capsys):
    write_yaml(Path("run.yaml"), shortened(read_yaml(repository / "yaml/so_r.yaml")))
    Path("bk_noise.fits").write_text("mine")
    before, spectra = contents(), ["spectra", "run.yaml", "-o", "bk.fits"]
    assert main(spectra) == 1
    assert "bk_noise.fits exists, and is not as bilc wrote it" in capsys.readouterr().err
    assert contents() == before
    assert main([*spectra, "-f"]) == main(spectra) == 0


@pytest.mark.parametrize(
    "failing", ["bilc.io.observation_writer.write_yaml", "bilc.io.outputs.atomic_path"]
)
def test_a_late_failure_leaves_the_earlier_result_whole(monkeypatch, failing):
    def full_disk(*_, **__):
        raise OSError("No space left on device")

    assert main(SIMULATE) == 0
    before = contents()
    monkeypatch.setattr(failing, full_disk)
    assert main([*SIMULATE, "--seed", "2", "-f"]) == 1
    assert contents() == before


def test_a_chain_survives_a_refused_rerun_and_is_plotted_from_anywhere(
    repository, command, monkeypatch, capsys
):
    from cobaya import run
    from cobaya.log import LoggedError

    assert main([*SIMULATE, "-o", "runs/maps"]) == 0
    info = shortened(read_yaml(repository / "yaml/bilc_r.yaml"))
    options = info["theory"]["cobaya_plugins.BayesianILC"]
    options |= {"simulation": None, "observation": "maps/observation.yaml"}
    write_yaml(Path("runs/run.yaml"), info)
    command("cobaya-run", "runs/run.yaml")
    before = contents()
    options["observation"] = "runs/maps/observation.yaml"
    for block, changes in (
        ("theory", {"cobaya_plugins.BayesianILC": options | {"lmax": 99}}),
        ("params", {"unused": 1}),
    ):
        with pytest.raises(LoggedError):
            run(info | {block: info[block] | changes}, force=True, no_mpi=True)
        assert before.items() <= contents().items()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    monkeypatch.setenv("BILC_CACHE", "empty")
    assert main(["plot", "../chains/bilc_r"]) == 0
    assert Path("../chains/bilc_r_plots/maps.png").exists(), capsys.readouterr()


def test_clean_quotes_r_for_the_run_files_priors(repository, capsys):
    info = shortened(read_yaml(repository / "yaml/bilc_r.yaml"))
    info["params"]["r"] = {"prior": {"min": 0.05, "max": 0.06}}
    write_yaml(Path("run.yaml"), info)
    for words in (["clean", "run.yaml"], ["plot", "output/clean"]):
        assert main(words) == 0
        assert "r = 0.05" in capsys.readouterr().out
