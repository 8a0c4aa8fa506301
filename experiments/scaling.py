"""How time and memory grow with the samples of a recording, the experiments of a campaign, and the states."""

import argparse
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pysindy

import activesindy as asy


def timed(function, *arguments):
    began = time.process_time()
    return function(*arguments), time.process_time() - began


def recording(samples):
    """One long Lorenz run, fitted with the default cubic library."""
    system = asy.systems.lorenz()
    data = system.record([1, 1, 20], 0.01 * np.arange(samples))
    model, seconds = timed(asy.fit, data)
    tracemalloc.start()
    asy.fit(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    exact = asy.comparison.has_exact_terms(model, system.equations)
    return {"samples": samples, "exact": exact, "seconds": seconds, "peak MB": peak / 1e6}


def pysindy_seconds(fit):
    """One 100-model ensemble fit to the same runs and library."""
    terms = np.vstack([fit.model.basis.evaluate(run.states) for run in fit.runs])
    slopes = np.vstack([pysindy.SmoothedFiniteDifference()(run.states, run.times) for run in fit.runs])
    ensemble = pysindy.EnsembleOptimizer(pysindy.STLSQ(0.05, alpha=0, unbias=False), bagging=True, n_models=100)
    with warnings.catch_warnings(action="ignore"):
        return timed(ensemble.fit, *(part / np.sqrt(np.mean(part**2, axis=0)) for part in (terms, slopes)))[1]


def campaign(system, counts, seed=0):
    """The mean cost of a round since the count before, at each count of experiments."""
    lab, oracle, rounds, first_exact = (
        asy.Campaign(system.space, system.library, seed=seed),
        system.oracle(seed),
        [],
        None,
    )
    for count in range(1, counts[-1] + 1):
        experiment, asking = timed(lab.ask)
        lab.tell(experiment, oracle(experiment))
        model, fitting = timed(lambda: lab.model)
        rounds.append(asking + fitting)
        exact = asy.comparison.has_exact_terms(model, system.equations)
        first_exact = (first_exact or count) if exact else None
        if count in counts:
            size = {"system": system.name, "seed": seed, "coefficients": model.coefficients.size, "experiments": count}
            seconds, rounds = np.mean(rounds), []
            yield size | {
                "exact from": first_exact,
                "seconds": seconds,
                "÷ PySINDy": seconds / pysindy_seconds(lab.fit),
            }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only check that the script runs")
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args()

    lorenz = asy.systems.lorenz()
    list(campaign(lorenz, [2]))  # Loads the compiled code.
    if options.quick:
        sizes, campaigns = [300], [(lorenz, [2])]
    else:
        sizes, campaigns = [10_000, 100_000], [(lorenz, [5, 10, 25, 30, 95, 100])]
        campaigns += [(asy.systems.lorenz96(n), [12]) for n in (4, 6, 8)]
        campaigns += [(asy.systems.lorenz96(10), [12], seed) for seed in range(3)]
    tables = {
        "recordings": pd.DataFrame(map(recording, sizes)),
        "campaigns": pd.DataFrame([row for settings in campaigns for row in campaign(*settings)]),
    }
    options.out.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        table.to_csv(options.out / f"scaling_{name}.csv", index=False)
        print(table.to_string(index=False, float_format="{:.2f}".format), end="\n\n")
