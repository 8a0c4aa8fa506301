"""How often, and how fast, does a fit reach the best optimum of a mechanism, beside lmfit and pyPESTO with AMICI?

All get the same readings and ranges, and no first guess. The peers are told the sensors' noise, draw their starts
evenly in the log, and are stopped in hindsight at the first start that reaches the optimum. They are only run if they
are installed, and no compilation is timed.
"""

import importlib.util
import time
import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import sympy
from scipy.integrate import odeint

import activesindy as asy
from experiments.options import read_options

MOST_STARTS = 10
REACHED = 5.0
"""A fit has reached the best optimum if its χ² is at most this much above that of the true constants."""


@dataclass(frozen=True)
class Problem:
    name: str
    equations: dict
    truth: dict
    start: dict
    measured: tuple
    times: tuple
    decades: float

    def ranges(self, rng):
        lows = {name: value / 10 ** (self.decades * rng.uniform(0.15, 0.85)) for name, value in self.truth.items()}
        return {name: (low, low * 10**self.decades) for name, low in lows.items()}

    @cached_property
    def slope(self):
        names = {name: sympy.Symbol(name) for name in (*self.equations, *self.truth)}
        sides = [sympy.sympify(side, names) for side in self.equations.values()]
        return sympy.lambdify(
            [[names[x] for x in self.equations], sympy.Dummy(), [names[k] for k in self.truth]], sides
        )

    def solve(self, constants):
        start = [self.start.get(state, 0.0) for state in self.equations]
        states = odeint(self.slope, start, self.times, args=(list(constants),), rtol=1e-8, atol=1e-11, mxstep=5000)
        return states[:, [list(self.equations).index(name) for name in self.measured]]


PROBLEMS = [
    Problem(
        "batch culture",
        {"S": "-mu*X*S/(K + S)/Y", "X": "mu*X*S/(K + S) - d*X"},
        {"mu": 0.7, "K": 2.0, "Y": 0.5, "d": 0.05},
        {"S": 10.0, "X": 0.1},
        ("X",),
        tuple(np.linspace(0, 24, 61)),
        3,
    ),
    Problem(
        "predators, prey counted",
        {"x": "a*x - b*x*y", "y": "c*x*y - d*y"},
        {"a": 1.0, "b": 0.5, "c": 0.3, "d": 0.8},
        {"x": 5.0, "y": 1.0},
        ("x",),
        tuple(np.linspace(0, 25, 101)),
        2,
    ),
    # Schäfer's model of plant photomorphogenesis, known as HIRES among the test problems for stiff solvers.
    Problem(
        "HIRES",
        {
            "x1": "-k1*x1 + k2*x2 + k6*x3 + 0.0007",
            "x2": "k1*x1 - (k2 + k3)*x2",
            "x3": "-(k1 + k6)*x3 + k2*x4 + k5*x5",
            "x4": "k3*x2 + k1*x3 - (k2 + k4)*x4",
            "x5": "-(k1 + k5)*x5 + k2*x6 + k2*x7",
            "x6": "-kp*x6*x8 + k4*x4 + k1*x5 - k2*x6 + km*x7",
            "x7": "kp*x6*x8 - (k2 + 2*km)*x7",
            "x8": "-kp*x6*x8 + (k2 + 2*km)*x7",
        },
        {"k1": 1.71, "k2": 0.43, "k3": 8.32, "k4": 0.69, "k5": 0.035, "k6": 8.32, "kp": 280.0, "km": 0.69},
        {"x1": 1.0, "x8": 0.0057},
        ("x1", "x4", "x6", "x7"),
        (0.0, *np.geomspace(0.05, 320, 60)),
        2,
    ),
]


def ours(problem, readings, noise, ranges, rng):
    table = pd.DataFrame(readings, columns=problem.measured).assign(t=problem.times)
    starts = dict.fromkeys(problem.equations, 0.0) | problem.start
    model = asy.fit(table, library=asy.Mechanism(problem.equations, ranges, starts=starts))
    yield model.constants.value[list(ranges)].to_numpy()


