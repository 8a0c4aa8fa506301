"""What a campaign adds to a model's verdict: doubtful runs, bad runs and changes."""

from collections.abc import Mapping, Sequence

import numpy as np

from activesindy.campaign.record import Entry
from activesindy.campaign.regimes import Grouping
from activesindy.data.findings import Finding
from activesindy.equations.text import listed
from activesindy.inference.model import Model

MOST_NAMED = 6
CHANGE_ERRORS = 4.0


def qualify(model: Model, grouping: Grouping, results: Mapping[int, Entry], before: Model | None) -> Model:
    """A model with notes on the runs that it was not fitted on. It is not settled while any of them is in doubt."""

    def named(ids: Sequence[int]) -> str:
        return listed([results[id].label for id in ids], MOST_NAMED).replace(";", ",")

    current, aside = ([id for id in ids if id in results] for ids in (grouping.regimes[-1], grouping.aside))
    found = []
    if grouping.doubtful:
        effect = "It is fitted for now" if grouping.blended else "It is left out for now"
        message = (
            f"The earlier equations do not explain {named(grouping.doubtful[:1])}. {effect}, until further "
            "experiments tell a changed system from a bad run or a missing term."
        )
        found.append(Finding("doubtful_run", "doubt", message))
    if aside:
        message = f"Set aside, because no equations explain them along with the other runs: {named(aside)}."
        found.append(Finding("runs_set_aside", "remark", message))
    if 3 * len(recent := [id for id in aside if id > min(current)]) > len(current) and len(recent) > 1:
        message = "Too many runs were set aside to be accidents. The library may lack a term."
        found.append(Finding("many_runs_set_aside", "doubt", message))
    if before is not None:
        message = f"The system changed before {named(current[:1])}, so older runs are kept apart."
        found.append(Finding("changed", "remark", f"{message} {describe_change(before, model)}"))
    return model.with_findings(*found)


def describe_change(before: Model, after: Model) -> str:
    """A sentence that names the parameters which differ by more than their errors, the clearest first."""
    labels = list(before.posterior.labels | after.posterior.labels)
    (old, first), (new, second) = before.posterior.marginal(labels), after.posterior.marginal(labels)
    variance = (first + second).diagonal()
    shifts = np.abs(new - old) / np.sqrt(np.where(variance > 0, variance, np.inf))
    changes = [
        f"{labels[k]}, from {old[k]:.4g} to {new[k]:.4g}" for k in np.argsort(-shifts) if shifts[k] > CHANGE_ERRORS
    ]
    return f"What changed: {listed(changes, MOST_NAMED)}." if changes else "It is not yet clear which terms changed."
