"""Do designed sample times beat even ones of the same count? Phase 1 of Bao and Kutz's Algorithm 3."""

import argparse
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import activesindy as asy

SYSTEMS = ("lorenz", "van_der_pol", "sir")
SPACING = (0.2, 2.5)
"""The smallest and largest gap, as multiples of the even one."""


def measure(names, counts, seeds, budget):
    """Both arms design their starts, so only the times differ."""
    for name, samples in product(names, counts):
        system = asy.systems.SYSTEMS[name]()
        even = replace(system, space=replace(system.space, samples=samples))
        gap = even.space.duration / (samples - 1)
        designed = replace(even, space=replace(even.space, spacing=tuple(gap * np.array(SPACING))))
        for times, system in {"even": even, "designed": designed}.items():
            results = asy.compare("fim", system, seeds=seeds, budget=budget, progress=False)
            yield results[results.experiments == budget].assign(times=times, samples=samples)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)

    results = pd.concat(measure(["van_der_pol"], [13], 1, 2) if options.quick else measure(SYSTEMS, [13, 41], 20, 4))
    results.to_csv(options.out / "designed_times.csv", index=False)
    for column in ("error_bound", "relative_error", "l2_loss"):
        paired = results.pivot(index=["samples", "system", "seed"], columns="times", values=column)
        logs = np.log(paired.designed / paired.even)
        by_system, pooled = logs.groupby(["samples", "system"]).mean().unstack(), logs.groupby("samples")
        mean, margin = pooled.mean(), 2 * pooled.sem()
        print(f"Designed {column} ÷ even, as a geometric mean, and over all systems with a 95% interval:")
        print(np.exp(by_system.assign(all=mean, low=mean - margin, high=mean + margin)).round(2))


if __name__ == "__main__":
    main()
