"""What does bagging do to the FIM, and to the model? Sections 3.6 and 3.7 of Bao and Kutz.

The paper leaves the settings open. Here 200 Lorenz samples at step 0.01 have noise 0.2, the library is quadratic, and a
bagged model is the median of 20 STLSQ fits. Theorem 3.3 is judged by the loss and not by the variance.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pysindy

import activesindy as asy
from activesindy import information
from activesindy.plots.information import bootstrap_spectra
from experiments.options import read_options

TERMS = asy.Library(degree=2).bind(["x", "y", "z"])
TIMES = np.arange(200) * 0.01
NOISE = 0.2
MEMBERS = 20


def spectra(fims, plain):
    mean, dimension = fims.mean(axis=0), information.effective_dimension
    return {
        "mean FIM's distance from the plain one, %": 100 * np.linalg.norm(mean - plain) / np.linalg.norm(plain),
        "angular spread, degrees": np.degrees(information.angular_spread(fims)),
        "share of resamples more skewed than the mean": np.mean(
            information.skewness(fims) > information.skewness(mean)
        ),
        "share worse conditioned": np.mean(information.condition_number(fims) > information.condition_number(mean)),
        "effective dimension, plain": dimension(plain),
        "effective dimension, mean FIM": dimension(mean),
        "effective dimension, mean of resamples": dimension(fims).mean(),
        "mean FIM's is the higher": dimension(mean) > dimension(fims).mean(),
    }


def losses(states, resamples, truth, members):
    """The L2 loss of STLSQ on all samples, on one resample, and as the median over random or diverse resamples."""
    rows, slopes = TERMS.evaluate(states), np.gradient(states, TIMES, axis=0, edge_order=2)

    def loss(counts):
        fits = [pysindy.STLSQ().fit(rows.repeat(n, axis=0), slopes.repeat(n, axis=0)).coef_ for n in counts]
        return np.linalg.norm(np.median(fits, axis=0) - truth)

    return {
        "plain": loss([1]),
        "one resample": loss(resamples.counts[:1]),
        "bagged": loss(resamples.counts[:members]),
        "bagged, diverse": loss(resamples.counts[information.diverse_resamples(resamples.fims, members)]),
    }


def main():
    options = read_options(__doc__)
    seeds, count, members = (3, 40, 10) if options.quick else (100, 500, MEMBERS)

    lorenz = asy.systems.lorenz(noise=0)
    truth = pd.DataFrame(
        [{"x": -10, "y": 10}, {"x": 28, "y": -1, "x*z": -1}, {"z": -8 / 3, "x*y": 1}], columns=TERMS.names
    ).fillna(0)
    spectral, errors = [], []
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        states = lorenz.record(times=TIMES, seed=seed)[["x", "y", "z"]].to_numpy() + rng.normal(0, NOISE, (200, 3))
        resamples = information.bootstrap(states, TERMS, resamples=count, seed=rng)
        spectral.append(spectra(resamples.fims, information.fisher_information(states, TERMS)))
        errors.append(losses(states, resamples, truth.to_numpy(), members))

    table = pd.DataFrame(errors)
    table.to_csv(options.out / "bagging.csv", index_label="seed")
    print(f"Means over {seeds} seeds:", pd.DataFrame(spectral).mean().round(4).to_string(), sep="\n")
    print("Quartiles of the L2 loss:", table.quantile([0.25, 0.5, 0.75]).round(2), sep="\n")
    print(
        "Seeds in which bagging has the lower loss:",
        table.drop(columns="bagged").gt(table.bagged, axis=0).sum(),
        sep="\n",
    )
    figure = bootstrap_spectra(resamples.fims[:100])
    figure.savefig(options.out / "bagging.png", dpi=90)
    plt.close(figure)
    return pd.DataFrame(spectral).join(table)


if __name__ == "__main__":
    main()
