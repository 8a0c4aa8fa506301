"""Compare the FIM increment under every metric with random experiments.

The second table is the effect of one search step: after the same random first experiment, how much lower the losses
are if the second is searched for than if it is drawn at random (Bao and Kutz, figure 14).
"""

import argparse
from dataclasses import dataclass

import pandas as pd

import activesindy as asy
from activesindy.acquisition import Acquisition, Random, Situation, resolve
from activesindy.comparison import summarise
from experiments.options import read_options

METRICS = {f"fim:{metric}": asy.FIM(metric=metric) for metric in asy.information.METRICS}
REGRESSION = {
    f"regression:{metric}": asy.FIM(metric, "regression") for metric in ("log_determinant", "largest_eigenvalue")
}
RIVALS = {name: resolve(name) for name in ("random", "fim", "nes")} | METRICS | REGRESSION


@dataclass(frozen=True)
class AfterRandomStart:
    """Draws the first experiment at random, and leaves the rest to another acquisition."""

    then: Acquisition

    def build(self, situation: Situation):
        return (Random() if situation.fit is None else self.then).build(situation)


def whole_campaigns(options: argparse.Namespace) -> pd.DataFrame:
    rivals = {name: RIVALS[name] for name in ["random", *options.acquisitions]}
    settings = {"seeds": options.seeds, "budget": options.budget, "n_jobs": options.jobs}
    results = asy.compare(rivals, options.systems, path=options.out / "campaigns", **settings)
    results.to_csv(options.out / "campaigns.csv", index=False)
    print(f"After {options.budget} experiments on {', '.join(options.systems)}, seeds 0 to {options.seeds - 1}:")
    summary = summarise(results)
    print(summary)
    return summary


def one_search_step(options: argparse.Namespace) -> None:
    searches = {name: AfterRandomStart(RIVALS[name]) for name in ("fim", "nes") if name in options.acquisitions}
    settings = {"seeds": options.step_seeds, "budget": 2, "n_jobs": options.jobs}
    results = asy.compare({"random": "random"} | searches, options.systems[0], path=options.out / "step", **settings)
    results.to_csv(options.out / "step.csv", index=False)
    second = results[results["experiments"] == 2].set_index(["acquisition", "seed"])[["l2_loss", "prediction_error"]]
    better = second.lt(second.loc["random"], level="seed").groupby("acquisition", sort=False).sum()
    table = second.groupby("acquisition", sort=False).median().join(better.add_suffix(" beats random in"))
    l2_loss, error = results.query("experiments == 1 and acquisition == 'random'")[second.columns].median()
    print(f"\nOn {options.systems[0]}, medians of seeds 0 to {options.step_seeds - 1}.")
    print(f"One random experiment leaves an L2 loss of {l2_loss:.3f} and a prediction error of {error:.3f}. A second:")
    print(table.to_string(float_format="{:.3f}".format))


def main() -> pd.DataFrame:
    rigs = ["lorenz", "van_der_pol", "sir"]
    options = read_options(__doc__, acquisitions=list(RIVALS), systems=rigs, seeds=4, step_seeds=10, budget=5, jobs=1)
    if options.quick:
        vars(options).update(acquisitions=["fim"], systems=["linear_oscillator"], seeds=2, step_seeds=2, budget=2)
    options.out /= "fim_metrics_quick" if options.quick else "fim_metrics"  # A later run resumes from this folder.
    summary = whole_campaigns(options)
    one_search_step(options)
    return summary


if __name__ == "__main__":
    main()
