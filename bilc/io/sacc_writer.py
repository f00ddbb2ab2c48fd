"""BB spectra out, in the conventions of `sacc_file`."""

from pathlib import Path

import numpy as np

from bilc.core.bandpowers import Bandpowers
from bilc.core.instrument import Kind
from bilc.core.seds import Bandpass
from bilc.io.sacc_file import TEMPLATE_COLUMN
from bilc.io.store import atomic_path
from bilc.support.errors import InputError
from bilc.support.types import Reals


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
            file.add_tracer("NuMap", channel.name, nu=ghz, bandpass=transmission, **common)
    for (a, b), values, windows in zip(spectra.keys, spectra.values, spectra.windows):
        window = sacc.BandpowerWindow(ell, windows.T)
        kind = f"cl_{a.mode}{b.mode}".lower()
        file.add_ell_cl(kind, a.channel, b.channel, spectra.ell, values, window=window)
    if spectra.covariance is not None:
        file.add_covariance(spectra.covariance)
    with atomic_path(Path(path)) as temporary:
        file.save_fits(str(temporary))


def _with_edges(band: Bandpass) -> tuple[Reals, Reals]:
    """BBPower takes differences of the frequencies, so a single one needs neighbours."""
    if band.ghz.size > 1:
        return band.ghz, band.transmission
    return band.ghz * np.array([0.99, 1, 1.01]), np.array([0.0, 1, 0])
