"""What a campaign adds to a model's verdict: doubtful runs, bad runs and changes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from activesindy.campaign.ledger import Entry
from activesindy.campaign.regimes import Grouping
from activesindy.equations.text import listed
from activesindy.inference.model import Model

MOST_NAMED = 6
CHANGE_ERRORS = 4.0


def qualify(model: Model, grouping: Grouping, results: Mapping[int, Entry], before: Model | None) -> Model:
    """A model with notes on the runs that it was not fitted on. It is not settled while any of them is in doubt."""

    def named(ids: Sequence[int]) -> str:
        return listed([results[id].label for id in ids], MOST_NAMED).replace(";", ",")

    current, aside = ([id for id in ids if id in results] for ids in (grouping.regimes[-1], grouping.aside))
    doubts, remarks = [], []
    if grouping.doubtful:
        effect = "It is fitted for now" if grouping.blended else "It is left out for now"
        doubts.append(
            f"The earlier equations do not explain {named(grouping.doubtful[:1])}. {effect}, until further "
            "experiments tell a changed system from a bad run or a missing term."
        )
    if aside:
        remarks.append(f"Set aside, because no equations explain them along with the other runs: {named(aside)}.")
    if 3 * len(recent := [id for id in aside if id > min(current)]) > len(current) and len(recent) > 1:
        doubts.append("Too many runs were set aside to be accidents. The library may lack a term.")
    if before is not None:
        remarks.append(
            f"The system changed before {named(current[:1])}, so older runs are kept apart. "
            f"{describe_change(before, model)}"
        )
    if doubts and model.verdict == "settled":
        return replace(model, verdict="undecided", notes=(*doubts, *remarks))
    return replace(model, notes=(*doubts, *model.notes, *remarks)) if doubts or remarks else model


def describe_change(before: Model, after: Model) -> str:
    """A sentence that names the coefficients which differ by more than their errors, the clearest first."""
    old, new, variance = before.coefficients.ravel(), after.coefficients.ravel(), np.zeros(before.coefficients.size)
    for posterior in (before.posterior, after.posterior):
        variance[posterior.support] += posterior.errors**2
    shifts = np.abs(new - old) / np.sqrt(np.where(variance > 0, variance, np.inf))
    columns = [column for column in np.argsort(-shifts) if shifts[column] > CHANGE_ERRORS]
    changes = [f"{after.basis.label(column)}, from {old[column]:.4g} to {new[column]:.4g}" for column in columns]
    return f"What changed: {listed(changes, MOST_NAMED)}." if changes else "It is not yet clear which terms changed."
