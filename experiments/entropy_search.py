"""Does entropy search reach the best of a costly gain in fewer evaluations than other searches do?"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from botorch.acquisition import AcquisitionFunction, qLogNoisyExpectedImprovement
from botorch.sampling import SobolQMCNormalSampler

import activesindy as asy
from activesindy.acquisition import Cube, ExpectedGain, FieldFIM, Surrogate
from activesindy.acquisition.entropy.evaluations import Evaluator
from activesindy.acquisition.search.cube import sobol_points
from activesindy.acquisition.search.maximise import first_batch, maximise

INITIAL = 10


def after_one_run(space, known, rig):
    campaign = asy.Campaign(space, known, "sobol")
    campaign.run(rig, budget=1, until=None, progress=False)
    return campaign.situation()


def rivals():
    """Three growth laws, of which only the cells are read. A larger sample judges the estimate of the gain."""
    laws = {"Monod": "S/(K + S)", "Contois": "S/(K*X + S)", "Tessier": "(1 - exp(-S/K))"}
    ranges, system = {"mu": (0.05, 5), "K": (0.1, 20), "Y": (0.05, 2)}, asy.systems.bioreactor(noise=0.05)
    known = {
        name: asy.Mechanism({"S": f"D*(10 - S) - mu*X*{law}/Y", "X": f"mu*X*{law} - D*X"}, ranges)
        for name, law in laws.items()
    }
    return after_one_run(system.space, known, system.oracle(seed=0)), asy.EIG(), asy.EIG(draws=96)


def stiff():
    """An enzyme that binds far faster than it converts, with two starts and eight levels of feed to choose."""
    binding = "on*S*(1 - C) - off*C"
    equations = {"S": f"u - ({binding})", "C": f"{binding} - cat*C", "P": "cat*C - out*P"}
    ranges = {"on": (30, 3000), "off": (30, 3000), "cat": (0.1, 10), "out": (0.03, 3)}
    enzyme = asy.Mechanism(equations, ranges, starts={"C": 0.0})
    space = asy.DesignSpace({"S": (0, 4), "P": (0, 2)}, {"u": (0, 3)}, 8, measured=["P"], duration=8.0, samples=33)
    rig = asy.Simulator(enzyme, constants={"on": 400, "off": 200, "cat": 1.5, "out": 0.4}, noise=0.02)
    return after_one_run(space, enzyme, rig), asy.FIM(), asy.FIM()


def field():
    """Kuramoto–Sivashinsky on a short ring, with the amplitudes of five waves to choose."""
    x = np.linspace(0, 22, 64, endpoint=False)
    patterns = {f"a{m}": {"u": np.cos(m * 2 * np.pi * x / 22 + m)} for m in (1, 2, 3, 5, 7)}
    system = replace(asy.systems.kuramoto_sivashinsky(), grid={"x": x}, start=patterns["a1"])
    space = asy.FieldSpace(dict.fromkeys(patterns, (-2, 2)), duration=2, samples=9, grid={"x": x}, patterns=patterns)
    return after_one_run(space, system.library, system.oracle(space, noise=0.02, seed=0)), FieldFIM(), FieldFIM()


def noisy_improvement(surrogate, pool, rng):
    sampler = SobolQMCNormalSampler(torch.Size([64]), seed=int(rng.integers(2**31)))
    return qLogNoisyExpectedImprovement(surrogate.model, torch.tensor(surrogate.points), sampler, prune_baseline=False)


class CoinFlips(AcquisitionFunction):
    def __init__(self, surrogate, pool, rng):
        super().__init__(model=None)
        self.rng = rng

    def forward(self, X):
        return torch.from_numpy(self.rng.random(len(X)))


CRITERIA = {
    "PES": asy.PES().information,
    "NES": asy.NES().information,
    "noisy expected improvement": noisy_improvement,
    "coin flips on the shortlist": CoinFlips,
}


def recommended(surrogate, cube, rng):
    return maximise(ExpectedGain(surrogate), cube, first_batch(cube, surrogate.points, rng), rng)[0]


def by_criterion(criterion, gain, cube, counts, rng):
    """The loop of PES, with any criterion for its queries."""
    surrogates = {}

    class Search(asy.PES):
        def information(self, surrogate, pool, rng):
            surrogates[len(surrogate.gains)] = surrogate
            return criterion(surrogate, pool, rng)

    surrogates[counts[-1]] = Search(initial=INITIAL, queries=counts[-1] - INITIAL).explore(gain, cube, rng)
    return {count: recommended(surrogates[count], cube, rng) for count in counts}


def by_sobol(gain, cube, counts, rng):
    points = sobol_points(counts[-1], cube.dimension, rng)
    gains, errors = Evaluator(gain)(points)
    return {n: recommended(Surrogate.fit(points[:n], gains[:n], errors=errors[:n]), cube, rng) for n in counts}


def directly(gain, cube, counts, rng):
    """The best so far in the campaign's own search, up to its end."""
    calls = []
    with gain.register_forward_hook(lambda _, arguments, scores: calls.append((arguments[0][:, 0], scores))):
        maximise(gain, cube, first_batch(cube, np.empty((0, cube.dimension)), rng), rng)
    points, gains = (torch.cat(each).numpy() for each in zip(*calls, strict=True))
    return {count: points[gains[:count].argmax()] for count in (*counts, len(gains))}


