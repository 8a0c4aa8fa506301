"""Regimes, the changes between them, and what a monitor asks of the learner that follows one at a time.

Samples travel as a table with a row for each: the time, the states, then the controls.
"""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd

from activesindy.data.arrays import Floats
from activesindy.data.findings import Code, Finding
from activesindy.equations.basis import Basis
from activesindy.equations.structure import Structure
from activesindy.inference.model import Kind, Model
from activesindy.inference.posterior import Posterior
from activesindy.likelihood.fields.weak import WeakForm

CLEAR = 4.0
"""A coefficient has changed if it moved by this many standard errors."""
_CLEAR_SHARE = 0.1
"""Or, where no errors are known, by this share of the largest coefficient in its equation."""


@dataclass(frozen=True, eq=False)
class Setup:
    """What stays the same for a whole stream."""

    structure: Structure  # the candidate terms
    kind: Kind  # what the left-hand sides are
    false_alarms: float  # the accepted number of false alarms per sample
    memory: float  # the age, in samples, at which a sample's weight has fallen to 1/e. It may be infinite
    form: WeakForm | None = None  # the library on its grid, if the states are fields

    def __post_init__(self) -> None:
        if self.basis.constants or self.basis.timed:
            raise ValueError("A monitor's terms cannot use the time or unknown constants. Use fit for those.")

    @property
    def basis(self) -> Basis:
        return self.structure.basis

    @property
    def controls(self) -> tuple[str, ...]:
        """The inputs that come with each sample. Those of fields are derivatives, which do not."""
        return () if self.form else self.structure.inputs

    @property
    def known(self) -> Floats:
        """(n_states, n_terms): the coefficients that the library fixes."""
        return self.structure.coefficients(self.structure.fixed)

    @property
    def row_size(self) -> int:
        """The columns of a table of samples."""
        return 1 + (math.prod(self.form.shape) if self.form else len(self.basis.variables))

    def initial_model(self) -> Model:
        """The model of a regime that has only just begun."""
        found = Finding(Code.FEW_READINGS, "doubt", "There are too few samples since the start or the last change.")
        return Model((Posterior.point(self.structure, self.structure.fixed),), (found,), {}, {}, kind=self.kind)


@dataclass(frozen=True, eq=False)
class Ending:
    """When a regime ended, when that was noticed, and its model."""

    time: float
    detected: float
    model: Model


@dataclass(frozen=True, eq=False, repr=False)
class Change:
    """The end of one regime and the start of the next.

    Attributes:
        time: When the equations changed, at the best estimate.
        detected: The time of the sample at which that was noticed.
        before: The model of the regime that ended.
        after: The model of the next regime. While that regime lasts, it is the model from the monitor's last refit.
    """

    time: float
    detected: float
    before: Model
    after: Model

    @property
    def terms(self) -> pd.DataFrame:
        """A row for each coefficient that clearly differs, with its value `before` and `after`; 0 where it is absent.

        It has no rows until the new regime has a model, and is only as certain as the two verdicts say.
        """
        basis, before, after = self.before.basis, self.before.coefficients, self.after.coefficients
        margin = CLEAR * np.hypot(_errors(self.before), _errors(self.after))
        unknown = _CLEAR_SHARE * np.maximum(np.abs(before), np.abs(after)).max(axis=1, keepdims=True)
        differs = np.abs(after - before) > np.where(np.isnan(margin), unknown, margin)
        states, terms = np.nonzero(differs & bool(self.after.tested))
        changed = {"state": [basis.states[i] for i in states], "term": [basis.names[j] for j in terms]}
        return pd.DataFrame({**changed, "before": before[states, terms], "after": after[states, terms]})

    def __repr__(self) -> str:
        rows = self.terms.itertuples(index=False)
        lines = [f"  {term} in the equation for {state}: {old:.4g} -> {new:.4g}" for state, term, old, new in rows]
        if lines and not self.before.verdict == self.after.verdict == "settled":
            verdicts = f"{self.before.verdict} before the change and {self.after.verdict} after"
            lines.append(f"  That is uncertain: the verdict is {verdicts}.")
        return "\n".join([f"Change at t = {self.time:.12g}, noticed at t = {self.detected:.12g}", *lines])


def _errors(model: Model) -> Floats:
    errors = np.zeros(model.structure.size)
    errors[model.posterior.support] = model.posterior.errors
    return model.structure.coefficients(errors)


class Learner(Protocol):
    """Learns the current regime, notices its end, and then starts afresh."""

    @property
    def coefficients(self) -> Floats:
        """(n_states, n_terms): those of the last review."""

    def working_model(self) -> Model:
        """The model of the last review, which may lag the last samples. It is worked out at most once."""

    def advance(self, table: Floats) -> tuple[Floats, Ending | None]:
        """Take in one or more of the first rows, and return the loss of each: NaN where none was predicted."""

    def model(self) -> Model:
        """The model of all samples in the regime. Asking for it changes nothing."""
