"""The settings without which Boltzmann codes return too little lensing BB."""

from typing import Any

from bilc.core.cmb import CAMB_LENS_ACCURACY

_CLASS_LEAST = {
    "accurate_lensing": 1,
    "l_max_scalars": 2500,
    "delta_l_max": 1000,
    "k_max_tau0_over_l_max": 8,  # the lensing potential needs small scales
}
_CLASS_TENSOR_MARGIN = 200


def raise_accuracy(theory: Any, lmax: int) -> None:
    """Raise CAMB's or CLASS's settings in place, for BB up to `lmax`. Higher ones are kept."""
    least: dict[str, int] = {}
    if hasattr(theory, "camb"):
        least = {"lens_potential_accuracy": CAMB_LENS_ACCURACY}
    elif hasattr(theory, "classy"):
        least = dict(_CLASS_LEAST)
        if "t" in str(theory.extra_args.get("modes", "")):
            least["l_max_tensors"] = max(lmax + _CLASS_TENSOR_MARGIN, 500)
        if not {"non_linear", "non linear"} & set(theory.extra_args):
            theory.extra_args["non_linear"] = "hmcode"  # as CAMB's lensing is
    for name, value in least.items():
        theory.extra_args[name] = max(theory.extra_args.get(name) or 0, value)
