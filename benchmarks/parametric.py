"""The likelihood through cobaya beside BBPower's, in CPU seconds on one thread.

$BBPOWER names a checkout of BBPower. It needs fgbuster, and pyshtools for its moments.
As a script, this prints both codes' chi-squares with decorrelation.
"""

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from cobaya import get_model
from timing import Row, call_seconds

from bilc.io.yaml_file import write_yaml

POINT = {"r": 0.01, "A_lens": 0.9, "A_dust": 5.3, "alpha_dust": -0.3, "beta_dust": 1.55}
POINT |= {"A_sync": 1.8, "alpha_sync": -0.6, "beta_sync": -3.1, "epsilon": 0.1}
MOMENTS = {"B_dust": 0.3, "gamma_dust": -3.0, "B_sync": 0.5, "gamma_sync": -2.5}


def _folder() -> Path:
    return Path(os.environ["BILC_REFERENCE_DATA"], "bbpower")


def ours(**options: Any) -> Any:
    return get_model(
        {
            "theory": {"cobaya_plugins.BModeTemplates": {"spectra": str(_folder() / "cmb_bb.txt")}},
            "likelihood": {
                "cobaya_plugins.CrossSpectra": {"data": str(_folder() / "so_data.fits")} | options
            },
            "params": {"r": {"prior": [-1, 1]}, "A_lens": {"prior": [0, 2]}, "T_dust": 19.6},
            "debug": 40,
        }
    )


def our_call(model: Any, point: dict[str, float]) -> Any:
    values = [point[name] for name in model.parameterization.sampled_params()]
    return lambda: model.loglike(values, return_derived=False, cached=False)


def their_call(point: dict[str, float]) -> Any:
    """With moments and decorrelation if `point` has their parameters."""
    sys.path.append(f"{os.environ['BBPOWER']}/bbpower")
    from compsep_nopipe import BBCompSep

    def free(**names: str) -> dict[str, Any]:
        return {
            ours: [theirs, "tophat", [-99, 0, 99]]
            for theirs, ours in names.items()
            if ours in point
        }

    def fixed(name: str, **values: float) -> dict[str, Any]:
        return {f"{key}_{name}": [key, "fixed", [value]] for key, value in values.items()}

    def component(
        name: str, kind: str, sed: dict[str, Any], pivots: tuple[int, int]
    ) -> dict[str, Any]:
        spectrum = free(amp=f"A_{name}", alpha=f"alpha_{name}") | fixed(name, ell0=80.0)
        delta = free(decorr_amp=f"Delta_{name}")
        return {
            "sed": kind,
            "sed_parameters": sed,
            "cl": {"BB": "ClPowerLaw"},
            "cl_parameters": {"BB": spectrum},
            "moments": free(amp_beta=f"B_{name}", gamma_beta=f"gamma_{name}"),
            "decorr": delta and delta | fixed(name, decorr_nu01=pivots[0], decorr_nu02=pivots[1]),
        }

    dust = free(beta_d="beta_dust") | fixed("dust", temp=19.6, nu0=353.0)
    sync = free(beta_pl="beta_sync") | fixed("sync", nu0=23.0)
    ell, tensor, lensing = np.loadtxt(_folder() / "cmb_bb.txt")[1:].T
    with tempfile.TemporaryDirectory() as name:
        for r in (0, 1):
            dl = (r * tensor + lensing) * ell * (ell + 1) / (2 * np.pi)
            np.savetxt(f"{name}/{r}.txt", np.transpose([ell, dl, dl, dl]))
        stage = {
            "data": dict.fromkeys(
                ("cells_coadded", "cells_coadded_cov"), str(_folder() / "so_data.fits")
            ),
            "map_sets": {f"band{place}": None for place in range(1, 7)},
            "likelihood_type": "chi2",
            "pol_channels": ["B"],
            "l_min": 0,
            "l_max": 1000,
            "cmb_model": {
                "cmb_templates": [f"{name}/0.txt", f"{name}/1.txt"],
                "params": {"r_tensor": free(r="r")["r"], "A_lens": free(A_lens="A_lens")["A_lens"]},
            },
            "fg_model": {
                "use_moments": "B_dust" in point,
                "component_1": component("dust", "Dust", dust, (217, 353))
                | {"cross": free(component_2="epsilon")},
                "component_2": component("sync", "Synchrotron", sync, (22, 33)),
            },
        }
        write_yaml(Path(name, "config.yml"), {"global": {"compute_dell": True}, "BBCompSep": stage})
        peer = BBCompSep(SimpleNamespace(config=f"{name}/config.yml"))
        peer.sim_id, peer.output_dir = 0, name
        peer.setup_compsep()
    values = [point[name.removesuffix("_tensor")] for name in peer.params.p_free_names]
    return lambda: peer.lnlike(values)


def rows() -> Iterator[Row]:
    if "BILC_REFERENCE_DATA" not in os.environ:
        return
    textbook, peers = {"calibration": False, "departures": False}, {}
    for work, options, moments in (
        ("plain", textbook | {"moments": False}, False),
        ("plain, with calibration", {"moments": False}, False),
        ("moments", textbook, True),
        ("the default model, beside BBPower's moments", {}, True),
    ):
        point = POINT | MOMENTS if moments else POINT
        row = Row(
            f"Through cobaya's `loglike`: {work}", call_seconds(our_call(ours(**options), point))
        )
        if "BBPOWER" in os.environ:
            peer = peers[moments] = peers.get(moments) or their_call(point)
            row = row.beside("BBPower", Row("", call_seconds(peer, 4 if moments else 50)))
        yield row


if __name__ == "__main__":
    names = ["dust", "sync", "dust_band_decorrelation", "sync_band_decorrelation"]
    model = ours(foregrounds=names, moments=False, calibration=False, check_fit=False)
    for dust, sync in ((0.99, 1.0), (0.95, 0.9)):
        point = POINT | {"Delta_dust": dust, "Delta_sync": sync}
        print(dust, sync, -2 * our_call(model, point)(), -2 * their_call(point)())
