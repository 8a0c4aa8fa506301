"""Does entropy search reach the best of a costly gain in fewer evaluations than other searches do?"""

import time
from dataclasses import replace
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from botorch.acquisition import AcquisitionFunction, qLogNoisyExpectedImprovement
from botorch.sampling import SobolQMCNormalSampler

import activesindy as asy
from activesindy.acquisition import Cube, ExpectedGain, FieldFIM, Surrogate
from activesindy.acquisition.entropy.loop import Evaluator
from activesindy.acquisition.search.cube import sobol_points
from activesindy.acquisition.search.maximise import candidates, first_batch, maximise
from experiments.options import read_options

INITIAL = 10
AIM = 0.95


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
    return after_one_run(system.space, known, system.oracle(seed=0)), asy.EIG(), [asy.EIG(draws=96)]


def stiff():
    """An enzyme that binds far faster than it converts, with two starts and eight levels of feed to choose."""
    binding = "on*S*(1 - C) - off*C"
    equations = {"S": f"u - ({binding})", "C": f"{binding} - cat*C", "P": "cat*C - out*P"}
    ranges = {"on": (30, 3000), "off": (30, 3000), "cat": (0.1, 10), "out": (0.03, 3)}
    enzyme = asy.Mechanism(equations, ranges, starts={"C": 0.0})
    space = asy.DesignSpace({"S": (0, 4), "P": (0, 2)}, {"u": (0, 3)}, 8, measured=["P"], duration=8.0, samples=33)
    rig = asy.Simulator(enzyme, constants={"on": 400, "off": 200, "cat": 1.5, "out": 0.4}, noise=0.02)
    return after_one_run(space, enzyme, rig), asy.FIM(), [asy.FIM()]


def field():
    """Kuramoto–Sivashinsky on a short ring, with the amplitudes of five waves to choose. Other noise judges it."""
    x = np.linspace(0, 22, 64, endpoint=False)
    patterns = {f"a{m}": {"u": np.cos(m * 2 * np.pi * x / 22 + m)} for m in (1, 2, 3, 5, 7)}
    system = replace(asy.systems.kuramoto_sivashinsky(), grid={"x": x}, start=patterns["a1"])
    space = asy.FieldSpace(dict.fromkeys(patterns, (-2, 2)), duration=2, samples=9, grid={"x": x}, patterns=patterns)
    return after_one_run(space, system.library, system.oracle(space, noise=0.02, seed=0)), FieldFIM(), [FieldFIM()] * 4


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
    "coin flips": CoinFlips,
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


def by_design(points, gain, cube, counts, rng):
    """The same surrogate, on points that were fixed in advance."""
    gains, errors = Evaluator(gain)(points)
    return {n: recommended(Surrogate.fit(points[:n], gains[:n], errors=errors[:n]), cube, rng) for n in counts}


def by_sobol(gain, cube, counts, rng):
    """It goes on for twice as long as the others."""
    counts = [*counts, 2 * counts[-1]]
    return by_design(sobol_points(counts[-1], cube.dimension, rng), gain, cube, counts, rng)


def by_corners(gain, cube, counts, rng):
    """More of the initial designs of entropy search: a third each inside the cube, on its faces and at its corners."""
    return by_design(candidates(cube, 2 * counts[-1], rng)[: counts[-1]], gain, cube, counts, rng)


def directly(gain, cube, counts, rng):
    """The best so far in the campaign's own search, up to its end."""
    calls = []
    with gain.register_forward_hook(lambda _, arguments, scores: calls.append((arguments[0][:, 0], scores))):
        maximise(gain, cube, first_batch(cube, np.empty((0, cube.dimension)), rng), rng)
    points, gains = (torch.cat(each).numpy() for each in zip(*calls, strict=True))
    return {count: points[gains[:count].argmax()] for count in (*counts, 2 * counts[-1], len(gains))}


SEARCHES = {name: partial(by_criterion, criterion) for name, criterion in CRITERIA.items()} | {
    "Sobol points": by_sobol,
    "faces and corners": by_corners,
    "direct search": directly,
}


