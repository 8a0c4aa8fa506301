"""What do fits and campaigns make of states that no sensor reads?

Three cases: measured cascaded tanks (if ACTIVESINDY_DATA names a folder with tanks.csv), the simulated board of the
`tclab` package (if it is installed), and Lorenz from x and z alone under a plain library.
"""

import contextlib
import importlib.util
import io
import os
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import activesindy as asy
from activesindy.comparison import has_exact_terms
from experiments.options import read_options


def tank_mechanisms():
    """Two tanks in cascade, read in volts. The upper one spills into the lower, and the sensor ends at 10."""
    ranges = dict.fromkeys("abcd", (0.005, 0.5)) | {"spill": (0.05, 5), "offset": (-4, 4)}
    losses = dict.fromkeys(["f", "g", "h"], (-0.05, 0.05))
    for name, (upper, lower, constants) in {
        "Torricelli": ("", "", {}),
        "and linear losses": (" + f*upper", " + g*upper + h*lower", losses),
        "and a curved pump": (" + p*u**2", "", {"p": (-0.02, 0.02)}),
        "and both": (" + f*upper + p*u**2", " + g*upper + h*lower", losses | {"p": (-0.02, 0.02)}),
    }.items():
        equations = {
            "upper": f"b*u - a*sqrt(upper) - max(upper - 10, 0){upper}",
            "lower": f"c*sqrt(upper) + spill*max(upper - 10, 0) - d*sqrt(lower) - max(lower + offset - 10, 0){lower}",
        }
        known = {"outputs": {"y": "min(lower + offset, 10)"}, "starts": dict.fromkeys(equations, (0, 14))}
        yield name, asy.Mechanism(equations, ranges | constants, **known)


def tanks(path):
    """Choose a mechanism by its free run on the first recording, and only then score it on the second."""
    (_, first), (_, second) = ((name, run.drop(columns="run")) for name, run in pd.read_csv(path).groupby("run"))
    models = {name: asy.fit(first, controls=["u"], library=mechanism) for name, mechanism in tank_mechanisms()}
    errors = {name: model.score(first, warmup=50).rmse["y"] for name, model in models.items()}
    chosen = min(errors, key=errors.get)
    print("Tanks, RMSE on the fitted run:", {name: round(float(error), 3) for name, error in errors.items()})
    print(
        f"'{chosen}' is {models[chosen].verdict}; on the test run: {models[chosen].score(second, 50).rmse['y']:.3f} V"
    )


def board(experiment):
    """A fresh board: its readings, and the temperatures that its sensors truly had."""
    import tclab

    with contextlib.redirect_stdout(io.StringIO()):
        lab = tclab.TCLabModel(synced=False)
    lab.tlast, rows = 0.0, []
    for time, (first, second) in zip(experiment.times, experiment.controls, strict=True):
        lab.update(time)
        rows.append([lab.T1, lab.T2, lab._T1, lab._T2])
        lab.Q1(first)
        lab.Q2(second)
    return np.hsplit(np.array(rows), 2)


def heaters(seed):
    random.seed(seed)  # The board draws its noise from the global generator.
    equations = {
        "H1": "a1*Q1 - (H1 - room)/tau - (H1 - H2)/coupling",
        "H2": "a2*Q2 - (H2 - room)/tau + (H1 - H2)/coupling",
        "T1": "(H1 - T1)/lag",
        "T2": "(H2 - T2)/lag",
    }
    constants = {"a1": (0.002, 0.5), "a2": (0.002, 0.5), "room": (15, 30)}
    constants |= dict.fromkeys(["tau", "coupling", "lag"], (5, 1000))
    mechanism = asy.Mechanism(equations, constants, starts=dict.fromkeys(["H1", "H2"], "room"))
    inputs = dict.fromkeys(["Q1", "Q2"], (0, 100))
    space = asy.DesignSpace({"T1": 21.0, "T2": 21.0}, inputs, segments=4, duration=800.0, samples=81)
    campaign = asy.Campaign(space, mechanism, seed=seed)
    model = campaign.run(lambda experiment: board(experiment)[0], budget=8, progress=False)
    new = space.experiment(np.random.default_rng(seed).random(space.dimension))
    readings, true = board(new)
    table = pd.DataFrame(np.column_stack([new.times, readings, new.controls]), columns=["t", "T1", "T2", "Q1", "Q2"])
    predicted = model.predict(table, warmup=1)[["T1", "T2"]].to_numpy()
    errors = {
        name: np.sqrt(np.mean((predicted - each) ** 2)) for name, each in {"read": readings, "true": true}.items()
    }
    return {"seed": seed, "verdict": model.verdict, "experiments": len(campaign.entries), **errors}


def lorenz(seed, budget):
    system = asy.systems.lorenz()
    space, oracle = replace(system.space, measured=["x", "z"]), system.oracle(seed, start_noise=0.0)
    campaign = asy.Campaign(space, asy.Library(2), seed=seed)
    model = campaign.run(oracle, budget, progress=False)
    return {"seed": seed, "verdict": model.verdict, "exact": has_exact_terms(model, system.equations)}


def main():
    options = read_options(__doc__, only=["tanks", "board", "lorenz"], seeds=10)

    seeds, found = range(1 if options.quick else options.seeds), {}
    path = Path(os.environ.get("ACTIVESINDY_DATA", ""), "tanks.csv")
    if "tanks" in options.only and path.exists() and not options.quick:
        tanks(path)
    if "board" in options.only and importlib.util.find_spec("tclab"):
        found["board"] = results = pd.DataFrame(map(heaters, seeds))
        results.to_csv(options.out / "board.csv", index=False)
        print("The board, with the RMSE of a new run against what was read and what was true:", results, sep="\n")
    if "lorenz" in options.only:
        found["lorenz"] = results = pd.DataFrame(lorenz(seed, 1 if options.quick else 8) for seed in seeds)
        results.to_csv(options.out / "hidden_lorenz.csv", index=False)
        print("Lorenz from x and z:", results.value_counts(["exact", "verdict"]), sep="\n")
    return found


if __name__ == "__main__":
    main()
