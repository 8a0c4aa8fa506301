"""Where along one run is the information? Figures 1 and 2 of Bao and Kutz.

The paper leaves the settings open. Here the states are exact, the library is cubic and a window has 20 samples. Rössler
(a = −0.2) and Van der Pol (from radius 4 or 0.5) have 800 samples at step 0.05, and Lorenz 2,000 at step 0.01. Far
Lorenz starts have z under 5, and a peak is near a switch of lobe if x changes sign within 0.4 of it.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import activesindy as asy
from activesindy.plots.information import information_along
from experiments.options import read_options

LIBRARY = asy.Library(degree=3)
WINDOW = 20
LORENZ_TIMES, SLOW_TIMES = np.arange(2000) * 0.01, np.arange(800) * 0.05


def draw_examples(path):
    lorenz = asy.systems.lorenz(noise=0)
    examples = {
        "Rössler, a = −0.2": (asy.systems.rossler(a=-0.2, noise=0).record([5, 5, 5], SLOW_TIMES), 1),
        "Van der Pol, from outside the cycle": (asy.systems.van_der_pol(noise=0).record([3, 3], SLOW_TIMES), 1),
        "Lorenz, far start": (lorenz.record([1, 3, 5], LORENZ_TIMES), WINDOW),
        "Lorenz, near start": (lorenz.record([-8, 8, 27], LORENZ_TIMES), WINDOW),
    }
    figure = plt.figure(figsize=(11, 6.5), layout="constrained")
    for panel, (title, (run, step)) in zip(figure.subfigures(2, 2).flat, examples.items(), strict=True):
        information_along(run, asy.information.information_along(run, LIBRARY, window=WINDOW, step=step), figure=panel)
        panel.suptitle(title)
    figure.savefig(path, dpi=80)
    plt.close(figure)


def peaks(system, starts, times, step):
    """How often λ₁ peaks in the first tenth of a run, and how often within 0.4 of a change in the sign of x."""
    rows = []
    for run in system.oracle().solve(starts, times):
        scores = asy.information.information_along(run, LIBRARY, window=WINDOW, step=step)
        switches = np.flatnonzero(np.diff(np.sign(run[:, 0])))
        apart = np.abs(scores.index.to_numpy()[:, None] - switches).min(axis=1, initial=len(run)) * times[1]
        rows.append([scores.idxmax() < len(run) / 10, apart[scores.argmax()] < 0.4, np.mean(apart < 0.4)])
    return pd.DataFrame(rows, columns=["peak early", "peak by a switch", "windows by a switch"]).mean()


def main():
    options = read_options(__doc__)
    rng, count = np.random.default_rng(0), 2 if options.quick else 100
    lorenz, oscillator = asy.systems.lorenz(noise=0), asy.systems.van_der_pol(noise=0)
    ring = np.exp(2j * np.pi * rng.random(count)).view(float).reshape(count, 2)
    far = rng.uniform([-20, -25, 0], [20, 25, 5], (count, 3))
    shares = {
        "Van der Pol, outside": peaks(oscillator, 4 * ring, SLOW_TIMES, 1)[:1],
        "Van der Pol, inside": peaks(oscillator, 0.5 * ring, SLOW_TIMES, 1)[:1],
    }
    if not options.quick:
        draw_examples(options.out / "information_along.png")
        near, stable = lorenz.oracle().solve(far, [0, 20])[:, -1], asy.systems.rossler(a=-0.2, noise=0)
        shares |= {
            "Rössler, a = −0.2": peaks(stable, rng.uniform([-5, -5, 0], 5, (count, 3)), SLOW_TIMES, 1)[:1],
            "Lorenz, far": peaks(lorenz, far, LORENZ_TIMES, WINDOW),
            "Lorenz, on the attractor": peaks(lorenz, near, LORENZ_TIMES, WINDOW),
        }
    table = pd.DataFrame(shares).T
    table.to_csv(options.out / "information_along.csv")
    print(f"Shares of {count} starts:", table.round(2).to_string(na_rep=""), sep="\n")
    return table


if __name__ == "__main__":
    main()
