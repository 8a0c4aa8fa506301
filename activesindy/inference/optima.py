"""Where the starts of a search over the ranges ended, and what follows if they did not agree."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from activesindy.data.arrays import Floats, Ints
from activesindy.data.findings import Code, Finding

DISTINCT = 4.0
"""Two optima are distinct if a constant differs by this many of its standard errors in each."""

Outcome = Literal["finished", "failed", "cut off"]

_OF_THE_READING = {Code.TABLE, Code.STALE_READINGS, Code.CENSORED, Code.CONSTANT_INPUT, Code.GLITCHES}
"""The findings that hold, or that say how the data were read, wherever the best optimum lies."""


@dataclass(frozen=True, eq=False)
class Optima:
    """The distinct optima that a search reached, the best first.

    Attributes:
        labels: The constants that all runs share.
        values: (n_optima, n_labels), in the user's units.
        deviances: (n_optima,), how far −2 log posterior density lies above that of the best.
        counts: (n_optima,), the independent starts that reached each.
        tried: How many starts were fitted at all, if only for a few steps.
        outcome: It is finished once independent starts agree on the best optimum.
    """

    labels: tuple[str, ...]
    values: Floats
    deviances: Floats
    counts: Ints
    tried: int
    outcome: Outcome

    @property
    def table(self) -> pd.DataFrame:
        summary = pd.DataFrame({"deviance": self.deviances.round(6), "starts": self.counts})
        return pd.concat([summary, pd.DataFrame(self.values, columns=[*self.labels])], axis=1).rename_axis("optimum")


NO_OPTIMA = Optima((), np.zeros((0, 0)), np.zeros(0), np.arange(0), 0, "finished")
"""Those of a model that needed no such search."""


def failure(searches: Mapping[str, Optima], best: str) -> Finding | None:
    """What is said if the search of the `best` structure did not finish, or that of a rival was cut off."""
    own = searches.get(best, NO_OPTIMA)
    if cut := [name for name, each in searches.items() if each.outcome == "cut off"]:
        which = f" for {', '.join(cut)}" if len(searches) > 1 else ""
        said, remedy = f"The time limit ended the search{which} before its starts agreed", "Allow more time"
    elif own.outcome == "failed":
        said = f"The search failed: only {own.counts[:1].sum()} of {own.tried} starts reached this fit"
        remedy = "Try another seed"
    else:
        return None
    message = f"{said}, so a better fit may exist. {remedy}, narrow the ranges, or give a guess."
    return Finding(Code.SEARCH_FAILED, "doubt", message)


def despite_failure(findings: Iterable[Finding]) -> list[Finding]:
    """The findings that do not rest on the fit being the best one."""
    return [each for each in findings if each.code in _OF_THE_READING]
