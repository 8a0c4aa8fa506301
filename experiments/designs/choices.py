"""Does it pay to let a campaign choose sensors and durations, or to tell it a goal and the costs?"""

from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pandas as pd
from scipy import stats

import activesindy as asy
from experiments.options import read_options

CHAIN = asy.Mechanism(
    {"S": "-V*S/(K + S)", "I": "V*S/(K + S) - k*I", "P": "k*I - d*P"},
    {"V": (0.1, 10), "K": (0.1, 10), "k": (0.1, 10), "d": (0.01, 1)},
)
SPACE = asy.DesignSpace({"S": (0.2, 5), "I": (0, 1), "P": 0.0}, duration=10.0, samples=13)
NOISE, RUNS = 0.03, 4
DURATIONS, RANGE = (2.5, 5.0, 10.0, 20.0, 40.0), (0.5, 100)
COST, BUDGET = asy.Cost(run=10, time=1, reading={"S": 0.2, "I": 2, "P": 0.2}), 120
AIMLESS = replace(SPACE, duration=RANGE, sensors=1)
"""It is as free as a space with a goal, so that only the goal differs."""


def careful(spaces, names=tuple(CHAIN.constants), budget=RUNS):
    """The fixed choice that a careful user makes: that with the best outlook over the ranges, for the same budget."""

    def error(space):
        table = asy.outlook(space, CHAIN, int(budget // space.least_cost), noise=NOISE).constants
        return np.mean(table.error[list(names)] ** 2)

    return min(spaces, key=error)


def contests(durations):
    """For each choice: its name, the fixed space, the free one, the budget, and the constants that count."""
    everything, timed = list(CHAIN.constants), [replace(SPACE, duration=duration) for duration in durations]
    best = careful(timed)
    yield "duration", best, replace(SPACE, duration=RANGE), RUNS, everything
    single = careful([replace(best, measured=[name]) for name in SPACE.states])
    yield "sensors", single, replace(best, sensors=1), RUNS, everything
    sets = [names for count in (1, 2, 3) for names in combinations(SPACE.states, count)]
    priced = [
        replace(space, measured=names, cost=replace(COST, reading={name: COST.reading[name] for name in names}))
        for space, names in product(timed, sets)
    ]
    free = replace(SPACE, duration=RANGE, sensors=3, cost=COST)
    yield "cost", careful(priced, budget=BUDGET), free, BUDGET, everything
    for name in everything:
        yield f"goal {name}", AIMLESS, replace(AIMLESS, goal=[name]), RUNS, [name]


def fitted(space, budget, seed):
    """One campaign, on a rig whose constants lie anywhere in the middle three quarters of their ranges' logs."""
    low, high = np.log(list(CHAIN.constants.values())).T
    logs = low + (high - low) * np.random.default_rng(seed).uniform(1 / 8, 7 / 8, len(low))
    truth = pd.Series(np.exp(logs), list(CHAIN.constants))
    rig = asy.Simulator(CHAIN, constants=truth.to_dict(), noise=NOISE, seed=seed)
    model = asy.Campaign(space, CHAIN, seed=seed).run(rig, budget, until=None, progress=False)
    return model.constants.assign(truth=truth)


def measure(chosen, seed):
    aimless = fitted(AIMLESS, RUNS, seed) if any(fixed is AIMLESS for _, fixed, *_ in chosen) else None
    for choice, fixed, free, budget, names in chosen:
        for arm, space in {"fixed": fixed, "free": free}.items():
            found = aimless if space is AIMLESS else fitted(space, budget, seed)
            yield (arm, choice, seed), scores(found.loc[names])


def scores(found):
    return {
        "error": np.sqrt(np.mean(np.log(found.value / found.truth) ** 2)),
        "interval": np.sqrt(np.mean(np.log(found.high / found.low) ** 2)),
        "covered": found.truth.between(found.low, found.high).mean(),
    }


def report(results):
    for column in ("interval", "error"):
        print(f"The free arm's {column} ÷ the fixed arm's, as a geometric mean with a 95% interval:")
        for choice, logs in np.log(results[column]["free"] / results[column]["fixed"]).groupby("choice"):
            low, high = np.exp(stats.ttest_1samp(logs, 0).confidence_interval())
            print(f"  {choice}: {np.exp(logs.mean()):.2f} ({low:.2f}–{high:.2f})")
    print("The share of intervals that hold the truth:")
    print(results.covered.groupby(["choice", "arm"]).mean().unstack().round(2))


def main():
    options = read_options(__doc__, seeds=20)

    chosen, rows = [next(contests([10.0]))] if options.quick else list(contests(DURATIONS)), {}
    for choice, fixed, *_ in chosen:
        print(f"For {choice}, the fixed arm has duration={fixed.duration} and reads {fixed.measured_names}.")
    for seed in range(2 if options.quick else options.seeds):
        rows |= measure(chosen, seed)
        results = pd.DataFrame(rows).T.rename_axis(["arm", "choice", "seed"])
        results.to_csv(options.out / "choices.csv")
    report(results)
    return results


if __name__ == "__main__":
    main()
