"""The model of the cells' estimates of the CMB's power, and its tests.

estimate + offset = (bandpower + offset + nuisances) x chi-square / count
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.linalg
from scipy.special import chdtrc

from bilc.calibration.aliasing import aliased_amplitude, aliasing_error, is_aliased
from bilc.calibration.measure import beam_slopes
from bilc.calibration.noise_levels import noise_excess
from bilc.calibration.report import Report
from bilc.core.cmb import fiducial_spectra
from bilc.ilc.checks import noise_error, too_few_bands, too_much_b
from bilc.ilc.local.calibrate import LocalData
from bilc.ilc.local.cells import Cells, measure_cells
from bilc.ilc.local.cleaning import Cleaning, clean_cells
from bilc.ilc.local.mixing import Mixing, fit_mixing, noise_floor
from bilc.ilc.tuning import TUNING
from bilc.support.errors import InputError, UntrustworthyError
from bilc.support.types import Bools, Ints, Reals

RESIDUAL, ALIASING = "residual", "aliasing"
_LEAST_ALIASING = 0.5  # of that computed, in maps that have any
_LENSING_WIDTH = 0.7
_FIRST_POOLED = 1  # in the lowest band, the noise at the taper's edges would pass for a foreground
_PIVOT = 70  # the multipole about which the residual's spectrum may tilt


@dataclass(frozen=True, eq=False)
class CellModel:
    """The parameters are the bandpowers in `units`, and then the nuisances, with unit priors.

    Attributes
    ----------
    places, units
        (n_band,): of the fitted bands in the footprint's, and their lensing power.
    used
        Which of all `cells` are fitted. `data`, `offset` and `count` run over those.
    nuisances
        By name, (n, n_used): what one sigma of each adds to the cells.
    """

    cells: Cells
    cleaning: Cleaning
    places: Ints
    units: Reals
    used: Bools
    data: Reals
    offset: Reals
    count: Reals
    nuisances: dict[str, Reals]

    @cached_property
    def members(self) -> Bools:
        """(n_band, n_used)."""
        return self.places[:, None] == self.cells.band[self.used]

    @cached_property
    def design(self) -> Reals:
        return np.vstack([self.members * self.units[:, None], *self.nuisances.values()])

    @cached_property
    def stiffness(self) -> Reals:
        """The priors' inverse variances."""
        return 1.0 * (np.arange(len(self.design)) >= self.places.size)

    def place(self, name: str) -> slice:
        """Of some nuisances among the parameters."""
        sizes = [len(rows) for rows in self.nuisances.values()]
        start = self.places.size + sum(sizes[: list(self.nuisances).index(name)])
        return slice(start, start + len(self.nuisances[name]))

    def predicted(self, point: Reals) -> Reals:
        return np.maximum(point @ self.design + self.offset, 1e-3 * self.offset)

    def log_posterior(self, point: Reals) -> Reals:
        power = self.predicted(point)
        return -((np.log(power) + self.data / power) @ self.count + point**2 @ self.stiffness) / 2

    def slopes(self, point: Reals) -> Reals:
        power = self.predicted(point)
        return (
            self.count * (self.data - power) / (2 * power**2) @ self.design.T
            - self.stiffness * point
        )

    def information(self, point: Reals) -> Reals:
        weighted = self.design * self.count / (2 * self.predicted(point) ** 2)
        return weighted @ self.design.T + np.diag(self.stiffness)

    @cached_property
    def best(self) -> Reals:
        point = 1 - self.stiffness
        for _ in range(60):
            step = np.linalg.solve(self.information(point), self.slopes(point))
            trials = point + 0.5 ** np.arange(12)[:, None] * step
            point = trials[self.log_posterior(trials).argmax()]
            if step @ self.slopes(point) < 1e-6:
                break
        return point

    def band_means(self, values: Reals) -> Reals:
        """Of values in the used cells, weighted as the fit weighs them."""
        weights = self.members * self.count / self.predicted(self.best) ** 2
        return weights @ values / weights.sum(axis=1)

    def residual(self) -> Reals:
        """(n_band,): the foreground power that the ILC's weights leave."""
        fitted = self.best[self.place(RESIDUAL)] @ self.nuisances[RESIDUAL]
        return self.band_means(self.cleaning.leftover[self.used] + fitted)


