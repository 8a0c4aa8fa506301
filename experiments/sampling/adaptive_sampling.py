"""Adaptive sampling against even, random and early sampling at the same count. Figure 12 of Bao and Kutz.

The paper leaves the settings open. Here the sampler has its defaults. The silent start of Kuramoto–Sivashinsky is 32
random Fourier modes with a standard deviation of 0.001, and each ODE's run has 1,000 samples.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import activesindy as asy
from activesindy import systems
from activesindy.plots.sampling import schedule
from experiments.options import read_options

NOISE = 0.01


def field_case(system, seed):
    return system, system.times, system.record(noise=NOISE, seed=seed), {"grid": system.grid, "periodic": True}


def ode_case(system, start, step, seed):
    table = system.record(start, step * np.arange(1000), seed=seed)
    return system, table.pop("t").to_numpy(), {name: column.to_numpy() for name, column in table.items()}, {}


CASES = {
    "Kuramoto–Sivashinsky": lambda seed: field_case(systems.kuramoto_sivashinsky(silent=True, seed=seed), seed),
    "reaction–diffusion": lambda seed: field_case(systems.reaction_diffusion(), seed),
    "Lorenz": lambda seed: ode_case(systems.lorenz(noise=NOISE), [1, 3, 5], 0.01, seed),
    "Rössler": lambda seed: ode_case(systems.rossler(noise=NOISE), [1, 1, 0], 0.05, seed),
    "FitzHugh–Nagumo": lambda seed: ode_case(systems.fitzhugh_nagumo(noise=NOISE), [-1, 1], 0.1, seed),
}


def compare(system, times, readings, where, seed):
    """The sampler, and the model of each way of choosing as many samples as it took."""
    step = times[1]
    sampler = asy.sampling.AdaptiveSampler(step, len(times) // 4, library=system.library, end=times[-1], **where)
    models = {"adaptive": sampler.run(lambda t: {name: values[round(t / step)] for name, values in readings.items()})}
    count = len(sampler.times)
    choices = {
        "even": np.linspace(0, len(times) - 1, count).round().astype(int),
        "random": np.sort(np.random.default_rng(seed).choice(len(times), count, replace=False)),
        "first": np.arange(count),
    }
    for method, kept in choices.items():
        data = {name: values[kept] for name, values in readings.items()}
        if where:
            models[method] = asy.fit_field(data, times[kept], library=system.library, **where)
        else:
            models[method] = asy.fit(pd.DataFrame({"t": times[kept], **data}), library=system.library)
    return sampler, models


def main():
    options = read_options(__doc__, seeds=6)

    rows = []
    for name in ["Kuramoto–Sivashinsky"] if options.quick else CASES:
        for seed in [1] if options.quick else range(options.seeds):
            system, times, readings, where = CASES[name](seed)
            sampler, models = compare(system, times, readings, where, seed)
            case = {"system": name, "seed": seed, "samples": len(sampler.times), "of": len(times)}
            for method, model in models.items():
                error = systems.largest_error(model, system.equations)
                rows.append(case | {"method": method, "error": error, "verdict": model.verdict})
            if seed == 1:
                figure = schedule(sampler)
                figure.savefig(options.out / f"adaptive_{name[:3].lower().replace('ö', 'o')}.png", dpi=80)
                plt.close(figure)

    table = pd.DataFrame(rows)
    table.to_csv(options.out / "adaptive_sampling.csv", index=False)
    table = table.assign(
        solved=table.error <= 0.05, wrongly_settled=(table.verdict == "settled") & np.isinf(table.error)
    )
    measures = {"samples": ["median", "max"], "solved": "sum", "error": "median", "wrongly_settled": "sum"}
    print(table.groupby(["system", "method"], sort=False).agg(measures).round(4).to_string())
    return table


if __name__ == "__main__":
    main()
