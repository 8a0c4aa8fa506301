"""Does it pay to design a PDE's initial field, and does entropy search save solutions of the PDE?"""

import time
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

import activesindy as asy
from activesindy import systems
from experiments.options import read_options

WAVES = (1, 2, 4, 7)
NOISE = 0.1


def problem():
    """Kuramoto–Sivashinsky on a short ring, with a choice of the amplitudes of four waves."""
    x = np.linspace(0, 22, 64, endpoint=False)
    phase = 2 * np.pi * x / 22
    start = {"u": np.cos(phase) + np.sin(2 * phase + 1)}
    system = replace(systems.kuramoto_sivashinsky(), grid={"x": x}, start=start)
    patterns = {f"a{m}": {"u": np.cos(m * phase + m)} for m in WAVES}
    space = asy.FieldSpace(dict.fromkeys(patterns, (-2, 2)), duration=2, samples=9, grid={"x": x}, patterns=patterns)
    return system, space


class Counted:
    """The gain of fields, which counts the designs that it scores."""

    solutions = 0

    def build(self, situation):
        function = asy.acquisition.FieldFIM().build(situation)
        function.register_forward_pre_hook(self.count)
        return function

    def count(self, _, arguments):
        self.solutions += len(arguments[0])


def searches(campaign, seed, quick):
    """Choose one experiment in each way, and score all the choices by one fresh draw of the gain."""
    situation, rows = campaign.situation(), []

    def fresh(stream):
        return replace(situation, rng=np.random.default_rng([seed, stream]))

    def best_of_random(gain):
        points = np.random.default_rng(seed).random((rows[-1]["solutions"], len(WAVES)))
        return points[gain.build(fresh(0))(torch.tensor(points[:, None])).argmax()]

    ways = {
        "direct search": lambda gain: asy.acquisition.propose(gain, fresh(0))[0].point,
        "surrogate alone": lambda gain: asy.acquisition.propose(asy.PES(gain, 44, 0), fresh(0))[0].point,
        "NES": lambda gain: asy.acquisition.propose(asy.NES(gain), fresh(0))[0].point,
        "PES": lambda gain: asy.acquisition.propose(asy.PES(gain), fresh(0))[0].point,
        "best of as many at random": best_of_random,
    }
    judge = asy.acquisition.FieldFIM().build(fresh(1))
    for way, choose in list(ways.items())[-2 if quick else 0 :]:
        gain, started = Counted(), time.process_time()
        point = choose(gain)
        cost = {"solutions": gain.solutions, "seconds": time.process_time() - started}
        rows.append({"seed": seed, "way": way, "gain": float(judge(torch.tensor(point[None, None])))} | cost)
    return rows


def main():
    options = read_options(__doc__, seeds=6)
    system, space = problem()
    full = options.seeds, 3, ["random", "sobol", "pes", "fim"]
    seeds, budget, acquisitions = (1, 2, ["random"]) if options.quick else full

    outcomes, choices = [], []
    for seed in range(seeds):
        oracle = system.oracle(space, noise=NOISE, seed=seed)
        for acquisition in acquisitions:
            campaign, started = asy.Campaign(space, system.library, acquisition, seed), time.process_time()
            model = campaign.run(oracle, budget, until=None, progress=False)
            table, error = model.summary(), systems.largest_error(model, system.equations)
            width = np.sqrt(np.mean((table.high / table.coefficient - 1) ** 2))
            scores = {"error": error, "interval": width, "seconds": time.process_time() - started}
            outcomes.append({"seed": seed, "acquisition": acquisition} | scores)
            if acquisition == "random":
                choices += searches(campaign, seed, options.quick)

    outcomes, choices = pd.DataFrame(outcomes), pd.DataFrame(choices)
    outcomes.to_csv(options.out / "field_campaigns.csv", index=False)
    choices.to_csv(options.out / "field_searches.csv", index=False)
    exact = outcomes.groupby("acquisition").error.agg(lambda errors: np.isfinite(errors).sum())
    medians = outcomes.drop(columns="seed").groupby("acquisition").median().assign(exact=exact)
    print(f"Medians after {budget} experiments, over {seeds} seeds:", medians.round(4), sep="\n")
    print("Means for one more experiment:", choices.drop(columns="seed").groupby("way").mean().round(3), sep="\n")
    return choices


if __name__ == "__main__":
    main()
