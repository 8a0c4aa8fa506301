"""What a design space's arguments must meet, each alone and all together."""

from typing import TYPE_CHECKING, Any

import numpy as np

from activesindy.data import limits
from activesindy.data.cost import checked_cost
from activesindy.data.goal import checked_goal
from activesindy.data.knobs import ROUNDING

if TYPE_CHECKING:
    from activesindy.data.space import DesignSpace

MAX_SAMPLES = 100_000
MAX_SEGMENTS = 200
MAX_SAFETY = 0.999


def checked_arguments(space: "DesignSpace") -> dict[str, Any]:
    """Each argument of a space, checked on its own and copied into plain types."""
    states = limits.by_name(space.states, "states", limits.setting)
    controls = limits.by_name(space.controls, "controls", limits.setting)
    duration = limits.setting(space.duration, "duration")
    ends = [limits.positive(end, "duration") for end in np.ravel(duration)]
    scheduled = np.ndim(space.samples) > 0
    given = space.samples if scheduled else space.times
    times = None if given is None else limits.schedule(given, ends[-1], MAX_SAMPLES)
    samples = len(times) if scheduled and times else limits.count(space.samples, "samples", 2, MAX_SAMPLES)
    if times and (space.spacing is not None or samples != len(times)):
        raise ValueError(
            "A fixed schedule leaves no choice of spacing or count. To drop it, give times=None and a count of samples."
        )
    return {
        "states": states,
        "controls": controls,
        "segments": limits.count(space.segments, "segments", 1, MAX_SEGMENTS),
        "duration": duration,
        "samples": samples,
        "times": times,
        "measured": limits.names(space.measured, "measured"),
        "sensors": None if space.sensors is None else limits.count(space.sensors, "sensors", 1, MAX_SAMPLES),
        "cost": checked_cost(space.cost, limits.names(space.measured, "measured") or tuple(states)),
        "doses": limits.by_name(space.doses or {}, "doses", limits.setting, states) or None,
        "goal": checked_goal(space.goal, states | controls),
        "spacing": None if space.spacing is None else limits.gaps(space.spacing, np.divide(ends, samples - 1)),
        "constraints": limits.constraints(space.constraints),
        "steps": limits.by_name(space.steps, "steps", limits.positive, states | controls),
        "max_change": limits.by_name(space.max_change, "max_change", limits.positive, controls),
        "held": limits.by_name(space.held, "held", limits.number, controls),
        "safe": limits.by_name(space.safe, "safe", limits.band, states),
        "safety": limits.number(space.safety, "safety"),
        "rest": limits.by_name(space.rest, "rest", limits.number, states | controls),
        "misses": limits.by_name(space.misses, "misses", limits.positive, states | controls),
    }


def check_together(space: "DesignSpace") -> None:
    """Name the arguments of a space that contradict each other."""
    if not space.states:
        raise ValueError("A design space needs at least one state, such as states={'x': (0, 1)}.")
    if shared := [name for name in space.states if name in space.controls]:
        raise ValueError(f"{shared} cannot be both a state and a control.")
    if (space.sensors or 0) > len(space.measured_names):
        raise ValueError(f"sensors={space.sensors} is more than can be measured: {', '.join(space.measured_names)}.")
    if space.cost and not 0 < space.least_cost <= (space.cost.most or np.inf) * (1 + ROUNDING):
        limit = f"more than most={space.cost.most:g}" if space.least_cost else "so no budget would ever be spent"
        raise ValueError(
            f"With duration={space.duration} and samples={space.samples}, the cheapest experiment costs "
            f"{space.least_cost:g}, {limit}. Change one of these, or the prices."
        )
    if not isinstance(space.reset, bool):
        raise TypeError(f"reset must be True or False, not {space.reset!r}.")
    if not 0.5 <= space.safety <= MAX_SAFETY:
        raise ValueError(f"safety is a probability from 0.5 to {MAX_SAFETY}, not {space.safety:g}.")
    if space.miss_shape not in ("gaussian", "uniform"):
        raise ValueError(f"miss_shape must be 'gaussian' or 'uniform', not {space.miss_shape!r}.")
    for name, level in space.rest.items():
        ends = space.safe.get(name, space.controls.get(name, (None, None)))
        low, high = np.broadcast_to(np.array(ends, dtype=float), 2)
        if level < low or level > high:
            raise ValueError(f"{name!r} cannot rest at {level:g}, which is outside its limits {ends}.")
    for name, amount in (space.doses or {}).items():
        least, band = abs(np.clip(0, np.min(amount), np.max(amount))), space.safe.get(name, (None, None))
        if least > np.ptp(np.array(band, dtype=float)):
            raise ValueError(f"Every dose of {name!r} in {amount} would carry it out of its safe limits {band}.")
    for name, change in space.max_change.items():
        if change < space.steps.get(name, 0):
            raise ValueError(f"{name!r} could never change: its max_change, {change:g}, is less than one of its steps.")
    for name, low, high in zip(space.controls, *space.inputs.reach(space.held_levels), strict=True):
        farthest = max(abs(level - space.held.get(name, level)) for level in (low, high))
        if farthest > space.max_change.get(name, np.inf) * (1 + ROUNDING):
            raise ValueError(
                f"No level of {name!r} in {space.controls[name]} is within max_change={space.max_change[name]:g} "
                f"of held={space.held[name]:g}."
            )