def cell_model(local: LocalData, first: int) -> tuple[CellModel, Report, dict[str, Reals]]:
    """For the bands that start at l = `first` or above, with the report and the tests' results."""
    modes, bands = local.modes, local.modes.footprint.bands
    fewest = max(TUNING.fewest_in_cell, TUNING.modes_per_channel * len(modes.pure))
    cells = measure_cells(modes, local.brightness, fewest)
    fitted = modes.is_measured & (np.array([band.first for band in bands]) >= first)
    used = cells.is_faint & fitted[cells.band]
    if not used.any():
        raise InputError(f"the mask and the filter leave too few modes up to l = {bands[-1].last}")
    excess, covariance = _noise_levels(local, cells, used)
    cells = replace(cells, noise=cells.noise * (1 + excess))
    mixing = fit_mixing(cells, _FIRST_POOLED)
    cleaning = clean_cells(cells, mixing)

    lensing = modes.windows @ fiducial_spectra().lensing_bb[: modes.windows.shape[1]]
    # A cross-power scatters as the ILC's own power would with some more noise.
    variance = lensing[cells.band] + cleaning.noise + cleaning.leftover
    level = np.sqrt(variance * (variance + cleaning.nulling_cost / 2))
    offset = level - lensing[cells.band]
    data = np.maximum(cleaning.cmb - modes.stray[cells.band] + offset, 0.05 * level)
    nuisances = _nuisances(local, cells, cleaning, covariance)
    # Its prior is a share of the foregrounds, unless that is far above the whole cleaned power.
    width = np.minimum(TUNING.residual_share * cleaning.foreground, TUNING.residual_width * level)
    scale = np.median(width[used] / (mixing.brightness[used] + 1e-100))
    nuisances[RESIDUAL] = scale * _residuals(local, cells, mixing)
    places = np.unique(cells.band[used])
    model = CellModel(
        cells,
        cleaning,
        places,
        lensing[places],
        used,
        data[used],
        offset[used],
        cells.count[used],
        {name: rows[:, used] for name, rows in nuisances.items()},
    )
    model = _without_aliasing(
        model, modes.windows[places] @ fiducial_spectra().tensor_bb[: modes.windows.shape[1]]
    )
    noise = np.array([excess, np.sqrt(np.abs(covariance.diagonal()))])
    report = local.found.report().with_offsets(noise=noise).with_notes(*local.notes)
    return model, report, _check(model, mixing)


def _noise_levels(local: LocalData, cells: Cells, used: Bools) -> tuple[Reals, Reals]:
    """As `noise_excess`. Noise that is far from that stated stops the run."""
    own, is_stated = cells.where(used), 1.0 * (local.modes.split_error[0] == 0)
    # More noise than stated in every channel would pass for as many foregrounds.
    floor, error = noise_floor(own)
    if floor > TUNING.largest_noise_error + TUNING.sigmas * error:
        raise (
            too_few_bands(is_stated.size - 1)
            if is_stated.size < 4
            else noise_error(floor, "every channel")
        )
    channels, rows = (
        local.found.channels,
        fit_mixing(replace(cells, noise=cells.noise * max(floor, 1)), _FIRST_POOLED).null_rows,
    )
    excess, covariance = noise_excess(rows, own.power, own.noise, own.count, is_stated)
    worst = np.abs(np.log(np.maximum(1 + excess, 1e-3))) > np.log(TUNING.largest_noise_error)
    if worst.any():
        place = int(np.abs(excess).argmax())
        suspect = "every channel" if worst.mean() > 0.5 else f"channel {channels[place].name}"
        raise noise_error(max(1 + excess[place], 0), suspect)
    return (excess, covariance) if local.is_calibrated else (0 * excess, 0 * covariance)


def _residuals(local: LocalData, cells: Cells, mixing: Mixing) -> Reals:
    """What the SEDs miss follows the foregrounds' power. Their errors can give it either sign."""
    ell = np.arange(local.modes.footprint.lmax + 1.0)
    tilt = np.log([band.mean(ell) / _PIVOT for band in local.modes.footprint.bands])[cells.band]
    return mixing.brightness * np.array([np.ones(tilt.size), tilt])


