"""How often does a real run leave the safe limits that its prediction respected, and what do the limits cost?"""

from dataclasses import replace

import numpy as np
import pandas as pd

import activesindy as asy
from activesindy.comparison import has_exact_terms
from experiments.options import read_options


def rigs():
    """Each system with its limits. The spring softens, so a model of small swings expects too little of large ones."""
    space = asy.DesignSpace({"x": 0, "y": 0}, {"u": (-0.6, 0.6)}, segments=5, duration=12, samples=41)
    pendulum = {"x": "y", "y": "-sin(x) - 0.15*y + u"}
    yield asy.systems.System.from_equations("pendulum", pendulum, space, asy.Library(2, ["sin(x)"])), {"x": (-1, 1)}
    yield asy.systems.lotka_volterra(), {"x": (0, 12)}
    yield asy.systems.forced_lorenz(), {"x": (-25, 25), "z": (0, 55)}


def measure(system, safe, stated, seed, budget):
    campaign = asy.Campaign(replace(system.space, safe=safe if stated else {}), system.library, seed=seed)
    oracle, exact = system.oracle(seed), system.oracle(noise=0.0)
    for count in range(1, budget + 1):
        experiment = campaign.ask()
        campaign.tell(experiment, oracle(experiment))
        fine = replace(experiment, times=np.linspace(0, system.space.duration, 401))
        states = dict(zip(system.space.states, exact(fine).T, strict=True))
        excess = max(
            max(states[name].max() - high, low - states[name].min()) / (high - low)
            for name, (low, high) in safe.items()
        )
        solved = has_exact_terms(campaign.model, system.equations, controls=system.space.control_names)
        yield {"system": system.name, "stated": stated, "seed": seed, "count": count, "excess": excess, "exact": solved}


def main():
    options = read_options(__doc__, seeds=5)

    chosen, seeds, budget = ([next(rigs())], 1, 2) if options.quick else (rigs(), options.seeds, 6)
    cases = ((*rig, stated, seed) for rig in chosen for stated in (False, True) for seed in range(seeds))
    results = pd.DataFrame(row for case in cases for row in measure(*case, budget))
    results.to_csv(options.out / "safe_limits.csv", index=False)
    results["left"] = results.excess > 0
    print("Runs that left the limits, by their place in the campaign:")
    print(results.pivot_table(index=["system", "stated"], columns="count", values="left", aggfunc="sum"))
    print("The worst excess, as a share of the safe range, and the campaigns that end with the true terms:")
    campaigns = results.groupby(["system", "stated", "seed"]).agg({"excess": "max", "exact": "last"})
    print(campaigns.groupby(["system", "stated"]).agg({"excess": "max", "exact": "sum"}).round(3))
    return results


if __name__ == "__main__":
    main()
