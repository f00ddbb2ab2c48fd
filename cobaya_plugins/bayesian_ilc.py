"""The theory that turns maps into Gibbs samples."""

from cobaya import mpi
from cobaya.theory import Theory

from bilc.ilc.samples import GibbsSamples
from bilc.runs.blind import BlindSettings, gibbs_samples
from bilc.support.memory import remembered
from cobaya_plugins.base import Checked


def _samples(settings: BlindSettings) -> GibbsSamples:
    """cobaya checks a run's options several times."""
    return remembered("samples", 1, settings.fingerprint(), lambda: gibbs_samples(settings))


class BayesianILC(Checked, Theory):
    """Gibbs samples of C_l^BB from multi-frequency maps, computed once for all MPI ranks."""

    file_base_name = "BayesianILC"
    _settings = BlindSettings

    @classmethod
    def load(cls, settings: BlindSettings) -> GibbsSamples:
        return mpi.from_root(_samples)(settings)

    @classmethod
    def check(cls, settings: BlindSettings) -> None:
        if mpi.is_main_process():  # only the whole analysis shows whether the maps can be used
            _samples(settings)

    def initialize(self) -> None:
        self._samples = self.loaded()
        if mpi.is_main_process():
            self.log.info(
                "%d Gibbs samples; worst multipole: R-1 = %.3f, effective sample size %.0f",
                self._samples.cl[..., 0].size,
                *self._samples.convergence(),
            )
            if report := str(self._samples.report):
                self.log.info("%s", report)

    def get_gibbs_samples(self) -> GibbsSamples:
        return self._samples
