"""How often is the form of a law found from space-filling runs, here and by Operon on smoothed derivatives?"""

import importlib.util
import time

import numpy as np
import pandas as pd
import sympy
from scipy.interpolate import make_smoothing_spline
from scipy.optimize import least_squares
from scipy.stats import qmc

import activesindy as asy
from experiments.options import read_options

RUNS = 8
SYMBOLS = "add,sub,mul,div,sin,cos,exp,log,sqrt,pow,fmin,fmax,constant,variable"


def table(space, experiment, readings):
    columns = ["t", *space.states, *space.controls]
    return pd.DataFrame(np.column_stack([experiment.times, readings, experiment.controls]), columns=columns)


def record(system, seed, count, **oracle):
    """Runs that fill the space, as tables."""
    space, measure = system.space, system.oracle(seed, **oracle)
    experiments = [
        space.experiment(point, id) for id, point in enumerate(qmc.Sobol(space.dimension, rng=seed).random(count))
    ]
    return [table(space, experiment, measure(experiment)) for experiment in experiments]


def activesindy(system, runs, seed):
    return asy.fit(runs, controls=system.space.control_names, seed=seed).equations


def operon(system, runs, seed):
    """For each state, the expression of shortest description on Operon's Pareto front."""
    from pyoperon.sklearn import SymbolicRegressor

    states, names = list(system.space.states), [*system.space.states, *system.space.controls, "t"]
    rows = pd.concat(piece for run in runs for piece in smoothed(run, states, system.space.control_names))
    equations = {}
    for state in states:
        search = SymbolicRegressor(
            SYMBOLS,
            objectives=["r2", "length"],
            population_size=500,
            generations=100,
            max_length=20,
            optimizer_iterations=3,
            max_evaluations=200_000,
            uncertainty=[0.05 * rows[f"{state}'"].std()],
            random_state=seed,
        ).fit(np.asfortranarray(rows[names]), rows[f"{state}'"].to_numpy(copy=True))
        text = search.get_model_string(search.model_, precision=8, names=names)
        equations[state] = parsed(text, names)
    return equations


def smoothed(run, states, controls):
    """The states and their slopes from smoothing splines, between each change of the inputs and the next."""
    changes = run[list(controls)].diff().abs().sum(axis=1).gt(0).cumsum()
    for _, piece in run.groupby(changes):
        if len(piece) >= 5:
            splines = {state: make_smoothing_spline(piece.t, piece[state]) for state in states}
            values = {state: spline(piece.t) for state, spline in splines.items()}
            yield piece.assign(**values, **{f"{s}'": spline(piece.t, 1) for s, spline in splines.items()}).iloc[1:-1]


def parsed(text, names):
    return sympy.sympify(text, {name: sympy.Symbol(name) for name in names} | {"fmin": sympy.Min, "fmax": sympy.Max})


def judge(side, truth, points):
    """The relative error of a right side, and whether other numbers would make it the truth with no term idle."""
    symbols, numbers = sympy.symbols(list(points)), list(side.atoms(sympy.Float))
    unknowns, variables = sympy.symbols(f"number:{len(numbers)}"), points.to_numpy().T
    terms = [term.xreplace(dict(zip(numbers, unknowns, strict=True))) for term in sympy.Add.make_args(side)]
    function = sympy.lambdify([symbols, unknowns], terms)
    true, found = sympy.lambdify([symbols], truth)(variables), np.array(numbers, dtype=float)

    def parts(factors):
        return np.array(np.broadcast_arrays(true, *function(variables, found * factors))) / np.linalg.norm(true)

    def errors(factors):
        true, *terms = parts(factors)
        return np.nan_to_num(sum(terms) - true, nan=1.0, posinf=1.0, neginf=1.0)

    ones = np.ones(len(numbers))
    best = least_squares(errors, ones, ftol=1e-14, xtol=1e-14, gtol=1e-14).x if numbers else ones
    exact = np.linalg.norm(errors(best)) < 1e-6 and np.linalg.norm(parts(best), axis=1).min() > 1e-4
    return np.linalg.norm(errors(ones)), exact


def scored(system, equations):
    """Whether equations have the true form, and whether they predict the rates of change along other runs."""
    if equations.keys() != system.equations.keys():  # No system here has a hidden state.
        return {"form": False, "within 2%": False}
    points = pd.concat(record(system, 1000, 16, noise=0.0))
    with np.errstate(all="ignore"):
        scores = [judge(equations[state], parsed(side, points), points) for state, side in system.equations.items()]
    errors, exact = zip(*scores, strict=True)
    return {"form": all(exact), "within 2%": max(errors) < 0.02}


def rivals():
    """The other methods that are installed."""
    if importlib.util.find_spec("pyoperon"):
        return [operon]
    print("Install pyoperon to compare with Operon.")
    return []


def measure(system, method, seed):
    runs, began = record(system, seed, RUNS), time.process_time()
    equations = method(system, runs, seed)
    case = {"system": system.name, "method": method.__name__, "seed": seed, "seconds": time.process_time() - began}
    return case | scored(system, equations) | {"equations": equations}


def main():
    options = read_options(__doc__, seeds=2)

    methods = [activesindy, *rivals()]
    names, seeds = (["tank"], 1) if options.quick else (asy.systems.FORMS, options.seeds)
    systems = [asy.systems.FORMS[name]() for name in names]
    results = pd.DataFrame(
        measure(each, method, seed) for each in systems for method in methods for seed in range(seeds)
    )
    results.to_csv(options.out / "forms.csv", index=False)
    figures = ["form", "within 2%", "seconds"]
    print(
        results.pivot_table(figures, "system", "method", margins=True, margins_name="all")[figures].round(2).to_string()
    )
    return results


if __name__ == "__main__":
    main()
