"""The likelihood of multi-frequency BB spectra."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cobaya import mpi
from cobaya.typing import empty_dict

from bilc.core.cmb import fiducial_spectra
from bilc.core.foregrounds import components_of
from bilc.inference.fit import Problem, starting_ranges
from bilc.parametric.e_modes import ee_parameters
from bilc.parametric.goodness import require_good_fit
from bilc.parametric.likelihood import GaussianLikelihood
from bilc.parametric.priors import gentle_problem, model_parameters
from bilc.runs.parametric import build_likelihood, default_parameters
from bilc.runs.run_file import own_options
from bilc.runs.spectra_settings import CrossSpectraSettings
from bilc.support.errors import InputError
from bilc.support.settings import Settings, parse
from cobaya_plugins.base import BModeLikelihood, Checked, user_input


class _Model(Settings):
    """The options that decide which parameters there are."""

    foregrounds: tuple[str, ...]
    moments: bool
    departures: bool
    fit_ee: bool


class CrossSpectra(Checked, BModeLikelihood):
    """The CMB and the foregrounds fitted to the BB spectra of all pairs of channels.

    The spectra come from a SACC file, from maps or from a simulation, and may include a lensing
    template as one more channel.
    """

    file_base_name = "CrossSpectra"
    _settings = CrossSpectraSettings

    @classmethod
    def load(cls, settings: CrossSpectraSettings) -> GaussianLikelihood:
        return build_likelihood(settings)  # one MPI rank makes the spectra, and caches them

    @classmethod
    def get_modified_defaults(
        cls, defaults: dict[str, Any], input_options: Mapping[str, Any] = empty_dict
    ) -> dict[str, Any]:
        given = own_options(input_options or {})
        if given.get("delensing") == {}:
            raise InputError("cobaya drops an empty delensing block; give its instrument")
        checked = super().get_modified_defaults(defaults, input_options)
        model = parse(_Model, {name: (defaults | given)[name] for name in _Model.model_fields}, "")
        found = model_parameters(components_of(model.foregrounds), model.moments, model.departures)
        return {
            **checked,
            "params": default_parameters(found | ee_parameters(found) if model.fit_ee else found),
        }

    def initialize(self) -> None:
        self._likelihood, self._checked = self.loaded(), False
        if mpi.is_main_process() and (report := str(self._likelihood.report)):
            self.log.info("%s", report)

    def initialize_with_provider(self, provider: Any) -> None:
        """Values without a `ref` start at the best fit, and take their first steps from it."""
        super().initialize_with_provider(provider)
        self.require_reach(self.spectrum_lmax())
        given = provider.model.parameterization.sampled_params_info()
        with user_input("CrossSpectra"):
            ranges = starting_ranges(self.problem())
            if self.settings().check_fit and not self._checked:
                require_good_fit(self._likelihood, self._tested_problem())
                self._checked = True
        provider.model.prior.set_reference(
            {
                name: {"dist": "norm", "loc": best, "scale": 2 * error}
                for name, (best, error) in ranges.items()
                if given[name].get("ref") is None
            }
        )

    def problem(self) -> Problem:
        """This likelihood with the run's priors, and the fiducial cosmology's spectra."""
        prior, parameters = self.provider.model.prior, self.provider.model.parameterization
        given = dict(zip(prior.params, prior.pdf))
        priors = {name: given[name] for name in self._likelihood.defaults if name in given}
        fixed = self._likelihood.defaults | parameters.constant_params()
        return Problem(self._likelihood, fiducial_spectra(), priors, fixed)

    def _tested_problem(self) -> Problem:
        """Parameters that the run computes from others are free in the test of the fit."""
        problem, parameters = self.problem(), self.provider.model.parameterization
        computed = set(parameters.input_params()) - set(parameters.constant_params())
        free = {n: p for n, p in gentle_problem(self._likelihood).priors.items() if n in computed}
        theory = self.provider.requirement_providers["Cl"]
        cmb = getattr(theory, "templates", problem.cmb)
        if not hasattr(theory, "templates"):  # its cosmology may differ
            free["A_lens"] = gentle_problem(self._likelihood).priors["A_lens"]
        return replace(problem, cmb=cmb, priors=free | dict(problem.priors))

    def spectrum_lmax(self) -> int:
        return self._likelihood.model.lmax

    def logp(self, **params: Any) -> float:
        cmb_bb = self.bb(params.get("A_lens"))
        return -self._likelihood.chi2({"A_lens": 1.0, **params}, cmb_bb) / 2
