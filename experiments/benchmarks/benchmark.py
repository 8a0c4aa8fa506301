"""The whole loop against PySINDy, on systems that no default was tuned on. The fit's gain and the design's are apart.

PySINDy's ensemble gets the same random experiments as our fitter, and advantages that no user has: thresholds set
from the smallest true coefficient, and the best of twelve settings in hindsight.
"""

import time
import warnings

import numpy as np
import pandas as pd
import pysindy
import sympy
from matplotlib.figure import Figure
from scipy.stats import gmean

import activesindy as asy
from experiments.forms.unseen import polynomials
from experiments.options import read_options

TOLERANCE = 0.1


def true_coefficients(system, basis):
    sides = (
        sympy.sympify(side, {name: sympy.Symbol(name) for name in basis.variables})
        for side in system.equations.values()
    )
    return np.array([[float(side.expand().as_coefficients_dict()[term]) for term in basis.terms] for side in sides])


def solves(found, true):
    return bool(np.all(np.abs(found - true) <= TOLERANCE * np.abs(true)))


def regressions(basis, runs):
    """PySINDy's two ways with noisy states: smoothed differences, and the weak form."""
    times, smoother = runs[0].times, pysindy.SmoothedFiniteDifference(smoother_kws={"window_length": 7, "polyorder": 4})
    weak = pysindy.WeakPDELibrary(pysindy.IdentityLibrary(), spatiotemporal_grid=times, K=40, H_xt=times[-1] / 8)
    smoothed, integrated = [], []
    for run in runs:
        inputs = (run.controls + np.vstack([run.controls[:1], run.controls[:-1]])) / 2
        slopes = smoother(run.states, times)
        smoothed.append((basis.evaluate(np.hstack([smoother.smoothed_x_, inputs])), slopes))
        terms = weak.fit_transform(basis.evaluate(np.hstack([run.states, inputs])))
        integrated.append((np.asarray(terms), np.asarray(weak.convert_u_dot_integral(run.states))))
    return [[np.vstack(part) for part in zip(*rows, strict=True)] for rows in (smoothed, integrated)]


def pysindy_fit(terms, slopes, threshold, n_models, scaled):
    columns, targets = (np.sqrt(np.mean(part**2, axis=0)) ** scaled for part in (terms, slopes))
    units = targets[:, None] / columns
    sparse = pysindy.STLSQ(threshold(units), alpha=0, unbias=False)
    ensemble = pysindy.EnsembleOptimizer(sparse, bagging=True, n_models=n_models)
    return np.asarray(ensemble.fit(terms / columns, slopes / targets).coef_) * units


def pysindy_solves(basis, runs, true):
    return any(
        solves(pysindy_fit(*rows, lambda units, s=share: s * np.abs(true / units)[true != 0].min(), 20, scaled), true)
        for rows in regressions(basis, runs)
        for scaled in (True, False)
        for share in (0.5, 0.3, 0.8)
    )


def play(system, acquisition, seed, counts):
    """A row for each count of experiments."""
    campaign, oracle = asy.Campaign(system.space, system.library, acquisition, seed), system.oracle(seed)
    basis, experiments, seconds = campaign.situation().basis, [], 0.0
    true = true_coefficients(system, basis)
    for count in range(1, counts[-1] + 1):
        began = time.process_time()
        experiments.append(campaign.ask())
        asked = time.process_time() - began
        readings = oracle(experiments[-1])
        began = time.process_time()
        campaign.tell(experiments[-1], readings)
        model, seconds = campaign.model, seconds + asked + time.process_time() - began
        if count not in counts:
            continue
        runs, information = campaign.fit.runs, asy.comparison.true_information(system, experiments).sum(axis=0)
        row = {"system": system.name, "seed": seed, "experiments": count, "bound": np.trace(np.linalg.inv(information))}
        exact, summary = np.array_equal(model.coefficients != 0, true != 0), model.summary()
        ours = {"solved": solves(model.coefficients, true), "exact": exact, "settled": model.verdict == "settled"}
        if exact:
            ours["coverage"] = np.mean((summary.low <= true[true != 0]) & (true[true != 0] <= summary.high))
        if count == counts[-1]:
            rows, began = regressions(basis, runs)[0], time.process_time()
            pysindy_fit(*rows, lambda _: 0.05, 100, scaled=True)
            ours["round"] = seconds / count / (time.process_time() - began)
        yield row | ours | {"player": acquisition}
        if acquisition == "random":
            yield row | {"player": "pysindy", "solved": pysindy_solves(basis, runs, true)}


def summarise(results):
    table = results.pivot_table("solved", "player", "experiments", sort=False).add_prefix("solved after ")
    last = results[results.experiments == results.experiments.max()]
    bounds = last.groupby("player").bound.agg(gmean)
    table["worth"] = bounds["random"] / bounds
    table[["settled", "coverage"]] = last.astype({"settled": float}).groupby("player")[["settled", "coverage"]].mean()
    claims = results[results.settled.eq(True)].astype({"exact": float})
    table["wrongly settled"] = 1 - claims.groupby("player").exact.mean()
    table["round ÷ PySINDy fit"] = last.groupby("player")["round"].median()
    return table


def plot(results):
    labels = {
        "fim": "activesindy",
        "random": "its fit, on random experiments",
        "pysindy": "PySINDy, tuned in hindsight",
    }
    shares = results.pivot_table("solved", "experiments", "player")[list(labels)].rename(columns=labels)
    figure = Figure(figsize=(6, 3.4), layout="constrained")
    axes = shares.plot(ax=figure.subplots(), marker="o", ylim=(0, 1.03), xticks=shares.index, xlabel="Experiments")
    axes.set_ylabel("Share of campaigns solved")
    axes.legend(frameon=False, loc="lower right")
    return figure


def main():
    options = read_options(__doc__, seeds=10)
    systems, seeds, counts = polynomials(), options.seeds, [1, 2, 4, 8]
    if options.quick:
        systems, seeds, counts = [asy.systems.van_der_pol()], 1, [2]

    np.random.seed(0)  # noqa: NPY002 - PySINDy draws its windows and bags from the global generator.
    games = [(system, player, seed) for system in systems for seed in range(seeds) for player in ("fim", "random")]
    with warnings.catch_warnings(action="ignore"):  # PySINDy warns of every empty member.
        results = pd.DataFrame([row for game in games for row in play(*game, counts)])
    results.to_csv(options.out / "benchmark.csv", index=False)
    plot(results).savefig(options.out / "benchmark.png", dpi=110)
    print(summarise(results).to_string(float_format="{:.3f}".format))
    print(results[results.experiments == counts[-1]].pivot_table("solved", "system", "player").to_string())
    return results


if __name__ == "__main__":
    main()
