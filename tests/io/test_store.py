import os
import sys
from contextlib import suppress

import numpy as np
import pytest

import bilc
from bilc.io import cache, store
from bilc.io.cache import cached
from bilc.support.fingerprint import fingerprint
from bilc.support.settings import Settings


def test_an_interrupted_write_keeps_the_old_file(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt), store.atomic_path(tmp_path / "a") as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    "damage", [lambda b: b[:900], lambda b: b[:3000] + b"x" + b[3001:], lambda b: b""]
)
def test_a_damaged_cache_is_recomputed(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("BILC_CACHE", str(tmp_path))
    cached("test", 1, lambda: {"x": np.arange(1000.0)})
    assert cached("test", 1, dict)["x"].size == 1000
    (path,) = tmp_path.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert cached("test", 1, lambda: {"x": np.ones(1)})["x"].tolist() == [1]


def test_an_upgraded_library_does_not_reuse_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BILC_CACHE", str(tmp_path))
    monkeypatch.delenv("BILC_CACHE_TAG", raising=False)
    monkeypatch.setattr(cache, "_code_fingerprint", cache._code_fingerprint.__wrapped__)
    cached("test", 1, lambda: {"x": np.zeros(1)})
    assert cached("test", 1, dict)["x"].tolist() == [0]
    monkeypatch.setattr(cache, "package_versions", lambda: {"camb": "99"})
    assert cached("test", 1, lambda: {"x": np.ones(1)})["x"].tolist() == [1]


def test_a_newer_format_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "FORMAT_VERSION", 99)
    store.save_arrays(tmp_path / "a.npz", "Gibbs samples", {}, {})
    monkeypatch.undo()
    with pytest.raises(bilc.InputError, match="newer bilc"):
        bilc.load_samples(tmp_path / "a.npz")


def test_no_flipped_bit_gives_other_arrays(tmp_path):
    path, arrays = tmp_path / "a.npz", {"x": np.arange(2000.0).reshape(2, -1), "y": np.ones(3)}
    store.save_arrays(path, "test", arrays, {})
    intact, opened = path.read_bytes(), 0
    described = intact.index(b"x.npy")
    for place in [*range(described - 30, described + 160), *range(len(intact) - 400, len(intact))]:
        for bit in (1, 2, 64):
            path.write_bytes(intact[:place] + bytes([intact[place] ^ bit]) + intact[place + 1 :])
            with suppress(bilc.InputError):
                np.testing.assert_equal(store.load_arrays(path, "test")[0], arrays)
                opened += 1
    assert 0 < opened < 1000


def test_a_full_cache_drops_what_was_used_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setenv("BILC_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "LARGEST_CACHE_BYTES", 200_000)
    (tmp_path / "my-own.npz").write_bytes(bytes(10**6))
    for name in "abac":
        cached(name, 1, lambda: {"x": np.zeros(10_000)})
        for path in tmp_path.iterdir():
            os.utime(path, (path.stat().st_mtime - 10,) * 2)
    assert sorted(path.name.split("-")[0] for path in tmp_path.iterdir()) == ["a", "c", "my"]


def test_a_changed_default_changes_the_fingerprint():
    class Old(Settings):
        lmax: int = 32

    class New(Settings):
        lmax: int = 64

    assert fingerprint(Old()) == fingerprint(Old(lmax=32)) != fingerprint(New())


def test_processes_that_want_one_entry_compute_it_once(tmp_path, monkeypatch, command):
    monkeypatch.setenv("BILC_CACHE", str(tmp_path / "cache"))
    script = (
        "import time, numpy; from bilc.io.cache import cached; "
        "cached('x', 1, lambda: print('computed') or time.sleep(1) or {'x': numpy.ones(1)})"
    )
    assert command("mpirun", "-n", 3, sys.executable, "-c", script).count("computed") == 1
    assert len(list((tmp_path / "cache").iterdir())) == 1
