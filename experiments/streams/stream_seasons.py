"""An epidemic whose transmission follows the school year, beside a baseline in the style of Hybrid-SINDy."""

from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.integrate import odeint
from scipy.spatial import KDTree

import activesindy as asy
from experiments.options import read_options

STATES, LIBRARY = ["S", "I"], asy.Library(degree=2)
BASIS = LIBRARY.bind(STATES)
PEOPLE, TURNOVER, RECOVERY = 1000, 1 / 365, 0.2
TRANSMISSION = (9.336 / 1.8 / PEOPLE, 9.336 * 1.8 / PEOPLE)
NEIGHBOURS = 30


def coefficients(transmission):
    sides = {
        "S": {"1": TURNOVER * PEOPLE, "S": -TURNOVER, "I*S": -transmission},
        "I": {"I": -RECOVERY - TURNOVER, "I*S": transmission},
    }
    return pd.DataFrame(sides, index=BASIS.names).fillna(0).to_numpy().T


def epidemic(bounds, rng):
    """Daily S and I, and the true coefficients on each day. Each season begins with a kick of up to two people."""
    state, states, truth = np.array([12.0, 13.0]), [], []
    for season, (first, last) in enumerate(pairwise(bounds)):
        rate = TRANSMISSION[season % 2]

        def slope(now, _, rate=rate):
            infections = rate * now[0] * now[1]
            return TURNOVER * (PEOPLE - now[0]) - infections, infections - (RECOVERY + TURNOVER) * now[1]

        path = odeint(slope, state, np.arange(first, last + 1), rtol=1e-10, atol=1e-10)
        state = np.maximum(path[-1] + rng.integers(-2, 3, 2), 0.5)
        states += [*path[:-1]]
        truth += [coefficients(rate)] * (last - first)
    return np.array(states), np.array(truth)


def streamed(days, states, method):
    """The coefficients of the regime that each day falls in, and the monitor."""
    monitor = asy.OnlineSINDy(STATES, LIBRARY, method=method)
    monitor.update(days, states)
    models = np.array([*(change.before.coefficients for change in monitor.changes), monitor.model.coefficients])
    return models[np.searchsorted([change.time for change in monitor.changes], days, side="right")], monitor


def clustered(states, slopes):
    """For each day, thresholded least squares on its nearest neighbours in state, with the threshold of best AIC."""
    terms = BASIS.evaluate(states)
    _, clusters = KDTree(states).query(states, NEIGHBOURS)
    return np.array([[sparse_fit(terms[rows], slope) for slope in slopes[rows].T] for rows in clusters])


def sparse_fit(terms, slope):
    candidates = {}
    for threshold in (1e-4, 1e-3, 3e-3, 1e-2):
        kept, values = np.ones(terms.shape[1], dtype=bool), np.zeros(terms.shape[1])
        while True:
            values[:], values[kept] = 0, np.linalg.lstsq(terms[:, kept], slope)[0]
            if np.array_equal(kept, large := np.abs(values) >= threshold):
                break
            kept = large
        candidates[len(slope) * np.log(np.sum((terms @ values - slope) ** 2) + 1e-20) + 2 * kept.sum()] = values
    return candidates[min(candidates)]


def accuracy(found, truth):
    column = BASIS.names.index("I*S")
    return {
        "days with the true terms": np.mean(((found != 0) == (truth != 0)).all(axis=(1, 2))),
        "median error of transmission": np.median(np.abs(found[:, 1, column] / truth[:, 1, column] - 1)),
    }


def timing(monitor, switches):
    hits = [
        min((c.detected - day for c in monitor.changes if abs(c.time - day) <= 5), default=np.nan) for day in switches
    ]
    found = np.count_nonzero(np.isfinite(hits))
    return {"switches found": found, "other alarms": len(monitor.changes) - found, "delay": pd.Series(hits).median()}


def main():
    options = read_options(__doc__)
    seeds, years, grid = (1, 1, (0.01, 1.0)) if options.quick else (10, 3, asy.streaming.ftrl.GRID)

    bounds = [0, *(365 * year + day for year in range(years) for day in (35, 155, 225, 365))]
    days, results = np.arange(bounds[-1], dtype=float), []
    for noise in (0.0,) if options.quick else (0.0, 0.01):
        for seed in range(seeds):
            rng = np.random.default_rng(seed)
            states, truth = epidemic(bounds, rng)
            exact = np.einsum("kij,kj->ki", truth, BASIS.evaluate(states))
            states = states + noise * states.std(axis=0) * rng.standard_normal(states.shape)
            if seed == 0:
                settings = asy.OnlineSINDy(STATES, LIBRARY).best_ftrl(days[:365], states[:365], values=grid)
            slopes = {"clusters": np.gradient(states, axis=0), "clusters, given true slopes": exact}
            rows = {name: accuracy(clustered(states, given), truth) for name, given in slopes.items()}
            for name, method in (("ftrl", settings), ("information", "information")):
                found, monitor = streamed(days, states, method)
                rows[name] = accuracy(found, truth) | timing(monitor, bounds[1:-1])
            results += [{"noise": noise, "method": name, "seed": seed, **row} for name, row in rows.items()]
            if (noise, seed) == (0, 0):
                asy.plots.stream(monitor).savefig(options.out / "stream_seasons.png", dpi=80)

    table = pd.DataFrame(results)
    table.to_csv(options.out / "stream_seasons.csv", index=False)
    print(f"Means over {seeds} seeds, each with {len(bounds) - 2} switches. Delays are in days.")
    print(table.drop(columns="seed").groupby(["noise", "method"], sort=False).mean().to_string())
    return table


if __name__ == "__main__":
    main()
