"""Write docs/results/so_PART.csv: python benchmarks/cross_spectra_validation.py PART

It needs $BILC_REFERENCE_DATA, and $NAMASTER_PYTHON for the part `namaster`.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from cross_spectra import fiducial_fields, full_maps, namaster, planned, seven_channels
from getdist import loadMCSamples
from sizes import CHAIN_SAMPLER, QUICK_SAMPLER, RESULTS, write_run_files
from timing import command_row

from bilc.core.bandpowers import Bandpowers, b_fields, pair_keys, pairs
from bilc.core.components import FIDUCIAL
from bilc.io.table_writer import write_csv
from bilc.io.yaml_file import read_yaml, write_yaml
from bilc.parametric.likelihood import GaussianLikelihood
from bilc.parametric.priors import gentle_problem
from bilc.power.simulated_covariance import sample_covariance
from bilc.power.survey import Survey
from bilc.runs.measure import simulated_bandpowers
from bilc.sphere.grid import nside_of
from bilc.support.types import Reals

CHAINS = (
    "yaml/so_r.yaml",
    "yaml/so_delensed.yaml",
    "yaml/joint.yaml",
    "benchmarks/cross_spectra_bk15.yaml",
)
Table = list[dict[str, Any]]


def _fiducial(survey: Survey) -> tuple[Reals, Reals, Reals]:
    """The fiducial sky's spectra, their bandpowers, and the analytic covariance."""
    amplitudes, (a, b) = fiducial_fields(survey), pairs(len(survey.channels))
    cl = (amplitudes[:, a] * amplitudes[:, b]).sum(axis=0)
    covariance = survey.analytic_covariance(amplitudes, survey.noise)
    return cl, survey.expected(amplitudes), covariance


def against_namaster() -> Table:
    """The largest differences over 28 spectra and 27 bins, in units of each bin's error."""
    table = []
    for weights in ("optimal", "uniform"):
        sky = seven_channels(512, spectra={"weights": weights})
        estimator, (maps, mask) = planned(sky).estimator, full_maps(sky)
        cl, expected, covariance = _fiducial(planned(sky))
        sigma = np.sqrt(np.diag(covariance)).reshape(expected.shape)
        signal, _ = estimator.spectra(list(estimator.pure(maps)[:, None]))
        a, b = pairs(len(maps))
        ours = signal[:, :, a, :, b].reshape(a.size, -1, 4).mT  # EE, EB, BE and BB
        autos = np.einsum("bxixi->ixb", signal)
        scale = np.sqrt(np.abs(autos[a, :, None] * autos[b, None])).reshape(ours.shape)
        theirs, kept = namaster(maps, mask, estimator, iterations=3), estimator.bins.kept
        windows = np.abs(theirs["windows"][:, kept] - estimator.windows)
        differences, bands = np.abs(theirs["values"][..., kept] - ours), b < len(maps) - 1
        errors = scale / np.sqrt(planned(sky).mode_count())
        table.append(
            {
                "weights": weights,
                "bandpowers": np.max(differences[:, 3] / sigma),
                "EE": np.max(differences[bands, 0] / errors[bands, 0]),
                "EB": np.max(differences[bands, 1:3] / errors[bands, 1:3]),
                "windows": np.max(np.einsum("pbl,pl->pb", windows, np.abs(cl)) / sigma),
                "E leakage / lensing BB": estimator.leakage(
                    nside_of(mask), rng=np.random.default_rng(0)
                ).max(),
            }
        )
    return table


def covariance() -> Table:
    """The analytic covariance against 500 simulations of seven channels."""
    sky = seven_channels(256)
    survey, settings = planned(sky), sky.estimation
    _, expected, analytic = _fiducial(survey)
    samples = simulated_bandpowers(survey, fiducial_fields(survey), survey.noise, settings)
    offsets = samples - expected
    pulls = offsets / np.sqrt(np.diag(analytic)).reshape(expected.shape)
    flat = offsets.reshape(len(samples), -1)
    chi2 = np.einsum("sd,ds->s", flat, np.linalg.solve(analytic, flat.T))
    by_pair, by_bin = (np.sqrt((pulls**2).mean(axis=(0, axis))) for axis in (2, 1))
    neighbours = np.diag(analytic, 1) / np.sqrt(np.diag(analytic)[1:] * np.diag(analytic)[:-1])
    found = {
        "simulated / analytic error, all bandpowers": np.sqrt((pulls**2).mean()),
        "lowest of the 28 spectra": by_pair.min(),
        "highest of the 28 spectra": by_pair.max(),
        "lowest of the 27 bins": by_bin.min(),
        "highest of the 27 bins": by_bin.max(),
        "mean chi-square / 756": chi2.mean() / flat.shape[1],
        "rms offset of the means / their error": np.sqrt(
            (pulls.mean(axis=0) ** 2).sum() * len(samples) / expected.size
        ),
        "correlation of neighbouring bins, analytic": neighbours.sum() / expected[:, 1:].size,
        "correlation of neighbouring bins, simulated": (pulls[..., 1:] * pulls[..., :-1]).mean(),
    }
    estimator = survey.estimator
    matrices = {"analytic": analytic, "simulated": sample_covariance(samples, analytic)}
    for name, matrix in matrices.items():
        keys = pair_keys(b_fields([channel.name for channel in survey.channels]))
        layout = survey.channels, keys, estimator.bins.centres, expected, estimator.windows
        data = Bandpowers(*layout, matrix, survey.template_cl)
        problem = gentle_problem(
            GaussianLikelihood(data, moments=False, calibration=False)
        ).with_fixed({"A_lens": 1.0})
        point = np.array([FIDUCIAL[parameter] for parameter in problem.names])
        fisher_inverse, slopes = problem.covariance(point), problem.linearised(point)[1]
        whitened = np.linalg.solve(np.linalg.cholesky(matrix), flat.T)
        found[f"sigma(r), {name} covariance"] = np.sqrt(fisher_inverse[0, 0])
        found[f"scatter of r, {name} covariance"] = (fisher_inverse[0] @ slopes @ whitened).std()
    return [{"quantity": name, "value": float(value)} for name, value in found.items()]


def chains() -> Table:
    """Each run file through cobaya-run, by mcmc and by the importance sampler."""
    table = []
    for source in CHAINS:
        with tempfile.TemporaryDirectory() as name:
            write_run_files(Path(name))
            run = read_yaml(Path(name, source))
            for sampler, burn_in in ((CHAIN_SAMPLER, 0.3), (QUICK_SAMPLER, 0)):
                write_yaml(Path(name, "run.yaml"), run | {"sampler": sampler})
                command_row("cobaya-run run.yaml -f", Path(name), cached=True)
                chain = loadMCSamples(
                    f"{name}/{run['output']}", no_cache=True, settings={"ignore_rows": burn_in}
                )
                found = {
                    "effective samples of r": chain.getEffectiveSamples(chain.index["r"]),
                    "mean": chain.mean("r"),
                    "sigma": chain.std("r"),
                    "limit_95": chain.confidence("r", 0.05, upper=True),
                    "A_dust": chain.mean("A_dust"),
                    "A_dust sigma": chain.std("A_dust"),
                }
                table.append({"run": source, "sampler": next(iter(sampler))} | found)
    return table


PARTS = {"namaster": against_namaster, "covariance": covariance, "chains": chains}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    part = parser.parse_args().part
    path = RESULTS / f"so_{part}.csv"
    write_csv(path, PARTS[part]())
    print(path.read_text())
