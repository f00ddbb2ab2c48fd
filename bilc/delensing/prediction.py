"""The expected spectra of a template (Hertig et al., eq. 3), where mask and depth vary."""

from dataclasses import dataclass

import numpy as np

from bilc.delensing.filters import TemplateFilters
from bilc.delensing.template import lensing_bb
from bilc.support.types import Array


@dataclass(frozen=True, eq=False)
class TemplateSpectra:
    """C_l of a template with itself and with the lensing B modes.

    The two are equal where the mask is 1 and the noise is that for which the filters were made.
    """

    auto: Array
    cross: Array

    @property
    def removed(self) -> Array:
        """The power that subtracting the template removes.

        This is the spectrum for a likelihood that takes auto and cross to be equal: r depends on
        the two only through this combination.
        """
        return 2 * self.cross - self.auto


def predict_spectra(
    filters: TemplateFilters,
    lmax: int,
    mask: Array | float = 1.0,
    noise_level: Array | float = 1.0,
    weights: Array | float = 1.0,
) -> TemplateSpectra:
    """Eq. 3 at each pixel, averaged with the square of the pixel `weights`.

    The E modes carry one factor of the `mask`, and the reconstruction two.
    """
    mask, noise_level, share = np.broadcast_arrays(mask, noise_level, np.square(weights))
    seen = (share > 0) & (mask > 0)
    mask, noise_level, share = mask[seen], noise_level[seen], share[seen] / share.sum()

    def mean(mask_power: int, noise_power: int = 0) -> float:
        return float(np.sum(share * mask**mask_power * noise_level**noise_power))

    internal, external = filters.tracer_weights[0], filters.tracer_weights[1:]
    external_cross = np.einsum("il,il->l", external, filters.tracers.with_kappa)
    external_auto = np.einsum("il,ijl,jl->l", external, filters.tracers.total, external)
    auto = np.zeros(lmax + 1)
    for power, e_spectrum in enumerate((filters.ee, filters.e_noise)):
        n0 = [mean(6, power + n) for n in range(3)] @ filters.reconstruction.noise_terms
        kappa_auto = (
            mean(2, power) * external_auto
            + mean(4, power) * 2 * internal * external_cross
            + internal**2 * (mean(6, power) * filters.kappa + n0)
        )
        auto += lensing_bb(filters.e_filter**2 * e_spectrum, kappa_auto, lmax)
    kappa_cross = mean(1) * external_cross + mean(3) * internal * filters.kappa
    return TemplateSpectra(auto, lensing_bb(filters.e_filter * filters.ee, kappa_cross, lmax))


def band_ratio(cl: Array, reference: Array, lmin: int = 30, lmax: int = 300) -> float:
    """The mean ratio of two spectra over the multipoles that matter for r."""
    return float(cl[lmin : lmax + 1].sum() / reference[lmin : lmax + 1].sum())
