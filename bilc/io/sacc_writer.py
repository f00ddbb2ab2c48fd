"""Spectra out, in the conventions of `sacc_file`."""

from pathlib import Path

import numpy as np
import scipy.linalg

from bilc.core.bandpowers import Bandpowers, Key, b_fields
from bilc.core.instrument import Kind
from bilc.core.seds import Bandpass
from bilc.io.sacc_e_modes import MODES_TAG, NOISE_TAG, STATED_TAG
from bilc.io.sacc_file import BEAM_COLUMN, TEMPLATE_COLUMN
from bilc.io.store import atomic_path
from bilc.support.errors import InputError
from bilc.support.types import Reals

_LARGEST_DENSE = 6000  # bandpowers


def write_sacc(path: str | Path, spectra: Bandpowers) -> None:
    import sacc

    for name in spectra.names:
        if not (name.isascii() and name.isprintable()):
            raise InputError(f"{path}: SACC needs ASCII channel names, which {name!r} is not")
    ell = np.arange(spectra.windows.shape[-1])
    file = sacc.Sacc()
    common = {"quantity": "cmb_polarization", "spin": 2, "map_unit": "uK_CMB", "ell": ell}
    common["beam"] = np.ones(ell.size)
    for channel in spectra.channels:
        if channel.kind == Kind.TEMPLATE:
            assert spectra.template_cl is not None
            extra = {TEMPLATE_COLUMN: spectra.template_cl[: ell.size]}
            file.add_tracer("Map", channel.name, beam_extra=extra, **common)
        elif channel.band:
            ghz, transmission = _with_edges(channel.band)
            own = {"beam_extra": {BEAM_COLUMN: channel.beam(ell[-1])}, "metadata": channel.errors}
            file.add_tracer("NuMap", channel.name, nu=ghz, bandpass=transmission, **own, **common)
        else:
            file.add_tracer("Map", channel.name, **common)
    keys, values, blocks = list(spectra.keys), list(spectra.values), [spectra.covariance]
    if with_e := spectra.with_e:
        e_keys = [key for key in spectra.e_keys if with_e.has_eb or key[1].mode == "E"]
        keys += e_keys
        values += list(with_e.signal[:, *spectra.places(e_keys)].T)
        blocks += _e_covariance(spectra, e_keys)
    windows = [sacc.BandpowerWindow(ell, one.T) for one in spectra.windows]
    rows = spectra.rows(b_fields(spectra.names))
    for key, own_values in zip(keys, values):
        a, b = sorted(key, key=lambda side: spectra.names.index(side.channel))
        i, j = (spectra.names.index(side.channel) for side in (a, b))
        kind = f"cl_{a.mode}{b.mode}".lower()
        file.add_ell_cl(
            kind, a.channel, b.channel, spectra.ell, own_values, window=windows[rows[i, j]]
        )
        if kind == "cl_bb":
            for place, point in enumerate(file.data[-spectra.ell.size :]):
                point.tags |= _tags(spectra, i, place, i == j)
    if spectra.covariance is not None:
        # BBPower reads only a dense matrix, which many channels would make too large.
        small = len(file.data) <= _LARGEST_DENSE
        file.add_covariance(scipy.linalg.block_diag(*blocks) if small else blocks)
    with atomic_path(Path(path)) as temporary:
        file.save_fits(str(temporary))


def _tags(spectra: Bandpowers, channel: int, place: int, is_auto: bool) -> dict[str, float]:
    tags = {}
    if spectra.stated_noise is not None:
        tags[STATED_TAG] = float(spectra.stated_noise[channel, place] * is_auto)
    if spectra.with_e:
        tags[NOISE_TAG] = float(spectra.with_e.noise[place, channel] * is_auto)
        tags[MODES_TAG] = float(spectra.with_e.count[place])
    return tags


def _e_covariance(spectra: Bandpowers, keys: list[Key]) -> list[Reals]:
    """Its blocks. Where it was not computed, the variances are counted from the modes."""
    assert spectra.with_e
    if spectra.e_covariance is not None:
        return [spectra.e_covariance]
    total, (x, i, y, j) = spectra.with_e.total, spectra.places(keys)
    products = np.abs(total[:, x, i, x, i] * total[:, y, j, y, j]) + total[:, x, i, y, j] ** 2
    return list(map(np.diag, products.T / spectra.with_e.count))


def _with_edges(band: Bandpass) -> tuple[Reals, Reals]:
    """BBPower takes differences of the frequencies, so a single one needs neighbours."""
    if band.ghz.size > 1:
        return band.ghz, band.transmission
    return band.ghz * np.array([0.99, 1, 1.01]), np.array([0.0, 1, 0])
