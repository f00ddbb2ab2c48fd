"""The spectra of E and B between all channels, on which both routes test their maps."""

from dataclasses import dataclass, replace

import numpy as np

from bilc.support.types import Bools, Ints, Reals


@dataclass(frozen=True, eq=False)
class ChannelSpectra:
    """Binned spectra with the beams divided out, in any one unit, such as C_l or D_l.

    Attributes
    ----------
    ell, count
        (n_bin,): each bin's multipole, and its number of independent modes.
    signal
        (n_bin, 2, n, 2, n), between the E (0) and B (1) modes of n channels, without noise.
    noise
        (n_bin, n), the same in E and B.
    cmb
        (2, n_bin): the EE and BB that the lensed CMB should give.
    has_eb
        False if the EB spectra are not known, and are zero in `signal`.
    is_pure
        False if a mask has moved some of the E power into B.
    """

    ell: Reals
    count: Reals
    signal: Reals
    noise: Reals
    cmb: Reals
    has_eb: bool = True
    is_pure: bool = True

    @property
    def total(self) -> Reals:
        """`signal` with the noise."""
        eye = np.eye(2 * self.noise.shape[1]).reshape(self.signal.shape[1:])
        return self.signal + self.noise[:, None, :, None, None] * eye

    def select(self, channels: Ints, bins: Bools | slice = slice(None)) -> "ChannelSpectra":
        return replace(
            self,
            ell=self.ell[bins],
            count=self.count[bins],
            signal=self.signal[bins][:, :, channels][..., channels],
            noise=self.noise[bins][:, channels],
            cmb=self.cmb[:, bins],
        )

    def turned_back(self, angles: Reals) -> "ChannelSpectra":
        """The spectra without these errors of the channels' angles, in radians."""
        turn = rotation(-angles)
        return replace(self, signal=np.einsum("ixu,buivj,jyv->bxiyj", turn, self.signal, turn))


def rotation(angles: Reals) -> Reals:
    """(..., 2, 2): what turning the polarisation by `angles` does to (E, B), and to (Q, U)."""
    cosine, sine = np.cos(2 * angles), np.sin(2 * angles)
    return np.stack([np.stack([cosine, -sine], -1), np.stack([sine, cosine], -1)], -2)
