"""What the adapters share: checked options, clear errors, and B modes from any theory."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar

from cobaya import mpi
from cobaya.component import CobayaComponent
from cobaya.likelihood import Likelihood
from cobaya.log import LoggedError, exception_handler, get_logger
from cobaya.typing import empty_dict

from bilc.core.cmb import CAMB_MIN_LMAX
from bilc.runs.run_file import PluginSettings, own_options
from bilc.support.errors import InputError
from bilc.support.paths import paths_relative_to
from bilc.support.settings import parse
from bilc.support.types import Reals
from cobaya_plugins.accuracy import raise_accuracy
from cobaya_plugins.earlier_chain import input_folders, protect_earlier_chain


def _hide_traceback(kind: type[BaseException], *details: Any) -> None:
    """The error is already logged, and cobaya's handler would bury it under a traceback."""
    if kind is not LoggedError or mpi.more_than_one_process():
        exception_handler(kind, *details)


@contextmanager
def _reading_input() -> Iterator[None]:
    try:
        with paths_relative_to(*input_folders()):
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
    makes cobaya refuse to resume a chain whose data have changed, or that another version of bilc
    began.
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
        protect_earlier_chain()
        given = own_options(input_options or {})
        if not given:  # cobaya-doc asks for the bare defaults
            return defaults
        with _reading_input():  # cobaya logs any error raised here
            settings = parse(cls._settings, own_options(defaults) | given, cls.__name__)
            cls.check(settings)
            current = settings.fingerprint()
            if input_options.get("fingerprint") not in (None, current):
                raise InputError(
                    "the input data, or bilc itself, have changed since this chain was started"
                )
        return {**defaults, "fingerprint": current}

    def settings(self) -> Any:
        options = own_options({name: getattr(self, name) for name in self.get_defaults()})
        return parse(self._settings, options, self._settings.plugin)

    def loaded(self) -> Any:
        with user_input(self._settings.plugin):
            return self.load(self.settings())


class BModeLikelihood(Likelihood):
    """A likelihood of C_l^BB, to which `A_lens` belongs."""

    def spectrum_lmax(self) -> int:
        """The highest multipole that the likelihood reads."""
        return 0

    def get_can_support_params(self) -> list[str]:
        return ["A_lens"]

    def get_requirements(self) -> dict[str, Any]:
        # However few multipoles are read, CAMB's lensing is only right if it computes many.
        return {"Cl": {"bb": max(self.spectrum_lmax(), CAMB_MIN_LMAX)}}

    def initialize_with_provider(self, provider: Any) -> None:
        super().initialize_with_provider(provider)
        if hasattr(self, "_lensing_from"):  # adding a requirement brings cobaya back here
            return
        theory = provider.requirement_providers["Cl"]
        has_lensed = "lensed_scal_Cl" in theory.get_can_provide_methods()
        self._lensing_from = "lensed_scal_Cl" if has_lensed else "unlensed_Cl"
        raise_accuracy(theory, self.spectrum_lmax())
        wanted = {self._lensing_from: BModeLikelihood.get_requirements(self)["Cl"]}
        provider.model.add_requirements(wanted if "A_lens" in self.input_params else {})

    def bb(self, a_lens: float | None) -> Reals:
        """The theory's C_l^BB in uK^2, with its lensing part scaled by `a_lens`."""
        total = self.provider.get_Cl(ell_factor=False, units="FIRASmuK2")["bb"]
        if a_lens is None:
            return total
        part = getattr(self.provider, f"get_{self._lensing_from}")(False, "FIRASmuK2")["bb"]
        size = min(total.size, part.size)
        lensing = total[:size] - part[:size] if self._lensing_from == "unlensed_Cl" else part[:size]
        return total[:size] + (a_lens - 1) * lensing

    def require_reach(self, lmax: int) -> None:
        """Refuse a table of spectra that ends too soon, before any sample is drawn."""
        theory = self.provider.requirement_providers["Cl"]
        if hasattr(theory, "require_reach"):
            theory.require_reach(lmax)
