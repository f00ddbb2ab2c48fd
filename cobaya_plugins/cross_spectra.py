"""The likelihood of multi-frequency BB spectra."""

from collections.abc import Mapping
from typing import Any

from cobaya.typing import empty_dict
from pydantic import TypeAdapter

from bilc.inference.fit import Problem
from bilc.inference.start import starting_ranges
from bilc.parametric.fiducial import fiducial_problem
from bilc.runs.run_file import own_options
from bilc.runs.spectra.likelihood import build_likelihood, default_parameters
from bilc.runs.spectra.settings import CrossSpectraSettings
from bilc.support.errors import InputError
from bilc.support.settings import parse
from cobaya_plugins.base import BModeLikelihood, Checked, user_input


class CrossSpectra(Checked, BModeLikelihood):
    """CMB, dust and synchrotron fitted to the BB spectra of all pairs of channels.

    The spectra come from a SACC file, from maps or from a simulation, and may include a lensing
    template as one more channel.
    """

    file_base_name = "CrossSpectra"

    @classmethod
    def check(cls, options: dict[str, Any]) -> str:
        if options.get("delensing") == {}:
            raise InputError("cobaya drops an empty delensing block; give its instrument")
        settings = parse(CrossSpectraSettings, options, cls.__name__)
        build_likelihood(settings)  # one MPI rank makes the spectra, and the cache shares them
        return settings.fingerprint()

    @classmethod
    def get_modified_defaults(
        cls, defaults: dict[str, Any], input_options: Mapping[str, Any] = empty_dict
    ) -> dict[str, Any]:
        checked = super().get_modified_defaults(defaults, input_options)
        given = own_options(input_options or {})
        moments = TypeAdapter(bool).validate_python(given.get("moments", defaults["moments"]))
        return {**checked, "params": default_parameters(moments)}

    def initialize(self) -> None:
        with user_input("CrossSpectra"):
            settings = parse(CrossSpectraSettings, self.options(), "CrossSpectra")
            self._likelihood = build_likelihood(settings)

    def initialize_with_provider(self, provider: Any) -> None:
        """Parameters without a `ref` start at the best fit, and take their first steps from it."""
        super().initialize_with_provider(provider)
        given = provider.model.parameterization.sampled_params_info()
        with user_input("CrossSpectra"):
            ranges = starting_ranges(self.problem())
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
        priors = dict(zip(prior.params, prior.pdf))
        return fiducial_problem(self._likelihood, priors, parameters.constant_params())

    def spectrum_lmax(self) -> int:
        return self._likelihood.model.lmax

    def logp(self, **params: Any) -> float:
        cmb_bb = self.bb(params.get("A_lens"))
        return -self._likelihood.chi2({"A_lens": 1.0, **params}, cmb_bb) / 2
