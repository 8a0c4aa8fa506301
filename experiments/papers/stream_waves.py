"""Solitons of the KdV equation turn into Kuramoto–Sivashinsky chaos on one grid, beside a batch fit of both."""

from dataclasses import replace

import numpy as np
import pandas as pd

import activesindy as asy
from experiments.options import read_options

KDV, KS = {"u*u_x": -6, "u_xxx": -1}, {"u*u_x": -1, "u_xx": -1, "u_xxxx": -1}
STEP = 0.05


def error(model, terms):
    truth = pd.Series(terms).reindex(model.basis.names, fill_value=0).to_numpy()
    return np.linalg.norm(model.coefficients[0] - truth) / np.linalg.norm(truth)


def accuracy(before, after):
    sizes = {"terms before": len(before.summary()), "terms after": len(after.summary())}
    return {"error before": error(before, KDV), "error after": error(after, KS), **sizes}


def measure(monitor, times, snapshots):
    switch = times[len(times) // 2]
    monitor.update(times, snapshots)
    found = next((change for change in monitor.changes if change.detected >= switch), None)
    counts = {"missed": int(found is None), "false alarms": len(monitor.changes) - (found is not None)}
    if not found:
        return counts
    timing = {"delay": (found.detected - switch) / STEP, "misplaced by": abs(found.time - switch) / STEP}
    return counts | timing | accuracy(found.before, monitor.model)


def main():
    options = read_options(__doc__)
    seeds, rows, grid = (1, 40, (0.1, 1.0)) if options.quick else (10, 150, (1e-4, 1e-2, 0.1, 1.0, 10.0))

    kdv, times = asy.systems.kdv(), STEP * np.arange(2 * rows)
    first = kdv.solve(kdv.start, times[: rows + 1])["u"]
    chaos = replace(kdv, equations=asy.systems.kuramoto_sivashinsky().equations)
    clean = np.vstack([first[:-1], chaos.solve({"u": first[-1]}, times[rows:])["u"]])
    place, results = {"library": kdv.library, "grid": kdv.grid, "periodic": True}, []
    for seed in range(seeds):
        snapshots = clean + 0.01 * first.std() * np.random.default_rng(seed).standard_normal(clean.shape)
        if seed == 0:
            settings = asy.OnlineSINDy("u", **place).best_ftrl(times[:rows], snapshots[:rows], values=grid)
        batch = asy.fit_field({"u": snapshots}, times, **place)
        methods = {
            "information": measure(asy.OnlineSINDy("u", **place), times, snapshots),
            "ftrl": measure(asy.OnlineSINDy("u", method=settings, **place), times, snapshots),
            "batch": accuracy(batch, batch),
        }
        results += [{"method": name, "seed": seed, **row} for name, row in methods.items()]

    table = pd.DataFrame(results)
    table.to_csv(options.out / "stream_waves.csv", index=False)
    groups = table.drop(columns="seed").groupby("method", sort=False)
    print("Medians, but for the counts of misses and false alarms. Times are in snapshots.")
    print(groups.median().assign(**groups[["missed", "false alarms"]].sum()).to_string())
    print("The last batch fit:", batch, sep="\n")
    return table


if __name__ == "__main__":
    main()
