"""A cubic oscillator turns linear. How soon does each method notice, and what does it find on either side?"""

import numpy as np
import pandas as pd
import pysindy
from scipy.integrate import odeint

import activesindy as asy
from experiments.options import read_options

CUBIC = {"x": {"x**3": -0.1, "y**3": 2}, "y": {"x**3": -2, "y**3": -0.1}}
LINEAR = {"x": {"x": -0.1, "y": 2}, "y": {"x": -2, "y": -0.1}}
STATES, STEP = ["x", "y"], 0.01


def solve(power, start, times):
    rotation = np.array([[-0.1, 2], [-2, -0.1]])
    return odeint(lambda state, _: rotation @ state**power, start, times, rtol=1e-11, atol=1e-12)


def error(coefficients, terms, names):
    truth = pd.DataFrame(terms, index=names).fillna(0).to_numpy().T
    return np.linalg.norm(coefficients - truth) / np.linalg.norm(truth)


def measure(monitor, times, states):
    switch = times[len(times) // 2]
    monitor.update(times, states)
    found = next((change for change in monitor.changes if change.detected >= switch), None)
    names = monitor.model.basis.names
    result = {"missed": int(found is None), "false alarms": len(monitor.changes) - (found is not None)}
    if found:
        result |= {
            "delay": (found.detected - switch) / STEP,
            "misplaced by": abs(found.time - switch) / STEP,
            "error before": error(found.before.coefficients, CUBIC, names),
            "terms before": np.count_nonzero(found.before.coefficients),
        }
    after = monitor.model.coefficients
    return result | {"error after": error(after, LINEAR, names), "terms after": np.count_nonzero(after)}


def blended(times, states, library):
    """Batch SINDy over the whole record."""
    basis = library.bind(STATES)
    slopes = pysindy.SmoothedFiniteDifference()(states, times)
    fit = pysindy.STLSQ(threshold=0.05).fit(basis.evaluate(states), slopes).coef_
    errors = {"error before": error(fit, CUBIC, basis.names), "error after": error(fit, LINEAR, basis.names)}
    return errors | dict.fromkeys(("terms before", "terms after"), np.count_nonzero(fit))


def without_reset(times, states, library, settings):
    """FTRL's last error if it is never reset, and how far its loss leaps at the switch."""
    basis, half = library.bind(STATES), len(times) // 2
    terms, slopes = basis.evaluate((states[1:] + states[:-1]) / 2), np.diff(states, axis=0) / STEP
    coefficients, losses = settings.run(terms, slopes)
    return error(coefficients, LINEAR, basis.names), losses[half : half + 50].mean() / losses[half - 50 : half].mean()


def main():
    options = read_options(__doc__, seeds=5)
    full = options.seeds, 2500, [(0, 5), (0.01, 3), (0.05, 3)]
    seeds, rows, cases = (1, 400, [(0.01, 3)]) if options.quick else full
    grid = (0.01, 1.0) if options.quick else asy.streaming.ftrl.GRID

    times = STEP * np.arange(2 * rows)
    first = solve(3, [2, 0], times[: rows + 1])
    clean = np.vstack([first[:-1], solve(1, first[-1], times[:rows])])
    results = []
    for noise, degree in cases:
        library = asy.Library(degree=degree)
        for seed in range(seeds if noise else 1):
            states = clean + noise * clean.std(axis=0) * np.random.default_rng(seed).standard_normal(clean.shape)
            default = asy.OnlineSINDy(STATES, library)
            if seed == 0:
                settings = default.best_ftrl(times[:rows], states[:rows], values=grid)
                stale, leap = without_reset(times, states, library, settings)
                print(
                    f"Noise {noise}: {settings}. Its loss leaps {leap:.3g}-fold; never reset, it errs by {stale:.3g}."
                )
            methods = {
                "information": measure(default, times, states),
                "ftrl": measure(asy.OnlineSINDy(STATES, library, method=settings), times, states),
                "batch SINDy": blended(times, states, library),
            }
            results += [{"noise": noise, "method": name, "seed": seed, **row} for name, row in methods.items()]
            if (noise, seed) == (0.01, 0):
                asy.plots.stream(default).savefig(options.out / "stream_oscillator.png", dpi=80)

    table = pd.DataFrame(results)
    table.to_csv(options.out / "stream_oscillator.csv", index=False)
    groups = table.drop(columns="seed").groupby(["noise", "method"], sort=False)
    summary = groups.median().assign(longest=groups["delay"].max(), **groups[["missed", "false alarms"]].sum())
    print(
        "Medians, but for the counts of misses and false alarms. Times are in samples.", summary.to_string(), sep="\n"
    )
    return table


if __name__ == "__main__":
    main()
