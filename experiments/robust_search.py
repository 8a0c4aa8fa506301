"""Does NES find the optimum that survives a missed setting, and does that pay on a rig that misses its starts?"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy import stats

import activesindy as asy
from activesindy.acquisition import Cube, Miss

OPTIMA = {"sharp": 0.949246, "robust": 0.311119}
MISS = 0.15
"""The standard deviation of a missed start, as a share of its range."""


def ripple(X):
    """The test function of Fröhlich et al. (2020)."""
    return (torch.sin(5 * torch.pi * X**2) + 0.5 * X)[:, 0, 0]


def peaks(seeds, queries):
    line = np.linspace(0, 1, 1001)
    for search in (asy.PES, asy.NES):
        for seed in range(seeds):
            surrogate = search(initial=3, queries=queries).explore(
                ripple, Cube(1), np.random.default_rng(seed), Miss(0.05)
            )
            found = line[surrogate.predict(line[:, None], search.robust)[0].argmax()]
            hits = {name: abs(found - optimum) < 0.01 for name, optimum in OPTIMA.items()}
            yield {"search": search.__name__, "seed": seed, "found": found, **hits}


def sloppy(system):
    misses = {name: MISS * (high - low) for name, (low, high) in system.space.states.items()}
    return replace(system, space=replace(system.space, misses=misses))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)

    found = pd.DataFrame(peaks(1, 1) if options.quick else peaks(10, 20))
    found.to_csv(options.out / "robust_search_peaks.csv", index=False)
    print("Seeds that end within 0.01 of each optimum:", found.groupby("search")[list(OPTIMA)].sum(), sep="\n")

    systems = [sloppy(asy.systems.van_der_pol()), sloppy(asy.systems.lorenz())]
    systems, seeds, budget = (systems[:1], 2, 1) if options.quick else (systems, 20, 4)
    results = asy.compare(["nes", "pes", "fim", "random"], systems, seeds=seeds, budget=budget, progress=False)
    results.to_csv(options.out / "robust_search_rigs.csv", index=False)
    last = results[results.experiments == budget]
    print(last.groupby(["system", "acquisition"]).agg({"information": "mean", "error_bound": "median"}).round(4))
    for system, rows in last.groupby("system"):
        nats = rows.pivot(index="seed", columns="acquisition", values="information")
        lead = nats.nes - nats.pes
        print(
            f"{system}: NES gains {lead.mean():+.2f} ± {stats.sem(lead):.2f} nats on PES, and leads in {sum(lead > 0)}."
        )


if __name__ == "__main__":
    main()
