"""Does NES find the optimum that survives a missed setting, and does that pay on a rig that misses its starts?"""

from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch

import activesindy as asy
from activesindy.acquisition import Cube, Miss, propose
from experiments.options import read_options

OPTIMA = {"sharp": 0.949246, "robust": 0.311119}
LINE = np.linspace(0, 1, 1001)
MISSES = (0.03, 0.08)
"""Standard deviations of a missed start, whose range is from 0 to 1."""


def ripple(X):
    """The test function of Fröhlich et al. (2020)."""
    return (torch.sin(5 * torch.pi * X**2) + 0.5 * X)[:, 0, 0]


class PlainFIM:
    """`fim` as it would choose if no misses were stated."""

    def build(self, situation):
        return asy.FIM().build(replace(situation, robust=False))


SEARCHES = {"nes": asy.NES(), "pes": asy.PES(), "fim": asy.FIM(), "plain fim": PlainFIM()}


def peaks(seeds):
    for search in (asy.PES, asy.NES):
        for seed in seeds:
            surrogate = search(initial=3, queries=20).explore(ripple, Cube(1), np.random.default_rng(seed), Miss(0.05))
            found = LINE[surrogate.predict(LINE[:, None], search.robust)[0].argmax()]
            yield {"search": search.__name__} | {name: abs(found - at) < 0.01 for name, at in OPTIMA.items()}


def allee(miss):
    """A population that dies out below A and grows to K above it, so that x = A is a separatrix."""
    mechanism = asy.Mechanism({"x": "r*x*(x/A - 1)*(1 - x/K)"}, {"r": (0.1, 10), "A": (0.05, 0.6), "K": (0.6, 3)})
    space = asy.DesignSpace({"x": (0, 1)}, duration=20.0, samples=41, misses={"x": miss})
    constants = {"r": 1.0, "A": 0.3, "K": 1.0}
    return asy.systems.System.from_equations(f"misses of {miss}", mechanism, space, constants=constants, noise=0.02)


def one_choice(system, seed):
    """After two runs: the gain along the line, its average over misses, and the start that each picks."""
    campaign = asy.Campaign(system.space, system.library, "sobol", seed)
    campaign.run(system.oracle(seed), budget=2, until=None, progress=False)
    situation = replace(campaign.situation(), coverage=None)
    gains = PlainFIM().build(situation)(torch.tensor(LINE)[:, None, None]).numpy()
    weights = np.exp(-0.5 * ((LINE[:, None] - LINE) / system.space.misses["x"]) ** 2)
    starts = {name: propose(each, situation)[0].point.item() for name, each in SEARCHES.items()}
    return gains, weights @ gains / weights.sum(axis=1), starts


def choices(systems, seeds, path):
    """The gain that each choice can expect once it is missed, as a share of the most that any could."""
    figure, panels = plt.subplots(1, len(systems), figsize=(9, 3), sharey=True, squeeze=False, layout="constrained")
    rows = []
    for panel, system in zip(panels[0], systems, strict=True):
        for seed in seeds:
            gains, averaged, starts = one_choice(system, seed)
            shares = {name: np.interp(start, LINE, averaged) / averaged.max() for name, start in starts.items()}
            rows.append({"system": system.name, "seed": seed, **shares})
            if seed == seeds[0]:
                panel.plot(LINE, gains, color="grey", label="gain")
                panel.plot(LINE, averaged, color="black", label="gain, averaged over misses")
                for (name, start), marker in zip(starts.items(), "os^x", strict=True):
                    panel.plot(start, np.interp(start, LINE, averaged), marker, fillstyle="none", label=name)
        panel.set(title=system.name, xlabel="start")
    panels[0, 0].legend(frameon=False)
    figure.savefig(path, dpi=110)
    return pd.DataFrame(rows).set_index(["system", "seed"])


def summarised(title, paired):
    """Means, with the leads that averaging over misses brings."""
    table = paired.groupby("system").mean()
    for robust, plain in (("nes", "pes"), ("fim", "plain fim")):
        lead = (paired[robust] - paired[plain]).groupby("system")
        table[f"{robust} − {plain}"], table[f"± ({robust})"] = lead.mean(), lead.sem()
    print(title, table.round(3).to_string(), sep="\n")
    return table


def main():
    options = read_options(__doc__, seeds=20)
    seeds, systems = range(options.seeds), [allee(miss) for miss in MISSES]
    if options.quick:
        seeds, systems = seeds[:2], systems[:1]
    shares = choices(systems, seeds, options.out / "robust_search.png")
    shares.to_csv(options.out / "robust_search_choices.csv")
    table = summarised("One choice: the share of the best gain, on average over misses.", shares)
    if options.quick:
        return table

    acquisitions, budget, path = SEARCHES | {"random": "random"}, 4, options.out / "robust_search"
    results = asy.compare(acquisitions, systems, seeds=options.seeds, budget=budget, path=path, progress=False)
    last = results[results.experiments == budget].set_index(["system", "seed", "acquisition"])
    summarised(f"Campaigns: nats on the true constants after {budget} experiments.", last.information.unstack())
    print("Campaigns that did not settle:", (last.verdict != "settled").groupby("acquisition").sum(), sep="\n")
    summarised("The logarithm of the bound on their relative error.", np.log(last.error_bound).unstack())

    found = pd.DataFrame(peaks(seeds[:10])).groupby("search").sum()
    print("Seeds that end within 0.01 of each optimum of the test function:", found, sep="\n")
    return table


if __name__ == "__main__":
    main()
