"""Does design find a reaction network sooner than Sobol points do, and how does the time grow with its size?"""

import time
import warnings

import numpy as np
import pandas as pd

import activesindy as asy
from activesindy.equations.reactions import parse_reaction
from experiments.options import read_options

NOISE, SAMPLES, DURATIONS = 0.01, 31, (0.2, 20.0)


def network(size, rng):
    """Rates by reaction: a tree of conversions, some of them saturated or reversible, with bindings and a decay."""
    names, rates = [f"X{k}" for k in range(size)], {}

    def constant():
        return f"{10 ** rng.uniform(-1.3, 0.7):.3g}"

    for place, made in enumerate(names[1:], 1):
        used, kind = names[rng.integers(max(place - 2, 0), place)], rng.choice(["plain", "saturated", "reversible"])
        rates[f"{used} -> {made}"] = f"{constant()}*{used}" + f"/(0.2 + {used})" * int(kind == "saturated")
        if kind == "reversible":
            rates[f"{made} -> {used}"] = f"{constant()}*{made}"
    for one, other, made in rng.permutation(names)[: size // 3 * 3].reshape(-1, 3):
        rates[f"{one} + {other} -> {made}"] = f"{constant()}*{one}*{other}"
    return names, {**rates, f"{names[-1]} ->": f"{constant()}*{names[-1]}"}


def changes(model):
    return {frozenset(reaction.change.items()) for reaction in model.reactions}


def measure(size, seed, acquisition, budget):
    rng = np.random.default_rng([size, seed])
    names, rates = network(size, rng)
    truth = asy.Mechanism.from_reactions(rates, species=names)
    wanted = {frozenset(parse_reaction(text)[0].change.items()) for text in rates}
    space = asy.DesignSpace(dict.fromkeys(names, (0, 1)), duration=DURATIONS, samples=SAMPLES)
    campaign, rig = (
        asy.Campaign(space, asy.Reactions(), acquisition, seed),
        asy.Simulator(truth, noise=NOISE, seed=seed),
    )
    probes = [space.experiment(point) for point in rng.random((8, space.dimension))]
    exact, seconds = [asy.Simulator(truth)(probe) for probe in probes], 0.0
    for count in range(1, budget + 1):
        began = time.process_time()
        experiment = campaign.ask()
        campaign.tell(experiment, rig(experiment))
        model = campaign.model
        seconds += time.process_time() - began
        found = changes(model)
        f1 = 2 * len(found & wanted) / (len(found) + len(wanted))
        row = {"species": size, "seed": seed, "design": acquisition, "count": count, "f1": f1, "seconds": seconds}
        if count == budget:
            with warnings.catch_warnings(action="ignore"):
                gaps = [
                    model.simulate(probe.start, probe.times) - own for probe, own in zip(probes, exact, strict=True)
                ]
            row["error"] = np.median([np.sqrt(np.mean(gap**2, axis=0)).max() for gap in gaps]) / NOISE
        yield {**row, "exact": found == wanted, "settled": model.verdict == "settled"}


def main():
    options = read_options(__doc__, species=[3, 5, 8], seeds=3, designs=["fim", "sobol"])

    sizes, seeds, budget = ([3], 1, 5) if options.quick else (map(int, options.species), options.seeds, 12)
    cases = ((size, seed, design) for size in sizes for seed in range(seeds) for design in options.designs)
    results = pd.DataFrame(row for case in cases for row in measure(*case, budget))
    results.to_csv(options.out / "reaction_networks.csv", index=False)
    print("The mean F1 score of the reactions, by the number of experiments:")
    print(results.pivot_table(index=["species", "design"], columns="count", values="f1").round(2))
    print("At the end: campaigns with the true reactions, settled ones, the error in units of the noise, and the time:")
    last, summaries = results[results["count"] == budget], {"exact": "sum", "settled": "sum"}
    print(last.groupby(["species", "design"]).agg(summaries | {"error": "median", "seconds": "median"}).round(2))
    return results


if __name__ == "__main__":
    main()
