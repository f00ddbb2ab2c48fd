"""The expected spectra of a template (Hertig et al., eq. 3), where mask and depth vary."""

import numpy as np

from bilc.delensing.filters import TemplateFilters
from bilc.delensing.template import lensing_bb
from bilc.support.types import Reals


def predict_spectra(filters: TemplateFilters, lmax: int) -> Reals:
    """Eq. 3 for the template with itself and with the lensing B modes, as (2, 7, 4, lmax + 1).

    The middle axes are powers of the local mask and noise level, as in `LocalSpectrum`. The E
    modes carry one factor of the mask, and the reconstruction two. Auto and cross are equal
    where the mask is 1 and the noise is that for which the filters were made.
    """
    internal, external = filters.tracer_weights[0], filters.tracer_weights[1:]
    external_cross = np.einsum("il,il->l", external, filters.tracers.with_kappa)
    n0 = internal**2 * filters.reconstruction.noise_terms
    kappa_auto = {
        (2, 0): np.einsum("il,ijl,jl->l", external, filters.tracers.total, external),
        (4, 0): 2 * internal * external_cross,
        (6, 0): internal**2 * filters.kappa + n0[0],
        (6, 1): n0[1],
        (6, 2): n0[2],
    }
    auto, cross = terms = np.zeros((2, 7, 4, lmax + 1))
    for extra, e_spectrum in enumerate((filters.ee, filters.e_noise)):
        for (mask, noise), kappa in kappa_auto.items():
            auto[mask, noise + extra] += lensing_bb(filters.e_filter**2 * e_spectrum, kappa, lmax)
    for mask, kappa in ((1, external_cross), (3, internal * filters.kappa)):
        cross[mask, 0] = lensing_bb(filters.e_filter * filters.ee, kappa, lmax)
    return terms


def removed_power(auto: Reals, cross: Reals) -> Reals:
    """What subtracting the template removes.

    This is the spectrum for a likelihood that takes auto and cross to be equal: r depends on the
    two only through this combination.
    """
    return 2 * cross - auto


def band_ratio(cl: Reals, reference: Reals, lmin: int = 30, lmax: int = 300) -> float:
    """The mean ratio of two spectra over the multipoles that matter for r."""
    return float(cl[lmin : lmax + 1].sum() / reference[lmin : lmax + 1].sum())
