"""Do designed sample times beat even ones of the same count? Phase 1 of Bao and Kutz's Algorithm 3."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import activesindy as asy

SYSTEMS = ("lorenz", "van_der_pol", "sir")
SPACING = (0.2, 2.5)
"""The smallest and largest gap, as multiples of the even one."""


def measure(names, seeds, budget):
    """Both arms design their starts, so only the times differ."""
    for name in names:
        even = asy.systems.SYSTEMS[name]()
        gap = even.space.duration / (even.space.samples - 1)
        designed = replace(even, space=replace(even.space, spacing=tuple(gap * np.array(SPACING))))
        for times, system in {"even": even, "designed": designed}.items():
            results = asy.compare("fim", system, seeds=seeds, budget=budget, progress=False)
            yield results[results.experiments == budget].assign(times=times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)

    results = pd.concat(measure(["van_der_pol"], 1, 2) if options.quick else measure(SYSTEMS, 20, 4))
    results.to_csv(options.out / "designed_times.csv", index=False)
    summary = {"error_bound": "median", "l2_loss": "median", "exact": "sum"}
    print(results.groupby(["system", "times"]).agg(summary).round(5))
    for column in ("error_bound", "l2_loss"):
        paired = results.pivot(index=["system", "seed"], columns="times", values=column)
        wins = (paired.designed < paired.even).groupby("system").sum()
        print(f"Seeds in which designed times have the lower {column}:", wins.to_dict())


if __name__ == "__main__":
    main()
