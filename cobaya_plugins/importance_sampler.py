"""The quick sampler for runs with cross-spectra."""

from typing import Any

import numpy as np
from cobaya import mpi
from cobaya.collection import SampleCollection
from cobaya.sampler import Sampler
from pydantic import PositiveInt

from bilc.inference.reweighting import reweighted_samples
from bilc.support.errors import InputError
from bilc.support.settings import Settings, parse
from bilc.support.types import Reals
from cobaya_plugins.base import user_input
from cobaya_plugins.cross_spectra import CrossSpectra

_MOST_TRIES = 10_000


class _Options(Settings):
    effective_samples: PositiveInt


class ImportanceSampler(Sampler):
    """Draws from the posterior of CrossSpectra alone, and weights by that of the whole run.

    Where the weights fail, it goes on with an ensemble of Markov chains.
    """

    file_base_name = "ImportanceSampler"
    effective_samples: int

    def initialize(self) -> None:
        with user_input("ImportanceSampler"):
            options = parse(_Options, {"effective_samples": self.effective_samples}, self)
            found = [one for one in self.model.likelihood.values() if isinstance(one, CrossSpectra)]
            if not found:
                raise InputError("it needs cobaya_plugins.CrossSpectra; use mcmc")
            if self.output.is_resuming():
                raise InputError("its samples are complete, so there is nothing to resume")
            self._problem = found[0].problem()
        self._size = -(-options.effective_samples // mpi.size())
        self.collection = SampleCollection(self.model, self.output, name=str(1 + mpi.rank()))

    def run(self) -> None:
        prior = self.model.prior
        others = {n: pdf for n, pdf in zip(prior.params, prior.pdf) if n not in self._problem.names}
        order = [[*self._problem.names, *others].index(name) for name in prior.params]

        def evaluate(point: Reals) -> tuple[float, Any]:
            result = self.model.logposterior(point[order])
            return result.logpost, result

        def possible_point() -> Reals:
            """From the priors, since the usual start lies at the best fit of the spectra."""
            for point in prior.sample(_MOST_TRIES, ignore_external=True, random_state=rng):
                if np.isfinite(self.model.logpost(point)):
                    return point[np.argsort(order)]
            raise InputError("the run's priors and likelihoods allow next to no point")

        rng = self.random_state
        with user_input("ImportanceSampler"):
            points, weights, results = reweighted_samples(
                self._problem, list(others.values()), evaluate, possible_point, self._size, rng=rng
            )
        for point, weight, result in zip(points[:, order], weights, results):
            self.collection.add(point, logpost=result, weight=weight)
        self.collection.out_update()
        self.log.info(
            "%d samples, worth %.0f", len(points), weights.sum() ** 2 / (weights @ weights)
        )

    def samples(self, combined: bool = False, to_getdist: bool = False, **_: Any) -> Any:
        """This rank's samples or, with either option, those of all ranks, which must all ask."""
        if not (combined or to_getdist):
            return self.collection
        first, *others = mpi.allgather(self.collection.copy())
        if to_getdist:
            return first.to_getdist(combine_with=others)
        for other in others:
            first._append(other)
        return first

    def products(self, **options: Any) -> dict[str, Any]:
        return {"sample": self.samples(**options)}

    @classmethod
    def output_files_regexps(cls, output: Any, info: Any = None, minimal: bool = False) -> list:
        return [(output.collection_regexp(name=None), None)]
