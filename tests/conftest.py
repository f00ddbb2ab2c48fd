import os
import subprocess
import sys
from pathlib import Path

import pytest

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")  # before numpy loads


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["BILC_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _no_downloads():
    """PySM and healpy fetch missing files through astropy."""
    from astropy.utils.data import conf

    with conf.set_temp("allow_internet", False):
        yield


@pytest.fixture(scope="session")
def reference_data():
    if "BILC_REFERENCE_DATA" not in os.environ:
        pytest.skip("BILC_REFERENCE_DATA is not set")
    return Path(os.environ["BILC_REFERENCE_DATA"])


@pytest.fixture
def pysm_data(reference_data, monkeypatch):
    monkeypatch.setenv("PYSM_LOCAL_DATA", str(reference_data / "pysm"))


@pytest.fixture(scope="session")
def repository():
    return Path(__file__).parents[1]


@pytest.fixture
def command(tmp_path):
    """Runs an installed command in the test's folder, and returns all that it printed."""
    folders = [str(Path(sys.executable).parent), os.environ["PATH"]]

    def run(*words, fails=False, timeout=280):
        done = subprocess.run(
            [str(word) for word in words],
            cwd=tmp_path,
            # cobaya would spend seconds compiling in every command. The tests themselves compile.
            env=os.environ | {"PATH": os.pathsep.join(folders), "NUMBA_DISABLE_JIT": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=timeout,
        )
        assert (done.returncode != 0) == fails, done.stdout
        return done.stdout

    return run
