"""What the blind route returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bilc.calibration.report import Report
from bilc.ilc.blackwell_rao import BlackwellRao, Coupling, Marginals, TheorySampleAverage
from bilc.inference.quadrature import Likelihood
from bilc.sphere.grid import healpix_grid
from bilc.sphere.harmonics import from_modes, scale
from bilc.support.types import Array, Reals


@dataclass(frozen=True, eq=False)
class GibbsSamples:
    """The posterior of the CMB's B modes and of their spectrum, with no beam.

    Attributes
    ----------
    cl, sky_cl
        (n_chain, n_step, lmax + 1): samples of C_l^BB, and the spectra of the sky samples.
    mean_sky
        The posterior mean of the real B modes, from l = 0.
    sky_deviations
        (n, n_mode): maps whose squares sum to the posterior variance.
    weights
        Of the channels in the cleaned map, where the foregrounds are bright.
    diagnostics
        Null tests and goodness of fit; docs/files.md lists them.
    report
        What the data say about each band, and what was done to the maps.
    """

    likelihood: Likelihood
    cl: Reals
    sky_cl: Reals
    mean_sky: Reals
    sky_deviations: Reals
    weights: Reals
    diagnostics: dict[str, Reals] = field(default_factory=dict)
    report: Report = field(default_factory=Report)

    @property
    def lmax(self) -> int:
        return self.cl.shape[-1] - 1

    @property
    def pooled_cl(self) -> Reals:
        """(n_sample, lmax + 1): the samples of all chains."""
        return self.cl.reshape(-1, self.lmax + 1)

    def best_cl(self) -> Reals:
        """The peak of each multipole's samples: the middle of the shortest fifth of them."""
        ordered = np.sort(self.pooled_cl.T, axis=1)
        fifth = ordered.shape[1] // 5
        start = np.argmin(ordered[:, fifth:] - ordered[:, :-fifth], axis=1)
        return ordered[np.arange(self.lmax + 1), start + fifth // 2]

    def b_maps(self, nside: int, transfer: Reals | None = None) -> tuple[Reals, Reals]:
        """The mean B-mode map and its standard deviation in uK_CMB, optionally times a beam."""
        beam = np.ones(self.lmax + 1) if transfer is None else transfer

        def b_map(modes: Reals) -> Reals:
            return healpix_grid(nside).synthesis(scale(from_modes(modes[None]), beam), 0)[0]

        variance = sum(b_map(deviation) ** 2 for deviation in self.sky_deviations)
        return b_map(self.mean_sky), np.sqrt(variance)

    def convergence(self) -> tuple[float, float]:
        """R - 1 and the effective sample size of the worst multipole."""
        return convergence(self.cl[..., 2:])


_PLAIN = ("cl", "sky_cl", "mean_sky", "sky_deviations", "weights")


def to_arrays(samples: GibbsSamples) -> dict[str, Array]:
    groups = {"diagnostics": samples.diagnostics, "report": samples.report.to_arrays()}
    if isinstance(likelihood := samples.likelihood, BlackwellRao):
        groups |= {"marginals": vars(likelihood.marginals), "coupling": vars(likelihood.coupling)}
        groups["likelihood"] = {"power_error": np.array(likelihood.power_error)}
    nested = {
        f"{group}.{name}": array
        for group, arrays in groups.items()
        for name, array in arrays.items()
    }
    return {name: getattr(samples, name) for name in _PLAIN} | nested


def from_arrays(arrays: Mapping[str, Array]) -> GibbsSamples:
    def group(prefix: str) -> dict[str, Array]:
        return {
            name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)
        }

    likelihood: Likelihood
    if marginals := group("marginals."):
        error = float(arrays.get("likelihood.power_error", 0))
        likelihood = BlackwellRao(Marginals(**marginals), Coupling(**group("coupling.")), error)
    else:
        likelihood = TheorySampleAverage(arrays["cl"].reshape(-1, arrays["cl"].shape[-1])[:, 2:])
    plain: dict[str, Any] = {name: arrays[name] for name in _PLAIN}
    plain["report"] = Report.from_arrays(group("report."))
    return GibbsSamples(likelihood, diagnostics=group("diagnostics."), **plain)


def convergence(cl: Reals) -> tuple[float, float]:
    """Gelman and Rubin's R - 1, and the effective sample size, of the worst multipole.

    `cl` is (n_chain, n_step, n_l). Both use ranks, since a low multipole has no variance.
    """
    chains, steps, _ = cl.shape
    ranks = cl.reshape(chains * steps, -1).argsort(axis=0).argsort(axis=0)
    centred = ranks.reshape(chains, steps, -1) - (chains * steps - 1) / 2
    within = centred.var(axis=1, ddof=1).mean(axis=0)
    pooled = within * (steps - 1) / steps + centred.mean(axis=1).var(axis=0, ddof=1)
    spectrum = np.abs(np.fft.rfft(centred, 2 * steps, axis=1)) ** 2
    correlation = np.fft.irfft(spectrum.mean(axis=0), axis=0)[:steps]
    correlation /= correlation[0]
    time = 2 * np.sum(correlation * np.minimum.accumulate(correlation > 0), axis=0) - 1
    return float(np.sqrt(pooled / within).max() - 1), float(chains * steps / time.max())
