"""The likelihood of the Gibbs samples."""

from typing import Any

from bilc.runs.blind.stored import load_samples
from bilc.support.fingerprint import fingerprint
from bilc.support.settings import InputPath, Settings, parse
from cobaya_plugins.base import BModeLikelihood, Checked, user_input


class _Options(Settings):
    samples: InputPath | None = None


class BlackwellRao(Checked, BModeLikelihood):
    """The low-l BB likelihood from the samples of `BayesianILC`, or from stored ones."""

    file_base_name = "BlackwellRao"

    @classmethod
    def check(cls, options: dict[str, Any]) -> str:
        path = parse(_Options, options, cls.__name__).samples
        if path:
            load_samples(path)
        return fingerprint(path)

    def initialize(self) -> None:
        with user_input("BlackwellRao"):
            path = parse(_Options, self.options(), "BlackwellRao").samples
            self._stored = load_samples(path) if path else None

    def get_requirements(self) -> dict[str, Any]:
        return super().get_requirements() | ({} if self._stored else {"gibbs_samples": None})

    def initialize_with_provider(self, provider: Any) -> None:
        super().initialize_with_provider(provider)
        self._likelihood = (self._stored or provider.get_gibbs_samples()).likelihood

    def logp(self, **params: Any) -> float:
        return float(self._likelihood(self.bb(params.get("A_lens"))))
