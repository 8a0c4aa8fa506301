"""How time and memory grow with the samples of a recording, and with the size of a campaign in each direction."""

import time
import tracemalloc
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pysindy

import activesindy as asy
from experiments.options import read_options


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
    terms = np.vstack([fit.model.basis.evaluate(np.hstack([run.states, run.controls])) for run in fit.runs])
    slopes = np.vstack([pysindy.SmoothedFiniteDifference()(run.states, run.times) for run in fit.runs])
    ensemble = pysindy.EnsembleOptimizer(pysindy.STLSQ(0.05, alpha=0, unbias=False), bagging=True, n_models=100)
    with warnings.catch_warnings(action="ignore"):
        return timed(ensemble.fit, *(part / np.sqrt(np.mean(part**2, axis=0)) for part in (terms, slopes)))[1]


def compartments(count):
    """A row of tanks, all measured, each of which drains into the next by a saturating law with two constants."""
    flows = ["u", *(f"V{k}*c{k}/(K{k} + c{k})" for k in range(count))]
    equations = {f"c{k}": f"{flows[k]} - {flows[k + 1]}" for k in range(count)}
    true = {f"{name}{k}": size * (1 + k % 3 / 2) for k in range(count) for name, size in (("V", 1.0), ("K", 0.8))}
    space = asy.DesignSpace(dict.fromkeys(equations, (0.2, 4)), {"u": (0, 1)}, duration=6.0, samples=41)
    mechanism = asy.Mechanism(equations, dict.fromkeys(true, (0.1, 10)))
    return asy.systems.System.from_equations("tanks", mechanism, space, constants=true)


def campaign(name, system, counts):
    """The mean cost of a round since the count before, at each count of experiments."""
    lab, oracle, rounds, exact_from = asy.Campaign(system.space, system.library, seed=0), system.oracle(0), [], None
    for count in range(1, counts[-1] + 1):
        experiment, asking = timed(lab.ask)
        lab.tell(experiment, oracle(experiment))
        model, fitting = timed(lambda: lab.model)
        rounds.append(asking + fitting)
        exact = not system.constants and asy.comparison.has_exact_terms(model, system.equations)
        exact_from = (exact_from or count) if exact else None
        if count in counts:
            seconds, rounds = np.mean(rounds), []
            peer = np.nan if system.constants else pysindy_seconds(lab.fit)
            row = {"campaign": name, "experiments": count, "exact from": exact_from, "verdict": model.verdict}
            yield row | {"seconds": seconds, "÷ PySINDy": seconds / peer}


def campaigns():
    lorenz = asy.systems.lorenz()
    finer = replace(lorenz, space=replace(lorenz.space, samples=10 * lorenz.space.samples))
    yield "Lorenz", lorenz, [5, 10, 95, 100]
    yield "Lorenz, ten times the samples", finer, [5, 10]
    yield from ((f"tanks, {2 * count} constants", compartments(count), [5, 10]) for count in (2, 20))
    yield from ((f"Lorenz-96, {count} states", asy.systems.lorenz96(count), [8]) for count in (4, 8, 12, 20))


def main():
    options = read_options(__doc__)
    recording(200)  # Loads the compiled code.
    tables = {"recordings": pd.DataFrame(map(recording, [300, 3000] if options.quick else [10_000, 100_000]))}
    if not options.quick:
        list(campaign("warm-up", compartments(2), [2]))
        tables["campaigns"] = pd.DataFrame([row for settings in campaigns() for row in campaign(*settings)])
    for name, table in tables.items():
        table.to_csv(options.out / f"scaling_{name}.csv", index=False)
        print(table.to_string(index=False, float_format="{:.2f}".format), end="\n\n")
    return tables["recordings"]


if __name__ == "__main__":
    main()
