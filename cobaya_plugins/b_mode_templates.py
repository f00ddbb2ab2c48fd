"""The fast theory."""

from typing import Any

import numpy as np
from cobaya.theory import Theory

from bilc.core.cmb import CAMB_MIN_LMAX, BModeSpectra, require_reach
from bilc.core.seds import T_CMB
from bilc.runs.theory import TheorySettings, load_templates
from bilc.support.errors import InputError, naming
from bilc.support.types import Reals
from cobaya_plugins.base import Checked, user_input

_PER_UK2 = {"FIRASmuK2": 1, "muK2": 1, "FIRASK2": 1e-12, "K2": 1e-12, "1": 1e-12 / T_CMB**2}


class BModeTemplates(Checked, Theory):
    """C_l^BB = r C_l^tensor + C_l^lensing, at a fixed cosmology with n_t = 0."""

    file_base_name = "BModeTemplates"
    _settings = TheorySettings

    @classmethod
    def load(cls, settings: TheorySettings) -> BModeSpectra:
        return load_templates(settings)

    def initialize(self) -> None:
        self._templates = self.loaded()
        self._ell = np.arange(0)

    @property
    def templates(self) -> BModeSpectra:
        return self._templates

    def get_requirements(self) -> list[str]:
        return ["r"]

    def must_provide(self, **requirements: Any) -> None:
        super().must_provide(**requirements)
        for wanted in requirements.values():
            lmax = max(wanted.values())
            with user_input("BModeTemplates"):
                if {name.lower() for name in wanted} != {"bb"}:
                    raise InputError(f"only BB is available, not {', '.join(wanted)}; use camb")
            if lmax != CAMB_MIN_LMAX:  # that request is CAMB's alone
                self.require_reach(lmax)
            size = min(lmax + 1, self._templates.tensor_bb.size)
            self._ell = np.arange(max(self._ell.size, size))

    def require_reach(self, lmax: int) -> None:
        with user_input("BModeTemplates"):
            if lmax >= self._templates.tensor_bb.size:
                self._templates = load_templates(self.settings(), lmax)
            with naming(self.settings().spectra):
                require_reach(self._templates.tensor_bb, lmax)

    def calculate(self, state: dict[str, Any], want_derived: bool = True, **params: float) -> None:
        state["r"] = params["r"]

    def get_Cl(self, ell_factor: bool = False, units: str = "FIRASmuK2") -> dict[str, Reals]:
        return self._spectra(self.current_state["r"], ell_factor, units)

    def get_lensed_scal_Cl(
        self, ell_factor: bool = False, units: str = "FIRASmuK2"
    ) -> dict[str, Reals]:
        return self._spectra(0.0, ell_factor, units)

    def _spectra(self, r: float, ell_factor: bool, units: str) -> dict[str, Reals]:
        ell = self._ell
        bb = self._templates.bb(r, 1.0, ell.size - 1)
        if ell_factor:
            bb *= ell * (ell + 1) / (2 * np.pi)
        return {"ell": ell, "bb": bb * _PER_UK2[units]}
