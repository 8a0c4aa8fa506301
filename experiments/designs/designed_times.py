"""Do designed sample times beat even ones of the same count? Phase 1 of Bao and Kutz's Algorithm 3."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from scipy import stats

import activesindy as asy
from experiments.options import read_options

SPACING = (0.2, 2.5)
"""The smallest and largest gap, as multiples of the even one."""


def systems():
    """Four whose motion has one time scale, and a reaction whose first step is ten times faster than its second."""
    space = asy.DesignSpace({"a": (0, 2), "b": (0, 2)}, duration=4.0, samples=41)
    reaction = asy.systems.System.from_equations("two steps", {"a": "-8*a", "b": "8*a - 0.8*b"}, space, noise=0.02)
    built_in = asy.systems.forced_lorenz(noise=0.02), asy.systems.lorenz(), asy.systems.van_der_pol(), asy.systems.sir()
    return [*built_in, reaction]


def measure(rigs, counts, seeds, budget):
    """Both arms design their starts, so only the times differ."""
    for rig, samples in product(rigs, counts):
        even = replace(rig, space=replace(rig.space, samples=samples))
        gap = even.space.duration / (samples - 1)
        designed = replace(even, space=replace(even.space, spacing=tuple(gap * np.array(SPACING))))
        for times, system in {"even": even, "designed": designed}.items():
            results = asy.compare("fim", system, seeds=seeds, budget=budget, progress=False)
            yield results[results.experiments == budget].assign(times=times, samples=samples)


def main():
    options = read_options(__doc__, seeds=10)

    cases = (systems()[-1:], [13], 1, 3) if options.quick else (systems(), [13, 41], options.seeds, 4)
    results = pd.concat(measure(*cases))
    results.to_csv(options.out / "designed_times.csv", index=False)
    for column in ("error_bound", "relative_error", "l2_loss"):
        paired = results.pivot(index=["samples", "system", "seed"], columns="times", values=column)
        logs = np.log(paired.designed / paired.even).groupby(["samples", "system"])
        mean, margin = logs.mean(), stats.t.ppf(0.975, options.seeds - 1) * logs.sem()
        print(f"Designed {column} ÷ even, as a geometric mean with a 95% interval:")
        print(np.exp(pd.DataFrame({"ratio": mean, "low": mean - margin, "high": mean + margin})).round(2))
    return results


if __name__ == "__main__":
    main()
