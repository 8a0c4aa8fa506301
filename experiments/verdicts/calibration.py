"""Are the stated probabilities right? Systems are drawn from the prior, simulated by SciPy and fitted.

A system has two states and the quadratic library. Each term is present with its prior probability, and its coefficient
is a Cauchy draw over the term's spread in the unit box. The runs are short and noisy, so that many fits stay in doubt.
A system is drawn again if a reading leaves the range of the sensors, which depends on the data alone.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp
from scipy.special import expit
from scipy.stats import binomtest

import activesindy as asy
from activesindy.inference.prior import term_penalties
from experiments.options import read_options

LIBRARY = asy.Library(2)
STRUCTURE = LIBRARY.structure(["x", "y"])
TIMES, RUNS, RANGE = np.linspace(0, 1, 16), 4, 6.0
EDGES = [0, 0.02, 0.1, 0.3, 0.5, 0.65, 0.8, 0.95, 1]


def library_matrix(x, y):
    return np.array([1 + 0 * x, x, y, x * x, x * y, y * y])


def draw_system(rng):
    """Coefficients (2, 6) from the prior."""
    spreads = library_matrix(*rng.uniform(-1, 1, (2, 4000))).std(axis=1)
    present = rng.random(STRUCTURE.size) < expit(-term_penalties(STRUCTURE) / 2)
    return present.reshape(2, -1) * rng.standard_cauchy((2, len(spreads))) / np.where(spreads > 0, spreads, 1.0)


def record(coefficients, noise, rng):
    """Tables of noisy runs, or None if a reading is out of range."""

    def escapes(_, state):
        return 2 * RANGE - np.abs(state).max()

    escapes.terminal, runs = True, []
    for start in rng.uniform(-1, 1, (RUNS, 2)):
        path = solve_ivp(
            lambda _, state: coefficients @ library_matrix(*state),
            (0, 1),
            start,
            t_eval=TIMES,
            events=escapes,
            rtol=1e-8,
        )
        if path.status or np.abs(readings := rng.normal(path.y, noise)).max() > RANGE:
            return None
        runs.append(pd.DataFrame({"t": TIMES, "x": readings[0], "y": readings[1]}))
    return runs


def statements(seed):
    """What one fit says of each term and of its best model, and whether that is true."""
    rng, runs = np.random.default_rng(seed), None
    while runs is None:
        truth = draw_system(rng)
        runs = record(truth, rng.choice([0.003, 0.02, 0.1]), rng)
    model = asy.fit(runs, library=LIBRARY, seed=seed, progress=False)
    said = {"seed": seed, "verdict": model.verdict}
    for probability, true in zip(model.inclusion.ravel(), truth.ravel() != 0, strict=True):
        yield said | {"of": "terms", "stated": probability, "true": true}
    exact = np.array_equal(model.coefficients != 0, truth != 0)
    yield said | {"of": "models", "stated": model.rivals(1).index[0], "true": exact}


def binned(table):
    groups = table.groupby(["of", pd.cut(table.stated, EDGES, include_lowest=True)], observed=True)
    return groups.agg(stated=("stated", "mean"), true=("true", "mean"), count=("true", "size"))


def plot(bins):
    figure, panels = plt.subplots(1, 2, figsize=(8, 4), sharey=True, layout="constrained")
    for panel, (kind, title) in zip(panels, [("terms", "Single terms"), ("models", "Whole models")], strict=True):
        own = bins.loc[kind]
        ends = np.array(
            [binomtest(round(t * n), n).proportion_ci() for t, n in zip(own.true, own["count"], strict=True)]
        )
        panel.plot([0, 1], [0, 1], color="grey", linestyle="--", label="calibrated")
        panel.errorbar(own.stated, own.true, np.abs(ends.T - own.true.to_numpy()), fmt="o", label="with 95% interval")
        panel.set(title=title, xlabel="stated probability", aspect="equal")
    panels[0].set(ylabel="share that was true")
    panels[0].legend(frameon=False)
    return figure


def main():
    options = read_options(__doc__, systems=1000, first_seed=0)
    seeds = range(options.first_seed, options.first_seed + (150 if options.quick else options.systems))
    table = pd.DataFrame([row for seed in seeds for row in statements(seed)])
    table.to_csv(options.out / "calibration.csv", index=False)
    print(binned(table).round(3).to_string())
    print(table[table.of == "models"].groupby("verdict").true.agg(["mean", "size"]).round(3).to_string())
    plot(binned(table)).savefig(options.out / "calibration.png", dpi=90)
    return table


if __name__ == "__main__":
    main()
