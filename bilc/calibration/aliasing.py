"""The B modes that coarse pixels make out of the E modes that are too fine for them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from bilc.core.cmb import fiducial_spectra
from bilc.core.instrument import Kind
from bilc.core.maps import ChannelMap, Maps
from bilc.support.errors import UntrustworthyError
from bilc.support.types import Reals

_WAVES = [(a, b) for a in range(-2, 3) for b in range(-2, 3) if a or b]
_EVIDENCE = 16  # in chi-square
_ADVICE = (
    "Pixels wider than the beam turn fine E modes into B, as in maps reduced with ud_grade. Use "
    "the finer maps, or reduce them in harmonic space"
)
_OVERWHELMING = 5  # times the lensing BB
_LEAST_SHARE = 0.2  # maps hold all of it or none, as they were binned or synthesised


def aliased_amplitude(item: ChannelMap, lmax: int) -> Reals:
    """The root of the C_l^BB that the CMB would alias into a map of pixel means, with no beam.

    The pixels are taken for a square lattice, on which a mode l cannot be told from those at
    l + G, for every wave G of the lattice.
    """
    lattice, cmb = 2 * np.pi / np.sqrt(item.grid.pixel_area.max()), fiducial_spectra()
    last = min(int(3.5 * lattice), cmb.lensed_ee.size - 1)
    if item.channel.kind == Kind.TEMPLATE or lattice > last:
        return np.zeros(lmax + 1)
    seen = replace(item, pixel_window=False, channel=replace(item.channel, filter=None))
    beam = seen.padded_transfer(max(last, lmax))
    own = np.outer(np.arange(lmax + 1), np.exp(0.5j * np.pi * (np.arange(6) + 0.5) / 12))
    others = own + lattice * np.array([complex(*wave) for wave in _WAVES])[:, None, None]
    window = np.sinc(others.real / lattice) * np.sinc(others.imag / lattice)
    power = np.interp(
        np.abs(others),
        np.arange(last + 1),
        cmb.lensed_ee[: last + 1] * beam[: last + 1] ** 2,
        right=0,
    )
    in_b = np.sin(2 * (np.angle(others) - np.angle(own))) ** 2
    return np.sqrt((power * window**2 * in_b).sum(axis=0).mean(axis=1)) / item.smoothing(lmax)


@contextmanager
def suspecting_aliasing(maps: Maps, lmax: int) -> Iterator[None]:
    """Name it in any refusal of maps so coarse that it would upset all other tests."""
    try:
        yield
    except UntrustworthyError as error:
        aliased = np.median([aliased_amplitude(item, lmax)[-1] ** 2 for item in maps.channel_maps])
        if _ADVICE in str(error) or aliased < _OVERWHELMING * fiducial_spectra().lensing_bb[lmax]:
            raise
        raise UntrustworthyError(f"{error}. The cause may also be aliasing. {_ADVICE}") from None


def require_no_aliasing(
    power: Reals, count: Reals, noise: Reals, aliased: Reals, most: float
) -> None:
    """Refuse a cleaned B spectrum that holds the spectrum `aliased`, up to `most` times.

    All four are functions of l from 0, and `count` is the number of modes. Only aliasing rises with
    l: lensing is flat, and tensors and foregrounds fall.
    """
    from scipy.optimize import nnls

    cmb, used = fiducial_spectra().up_to(power.size - 1), np.flatnonzero(count[8:]) + 8
    if used.size < 8 or np.all(aliased[used] < 0.05 * (cmb.lensing_bb + noise)[used]):
        return
    shapes = np.array([aliased, cmb.lensing_bb, noise, cmb.tensor_bb])[:, used]
    shapes = np.vstack([shapes, shapes[1] * 30 / used, shapes[1] * (30 / used) ** 2])
    priors = np.diag([0, 1 / 2, 1 / 0.5, 0, 0, 0])  # lensing and noise lie within these widths of 1
    fitted = np.full(used.size, power[used].mean())
    for _ in range(4):
        weights = np.sqrt(count[used] / 2) / fitted
        design = np.vstack([(shapes * weights).T, priors])
        target = np.append(power[used] * weights, priors.diagonal())
        amounts, misfit = nnls(design, target)
        fitted = amounts @ shapes
    evidence = nnls(design[:, 1:], target)[1] ** 2 - misfit**2
    if is_aliased(amounts[0], evidence) and amounts[0] < most:
        raise aliasing_error(amounts[0] * aliased[used[-1]] / cmb.lensing_bb[used[-1]])


def is_aliased(amount: float, evidence: float) -> bool:
    """`amount` is in units of the CMB's aliased power, and `evidence` is a chi-square."""
    return amount > _LEAST_SHARE and evidence > _EVIDENCE


def aliasing_error(excess: float) -> UntrustworthyError:
    return UntrustworthyError(
        f"the B power rises towards the pixel scale, by {excess:.2g} times that of lensing. "
        f"This is aliasing. {_ADVICE}"
    )
