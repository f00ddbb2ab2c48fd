"""The predicted spectrum of a lensing template, which depends on where a survey looks."""

from dataclasses import dataclass

import numpy as np

from bilc.sphere.grid import nside_of
from bilc.sphere.resolution import regrade
from bilc.support.types import Reals


@dataclass(frozen=True, eq=False)
class LocalSpectrum:
    """C_l at each pixel, as the sum over p and q of terms[p, q] mask^p noise_level^q.

    `mask` and `noise_level` are HEALPix maps of the survey from which the template was made.
    """

    mask: Reals
    noise_level: Reals
    terms: Reals

    def under(self, weights: Reals) -> Reals:
        """The mean C_l that a survey with these HEALPix pixel weights measures."""
        share = regrade(weights, nside_of(self.mask)) ** 2
        seen = (share > 0) & (self.mask > 0)
        masks, levels = (
            np.vander(values[seen].astype(float), count, increasing=True)
            for values, count in zip((self.mask, self.noise_level), self.terms.shape)
        )
        return np.tensordot(masks.T * (share[seen] / share.sum()) @ levels, self.terms)


@dataclass(frozen=True, eq=False)
class TemplateSpectrum:
    """C_l in uK_CMB^2 over one field, and if known the factor by which other fields differ."""

    cl: Reals
    variation: LocalSpectrum | None = None

    def under(self, weights: Reals) -> Reals:
        if self.variation is None:
            return self.cl
        factor = self.variation.under(weights)[: self.cl.size]
        return self.cl[: factor.size] * factor
