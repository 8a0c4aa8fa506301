"""How long does it take to reach the optimum of a published PEtab problem from its bounds, beside pyPESTO?

`--problems` is a folder with a `NAME/problem.yaml` for each problem. A `published.json` there gives each name's best
known `log_likelihood`; without one, a further fit of ours stands in. pyPESTO runs Fides on AMICI's forward
sensitivities, for `--cap` CPU seconds. Its time is that up to its first start that reaches the optimum, averaged over
all orders of its starts. Ours is that up to the end of the first round that reaches it. The `whole` fit also has the
agreeing starts, the intervals and the checks. No compilation is timed.
"""

import importlib.util
import json
import logging
import time
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

import activesindy as asy
from activesindy.inference.trajectories.multistart import Multistart
from experiments.options import read_options

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
REACHED = 2.0
"""How far below the published log-likelihood a fit may end."""
ENOUGH = 5
"""pyPESTO stops early once so many of its starts have reached it."""


def best_known(path, seed):
    if (published := path.parents[1] / "published.json").exists():
        return json.loads(published.read_text())[path.parent.name]["log_likelihood"]
    problem = asy.PEtab(path)
    return problem.log_likelihood(asy.fit(problem, seed=seed, progress=False).constants.value.to_dict())


def ours(path, published, seed):
    problem, race, rounds = asy.PEtab(path), Multistart.race, []

    def watched(search, *starts):
        race(search, *starts)
        rounds.append((time.process_time(), search.optima("cut off").table.iloc[:1, 2:]))

    def gap(constants):
        return published - problem.log_likelihood(constants.to_dict())

    with patch.object(Multistart, "race", watched):
        began = time.process_time()
        model = asy.fit(problem, seed=seed, progress=False)
        whole = time.process_time() - began
    first = next((at - began for at, best in rounds if len(best) and gap(best.iloc[0]) <= REACHED), whole)
    left, finished = gap(model.constants.value), all(finding.code != "search_failed" for finding in model.findings)
    row = {"reached": left <= REACHED, "seconds": first, "whole": whole, "gap": left, "finished": finished}
    return row | {"verdict": model.verdict}, model.constants


def compiled_for_pypesto(path, folder):
    import petab.v1 as petab
    from pypesto.petab import PetabImporter

    tables = petab.Problem.from_yaml(path)
    if petab.measurement_table_has_timepoint_specific_mappings(tables.measurement_df, True):
        petab.flatten_timepoint_specific_output_overrides(tables)
    return PetabImporter(tables, output_folder=str(folder), model_name=folder.name).create_problem()


def with_pypesto(problem, published, seed, cap):
    from pypesto.optimize import FidesOptimizer, minimize

    logging.disable(logging.WARNING)  # AMICI would spend time on a log of each evaluation.
    np.random.seed(seed)  # noqa: NPY002  pyPESTO draws its starts from the global generator.
    optimiser, result, starts = FidesOptimizer(verbose=logging.ERROR), None, []
    while sum(seconds for seconds, _ in starts) < cap and sum(gap <= REACHED for _, gap in starts) < ENOUGH:
        began = time.process_time()
        found = minimize(problem, optimiser, n_starts=1, progress_bar=False)
        starts.append((time.process_time() - began, found.optimize_result.fval[0] + published))
        result = found if result is None or starts[-1][1] <= min(gap for _, gap in starts) else result
    seconds, gaps = np.transpose(starts)
    hits = gaps <= REACHED
    # In a random order, each miss comes before all hits with this chance. With no hit, the sum is a lower bound.
    expected = seconds[~hits].sum() / (hits.sum() + 1) + (seconds[hits].mean() if hits.any() else 0.0)
    return {
        "reached": hits.any(),
        "seconds": expected,
        "gap": gaps.min(),
        "starts": len(hits),
        "hits": hits.sum(),
    }, result


def pypesto_intervals(problem, result):
    """The 95% intervals from pyPESTO's profiles about its best start."""
    from pypesto.optimize import FidesOptimizer
    from pypesto.profile import calculate_approximate_ci, chi2_quantile_to_ratio, parameter_profile

    parameter_profile(problem, result, FidesOptimizer(verbose=logging.ERROR), progress_bar=False)
    rows = {}
    for index in problem.x_free_indices:
        path = result.profile_result.list[0][index]
        ends = np.array(calculate_approximate_ci(path.x_path[index], path.ratio_path, chi2_quantile_to_ratio(0.95)))
        rows[problem.x_names[index]] = {"lin": ends, "log": np.exp(ends), "log10": 10**ends}[problem.x_scales[index]]
    return pd.DataFrame.from_dict(rows, orient="index", columns=["low", "high"])


def main():
    tools = [name for name in ("activesindy", "pypesto") if importlib.util.find_spec(name)]
    defaults = {"problems": EXAMPLES, "only": [], "tools": tools, "profiles": []}
    options, rows = read_options(__doc__, **defaults, seeds=3, cap=60.0), []
    if options.quick:
        options.tools, options.seeds = ["activesindy"], 1
    paths = {path.parent.name: path for path in sorted(options.problems.glob("*/problem.yaml"))}
    if "activesindy" in options.tools and not options.quick:
        asy.fit(asy.PEtab(EXAMPLES / "receptor/problem.yaml"), progress=False)  # This loads the compiled kernels.
    for name in options.only or paths:
        path, best, intervals = paths[name], best_known(paths[name], options.seeds), {}
        for seed in range(options.seeds if "activesindy" in options.tools else 0):
            row, intervals["activesindy"] = ours(path, best, seed)
            rows.append({"problem": name, "tool": "activesindy", "seed": seed, **row})
        if "pypesto" in options.tools:
            began = time.monotonic()
            problem = compiled_for_pypesto(path, options.out / f"amici_{name}")
            loading = time.monotonic() - began
            row, result = with_pypesto(problem, best, 0, options.cap)
            rows.append({"problem": name, "tool": "pypesto", "seed": 0, **row, "loading": loading})
            if name in options.profiles:
                intervals["pypesto"] = pypesto_intervals(problem, result)
        if name in options.profiles:
            pd.concat(intervals, axis=1).to_csv(options.out / f"intervals_{name}.csv")
        pd.DataFrame(rows).to_csv(options.out / "published_fits.csv", index=False)
    print(results := pd.DataFrame(rows).round(2))
    return results


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        main()
