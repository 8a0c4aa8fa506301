"""Do designed inputs teach more about one running Lorenz system than standard ones? Figure 13 of Bao and Kutz."""

from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats

import activesindy as asy
from activesindy.comparison import Holdout
from experiments.options import read_options

STARTS = {"near": (-8.0, 8.0, 27.0), "far": (30.0, -30.0, 70.0)}
PEAK, STEP, HOLD, STRETCH = 50.0, 0.01, 5, 25
"""The largest input, the time between samples, and the samples in one level and in one round."""

NOISE = 0.02


def running_space(start):
    states = dict(zip("xyz", start, strict=True))
    controls, segments = {"u": (-PEAK, PEAK)}, STRETCH // HOLD
    return asy.DesignSpace(states, controls, segments, duration=STRETCH * STEP, samples=STRETCH + 1, reset=False)


def designed(system, start, times, seed):
    """Choose each stretch of input from the state that the last one left, and join the stretches into one record."""
    campaign = asy.Campaign(running_space(start), system.library, seed=seed)
    oracle, rows = system.oracle(seed).running(), []
    for _ in range(len(times) // STRETCH):
        experiment = campaign.ask()
        campaign.tell(experiment, readings := oracle(experiment))
        rows.append(np.column_stack([readings, experiment.controls]))
    # The sample that two stretches share is read twice. One reading is dropped, so that all records are equally long.
    joined = np.vstack([*(stretch[:-1] for stretch in rows), rows[-1][-1:]])
    return pd.DataFrame(joined, columns=["x", "y", "z", "u"]).assign(t=times)


def multisine(system, start, times, seed):
    """Eight harmonics of period 0.5 with Schroeder's phases, as in Kaiser, Kutz and Brunton (2018)."""
    harmonics = np.arange(1, 9)
    wave = np.cos(2 * np.pi * (np.outer(times, harmonics) / 0.5 + harmonics.cumsum() / 8)).sum(axis=1)
    return system.record(start, times, PEAK * wave / np.abs(wave).max(), seed=seed)


def two_level(system, start, times, seed):
    levels = np.random.default_rng(seed).choice([-PEAK, PEAK], len(times))
    return system.record(start, times, levels[np.arange(len(times)) // HOLD], seed=seed)


INPUTS = {"designed": designed, "multisine": multisine, "two-level": two_level}


def width(model):
    """The root mean square of the intervals' relative widths, which the luck of the noise hardly moves."""
    table = model.summary()
    return np.sqrt(np.mean(((table.high - table.low) / table.coefficient) ** 2))


def measure(seeds, rounds):
    system = replace(asy.systems.forced_lorenz(noise=NOISE), library=asy.Library(degree=2))
    holdout, times = Holdout.of(system), STEP * np.arange(max(rounds) * STRETCH + 1)
    for place, start in STARTS.items():
        for name, run in INPUTS.items():
            for seed in range(seeds):
                record = run(system, start, times, seed)
                for count in rounds:
                    model = asy.fit(record[: count * STRETCH + 1], controls=["u"], library=system.library)
                    key = {"start": place, "length": count * STRETCH * STEP, "input": name, "seed": seed}
                    yield key | holdout.score(model) | {"interval": width(model)}


def ratios(losses):
    """The designed loss over each other one: a geometric mean over lengths and seeds, with a 95% interval."""
    logs = np.log(losses.drop(columns="designed").rdiv(losses.designed, axis=0)).groupby(["start", "seed"]).mean()
    starts = logs.groupby("start")
    mean, margin = starts.mean().stack(), stats.t.ppf(0.975, starts.size().min() - 1) * starts.sem().stack()
    return np.exp(pd.DataFrame({"ratio": mean, "low": mean - margin, "high": mean + margin}))


def draw(results):
    figure, panels = plt.subplots(1, 2, figsize=(8, 3.2), sharey=True, layout="constrained")
    for panel, place in zip(panels, STARTS, strict=True):
        for name, rows in results[results.start == place].groupby("input"):
            low, median, high = (rows.groupby("length").relative_error.quantile(share) for share in (0.25, 0.5, 0.75))
            panel.semilogy(median, "o-", label=name)
            panel.fill_between(median.index, low, high, alpha=0.2)
        panel.set(title=f"Start {place}: {STARTS[place]}", xlabel="length of the record")
    panels[0].set_ylabel("Relative coefficient error")
    panels[0].legend(frameon=False)
    return figure


def main():
    options = read_options(__doc__, seeds=10)

    results = pd.DataFrame(measure(1, [3]) if options.quick else measure(options.seeds, [2, 4, 8]))
    results.to_csv(options.out / "designed_inputs.csv", index=False)
    medians = dict.fromkeys(["relative_error", "l2_loss", "interval", "prediction_error", "horizon"], "median")
    print(results.groupby(["start", "length", "input"]).agg(medians | {"exact": "sum"}).round(4).to_string())
    for column in ("relative_error", "l2_loss"):
        losses = results.pivot(index=["start", "length", "seed"], columns="input", values=column)
        print(f"Designed {column} ÷ the other's:", ratios(losses).round(2), sep="\n")
    figure = draw(results)
    figure.savefig(options.out / "designed_inputs.png", dpi=90)
    plt.close(figure)
    return results


if __name__ == "__main__":
    main()