def _nuisances(
    local: LocalData, cells: Cells, cleaning: Cleaning, noise_covariance: Reals
) -> dict[str, Reals]:
    modes, bands, channels = local.modes, local.modes.footprint.bands, local.found.channels
    ell, lensing = np.arange(modes.footprint.lmax + 1.0), fiducial_spectra().lensing_bb
    subtracted = cleaning.weights * cleaning.nulling * cells.noise
    values, vectors = np.linalg.eigh(noise_covariance)
    from_splits = np.linalg.norm(subtracted * modes.split_error[cells.band], axis=1)
    both = cleaning.weights + cleaning.nulling
    slopes = np.array([band.mean(beam_slopes(channels, ell).T) for band in bands])[cells.band]
    responses = np.hstack([both, both * slopes]) @ local.found.root
    aliased = np.array([aliased_amplitude(item, ell.size - 1) for item in local.maps.channel_maps])
    in_cells = [
        bands[place].mean((first @ aliased) * (second @ aliased))
        for place, first, second in zip(cells.band, cleaning.weights, cleaning.nulling)
    ]
    return {
        "SEDs": cleaning.sed_changes.T,
        "noise levels": (subtracted @ vectors * np.sqrt(np.abs(values))).T,
        "noise of the splits": (np.unique(cells.band)[:, None] == cells.band) * from_splits,
        "noise pattern": TUNING.noise_pattern_error * subtracted.sum(axis=1)[None],
        "gains and beams": responses.T * (modes.windows @ lensing[: ell.size])[cells.band],
        "stray": TUNING.leakage_uncertainty * modes.stray[None, cells.band],
        ALIASING: np.array([in_cells]),
    }


def _without_aliasing(model: CellModel, tensors: Reals) -> CellModel:
    """Maps hold all of it, and are then refused, or none. Only in doubt does it stay a nuisance.

    Free bandpowers could mimic it, so here they are any tensors, and about the usual lensing.
    """
    count, information = model.places.size, model.information(model.best)
    if count < 3:
        return model
    shapes = np.array([tensors / model.units, np.ones(count)])
    smooth = scipy.linalg.block_diag(shapes, np.eye(len(information) - count))
    stiffness = (np.arange(len(smooth)) == 1) / _LENSING_WIDTH**2
    covariance = np.linalg.inv(smooth @ information @ smooth.T + np.diag(stiffness))
    place = model.place(ALIASING).start - count + len(shapes)
    amount = covariance[place] @ (smooth @ information @ model.best + stiffness)
    error = np.sqrt(covariance[place, place])
    if is_aliased(amount, (amount / error) ** 2):
        excess = model.band_means(model.nuisances[ALIASING][0]) / model.units
        raise aliasing_error(amount * excess[-1])
    if amount > 3 * error or amount + 3 * error > _LEAST_ALIASING:
        return model
    return replace(model, nuisances=model.nuisances | {ALIASING: 0 * model.nuisances[ALIASING]})


def _check(model: CellModel, mixing: Mixing) -> dict[str, Reals]:
    best, count = model.best, model.places.size
    errors = np.sqrt(np.linalg.inv(model.information(best)).diagonal())
    if mixing.power.size and mixing.power[0] > TUNING.template_power:
        raise too_few_bands(mixing.power.size)
    if np.median(best[:count] - TUNING.sigmas * errors[:count]) > TUNING.largest_a_lens:
        raise too_much_b(float(np.median(best[:count])))
    own = model.cells.own_count[model.used]
    pulls = (np.cbrt(model.data / model.predicted(best)) - 1 + 2 / (9 * own)) * np.sqrt(4.5 * own)
    # On a real sky the foregrounds are not quite as modelled, which many modes would show.
    misfit = np.sum(pulls**2 / (1 + TUNING.cell_tolerance**2 * own / 2))
    p_value = float(chdtrc(max(pulls.size - count, 1), misfit))
    if p_value < TUNING.smallest_p_value:
        raise UntrustworthyError(
            f"no sum of the CMB, noise and a Galactic residual fits the cleaned map's power across "
            f"the sky (p = {p_value:.1g}). Check the hit maps and the noise, or mask more"
        )
    return {"cell_pulls": pulls, "cell_p_value": np.array(p_value), "component_power": mixing.power}
