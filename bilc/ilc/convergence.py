"""Whether Gibbs chains have run long enough."""

import numpy as np

from bilc.support.types import Reals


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
