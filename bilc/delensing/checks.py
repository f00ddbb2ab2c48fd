"""Tests of a user's maps against the spectra for which the filters were made."""

import numpy as np

from bilc.delensing.coverage import Coverage
from bilc.delensing.filters import TemplateFilters
from bilc.sphere.harmonics import cross_spectra
from bilc.support.errors import UntrustworthyError
from bilc.support.types import Bools, Complexes, Reals

_WORST_POWER_RATIO = 1.5
_CORRELATION_TOLERANCE, _SIGMAS = 0.25, 5


def expected_power(signal: Reals, noise: Reals, coverage: Coverage) -> Reals:
    """The spectrum of a masked map, on scales much smaller than the mask."""
    area = coverage.mask**2
    return signal * area.mean() + noise * np.mean(area * coverage.noise_level)


def require_power(alm: Complexes, expected: Reals, used: Bools, what: str, advice: str) -> None:
    """Refuse a field whose power is far from that for which its filter was made."""
    ell = np.flatnonzero(used)
    measured = cross_spectra(alm[None])[0, 0]
    for part in np.array_split(ell, min(4, ell.size // 100 + 1)) if ell.size else []:
        ratio = np.average(measured[part] / expected[part], weights=2 * part + 1)
        if not 1 / _WORST_POWER_RATIO < ratio < _WORST_POWER_RATIO:
            raise UntrustworthyError(
                f"{what}: the power at l = {part[0]} to {part[-1]} is {ratio:.3g} times that "
                f"expected; check {advice}"
            )


def require_correlations(
    reconstructed: Complexes, tracers: Complexes, filters: TemplateFilters, coverage: Coverage
) -> None:
    """Refuse a tracer that does not follow the CMB's own lensing as its spectra say."""
    spectra, reconstruction, area = filters.tracers, filters.reconstruction, coverage.mask**2
    level = float(np.average(coverage.noise_level, weights=area**2))
    power = float(np.mean(area**2)) * (filters.kappa + reconstruction.n0(level))
    modes = (2 * np.arange(power.size) + 1) * (reconstruction.normalisation > 0)
    for row, name in enumerate(spectra.names):
        measured = cross_spectra(reconstructed[None], tracers[row, None])[0, 0]
        expected = area.mean() * spectra.with_kappa[row]
        variance = power * spectra.total[row, row] + expected**2 / area.mean()
        weights = modes * np.divide(expected, variance, out=0 * expected, where=variance > 0)
        information = weights @ expected
        excess = weights @ measured - information
        if abs(excess) > _CORRELATION_TOLERANCE * information + _SIGMAS * np.sqrt(information):
            raise UntrustworthyError(
                f"tracer {name}: its cross-spectrum with the CMB's lensing is "
                f"{1 + excess / information:.2f} times that given; check the table, and the "
                "map's sign, frame and ordering"
            )
