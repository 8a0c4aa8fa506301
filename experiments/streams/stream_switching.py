"""A rotation in ten dimensions switches its speed, and perhaps its plane, beside linear fits on windows.

When the plane switches, as in the paper, the two planes share no direction. So one matrix obeys both regimes.
"""

from itertools import product

import numpy as np
import pandas as pd

import activesindy as asy
from experiments.options import read_options

SWITCH, WINDOW, LIBRARY = 100, 20, asy.Library(degree=1, constant=False)


def switching(size, new_plane, rng):
    """The true states (201, size), and the matrix (200, size, size) of each step."""
    state, states, matrices = rng.standard_normal(size), [], []
    planes = np.linalg.qr(rng.standard_normal((2, size, 2))).Q
    for angle, steps, plane in ((0.1 * np.pi, SWITCH, planes[0]), (0.37 * np.pi, SWITCH + 1, planes[int(new_plane)])):
        matrix = plane @ [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]] @ plane.T
        state = np.sqrt(size) * plane @ plane.T @ state / np.linalg.norm(plane.T @ state)
        for _ in range(steps):
            states.append(state)
            matrices.append(matrix)
            state = matrix @ state
    return np.array(states), np.array(matrices[:-1])


def monitor_of(readings, method="information"):
    return asy.OnlineSINDy([f"x{index}" for index in range(readings.shape[1])], LIBRARY, kind="map", method=method)


def streamed(readings, method):
    steps, monitor = np.arange(len(readings)), monitor_of(readings, method)
    changes = monitor.update(steps, readings)
    models = np.array([*(change.before.coefficients for change in changes), monitor.model.coefficients])
    delays = [change.detected - SWITCH for change in changes if abs(change.time - SWITCH) <= 10][:1]
    timing = {"found": len(delays), "other alarms": len(changes) - len(delays), "delay": min(delays, default=np.nan)}
    return models[np.searchsorted([change.time for change in changes], steps[:-1], side="right")], timing


def windowed(readings, window):
    starts = range(0, len(readings) - 1, window)
    fits = [np.linalg.lstsq(readings[k : k + window], readings[k + 1 : k + window + 1])[0].T for k in starts]
    return np.repeat(fits, window, axis=0), {}


def error(found, matrices, states):
    """Of one step from the true states. The data show nothing of a matrix off its plane."""
    exact = np.einsum("kij,kj->ki", matrices, states[:-1])
    return np.linalg.norm(np.einsum("kij,kj->ki", found, states[:-1]) - exact) / np.linalg.norm(exact)


def main():
    options = read_options(__doc__)
    size, seeds, grid = (3, 1, (0.1, 1.0)) if options.quick else (10, 5, asy.streaming.ftrl.GRID)

    results = []
    for plane, seed in product(["same"] if options.quick else ["new", "same"], range(seeds)):
        rng = np.random.default_rng(seed)
        states, matrices = switching(size, plane == "new", rng)
        readings = states + 0.5 * rng.standard_normal(states.shape)
        if not results:
            settings = monitor_of(readings).best_ftrl(range(SWITCH), readings[:SWITCH], values=grid)
        methods = {
            "information": streamed(readings, "information"),
            "ftrl": streamed(readings, settings),
            f"windows of {WINDOW}": windowed(readings, WINDOW),
            "the two true regimes": windowed(readings, SWITCH),
            "one batch": windowed(readings, 2 * SWITCH),
        }
        for name, (found, timing) in methods.items():
            results.append(
                {"plane": plane, "method": name, "seed": seed, "error": error(found, matrices, states)} | timing
            )

    table = pd.DataFrame(results)
    table.to_csv(options.out / "stream_switching.csv", index=False)
    print(
        f"Means over {seeds} seeds:",
        table.drop(columns="seed").groupby(["plane", "method"], sort=False).mean(),
        sep="\n",
    )
    return table


if __name__ == "__main__":
    main()
