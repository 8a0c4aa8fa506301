"""How well are plants identified from their inputs and sensors alone, beside a polynomial NARX and a subspace method?

Measured recordings are read from the folder that ACTIVESINDY_DATA names: tanks.csv and silverbox.csv.gz, each with the
columns run ("fit" or "test"), t, u and y. The peers run if `sysidentpy` and `nfoursid` are installed. Each of them
chooses its settings by its free run over the last quarter of the rows to fit, and is then fitted on all of those. The
campaign on the simulated board of `tclab` is told only its two heaters and its two sensors.
"""

import importlib.util
import os
import random
import time
import warnings
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import activesindy as asy
from experiments.options import read_options
from experiments.plants.hidden_states import board

WARMUP = 50
MOST_PEER_ROWS = 10_000
"""The peers choose their settings on no more rows, and N4SID is fitted on no more."""
FILES = {"tanks": "tanks.csv", "silverbox": "silverbox.csv.gz"}


def error(predicted, data):
    return float(np.nan_to_num(np.sqrt(np.mean((predicted - data.y.to_numpy())[WARMUP:] ** 2)), nan=np.inf))


def ours(data):
    model = asy.fit(data, controls=["u"], progress=False)
    return lambda new: model.predict(new, warmup=WARMUP).y.to_numpy()


def narx(data, lags, degree, terms):
    from sysidentpy.basis_function import Polynomial
    from sysidentpy.model_structure_selection import FROLS
    from sysidentpy.parameter_estimation import LeastSquares

    settings = {"order_selection": False, "n_terms": terms, "estimator": LeastSquares()}
    model = FROLS(ylag=lags, xlag=lags, basis_function=Polynomial(degree), **settings)
    model.fit(X=data[["u"]].to_numpy(), y=data[["y"]].to_numpy())

    def predict(new):
        first = WARMUP - model.max_lag
        later = model.predict(X=new[["u"]].to_numpy()[first:], y=new[["y"]].to_numpy()[first:WARMUP])
        return np.append(new.y[:first], later)

    return predict


def subspace(data, order):
    from nfoursid.nfoursid import NFourSID
    from scipy.signal import dlsim

    means = data[["u", "y"]].mean()
    method = NFourSID(data[["u", "y"]][:MOST_PEER_ROWS] - means, ["y"], ["u"], num_block_rows=20)
    method.subspace_identification()
    found = method.system_identification(order)[0]

    def predict(new):
        forced = dlsim((found.a, found.b, found.c, found.d, 1), new.u.to_numpy() - means.u)[1][:, 0] + means.y
        free = dlsim((found.a.T, found.c.T, np.eye(order), np.zeros((order, 1)), 1), np.eye(1, len(new) + 1)[0])[1][1:]
        return forced + free @ np.linalg.lstsq(free[:WARMUP], (new.y.to_numpy() - forced)[:WARMUP])[0]

    return predict


def tuned(method, grid, data):
    """The method with the settings whose free run is best on rows that it was not fitted to."""
    count = min(len(data), MOST_PEER_ROWS)
    early, late = data[: 3 * count // 4], data[3 * count // 4 : count]
    return method(data, *min(grid, key=lambda settings: error(method(early, *settings)(late), late)))


def methods(only):
    offered = {
        "activesindy": ("activesindy", ours),
        "NARX": ("sysidentpy", partial(tuned, narx, [*product((3, 5, 8), (2, 3), (10, 20, 27))])),
        "N4SID": ("nfoursid", partial(tuned, subspace, [(order,) for order in (1, 2, 3, 4, 6)])),
    }
    return {name: fit for name, (package, fit) in offered.items() if name in only and importlib.util.find_spec(package)}


def recording(name, path, fits):
    table = pd.read_csv(path)
    first, second = (table[table.run == run].drop(columns="run").reset_index(drop=True) for run in ("fit", "test"))
    for method, fit in fits.items():
        began = time.process_time()
        with warnings.catch_warnings(action="ignore"):
            predict, seconds = fit(first), time.process_time() - began
            yield {"case": name, "method": method, "error": error(predict(second), second), "seconds": seconds}


def heaters(seed, budget):
    random.seed(seed)  # The board draws its noise from the global generator.
    inputs, began = dict.fromkeys(["Q1", "Q2"], (0, 100)), time.process_time()
    space = asy.DesignSpace({"T1": 21.0, "T2": 21.0}, inputs, 4, duration=800.0, samples=81, held={"Q1": 0, "Q2": 0})
    model = asy.Campaign(space, seed=seed).run(lambda experiment: board(experiment)[0], budget, progress=False)
    seconds, new = time.process_time() - began, space.experiment(np.random.default_rng(seed).random(space.dimension))
    readings = board(new)[0]
    with warnings.catch_warnings(action="ignore"):
        predicted = model.simulate(readings[0], new.times, new.controls)[:, :2]
    found = {"error": np.sqrt(np.mean((predicted - readings) ** 2)), "seconds": seconds}
    return {"case": "board", "method": "activesindy", **found, "states": len(model.states), "verdict": model.verdict}


def main():
    options = read_options(__doc__, only=[*FILES, "board"], methods=["activesindy", "NARX", "N4SID"], seeds=3)

    rows, folder = [], Path(os.environ.get("ACTIVESINDY_DATA", ""))
    for name in (name for name in FILES if name in options.only and not options.quick):
        if (path := folder / FILES[name]).exists():
            rows += recording(name, path, methods(options.methods))
    if "board" in options.only and importlib.util.find_spec("tclab"):
        rows += [heaters(seed, 2 if options.quick else 6) for seed in range(1 if options.quick else options.seeds)]
    (table := pd.DataFrame(rows)).to_csv(options.out / "plants.csv", index=False)
    print("The RMS error of a free run on new data, and the CPU seconds of the fit:", table, sep="\n")
    return table


if __name__ == "__main__":
    main()
