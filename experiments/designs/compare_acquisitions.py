"""The main comparison: every built-in acquisition against random designs, on systems that no default was tuned on.

These systems appear nowhere else, and must not be used to choose a default. An interrupted run resumes.
"""

import pandas as pd

import activesindy as asy
from activesindy.comparison import summarise
from activesindy.systems import System
from experiments.options import read_options

ACQUISITIONS = ["random", "sobol", "fim", "pes", "nes", "eig", "disagreement"]
NOISE = 0.05


def convection():
    """Rucklidge's chaotic model, of which only the start is chosen."""
    equations = {"x": "6.7*y - 2*x - y*z", "y": "x", "z": "y**2 - z"}
    space = asy.DesignSpace({"x": (-8, 8), "y": (-4, 4), "z": (0, 12)}, duration=2.0, samples=31)
    return System.from_equations("Rucklidge convection", equations, space, asy.Library(2), noise=NOISE)


def neuron():
    """The fast part of Hindmarsh and Rose's model, under a current that is chosen too."""
    equations = {"v": "w + 3*v**2 - v**3 + u", "w": "1 - 5*v**2 - w"}
    space = asy.DesignSpace({"v": (-2, 2), "w": (-10, 1)}, {"u": (-1, 3)}, 2, duration=3.0, samples=31)
    return System.from_equations("Hindmarsh–Rose neuron", equations, space, asy.Library(3), noise=NOISE)


def switch():
    """Schlögl's bistable reaction. Its threshold is at 1.6, and the rig misses its starts."""
    equations = {"x": "-0.5*(x - 0.4)*(x - 1.6)*(x - 3.2)"}
    space = asy.DesignSpace({"x": (0.4, 4)}, duration=4.0, samples=21, misses={"x": 0.08})
    return System.from_equations("Schlögl switch", equations, space, asy.Library(4), noise=NOISE)


def glucose():
    """A minimal model after Bergman, in which the action X of the insulin I is hidden."""
    ranges = dict.fromkeys(["uptake", "decay", "action"], (0.05, 10))
    equations = {"G": "uptake*(5 - G) - X*G", "X": "action*I - decay*X"}
    mechanism = asy.Mechanism(equations, ranges, starts={"X": 0.0})
    space = asy.DesignSpace({"G": (4, 15)}, {"I": (0, 1)}, 2, measured=["G"], duration=3.0, samples=16)
    constants = {"uptake": 0.8, "decay": 1.5, "action": 2.0}
    return System.from_equations("Bergman glucose", mechanism, space, constants=constants, noise=NOISE)


def inhibition():
    """Three rival ways in which an inhibitor I slows an enzyme."""
    laws = {"competitive": "K*(1 + I/Ki) + S", "uncompetitive": "K + S*(1 + I/Ki)", "both": "(K + S)*(1 + I/Ki)"}
    ranges = dict.fromkeys(["V", "K", "Ki"], (0.1, 10))
    rivals = {name: asy.Mechanism({"S": f"-V*S/({law})"}, ranges) for name, law in laws.items()}
    space = asy.DesignSpace({"S": (0.5, 8)}, {"I": (0, 4)}, duration=5.0, samples=11)
    constants = {"V": 2.0, "K": 1.5, "Ki": 2.5}
    return System.from_equations("Rival inhibitions", rivals["both"], space, rivals, constants=constants, noise=NOISE)


SYSTEMS = [convection, neuron, switch, glucose, inhibition]


def markdown(table):
    rows = [[table.index.name, *table.columns], ["---"] * (1 + table.shape[1]), *table.itertuples(name=None)]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


def by_system(results, column):
    tables = {name: summarise(rows, loss="relative_error") for name, rows in results.groupby("system", sort=False)}
    return pd.DataFrame({name: table.formatted()[column] for name, table in tables.items()})


def verdicts(results):
    """Of the campaigns at the end of the budget, and of those that were ever settled on wrong terms."""
    settled = results.verdict == "settled"
    marks = results.assign(settled=settled, wrong=settled & ~results.exact)
    campaigns = marks.groupby(["acquisition", "system", "seed"], sort=False)
    counts = campaigns.agg(campaigns=("seed", "nunique"), settled=("settled", "last"), ever_wrong=("wrong", "any"))
    return counts.groupby("acquisition", sort=False).sum()


def main():
    options = read_options(__doc__, seeds=20, budget=5, jobs=1)
    systems = [inhibition()] if options.quick else [make() for make in SYSTEMS]
    seeds, budget = (2, 2) if options.quick else (options.seeds, options.budget)
    out = options.out / ("acquisitions_quick" if options.quick else "acquisitions")
    results = asy.compare(ACQUISITIONS, systems, seeds=seeds, budget=budget, path=out, n_jobs=options.jobs)
    results.to_csv(out / "campaigns.csv", index=False)
    asy.plots.learning_curves(results, "relative_error").savefig(out / "learning_curves.png", dpi=100)

    summary = summarise(results, loss="relative_error")
    summary.to_latex(out / "summary.tex")
    tables = {
        "Against random designs. The loss is the relative error": summary.formatted(),
        "Against fim": summarise(results, "fim", loss="relative_error").formatted(),
        "The worth on each system": by_system(results, "worth"),
        "The loss ratio on each system": by_system(results, "loss_ratio"),
        "Verdicts": verdicts(results),
    }
    print(f"After {budget} experiments, with seeds 0 to {seeds - 1}.")
    for title, table in tables.items():
        print(f"\n{title}:\n\n{markdown(table)}")
    return summary


if __name__ == "__main__":
    main()
