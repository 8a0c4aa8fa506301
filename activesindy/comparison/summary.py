"""One line for each acquisition, measured against a baseline on the same systems and seeds."""

import numpy as np
import pandas as pd
from scipy import stats

PAIR = ["system", "seed"]


def summarise(results: pd.DataFrame, baseline: str = "random", experiments: int | None = None) -> pd.DataFrame:
    """Boil the table of `compare` down to a row for each acquisition.

    Args:
        results: The table, or some of its rows.
        baseline: The acquisition that the others are measured against.
        experiments: After how many experiments. By default, the whole budget.

    Returns:
        `exact`, the share of campaigns with the true terms; `loss_ratio`, the geometric mean of the L2 loss over the
        baseline's on the same system and seed, with its 95% interval from `low` to `high`; `worth`, how many of the
        baseline's experiments one experiment is worth by the error bound; and the median `seconds` of a round.
    """
    count = results["experiments"].max() if experiments is None else experiments
    last = results[results["experiments"] == count]
    if baseline not in set(last["acquisition"]):
        raise ValueError(f"There are no results for the baseline {baseline!r} after {count} experiments.")
    reference = last[last["acquisition"] == baseline]
    paired = last.merge(reference, on=PAIR, suffixes=("", "_baseline"), validate="many_to_one")
    seconds = results[results["experiments"] <= count].groupby("acquisition")["seconds"].median()
    table = paired.groupby("acquisition", sort=False).apply(_against_baseline, include_groups=False)
    return table.assign(seconds=seconds)


def _against_baseline(pairs: pd.DataFrame) -> pd.Series:
    ratios = np.log(pairs["l2_loss"] / pairs["l2_loss_baseline"])
    margin = stats.t.ppf(0.975, ratios.count() - 1) * ratios.sem()
    return pd.Series(
        {
            "exact": pairs["exact"].mean(),
            "loss_ratio": np.exp(ratios.mean()),
            "low": np.exp(ratios.mean() - margin),
            "high": np.exp(ratios.mean() + margin),
            "worth": np.exp(2 * np.log(pairs["error_bound_baseline"] / pairs["error_bound"]).mean()),
        }
    )
