"""Do the first samples of a Lorenz run beat later ones? Figures 10 and 11 of Bao and Kutz.

The paper leaves the settings open. Here runs start at (1, 3, 5) and (3, 3, 5), the step is 0.005, and STLSQ has a
threshold of 0.5. Its random selection is taken to be later segments of 20 samples, or one later stretch.
"""

from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pysindy

import activesindy as asy
from activesindy import information, systems
from experiments.options import read_options

TIMES = 0.005 * np.arange(1000)
LENGTH = 20
LIBRARY = asy.Library(degree=2)
TERMS = LIBRARY.bind(["x", "y", "z"]).names
OUTLIER = 10.0
"""An L1 loss above this is an outlier. The true coefficients' sizes add up to 53.7."""


def paper(segments):
    """STLSQ on smoothed finite differences."""
    model = pysindy.SINDy(pysindy.STLSQ(0.5), differentiation_method=pysindy.SmoothedFiniteDifference())
    model.fit([segment[["x", "y", "z"]].to_numpy() for segment in segments], t=TIMES[1])
    sides = (
        " + ".join(f"{value}*{term}" for value, term in zip(row, TERMS, strict=True)) for row in model.coefficients()
    )
    return dict(zip("xyz", sides, strict=True))


FITTERS = {"STLSQ": paper, "fit": lambda segments: asy.fit(segments, library=LIBRARY)}


def choices(run, count, rng):
    """Ways of keeping `count` rows, each as a list of segments."""
    later = rng.choice(np.arange(count, len(run) - LENGTH + 1, LENGTH), count // LENGTH, replace=False)
    return {
        "first": [run[:count]],
        "one later stretch": [run[first : first + count] for first in rng.integers(count, len(run) - count, 1)],
        "later segments": [run[first : first + LENGTH] for first in later],
        "selected": asy.sampling.select_segments(run, count, length=LENGTH, library=LIBRARY),
    }


def plot(table):
    figure, panels = plt.subplots(2, 2, figsize=(9, 5.5), sharey=True, layout="constrained")
    sweeps = {"noise": ("percent == 10", "10% of the run"), "percent": ("noise == 0.005", "0.5% noise")}
    for row, (fitter, rows) in zip(panels, table.groupby("fitter"), strict=True):
        for panel, (across, (held, title)) in zip(row, sweeps.items(), strict=True):
            medians = rows.query(held).pivot_table("loss", across, "choice", "median")
            medians.plot(ax=panel, logx=across == "noise", logy=True, marker="o", legend=False)
            panel.set(title=f"{fitter}, {title}", ylabel="median L1 loss")
    figure.legend(*panel.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    return figure


def main():
    options = read_options(__doc__)
    settings = [(0.001, 10), (0.005, 10), (0.02, 10), (0.005, 6), (0.005, 20), (0.005, 40)]
    seeds, settings = (1, settings[1:2]) if options.quick else (10, settings)

    rows = []
    for (noise, percent), start, seed in product(settings, ([1, 3, 5], [3, 3, 5]), range(seeds)):
        lorenz = systems.lorenz(noise=noise)
        run = lorenz.record(start, TIMES, seed=seed)
        kept = choices(run, len(run) * percent // 100, np.random.default_rng(seed))
        for (choice, segments), (fitter, fit) in product(kept.items(), FITTERS.items()):
            loss = information.coefficient_loss(fit(segments), lorenz.equations, 1)
            case = {"noise": noise, "percent": percent, "start": str(start), "seed": seed}
            rows.append(case | {"choice": choice, "fitter": fitter, "loss": loss})

    table = pd.DataFrame(rows).assign(outlier=lambda table: table.loss > OUTLIER)
    table.to_csv(options.out / "early_data.csv", index=False)
    for measure, summary in (("loss", "median"), ("outlier", "mean")):
        print(table.pivot_table(measure, ["noise", "percent"], ["fitter", "choice"], summary).round(2).to_string())
    figure = plot(table)
    figure.savefig(options.out / "early_data.png", dpi=80)
    plt.close(figure)
    return table


if __name__ == "__main__":
    main()
