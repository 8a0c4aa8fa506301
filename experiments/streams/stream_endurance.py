"""A million samples with no change: the false alarms, the memory, and the cost beside refitting PySINDy."""

import gc
import time
import tracemalloc
from itertools import islice

import numpy as np
import pandas as pd
import pysindy
from scipy.integrate import odeint

import activesindy as asy
from experiments.options import read_options

BLOCK, WINDOW, LIBRARY = 2500, 500, asy.Library(degree=2)


def lorenz(state, _):
    x, y, z = state
    return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z


def predator_prey(state, _):
    x, y = state
    return x - 0.5 * x * y, 0.3 * x * y - 0.8 * y


SYSTEMS = {"lorenz": (lorenz, [-8, 8, 27], 0.01, 0.2), "predator-prey": (predator_prey, [4, 1], 0.02, 0.03)}


def blocks(name):
    """Times and noisy states, without end."""
    (slope, state, step, noise), rng, first = SYSTEMS[name], np.random.default_rng(0), 0
    while True:
        times = step * np.arange(first, first + BLOCK + 1)
        path = odeint(slope, state, times)
        yield times[:-1], rng.normal(path[:-1], noise)
        state, first = path[-1], first + BLOCK


def monitor_of(name, **options):
    return asy.OnlineSINDy([*"xyz"][: len(SYSTEMS[name][1])], LIBRARY, **options)


def seconds(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def costs(name, count):
    """Microseconds for each sample, after a first block. The two take turns, so that load affects both alike."""
    monitor, source, own, refits = monitor_of(name), blocks(name), [], []
    for times, states in islice(source, 1 + count):
        own.append(seconds(monitor.update, times, states) / BLOCK)
        refits += [seconds(pysindy.SINDy().fit, states[:WINDOW], times[1] - times[0]) for _ in range(3)]
    single = sum(seconds(monitor.update, *sample) for sample in zip(*next(source), strict=True)) / BLOCK
    microseconds = 1e6 * pd.Series(
        {"in blocks": np.mean(own[1:]), "singly": single, "PySINDy refit": np.median(refits)}
    )
    return {**microseconds, "in blocks, % of a refit": 100 * microseconds["in blocks"] / microseconds["PySINDy refit"]}


def endure(name, rate, marks):
    """What has been reported and what is held in memory, at each count of samples."""
    tracemalloc.start()
    monitor, source, rows = monitor_of(name, false_alarms=rate), blocks(name), []
    for mark in marks:
        while monitor.samples < mark:
            monitor.update(*next(source))
        gc.collect()
        held, peak = np.array(tracemalloc.get_traced_memory()) / 1e6
        alarms = {"allowed": rate * mark, "false alarms": len(monitor.changes)}
        rows.append({"system": name, "samples": mark, **alarms, "MB held": held, "MB at peak": peak})
    tracemalloc.stop()
    print(monitor.model)
    return rows


def main():
    options = read_options(__doc__)
    count, marks = (1, (2500,)) if options.quick else (20, (100_000, 1_000_000))
    rates = {"predator-prey": 1e-4} | ({} if options.quick else {"lorenz": 1e-6})

    speed = pd.DataFrame({name: costs(name, count) for name in rates})
    table = pd.DataFrame([row for name, rate in rates.items() for row in endure(name, rate, marks)])
    speed.to_csv(options.out / "stream_cost.csv")
    table.to_csv(options.out / "stream_endurance.csv", index=False)
    print("Microseconds per sample:", speed.round(2), table.round(2).to_string(index=False), sep="\n")
    return table


if __name__ == "__main__":
    main()
