"""How many experiments does it take to tell the true growth law from two rivals, here and with MIDDoE's designs?

MIDDoE pins an older SciPy, so install it with `pip install --no-deps middoe` and `pip install pymoo openpyxl`.
"""

import contextlib
import importlib.util
import io
import tempfile
import time
from bisect import bisect
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import sympy

import activesindy as asy
from activesindy.acquisition.baselines import Drawn
from experiments.options import read_options

LAWS = {"Monod": "S/(K + S)", "Contois": "S/(K*X + S)", "Tessier": "(1 - exp(-S/K))"}
RANGES = {"mu": (0.05, 5), "K": (0.1, 20), "Y": (0.05, 2)}
RIVALS = {
    name: asy.Mechanism({"S": f"D*(10 - S) - mu*X*{law}/Y", "X": f"mu*X*{law} - D*X"}, RANGES)
    for name, law in LAWS.items()
}
SPACE = replace(asy.systems.bioreactor().space, samples=13)
NOISE = 0.05
SURE = 0.95
RULED_OUT = 0.01


def for_middoe(mechanism):
    """The right-hand side, with the arguments that MIDDoE passes, and the duration as the unit of time."""
    names = sympy.symbols(["S", "X", "D", *RANGES])
    sides = [SPACE.duration * sympy.sympify(side, {"S": names[0]}) for side in mechanism.equations.values()]
    rates = sympy.lambdify(names, sides, "math")
    return lambda t, y, _, inputs, constants, grid: rates(*y.tolist(), inputs["D"][bisect(grid, t) - 1], *constants)


def contenders(situation):
    """MIDDoE weighs all pairs of rivals alike, so a careful user drops the last once it is ruled out."""
    if situation.fit is None:
        return list(RIVALS)
    chances = situation.fit.model.probabilities.reindex(list(RIVALS), fill_value=0.0).sort_values(ascending=False)
    return list(chances.index[: 2 if chances.iloc[-1] < RULED_OUT else None])


@dataclass(frozen=True)
class MIDDoE:
    """MIDDoE's design for discrimination within the same limits, from the same fits as the other acquisitions."""

    criterion: str

    def build(self, situation):
        from middoe.des_md import mbdoe_md

        constants = {name: np.sqrt(np.prod(list(RANGES.values()), axis=1)).tolist() for name in RIVALS}
        for posterior in reversed(situation.fit.model.posteriors if situation.fit else ()):
            table = replace(situation.fit.model, posteriors=(posterior,)).constants
            constants[posterior.structure.name] = table.value[list(RANGES)].tolist()
        models = {"can_m": contenders(situation), "theta": constants}
        models["krt"] = {name: for_middoe(rival) for name, rival in RIVALS.items()}
        if self.criterion == "HR":  # It reads no sensitivities, so they need not be computed.
            models["mutation"] = dict.fromkeys(RIVALS, [False] * len(RANGES))
        search = {"md_ob": self.criterion, "meth": "DE", "itr": {"maxmd": 10, "pps": 12, "tolmd": 1e-3}}
        with (
            tempfile.TemporaryDirectory() as folder,
            contextlib.chdir(folder),
            contextlib.redirect_stdout(io.StringIO()),
        ):
            design = mbdoe_md(search | {"eps": 0.01, "plt": False}, self.system(), models, round=1)
        settings = np.array([design["tii"]["y1_0"], design["tii"]["y2_0"], *design["swps"]["Dl"][: SPACE.segments]])
        return Drawn((settings[None] - SPACE.bounds[0]) / np.ptp(SPACE.bounds, axis=0), "MIDDoE's design.")

    @staticmethod
    def system():
        """The space in MIDDoE's words. All samples are forced, and `t_s` leaves the switch only half time."""
        starts = {f"y{i}_0": {"min": low, "max": high} for i, (low, high) in enumerate(SPACE.states.values(), 1)}
        (low, high), times = SPACE.controls["D"], np.linspace(0, 1, SPACE.samples).tolist()
        read = {"init": "variable", "sp": len(times), "samp_f": times, "offt": 0, "unc": NOISE}
        return {
            "t_s": [0.49, 1.0],
            "t_r": times[1],
            "tii": starts,
            "tvi": {"D": {"min": low, "max": high, "stps": 2, "const": "rel", "cvp": "CPF", "offt": 0, "offl": 0}},
            "tvo": {"y1": {"init": "variable", "meas": False}, "y2": read},
            "tio": {},
        }


ACQUISITIONS = {name: name for name in ("eig", "fim", "random")} | {
    "MIDDoE, Hunter–Reiner": MIDDoE("HR"),
    "MIDDoE, Buzzi-Ferraris": MIDDoE("BFF"),
}


def campaign(acquisition, seed, budget):
    """Run until the true law is sure. The laws take turns at being true."""
    truth, started, misled = list(LAWS)[seed % len(LAWS)], time.process_time(), False
    rig = asy.Simulator(RIVALS[truth], constants={"mu": 0.6, "K": 2.0, "Y": 0.5}, noise=NOISE, seed=seed)
    running = asy.Campaign(SPACE, RIVALS, acquisition, seed)
    for _ in range(budget):
        experiment = running.ask()
        running.tell(experiment, rig(experiment))
        probabilities = running.model.probabilities
        misled |= probabilities.drop(truth).max() >= SURE
        if reached := probabilities[truth] >= SURE:
            break
    outcome = {"experiments": len(running.history), "reached": reached, "misled": misled}
    return {"truth": truth, **outcome, "seconds": time.process_time() - started}


def main():
    options = read_options(__doc__, seeds=21, budget=8)
    installed = importlib.util.find_spec("middoe")
    names = [name for name, each in ACQUISITIONS.items() if installed or not isinstance(each, MIDDoE)]
    if options.quick:
        names, options.seeds, options.budget = ["fim", "random"], 1, 3
    elif not installed:
        print("Install middoe to compare with it.")

    rows = []
    for seed in range(options.seeds):
        rows += [{"seed": seed, "acquisition": n} | campaign(ACQUISITIONS[n], seed, options.budget) for n in names]
        (results := pd.DataFrame(rows)).to_csv(options.out / "rival_laws.csv", index=False)
    counts = results.pivot(index="seed", columns="acquisition", values="experiments")
    more = counts.sub(counts["fim"], axis=0)
    table = pd.DataFrame({"experiments": counts.mean(), "more than fim": more.mean(), "±": more.sem()})
    table = table.join(results.groupby("acquisition").agg({"reached": "sum", "misled": "sum", "seconds": "mean"}))
    print(f"Experiments until the true law has a probability of {SURE}, or {options.budget} if it never has:")
    print(table.round(2).to_string())
    return table


if __name__ == "__main__":
    main()
