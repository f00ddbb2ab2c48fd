"""The theory that turns maps into Gibbs samples."""

from typing import Any

from cobaya import mpi
from cobaya.theory import Theory

from bilc.ilc.samples import GibbsSamples
from bilc.runs.blind.sampling import gibbs_samples
from bilc.runs.blind.settings import BlindSettings
from bilc.support.memory import remembered
from bilc.support.settings import parse
from cobaya_plugins.base import Checked, user_input


def _samples(settings: BlindSettings) -> GibbsSamples:
    """cobaya checks a run's options several times."""
    return remembered("samples", 1, settings.fingerprint(), lambda: gibbs_samples(settings))


class BayesianILC(Checked, Theory):
    """Gibbs samples of C_l^BB from multi-frequency maps, computed once for all MPI ranks."""

    file_base_name = "BayesianILC"

    @classmethod
    def check(cls, options: dict[str, Any]) -> str:
        settings = parse(BlindSettings, options, cls.__name__)
        if mpi.is_main_process():  # only the whole analysis shows whether the maps can be used
            _samples(settings)
        return settings.fingerprint()

    def initialize(self) -> None:
        with user_input("BayesianILC"):
            settings = parse(BlindSettings, self.options(), "BayesianILC")
            self._samples = mpi.from_root(_samples)(settings)
        if mpi.is_main_process():
            self.log.info(
                "%d Gibbs samples; worst multipole: R-1 = %.3f, effective sample size %.0f",
                self._samples.cl[..., 0].size,
                *self._samples.convergence(),
            )

    def get_gibbs_samples(self) -> GibbsSamples:
        return self._samples
