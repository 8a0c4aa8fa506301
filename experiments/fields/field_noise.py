"""How much noise can fit_field bear, are its intervals honest, and how does PySINDy's weak form compare?"""

import time
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pysindy
import sympy

import activesindy as asy
from activesindy import systems
from experiments.options import read_options

THRESHOLDS = (0.02, 0.05, 0.1, 0.2, 0.4)


def ours(system, fields):
    started = time.process_time()
    model = asy.fit_field(fields, system.times, system.grid, periodic=True, library=system.library)
    seconds, error = time.process_time() - started, systems.largest_error(model, system.equations)
    truth = {name: sympy.expand(text).as_coefficients_dict() for name, text in system.equations.items()}
    inside = [r.low <= float(truth[r.state][sympy.S(r.term)]) <= r.high for r in model.summary().itertuples()]
    coverage = np.mean(inside) if np.isfinite(error) else np.nan
    return {"error": error, "settled": model.verdict == "settled", "coverage": coverage, "seconds": seconds}


def peer(system, fields, seed):
    """PySINDy's weak form of Kuramoto–Sivashinsky: 200 windows, and the best threshold in hindsight."""
    state = np.random.get_state()  # noqa: NPY002  PySINDy draws its windows from the global generator.
    np.random.seed(seed)  # noqa: NPY002
    started = time.process_time()
    places = np.stack(np.meshgrid(system.grid["x"], system.times, indexing="ij"), axis=-1)
    powers = pysindy.PolynomialLibrary(2, include_bias=False)
    library = pysindy.WeakPDELibrary(powers, 4, places, K=200, include_bias=True)
    model = pysindy.SINDy(pysindy.STLSQ(0.1, alpha=0), library)
    model.fit(fields["u"].T[..., None], t=system.times, feature_names=["u"])
    seconds = time.process_time() - started
    np.random.set_state(state)  # noqa: NPY002

    rows, slopes = model.optimizer.Theta_, library.convert_u_dot_integral(fields["u"].T[..., None])
    true = np.isin(model.get_feature_names(), ["u_11", "u_1111", "uu_1"])
    fits = [pysindy.STLSQ(threshold, alpha=0).fit(np.asarray(rows), slopes).coef_[0] for threshold in THRESHOLDS]
    errors = [np.abs(fit[true] + 1).max() if np.array_equal(fit != 0, true) else np.inf for fit in fits]
    return {"error": min(errors), "seconds": seconds}


def large():
    """The cost of two fields of 128 × 128 × 200."""
    system = replace(systems.reaction_diffusion(128), times=0.05 * np.arange(200))
    fields = system.record(noise=0.05)
    tracemalloc.start()
    outcome = ours(system, fields)
    outcome["peak MB"] = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return outcome


def main():
    options = read_options(__doc__)
    chaos = systems.kuramoto_sivashinsky(128 if options.quick else 256)
    plan = {chaos: 1} if options.quick else {chaos: 20, systems.kdv(): 20, systems.reaction_diffusion(): 10}

    rows = []
    for system, seeds in plan.items():
        exact = system.solve()
        ours(system, exact)  # Loads compiled code, which no later fit pays for.
        for noise in (0.1,) if options.quick else (0.01, 0.1, 0.3):
            for seed in range(seeds):
                fields, case = systems.with_noise(exact, noise, seed), {"system": system.name, "noise": noise}
                rows.append(case | {"method": "fit_field", "seed": seed} | ours(system, fields))
                if system is chaos:
                    rows.append(case | {"method": "PySINDy", "seed": seed} | peer(system, fields, seed))

    table = pd.DataFrame(rows).assign(exact=lambda table: np.isfinite(table.error))
    table.to_csv(options.out / "field_noise.csv", index=False)
    measures = {"exact": "mean", "error": "median", "settled": "mean", "coverage": "mean", "seconds": "median"}
    print(table.groupby(["system", "method", "noise"]).agg(measures).astype(float).round(4).to_string())
    if not options.quick:
        print(large.__doc__, large())
    return table


if __name__ == "__main__":
    main()