def contest(situation, acquisition, judges, seed, counts):
    """Every search meets the same draws of the gain, and every seed the same judges."""
    gain, cube = acquisition.build(replace(situation, rng=np.random.default_rng(seed))), Cube(situation.space.dimension)
    rows, points = [], []
    for name, search in SEARCHES.items():
        started = time.process_time()
        found = search(gain, cube, counts, np.random.default_rng([seed, 1]))
        seconds = time.process_time() - started
        rows += [{"seed": seed, "search": name, "evaluations": count, "seconds": seconds} for count in found]
        points += found.values()
    judging = replace(situation, rng=np.random.default_rng([0, 2]))
    verdicts = [Evaluator(judge.build(judging))(np.array(points))[0] for judge in judges]
    return pd.DataFrame(rows).assign(reached=np.mean(verdicts, axis=0))


def shares_of(rows, counts):
    """The share of the best gain that anything found, with a row for each seed."""
    whole = rows.evaluations > 2 * counts[-1]  # The direct search ends after a number that varies a little.
    evaluations = rows.evaluations.mask(whole, round(rows.evaluations[whole].mean()))
    rows = rows.assign(share=rows.reached / rows.reached.max(), evaluations=evaluations)
    return rows.pivot(index="seed", columns=["search", "evaluations"], values="share")


def summary(shares, counts):
    """The mean shares, and the lead of PES and of NES over each search, on average over the counts after the first."""
    table = shares.mean().unstack().loc[list(SEARCHES)].rename(columns={shares["direct search"].columns[-1]: "end"})
    overall = pd.DataFrame({search: shares[search][counts[1:]].mean(axis=1) for search in SEARCHES})
    for search in ("PES", "NES"):
        lead = overall.rsub(overall[search], axis=0)
        table[f"{search} leads by"], table[f"± ({search})"] = lead.mean(), lead.sem()
    return table


def plot(shares, path):
    figure, panels = plt.subplots(1, len(shares), figsize=(11, 3.8), squeeze=False, layout="constrained")
    for panel, (gain, table) in zip(panels[0], shares.items(), strict=True):
        for search in SEARCHES:
            own = table[search]
            panel.errorbar(own.columns, own.mean(), own.sem(), marker=".", capsize=2, label=search)
        panel.axhline(AIM, color="grey", linestyle=":")
        panel.set(title=gain, xscale="log", xlabel="evaluations of the gain")
        panel.set_xticks(ticks := table["direct search"].columns, ticks)
        panel.tick_params(labelsize="small")
        panel.minorticks_off()
    panels[0, 0].set_ylabel("share of the best gain")
    figure.legend(*panel.get_legend_handles_labels(), loc="outside lower center", ncols=len(SEARCHES), frameon=False)
    figure.savefig(path, dpi=110)


def report(results, counts, folder):
    shares = {gain: shares_of(rows, counts) for gain, rows in results.groupby("gain", sort=False)}
    plot(shares, folder / "entropy_search.png")
    table = pd.concat({gain: summary(each, counts) for gain, each in shares.items()}, names=["gain"])
    table["seconds"] = results.groupby(["gain", "search"]).seconds.mean()
    print(f"The share of the best gain by the number of evaluations, over {results.seed.nunique()} seeds:")
    print(table.round(3).to_string(na_rep=""))
    return table


def main():
    options = read_options(__doc__, seeds=20)
    makers, seeds, counts = [rivals, stiff, field], options.seeds, [INITIAL, 15, 20, 30, 40]
    if options.quick:
        makers, seeds, counts = [stiff], 1, [INITIAL, 20]

    problems, contests = {make.__name__: make() for make in makers}, []
    for seed in range(seeds):
        contests += [contest(*problem, seed, counts).assign(gain=name) for name, problem in problems.items()]
        (results := pd.concat(contests, ignore_index=True)).to_csv(options.out / "entropy_search.csv", index=False)
    return report(results, counts, options.out)


if __name__ == "__main__":
    main()
