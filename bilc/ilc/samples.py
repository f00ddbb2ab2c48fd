"""What the blind route returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.linalg

from bilc.calibration.report import Report
from bilc.ilc.blackwell_rao import BlackwellRao, Marginals
from bilc.ilc.tabulated import Coupling, TabulatedLikelihood
from bilc.ilc.theory_average import TheorySampleAverage
from bilc.inference.quadrature import Likelihood
from bilc.sphere.grid import healpix_grid
from bilc.sphere.harmonics import from_modes, lmax_of, scale
from bilc.sphere.rings import interpolate
from bilc.support.types import Array, Reals


@dataclass(frozen=True, eq=False)
class BandVariances:
    """The sky's posterior variance in needlet bands.

    Attributes
    ----------
    filters
        (n_band, lmax + 1).
    maps
        (n_band, n_pixel): HEALPix maps of the C_l that the data leave unknown.
    """

    filters: Reals
    maps: Reals


@dataclass(frozen=True, eq=False)
class Estimates:
    """Of bandpowers, each in a unit of its own. Unlike samples, they may be negative.

    Attributes
    ----------
    windows
        (n_band, lmax - 1): from C_l, which starts at l = 2, to `values`.
    covariance
        For the best-fitting spectrum.
    residual
        The foreground power that the cleaning leaves in each, and that `values` are without.
    """

    windows: Reals
    values: Reals
    covariance: Reals
    residual: Reals

    def joined(self, higher: "Estimates") -> "Estimates":
        further = higher.windows.shape[1] - self.windows.shape[1]
        return Estimates(
            np.vstack([np.pad(self.windows, ((0, 0), (0, further))), higher.windows]),
            np.append(self.values, higher.values),
            scipy.linalg.block_diag(self.covariance, higher.covariance),
            np.append(self.residual, higher.residual),
        )


@dataclass(frozen=True, eq=False)
class GibbsSamples:
    """The posterior of the CMB's B modes and of their spectrum, with no beam.

    Attributes
    ----------
    cl, sky_cl
        (n_chain, n_step, lmax + 1): samples of C_l^BB, and the spectra of the sky samples.
        C_l is 0 at multipoles that are too low for a small patch.
    mean_sky
        The posterior mean of the real B modes, from l = 0.
    sky_deviations
        (n, n_mode): maps whose squares sum to the posterior variance, with `band_variances`.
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
    estimates: Estimates | None = None
    band_variances: BandVariances | None = None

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
            alm = from_modes(modes[None])
            return healpix_grid(nside).synthesis(scale(alm, beam[: lmax_of(alm) + 1]), 0)[0]

        variance = sum(b_map(deviation) ** 2 for deviation in self.sky_deviations)
        if bands := self.band_variances:
            shares = (bands.filters * beam) ** 2 @ (2 * np.arange(beam.size) + 1) / (4 * np.pi)
            variance += interpolate(shares @ bands.maps, healpix_grid(nside))
        return b_map(self.mean_sky), np.sqrt(variance)

    def convergence(self) -> tuple[float, float]:
        """R - 1 and the effective sample size of the worst multipole."""
        return convergence(self.cl[..., self.cl[0, 0] > 0])

    def joined(self, higher: "GibbsSamples") -> "GibbsSamples":
        """With independent samples that go on from lmax + 1."""
        assert isinstance(self.likelihood, BlackwellRao) and self.estimates
        assert isinstance(higher.likelihood, BlackwellRao) and higher.estimates
        assert higher.band_variances

        def continued(own: Reals, other: Reals) -> Reals:
            return np.concatenate([own, other[..., own.shape[-1] :]], axis=-1)

        above = higher.band_variances.filters * (np.arange(higher.lmax + 1) > self.lmax)
        return replace(
            self,
            likelihood=self.likelihood.times(higher.likelihood),
            cl=continued(self.cl, higher.cl),
            sky_cl=continued(self.sky_cl, higher.sky_cl),
            mean_sky=continued(self.mean_sky, higher.mean_sky),
            estimates=self.estimates.joined(higher.estimates),
            band_variances=replace(higher.band_variances, filters=above),
        )


_PLAIN = ("cl", "sky_cl", "mean_sky", "sky_deviations", "weights")
_RECORDS = {"estimates": Estimates, "band_variances": BandVariances}
_LIKELIHOOD = ("windows", "curvature", "shift", "pull", "level")


def to_arrays(samples: GibbsSamples) -> dict[str, Array]:
    groups = {"diagnostics": samples.diagnostics, "report": samples.report.to_arrays()}
    if isinstance(likelihood := samples.likelihood, BlackwellRao | TabulatedLikelihood):
        groups["marginals"] = vars(likelihood.marginals)
    if isinstance(likelihood, BlackwellRao):
        groups["likelihood"] = {name: getattr(likelihood, name) for name in _LIKELIHOOD}
    elif isinstance(likelihood, TabulatedLikelihood):
        groups["coupling"] = vars(likelihood.coupling)
    groups |= {name: vars(record) for name in _RECORDS if (record := getattr(samples, name))}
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
    if coupling := group("coupling."):
        likelihood = TabulatedLikelihood(Marginals(**group("marginals.")), Coupling(**coupling))
    elif parts := group("likelihood."):
        likelihood = BlackwellRao(marginals=Marginals(**group("marginals.")), **parts)
    else:
        likelihood = TheorySampleAverage(arrays["cl"].reshape(-1, arrays["cl"].shape[-1])[:, 2:])
    plain: dict[str, Any] = {name: arrays[name] for name in _PLAIN}
    plain |= {
        name: kind(**group(f"{name}.")) for name, kind in _RECORDS.items() if group(f"{name}.")
    }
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
