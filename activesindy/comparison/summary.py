"""One line for each acquisition, measured against a baseline on the same systems and seeds."""

from collections.abc import Sequence
from os import PathLike

import numpy as np
import pandas as pd
from scipy import stats

from activesindy.comparison.formatting import cells, ends, latex
from activesindy.comparison.measures import ERRORS, MEASURES, default_loss
from activesindy.data.arrays import Floats
from activesindy.data.writing import write_file

PAIR = ["system", "seed"]
USELESS = 1.0
"""The prediction error of a constant. A model that errs more, diverges or is missing is as useless, and no more so."""


class Summary(pd.DataFrame):
    """The table of `summarise`: a DataFrame of numbers, which shows each interval beside its estimate."""

    @property
    def _constructor(self) -> type["Summary"]:
        return Summary

    def formatted(self) -> pd.DataFrame:
        """The table as text, with cells such as "0.45 (0.28, 0.72)" and without its empty columns."""
        return cells(pd.DataFrame(self))

    def to_latex(self, path: str | PathLike[str] | None = None) -> str:
        """The `formatted` table as a `tabular` for the booktabs package, in which labels stay text.

        Args:
            path: A file to write it to as well.
        """
        text = latex(self.formatted())
        if path is not None:
            write_file(path, text)
        return text

    def _repr_html_(self) -> str:
        return str(self.formatted().to_html())

    def __repr__(self) -> str:
        return str(self.formatted().to_string())


def summarise(
    results: pd.DataFrame,
    baseline: str = "random",
    experiments: int | None = None,
    *,
    loss: str | None = None,
    differences: str | Sequence[str] | None = None,
) -> Summary:
    """Compare each acquisition in the table of `compare` with a baseline, on the same systems and seeds.

    Intervals are 95% Student intervals over the seeds, each of which is first averaged over the systems. A prediction
    error counts as 1 at most, which is the error of a constant prediction. A campaign without a model also counts as 1.

    Args:
        results: The table, or some of its rows.
        baseline: The acquisition that the others are measured against.
        experiments: After how many experiments. By default, the whole budget.
        loss: The error whose ratio is taken: "l2_loss" if every system has it, and otherwise "prediction_error".
        differences: The measures whose differences are taken: "exact" if every system has it, and otherwise the loss.

    Returns:
        A row for each acquisition. `exact` is the fraction of campaigns with the true terms. `loss_ratio` is the
        geometric mean of the loss over the baseline's, with its interval from `low` to `high`. `worth` is the relative
        sample efficiency: how many of the baseline's experiments give the same Cramér–Rao bound as one of these. A
        column such as `exact_difference` is the mean of a measure minus the baseline's. The intervals of these two are
        in columns that end in `_low` and `_high`. `seconds` is the median time of a round.
    """
    count = results["experiments"].max() if experiments is None else experiments
    last, loss = results[results["experiments"] == count], loss or default_loss(results)
    if baseline not in set(last["acquisition"]):
        raise ValueError(
            f"There are no results for the baseline {baseline!r} after {count} experiments. "
            f"The acquisitions are {list(results['acquisition'].unique())}."
        )
    if differences is None:
        differences = "exact" if last["exact"].notna().all() else loss
    measures = [differences] if isinstance(differences, str) else list(differences)
    if loss not in ERRORS or not set(measures) <= MEASURES.keys():
        raise ValueError(f"Expected a loss of {ERRORS} and differences of {[*MEASURES]}, got {loss!r} and {measures}.")
    values = last.set_index(["acquisition", *PAIR]).reindex(columns=list(MEASURES)).astype(float)
    if not values.index.is_unique:
        raise ValueError("The results hold a campaign more than once. Give each system and acquisition its own name.")
    values["prediction_error"] = values["prediction_error"].clip(upper=USELESS)
    table = {
        name: _against(values.loc[name], values.loc[baseline], loss, measures) for name in last["acquisition"].unique()
    }
    seconds = results[results["experiments"] <= count].groupby("acquisition")["seconds"].median()
    return Summary(pd.DataFrame(table).T.rename_axis("acquisition").assign(seconds=seconds))


def _against(own: pd.DataFrame, baseline: pd.DataFrame, loss: str, measures: Sequence[str]) -> dict[str, float]:
    own, baseline = own.align(baseline, join="inner", axis=0)
    estimates = {f"{name}_difference": _mean(own[name] - baseline[name]) for name in measures}
    with np.errstate(divide="ignore"):
        estimates["loss_ratio"] = np.exp(_mean(np.log(own[loss] / baseline[loss])))
        estimates["worth"] = np.exp(_mean(2 * np.log(baseline["error_bound"] / own["error_bound"])))
    row = {"exact": own["exact"].mean()}
    for name, estimate in estimates.items():
        row |= dict(zip((name, *ends(name)), estimate, strict=True))
    return row


def _mean(differences: pd.Series) -> Floats:
    """(3,): the mean and the ends of its interval. Systems share the noise of a seed, so only seeds are independent."""
    seeds = differences.groupby("seed").mean()
    with np.errstate(invalid="ignore"):
        mean, margin = seeds.mean(), stats.t.ppf(0.975, seeds.count() - 1) * seeds.sem()
        return np.array([mean, mean - margin, mean + margin])
