"""What the user wants to know at the end: some constants, or a prediction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from activesindy.data import limits


@dataclass(frozen=True)
class Forecast:
    """A prediction whose uncertainty the experiments should minimise. It may lie outside the design space.

    Attributes:
        of: The states or outputs to predict.
        at: The times, counted from the start of the run, at which to predict them.
        given: The initial value of each state and the constant level of each input, by name. Those that the design
            space fixes may be left out.
    """

    of: Sequence[str]
    at: Sequence[float]
    given: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        times = {limits.positive(time, "Each time of a forecast") for time in np.ravel(self.at).tolist()}
        object.__setattr__(self, "of", limits.names(self.of, "A forecast's of"))
        object.__setattr__(self, "at", tuple(sorted(times)))
        object.__setattr__(self, "given", limits.by_name(self.given, "given", limits.number))
        if not self.of or not self.at:
            raise ValueError("A forecast needs something to predict and a time, as in Forecast(['x'], at=[10]).")


Goal = Sequence[str] | Forecast


def checked_goal(goal: object, settings: Mapping[str, object]) -> Goal | None:
    """Names, a forecast, or a dict of its arguments, given the range or value of each state and input."""
    if isinstance(goal, Mapping):
        goal = limits.record(Forecast, goal, "goal")
    if not isinstance(goal, Forecast):
        return limits.names(goal, "goal") or None
    limits.by_name(goal.given, "The forecast's given", limits.number, settings)
    if unset := [name for name, value in settings.items() if isinstance(value, tuple) and name not in goal.given]:
        raise ValueError(f"The forecast does not say what {unset[0]} is. Add it to given={dict(goal.given)}.")
    return goal


def in_words(goal: Goal) -> str:
    """What run sheets and reasons call a goal."""
    return f"the forecast of {', '.join(goal.of)}" if isinstance(goal, Forecast) else ", ".join(goal)
