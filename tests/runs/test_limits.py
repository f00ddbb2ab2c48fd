"""Input past a limit is refused before the maps are read: here, all but the first are broken."""

import numpy as np
import pytest

from bilc.cli import main
from bilc.io.fits_writer import write_map
from bilc.io.yaml_file import write_yaml


@pytest.mark.parametrize(
    ("line", "count", "cause"),
    [
        ("clean obs.yaml", 65, "at most 64"),
        ("clean obs.yaml --lmax 301", 6, "less than or equal to 300"),
        ("clean obs.yaml --lmax 65", 6, "above 2 Nside"),
        ("clean obs.yaml --galactic-mask 60", 6, "less than or equal to 1"),
        ("clean obs.yaml --steps 70000", 6, "limit of 2000000"),
        ("spectra obs.yaml", 6, "above 2 Nside"),
        ("spectra obs.yaml", 56, "limit of 15000"),
        ("simulate --r 0 --seed 1 --nside 8192", 1, "less than or equal to 4096"),
        ("simulate --r 0 --seed 1 --nside 2048 --instrument pico21", 1, "sky_lmax must be"),
    ],
)
def test_refused_at_once(tmp_path, monkeypatch, capsys, line, count, cause):
    monkeypatch.chdir(tmp_path)
    q, u = np.random.default_rng(0).normal(size=(2, 12 * 32**2))
    write_map(tmp_path / "0.fits", {"Q": q, "U": u}, frame="G")
    write_map(tmp_path / "mask.fits", {"MASK": 1.0 * (np.arange(48) > 3)}, frame="G", unit=None)
    band = {"frequency_ghz": 90, "fwhm_arcmin": 9, "depth_uk_arcmin": 2}
    channels = [band | {"map": f"{number}.fits"} for number in range(count)]
    for entry in channels[1:]:
        (tmp_path / entry["map"]).write_text("broken")
    write_yaml(tmp_path / "obs.yaml", {"channels": channels, "mask": "mask.fits"})
    assert main(line.split()) == 1
    assert cause in capsys.readouterr().err
