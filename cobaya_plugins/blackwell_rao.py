"""The likelihood of the Gibbs samples."""

from typing import Any

from bilc.ilc.samples import GibbsSamples
from bilc.runs.blind import StoredSamples, load_samples
from cobaya_plugins.base import BModeLikelihood, Checked


class BlackwellRao(Checked, BModeLikelihood):
    """The low-l BB likelihood from the samples of `BayesianILC`, or from stored ones."""

    file_base_name = "BlackwellRao"
    _settings = StoredSamples

    @classmethod
    def load(cls, settings: StoredSamples) -> GibbsSamples | None:
        return load_samples(settings.samples) if settings.samples else None

    def initialize(self) -> None:
        self._stored = self.loaded()

    def get_requirements(self) -> dict[str, Any]:
        return super().get_requirements() | ({} if self._stored else {"gibbs_samples": None})

    def initialize_with_provider(self, provider: Any) -> None:
        super().initialize_with_provider(provider)
        self._likelihood = (self._stored or provider.get_gibbs_samples()).likelihood
        self.require_reach(self._likelihood.lmax)

    def logp(self, **params: Any) -> float:
        return float(self._likelihood(self.bb(params.get("A_lens"))))
