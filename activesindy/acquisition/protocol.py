"""What an acquisition is given, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, runtime_checkable

import numpy as np

from activesindy.acquisition.coverage import Coverage
from activesindy.data import limits
from activesindy.data.arrays import Floats
from activesindy.data.space import DesignSpace
from activesindy.data.trajectory import Trajectory
from activesindy.equations.basis import Basis
from activesindy.equations.structure import Structure
from activesindy.inference.infer import Fit
from activesindy.inference.trajectories.fitting import TrajectoryFit
from activesindy.inference.trajectories.prediction import sample

if TYPE_CHECKING:
    from botorch.acquisition import AcquisitionFunction

    from activesindy.acquisition.hypothesis import Hypothesis

MOST_DRAWS = 10_000


@dataclass(frozen=True, eq=False)
class Situation:
    """Everything that is known when an experiment is chosen. Points lie in the unit cube of `space`.

    Attributes:
        space: What can be chosen.
        basis: The candidate terms.
        fit: The fit to the data so far, or None before there are any.
        finished: (n_finished, dimension), the experiments behind the fit's first runs, in order.
        pending: (n_pending, dimension), the experiments that were asked for and have no result yet.
        failed: (n_failed, dimension), the experiments on which the rig failed.
        rng: The source of all randomness in this round.
        seed: The same in every round of a campaign, for a sequence that continues from round to round.
        structures: The rival model structures. By default there is one, with the terms of `basis`.
        coverage: Where the data leave the space untested, if the model is otherwise settled, or is refuted.
        robust: Whether a gain should allow for the space's `misses`. A search on a surrogate asks for the plain gain.
    """

    space: DesignSpace
    basis: Basis
    fit: Fit | None
    finished: Floats
    pending: Floats
    failed: Floats
    rng: np.random.Generator
    seed: int = 0
    structures: tuple[Structure, ...] = ()
    coverage: Coverage | None = None
    robust: bool = True

    def __post_init__(self) -> None:
        if not self.structures:
            empty = Structure(self.basis.states, self.basis.inputs, ())
            object.__setattr__(self, "structures", (empty.offering(self.basis.terms, empty.states),))

    @property
    def runs(self) -> Sequence[Trajectory]:
        """The data behind the fit, with a column for each of `space.measured_names`. Those of `finished` come first."""
        return () if self.fit is None else self._of_odes().runs

    @property
    def best(self) -> "Hypothesis":
        """The likeliest model."""
        from activesindy.acquisition.hypothesis import Hypothesis  # Only choosing should wait for torch.

        solution = self._of_odes().solutions[0]
        return Hypothesis.of(self.space, solution, solution.posterior.laplace)

    def draws(self, count: int) -> list["Hypothesis"]:
        """Posterior samples. Each is a model structure, drawn by its probability, with its own parameter values."""
        from activesindy.acquisition.hypothesis import Hypothesis

        drawn = sample(self._of_odes(), self.rng, limits.count(count, "count", 1, MOST_DRAWS))
        return [Hypothesis.of(self.space, *each) for each in drawn]

    def _of_odes(self) -> TrajectoryFit:
        if self.fit is None:
            raise ValueError(
                "There is no model before the first result. Where situation.fit is None, leave the choice to another "
                "acquisition, as in: return asy.FIM().build(situation)."
            )
        if not isinstance(self.fit, TrajectoryFit):
            raise ValueError("runs, best and draws are for ODEs. For fields, read situation.fit.model.")
        return self.fit


@runtime_checkable
class Acquisition(Protocol):
    """A way of choosing experiments."""

    def build(self, situation: Situation) -> "AcquisitionFunction":
        """A BoTorch function from points (batch, q, dimension) to scores (batch,), where larger is better.

        It should count `situation.pending`. If it has a method `explain(point) -> str`, that gives each
        experiment's reason.
        """


@dataclass(frozen=True, eq=False)
class Proposal:
    """A chosen experiment.

    Attributes:
        point: (dimension,), where it lies in the unit cube.
        reason: A sentence on why it was chosen.
    """

    point: Floats
    reason: str
