"""Blackwell-Rao against the exact likelihood of its model. Writes docs/results/blind_exactness.csv.

The skies with d1s1 need PySM's templates.
"""

import numpy as np
from oracles import exact_summary
from sizes import RESULTS, sized

import bilc
from bilc.inference.posterior import Summary
from bilc.io.table_writer import write_csv

CASES = [
    *(("pico6", "embedded", r, 32, 1.0) for r in (0, 0.001, 0.01, 0.05)),
    ("pico21", "d1s1", 0.001, 32, 1.0),
    ("litebird", "d1s1", 0.004, 32, 1.0),
    ("pico6", "d1s1", 0.01, 32, 1.0),
    ("pico21", "d1s1", 0.001, 32, 0.5),
    ("litebird", "d1s1", 0.004, 32, 0.6),
]


def difference(name: str, found: Summary, wanted: Summary) -> dict[str, float]:
    return {
        f"{name}_peak_sigmas": (found.peak - wanted.peak) / wanted.sigma,
        f"{name}_width_percent": 100 * (found.sigma / wanted.sigma - 1),
    }


def main() -> None:
    rows = []
    for instrument, sky, r, lmax, fsky in sized(CASES, CASES[:1]):
        maps = bilc.simulate_maps(instrument=instrument, sky=sky, r=r, seed=1, fsky=fsky)
        first = bilc.clean(maps, lmax=lmax, rng=np.random.default_rng(1))
        second = bilc.clean(maps, lmax=lmax, rng=np.random.default_rng(2), chains=2, steps=8)
        grid = bilc.r_posterior(first.likelihood)
        exact = exact_summary(maps, lmax, grid, nodes=7)
        rows.append(
            {"instrument": instrument, "sky": sky, "r": r, "lmax": lmax, "fsky": fsky}
            | difference("exact", grid.summary(), exact)
            | difference(
                "other_seed", bilc.r_posterior(second.likelihood).summary(), grid.summary()
            )
            | dict(zip(("r_minus_1", "effective_samples"), first.convergence()))
        )
        print(rows[-1], flush=True)
    write_csv(RESULTS / "blind_exactness.csv", rows)


if __name__ == "__main__":
    main()
