"""Are the coefficients of y′ = −y + 2u(t − L) + d and their intervals right, with dead times and disturbances?"""

import numpy as np
import pandas as pd

import activesindy as asy
from experiments.options import read_options

ROWS, STEP, FINE, NOISE = 1000, 0.1, 10, 0.05
CASES = {
    "plain": {},
    "half a sample late": {"late": 0.05},
    "73 samples late": {"late": 7.3},
    "white disturbance": {"white": 0.2},
    "white disturbance, half a sample late": {"white": 0.2, "late": 0.05},
    "coloured disturbance": {"coloured": 0.3},
    "coloured disturbance, PI control": {"coloured": 0.3, "gain": 2.0},
}


def record(rng, late=0.0, white=0.0, coloured=0.0, gain=0.0):
    """Random steps of u, or of the set point of a PI controller. The coloured disturbance lasts about 2."""
    step, levels = STEP / FINE, np.repeat(rng.uniform(-1, 1, ROWS // 10), 10)
    pipe, table, state, integral, load = [0.0] * round(late / step), [], 0.0, 0.0, 0.0
    for row, level in enumerate(levels):
        reading = rng.normal(state, NOISE)
        integral += STEP * (level - reading)
        table.append((STEP * row, u := gain * (level - reading + integral) if gain else level, reading))
        for kick, drift in np.sqrt(step) * rng.normal(size=(FINE, 2)):
            pipe.append(u)
            load += coloured * drift - load * step / 2
            state += -np.expm1(-step) * (2 * pipe.pop(0) + load - state) + white * kick
    return pd.DataFrame(table, columns=["t", "u", "y"])


def judged(model, late):
    terms = model.summary().set_index("term").reindex(["y", "u"])
    lags = model.constants.filter(like="L_", axis=0)
    exact = len(model.summary()) == 2 and terms.coefficient.notna().all() and len(lags) == bool(late)
    return {
        "dead time found": len(lags) > 0,
        "error in the pole": terms.coefficient["y"] + 1,
        "coverage": np.mean(
            [*((terms.low < [-1, 2]) & (terms.high > [-1, 2])), *((lags.low < late) & (late < lags.high))]
        ),
        "settled": model.verdict == "settled",
        "wrongly settled": model.verdict == "settled" and not exact,
    }


def main():
    options = read_options(__doc__, seeds=20)
    rows = []
    for name in ["plain", "half a sample late"] if options.quick else CASES:
        for seed in range(2 if options.quick else options.seeds):
            model = asy.fit(record(np.random.default_rng(seed), **CASES[name]), controls=["u"], progress=False)
            rows.append({"case": name, "seed": seed, **judged(model, CASES[name].get("late", 0.0))})
    table = pd.DataFrame(rows)
    table.to_csv(options.out / "dead_times.csv", index=False)
    print(table.drop(columns="seed").groupby("case", sort=False).mean().round(3).to_string())
    return table


if __name__ == "__main__":
    main()
