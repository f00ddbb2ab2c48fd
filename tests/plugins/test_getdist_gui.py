"""The real GetDist window, offscreen, opens the chains of both samplers and draws them."""

import sys

import pytest
from cobaya import run
from sizes import QUICK_SAMPLER, shortened

from bilc.io.yaml_file import read_yaml

CLICKS = """
import os
from getdist.gui.mainwindow import MainWindow, QApplication

def fail(self, title, message):
    raise SystemExit(f"{title}: {message}")

MainWindow.warning = fail  # its dialogue would wait for ever
app = QApplication([])
window = MainWindow(app)
assert window.openDirectory(os.path.abspath("chains"))
window.setRootname()
for row in range(window.listParametersX.count()):
    item = window.listParametersX.item(row)
    state = type(item.checkState())
    item.setCheckState(state.Checked if item.text() in ("r", "A_lens") else state.Unchecked)
window.trianglePlot.setChecked(True)
window.plotData()
print([axes.get_xlabel() for axes in window.plotter.fig.axes if axes.has_data()])
"""


@pytest.mark.parametrize("name", ["bilc_r", "so_r"])
def test_a_triangle_of_r_and_a_lens(name, repository, tmp_path, monkeypatch, command):
    pytest.importorskip("PySide6.QtWidgets", reason="needs the gui extra", exc_type=ImportError)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    info = shortened(read_yaml(repository / f"yaml/{name}.yaml"))
    run(info | ({"sampler": QUICK_SAMPLER} if name == "so_r" else {}))
    labels = command(sys.executable, "-c", CLICKS)
    assert "'$r$'" in labels and "lens" in labels