def contest(situation, acquisition, judge, seed, counts):
    """Every search meets the same draws of the gain."""
    gain, cube = acquisition.build(replace(situation, rng=np.random.default_rng(seed))), Cube(situation.space.dimension)
    searches = {name: lambda *rest, each=each: by_criterion(each, *rest) for name, each in CRITERIA.items()}
    rows, points = [], []
    for name, search in (searches | {"Sobol points": by_sobol, "direct search": directly}).items():
        started = time.process_time()
        found = search(gain, cube, counts, np.random.default_rng([seed, 1]))
        seconds = time.process_time() - started
        rows += [{"seed": seed, "search": name, "evaluations": count, "seconds": seconds} for count in found]
        points += found.values()
    return pd.DataFrame(rows).assign(reached=Evaluator(judge)(np.array(points))[0])


def report(results, counts, path):
    results = results.assign(share=results.reached / results.groupby("gain").reached.transform("max"))
    figure, panels = plt.subplots(1, results.gain.nunique(), figsize=(11, 3.6), squeeze=False, layout="constrained")
    for panel, (gain, rows) in zip(panels[0], results.groupby("gain", sort=False), strict=True):
        # The direct search ends after a number of evaluations that varies a little.
        whole = rows.evaluations > counts[-1]
        rows = rows.assign(evaluations=rows.evaluations.mask(whole, round(rows.evaluations[whole].mean())))
        shares = rows.pivot(index="seed", columns=["search", "evaluations"], values="share")
        lead = shares.xs(counts[-1], axis=1, level=1).sub(shares["Sobol points", counts[-1]], axis=0)
        table = shares.mean().unstack().assign(lead=lead.mean(), error=lead.sem())
        table["seconds"] = rows.groupby("search").seconds.mean()
        print(f"{gain}, {len(shares)} seeds: the share of the best gain, and the last lead over Sobol points")
        print(table.round(3).to_string())
        for search in rows.search.unique():
            own = shares[search]
            panel.errorbar(own.columns, own.mean(), own.sem(), marker=".", capsize=2, label=search)
        panel.axhline(0.95, color="grey", linestyle=":")
        panel.set(title=gain, xscale="log", xlabel="evaluations of the gain")
        panel.set_xticks(ticks := shares["direct search"].columns, ticks)
        panel.minorticks_off()
    panels[0, 0].set_ylabel("share of the best gain")
    figure.legend(*panel.get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    makers, seeds, counts = (
        ([stiff], 1, [11]) if options.quick else ([rivals, stiff, field], options.seeds, [10, 20, 40])
    )

    problems, results = {make.__name__: make() for make in makers}, pd.DataFrame()
    judges = {
        name: judge.build(replace(situation, rng=np.random.default_rng([0, 2])))
        for name, (situation, _, judge) in problems.items()
    }
    for seed in range(seeds):
        for name, (situation, acquisition, _) in problems.items():
            results = pd.concat(
                [results, contest(situation, acquisition, judges[name], seed, counts).assign(gain=name)]
            )
        results.to_csv(options.out / "entropy_search.csv", index=False)
    report(results.reset_index(drop=True), counts, options.out / "entropy_search.png")


if __name__ == "__main__":
    main()
