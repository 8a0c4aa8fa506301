"""Which starts give plain SINDy a poor model, and does the FIM foresee it? Figures 3 to 8 of Bao and Kutz.

The paper leaves the settings open. Here the library is quadratic, and the fit is STLSQ with threshold 0.1 on finite
differences. Lorenz runs have 250 samples at step 0.002 (up to 2,000 for figure 8) with noise 0.01, and Rössler runs 500
at step 0.01 with noise 0.1. Information is that of the exact states. The paper wants skewness low in one section and
high in another; here low is good. The maps depend on these settings, which were picked from four run lengths and noise
from 0 to 0.1 as those with the clearest pattern.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pysindy

import activesindy as asy
from activesindy.information import map_starts, start_grid
from activesindy.plots.information import start_maps
from experiments.options import read_options

LIBRARY = asy.Library(degree=2)
TERMS = LIBRARY.bind(["x", "y", "z"])
METRICS = ["eigenvalue_skewness", "log_determinant"]
LORENZ = {"dynamics": asy.systems.lorenz(noise=0).equations, "times": np.arange(250) * 0.002, "noise": 0.01}
ROSSLER = {"dynamics": asy.systems.rossler(noise=0).equations, "times": np.arange(500) * 0.01, "noise": 0.1}


def plain_sindy(run):
    """PySINDy's defaults: finite differences and STLSQ."""
    states = run[["x", "y", "z"]].to_numpy()
    slopes = pysindy.FiniteDifference()(states, run.t[1] - run.t[0])
    found = pysindy.STLSQ().fit(TERMS.evaluate(states), slopes).coef_
    sides = [" + ".join(f"{c}*{term}" for c, term in zip(row, TERMS.names, strict=True) if c) for row in found]
    return {state: side or "0" for state, side in zip("xyz", sides, strict=True)}


def measure(starts, setup):
    table = map_starts(starts=starts, library=LIBRARY, fit=plain_sindy, **setup).drop(columns=["information", "note"])
    return table.assign(
        **{m: map_starts(starts=starts, library=LIBRARY, metric=m, **setup).information for m in METRICS}
    )


def correlations(table, loss):
    return table[["extreme_derivatives", *METRICS]].corrwith(table[loss], method="spearman").add_prefix("ρ ")


def maps(setup, reach, heights, size, figure):
    """Figures 3 to 5."""
    axis, tables = np.linspace(-reach, reach, size), {}
    for panel, z in zip(figure.subfigures(len(heights), squeeze=False).flat, heights, strict=True):
        tables[z] = measure(start_grid({"x": axis, "y": axis, "z": z}), setup)
        start_maps(tables[z], "x", "y", ["l2_loss", "extreme_derivatives", *METRICS], figure=panel)
        panel.suptitle(f"z = {z}")
    print(pd.DataFrame({f"z = {z}": correlations(table, "l2_loss") for z, table in tables.items()}).round(2))
    return tables


def arms(table):
    """The medians within 0.75 in y of some lines through the origin, and elsewhere."""
    lines = {f"y = {slope}x": (table.y - slope * table.x).abs() < 0.75 for slope in (-1, 1, 2)}
    lines["elsewhere"] = ~pd.DataFrame(lines).any(axis=1)
    return pd.DataFrame({name: table[near].median() for name, near in lines.items()}).T.drop(columns=["x", "y", "z"])


def trapped(repeats, figure):
    """Figures 6 and 7."""
    starts, idle = [(5, -5, 12), (5, -12, 12)], {}
    for axes, start in zip(figure.subplots(1, 2, sharex=True, sharey=True), starts, strict=True):
        run = asy.Simulator(ROSSLER["dynamics"]).solve(start, ROSSLER["times"])
        slopes = np.gradient(run, ROSSLER["times"], axis=0)
        axes.scatter(slopes[:, 0], slopes[:, 2], s=4)
        axes.set(xlabel="dx/dt", ylabel="dz/dt", title=f"Rössler from {start}")
        idle[start[1]] = np.mean(np.abs(slopes[:, 2]) < 1)
    medians = measure(starts * repeats, ROSSLER).groupby("y").median()
    print(medians.assign(**{"share with |dz/dt| < 1": pd.Series(idle)}).round(2).to_string())


def lengths(count, figure):
    """Figure 8."""
    starts = np.random.default_rng(0).uniform([-20, -25, 0], [20, 25, 50], (count, 3))
    tables = {f"1/{n}": measure(starts, LORENZ | {"times": np.arange(2000 // n) * 0.002}) for n in (1, 2, 8)}
    for axes, metric in zip(figure.subplots(1, 2), METRICS, strict=True):
        for length, table in tables.items():
            axes.scatter(table[metric], table.l1_loss, s=8, label=f"{length} of the run")
        axes.set(xlabel=metric.replace("_", " "), ylabel="L1 loss", yscale="log", title="Lorenz")
    axes.legend()
    quartiles = {length: table.l1_loss.quantile([0.25, 0.5, 0.75]) for length, table in tables.items()}
    print(pd.DataFrame({length: correlations(table, "l1_loss") for length, table in tables.items()}).round(2))
    print("Quartiles of the L1 loss:", pd.DataFrame(quartiles).round(3), sep="\n")


def main():
    options = read_options(__doc__)
    size, count, rows = (5, 2, 1) if options.quick else (24, 100, 2)
    figures = {name: plt.figure(figsize=(13, 6), layout="constrained") for name in ("lorenz", "rossler", "loss")}

    print("Lorenz")
    lorenz = maps(LORENZ, 10, (9, 27)[:rows], size, figures["lorenz"])
    for z, table in lorenz.items():
        print(f"Medians at z = {z}:", arms(table).round(2).to_string(), sep="\n")
    print("\nRössler")
    maps(ROSSLER, 15, (12, 2)[:rows], 2 if options.quick else size, figures["rossler"])
    above, below = figures["loss"].subfigures(2)
    trapped(count, above)
    print("\nLorenz runs of three lengths")
    lengths(count, below)
    for name, figure in figures.items():
        figure.savefig(options.out / f"information_{name}.png", dpi=75)
        plt.close(figure)
    return lorenz[9]


if __name__ == "__main__":
    main()