def with_lmfit(problem, readings, noise, ranges, rng):
    import lmfit

    def residuals(parameters):
        errors = (problem.solve([np.exp(each.value) for each in parameters.values()]) - readings) / noise
        return np.nan_to_num(errors, nan=1e3).clip(-1e6, 1e6)

    for _ in range(MOST_STARTS):
        parameters = lmfit.Parameters()
        for name, (low, high) in zip(ranges, np.log([*ranges.values()]), strict=True):
            parameters.add(name, rng.uniform(low, high), min=low, max=high)
        found = lmfit.minimize(residuals, parameters, method="least_squares").params
        yield np.exp([each.value for each in found.values()])


def pypesto_for(problem, folder):
    """Compile the mechanism, and return a contestant."""
    import amici.sim.sundials as sundials
    import pypesto
    import pypesto.optimize
    from amici import import_model_module
    from amici.importers.antimony import antimony2amici
    from amici.importers.utils import MeasurementChannel

    name = "".join(filter(str.isalpha, problem.name))
    text = "\n".join(
        [
            *(f"{constant} = {value}" for constant, value in problem.truth.items()),
            *(f"{x} = {problem.start.get(x, 0)}; {x}' = {side}" for x, side in problem.equations.items()),
        ]
    )
    if not (folder / name).exists():
        sensors = [MeasurementChannel(id_=f"read_{x}", formula=x) for x in problem.measured]
        antimony2amici(text, model_name=name, output_dir=str(folder / name), observation_model=sensors)
    model = import_model_module(name, folder / name).get_model()
    order = [list(problem.truth).index(constant) for constant in model.get_free_parameter_ids()]
    model.set_parameter_scale(sundials.ParameterScaling.ln)
    model.set_timepoints(problem.times)

    def contestant(problem, readings, noise, ranges, rng):
        data = sundials.ExpData(model.get())
        data.set_measurements(readings.ravel())
        data.set_noise_scales(np.broadcast_to(noise, readings.shape).ravel())
        objective = pypesto.AmiciObjective(model, model.create_solver(), [data], max_sensi_order=1)
        low, high = np.log([*ranges.values()])[order].T
        optimiser = pypesto.optimize.ScipyOptimizer("ls_trf")
        for _ in range(MOST_STARTS):
            task = pypesto.Problem(objective, low, high, x_guesses=[rng.uniform(low, high)])
            found = pypesto.optimize.minimize(task, optimiser, n_starts=1, progress_bar=False).optimize_result.x[0]
            yield np.exp(low if found is None else found)[np.argsort(order)]

    return contestant


def contest(problem, contestant, seed):
    rng = np.random.default_rng(seed)
    clean = problem.solve(problem.truth.values())
    noise = 0.02 * clean.std(axis=0)
    readings, seconds = rng.normal(clean, noise), 0.0
    fits = contestant(problem, readings, noise, problem.ranges(rng), rng)
    while True:
        began = time.process_time()
        if (constants := next(fits, None)) is None:
            return {"reached": False, "seconds": seconds}
        seconds += time.process_time() - began
        if np.sum(((problem.solve(constants) - readings) ** 2 - (clean - readings) ** 2) / noise**2) < REACHED:
            return {"reached": True, "seconds": seconds}


def main():
    options = read_options(__doc__, only=["activesindy", "lmfit", "pypesto"], seeds=10)

    rows = []
    for problem in PROBLEMS[:1] if options.quick else PROBLEMS:
        for name in filter(importlib.util.find_spec, ["activesindy"] if options.quick else options.only):
            contestant = {"activesindy": ours, "lmfit": with_lmfit}.get(name) or pypesto_for(problem, options.out)
            with warnings.catch_warnings(action="ignore"):
                # The first contest warms up, and is left out.
                results = [
                    contest(problem, contestant, seed) for seed in [0, *range(1 if options.quick else options.seeds)]
                ]
            rows += [{"problem": problem.name, "tool": name, **result} for result in results[1:]]
    results = pd.DataFrame(rows)
    results.to_csv(options.out / "mechanism_fits.csv", index=False)
    summary = {"reached": ("reached", "mean"), "median": ("seconds", "median"), "mean": ("seconds", "mean")}
    print(results.groupby(["problem", "tool"], sort=False).agg(**summary).round(3))
    return results


if __name__ == "__main__":
    main()
