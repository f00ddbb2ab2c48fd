"""CMB spectra: a shipped fiducial set, and any other from CAMB."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from bilc.support.errors import InputError
from bilc.support.types import Reals

# Planck 2018 TT,TE,EE+lowE+lensing. r is quoted at 0.05 / Mpc.
FIDUCIAL_COSMOLOGY = {
    "H0": 67.36,
    "ombh2": 0.02237,
    "omch2": 0.1200,
    "tau": 0.0544,
    "As": 2.1e-9,
    "ns": 0.9649,
    "mnu": 0.06,
}
# CAMB's lensing BB can be 10-30% low at any l unless it is asked for this much.
CAMB_MIN_LMAX = 1500
CAMB_LENS_ACCURACY = 4


def require_reach(cl: Reals, lmax: int) -> None:
    if cl.shape[-1] <= lmax:
        raise InputError(f"the CMB's spectra end at l = {cl.shape[-1] - 1}, but {lmax} is needed")


@dataclass(frozen=True, eq=False)
class BModeSpectra:
    """C_l^BB in uK_CMB^2 from l = 0, of tensors at r = 1 and of lensing."""

    tensor_bb: Reals
    lensing_bb: Reals

    def bb(self, r: Any, a_lens: Any = 1.0, lmax: int | None = None) -> Reals:
        """For numbers, or for arrays of them whose last axis has length 1."""
        if lmax is not None:
            require_reach(self.tensor_bb, lmax)
        kept = slice(None if lmax is None else lmax + 1)
        return r * self.tensor_bb[kept] + a_lens * self.lensing_bb[kept]


@dataclass(frozen=True, eq=False)
class CMBSpectra(BModeSpectra):
    """C_l in uK_CMB^2 from l = 0. Tensor spectra are for r = 1 and n_t = 0."""

    unlensed_tt: Reals
    unlensed_ee: Reals
    unlensed_te: Reals
    kappa: Reals
    lensed_tt: Reals
    lensed_ee: Reals
    lensed_te: Reals
    tensor_ee: Reals

    def up_to(self, lmax: int) -> "CMBSpectra":
        require_reach(self.kappa, lmax)
        return CMBSpectra(*(getattr(self, field.name)[: lmax + 1] for field in fields(self)))


@cache
def fiducial_spectra() -> CMBSpectra:
    """The shipped result of `camb_spectra({}, 5120)` with CAMB 2.1."""
    with (files("bilc.core") / "fiducial_spectra.npz").open("rb") as stream:
        return CMBSpectra(**{name: cl.astype(float) for name, cl in np.load(stream).items()})


def camb_spectra(cosmology: Mapping[str, Any], lmax: int) -> CMBSpectra:
    """Run CAMB on the fiducial cosmology with the given changes, in CAMB's parameter names."""
    import camb

    values: dict[str, Any] = {**FIDUCIAL_COSMOLOGY, **cosmology}
    if {"cosmomc_theta", "thetastar"} & set(cosmology):
        del values["H0"]
    defaults = {
        "nt": 0,  # with the consistency relation, BB would not be linear in r
        "lmax": max(lmax, CAMB_MIN_LMAX),
        "lens_potential_accuracy": CAMB_LENS_ACCURACY,
        "max_l_tensor": 1500,
        "max_eta_k_tensor": 3000,
    }
    try:
        parameters = camb.set_params(r=1, WantTensors=True, **{**defaults, **values})
    except (camb.CAMBError, ValueError, TypeError) as error:
        raise InputError(f"cosmology: {error}") from error
    results = camb.get_results(parameters)
    options = {"lmax": lmax, "CMB_unit": "muK", "raw_cl": True}
    unlensed = results.get_unlensed_scalar_cls(**options).T
    lensed = results.get_lensed_scalar_cls(**options).T
    tensor = results.get_tensor_cls(**options).T
    ell = np.arange(lmax + 1.0)
    kappa = results.get_lens_potential_cls(lmax, raw_cl=True)[:, 0] * (ell * (ell + 1) / 2) ** 2
    others = np.vstack([unlensed[[0, 1, 3]], kappa, lensed[[0, 1, 3]], tensor[1]])
    return CMBSpectra(tensor[2], lensed[2], *others)
