"""What the adapters share: checked options, clear errors, and B modes from any theory."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

from cobaya import mpi
from cobaya.component import CobayaComponent
from cobaya.likelihood import Likelihood
from cobaya.log import LoggedError, exception_handler, get_logger
from cobaya.typing import empty_dict

from bilc.core.cmb import CAMB_LENS_ACCURACY, CAMB_MIN_LMAX
from bilc.runs.run_file import PluginSettings, own_options
from bilc.support.errors import InputError
from bilc.support.settings import parse, paths_relative_to
from bilc.support.types import Reals


def _hide_traceback(kind: type[BaseException], *details: Any) -> None:
    """The error is already logged, and cobaya's handler would bury it under a traceback."""
    if kind is not LoggedError or mpi.more_than_one_process():
        exception_handler(kind, *details)


@contextmanager
def _reading_input() -> Iterator[None]:
    """Files are found from the working folder, or from that of cobaya-run's run file."""
    run_files = [Path(word) for word in sys.argv[1:] if word.endswith((".yaml", ".yml"))]
    try:
        with paths_relative_to(Path(), *(path.parent for path in run_files)):
            yield
    except InputError:
        if sys.excepthook is exception_handler:
            sys.excepthook = _hide_traceback
        raise


@contextmanager
def user_input(component: str) -> Iterator[None]:
    """Find the user's files, and turn bad input into one logged line."""
    try:
        with _reading_input():
            yield
    except InputError as error:
        raise LoggedError(get_logger(component.lower()), "%s", error) from None


class Checked(CobayaComponent):
    """A component whose input is checked before cobaya deletes or resumes any chain.

    Its <Class>.yaml has an empty `fingerprint` option. Filling that with a hash of the input
    makes cobaya refuse to resume a chain whose data have changed.
    """

    fingerprint: str | None
    _settings: ClassVar[type[PluginSettings]]

    @classmethod
    def load(cls, settings: Any) -> Any:
        """What the component works from. Raises `InputError` if the options cannot be used."""
        raise NotImplementedError

    @classmethod
    def check(cls, settings: Any) -> None:
        cls.load(settings)

    @classmethod
    def get_modified_defaults(
        cls, defaults: dict[str, Any], input_options: Mapping[str, Any] = empty_dict
    ) -> dict[str, Any]:
        given = own_options(input_options or {})
        if not given:  # cobaya-doc asks for the bare defaults
            return defaults
        with _reading_input():  # cobaya logs any error raised here
            settings = parse(cls._settings, own_options(defaults) | given, cls.__name__)
            cls.check(settings)
            current = settings.fingerprint()
            if input_options.get("fingerprint") not in (None, current):
                raise InputError("the input data have changed since this chain was started")
        return {**defaults, "fingerprint": current}

    def loaded(self) -> Any:
        options = own_options({name: getattr(self, name) for name in self.get_defaults()})
        with user_input(self._settings.plugin):
            return self.load(parse(self._settings, options, self._settings.plugin))


class BModeLikelihood(Likelihood):
    """A likelihood of C_l^BB, to which `A_lens` belongs."""

    def spectrum_lmax(self) -> int:
        """The highest multipole that the likelihood reads."""
        return 0

    def get_can_support_params(self) -> list[str]:
        return ["A_lens"]

    def get_requirements(self) -> dict[str, Any]:
        # However few multipoles are read, CAMB's lensing is only right if it computes many.
        wanted = {"bb": max(self.spectrum_lmax(), CAMB_MIN_LMAX)}
        if isinstance(self.input_params, list) and "A_lens" in self.input_params:
            return {"Cl": wanted, "lensed_scal_Cl": wanted}
        return {"Cl": wanted}

    def initialize_with_provider(self, provider: Any) -> None:
        super().initialize_with_provider(provider)
        theory = provider.requirement_providers["Cl"]
        accuracy = getattr(theory, "extra_args", {}).get("lens_potential_accuracy")
        if hasattr(theory, "camb") and (accuracy or 0) < CAMB_LENS_ACCURACY:
            theory.extra_args["lens_potential_accuracy"] = CAMB_LENS_ACCURACY
            provider.model.add_requirements({})  # has CAMB plan its work again

    def bb(self, a_lens: float | None) -> Reals:
        """The theory's C_l^BB in uK^2, with its lensing part scaled by `a_lens`."""
        total = self.provider.get_Cl(ell_factor=False, units="FIRASmuK2")["bb"]
        if a_lens is None:
            return total
        lensing = self.provider.get_lensed_scal_Cl(ell_factor=False, units="FIRASmuK2")["bb"]
        return total + (a_lens - 1) * lensing
