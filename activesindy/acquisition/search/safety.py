"""Keep the predicted runs inside the rig's safe limits."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from activesindy.acquisition.search.cube import Filter, candidates, sobol_points
from activesindy.acquisition.search.region import Region
from activesindy.data.arrays import Floats, Mask
from activesindy.data.doses import Doses
from activesindy.data.schedule import Schedule
from activesindy.data.space import Designs, DesignSpace
from activesindy.inference.infer import Fit
from activesindy.inference.trajectories.prediction import draw, forecast

CONFIDENCE = 0.95
"""A run that is less safe than stated survives all the scenarios with at most one minus this probability."""

CHECKS = 80
"""A run is checked at no fewer times than this, so that a peak between sparse samples is not overlooked."""

GENTLE = 0.25
"""The share of each range that an experiment may use while there is no model to check it with."""

REACH = 0.75
"""How far a limited state may go beyond each end of the range in the data, as a share of that range."""

Band = tuple[Floats, Floats]
"""The lowest and highest value of each state, each (n_states,) and infinite where there is no limit."""


def _scenario_test(space: DesignSpace, fit: Fit, rng: np.random.Generator) -> Callable[[Band, bool, Floats], Floats]:
    """A test of runs in so many scenarios that surviving them all vouches for `space.safety`: 59 for 0.95.

    A scenario is a model drawn from the posterior, and a miss of every setting.
    """
    count = math.ceil(math.log(1 - CONFIDENCE) / math.log(space.safety))

    def misses(names: tuple[str, ...], *shape: int) -> Floats:
        size = (count, *shape, len(names))
        unit = rng.uniform(-1, 1, size) if space.miss_shape == "uniform" else rng.standard_normal(size)
        return unit * [space.misses.get(name, 0.0) for name in names]

    fields = draw(fit, rng, count)
    start_misses, input_misses = misses(space.state_names), misses(space.control_names, space.segments)

    def survivors(limits: Band, then_rest: bool, points: Floats) -> Floats:
        """Those of the points (n, dimension) whose runs stay within the limits in every scenario.

        With `then_rest`, each run goes on for as long again while its inputs return to rest.
        """
        start, levels, _ = space.settings(points)
        times = np.union1d(np.linspace(0, space.longest, max(CHECKS, 2 * space.samples - 1)), space.switches)
        segment = np.searchsorted(space.switches, times, side="right") - 1
        if then_rest:
            levels = np.concatenate([levels, _back_to_rest(space, levels[:, -1])], axis=1)
            times, segment = np.append(times, times + space.longest), np.append(segment, segment + space.segments)
        alive, clocks, doses = np.arange(len(points)), np.outer(space.scales(points), times), space.dosed(points)
        for field, start_miss, input_miss in zip(fields, start_misses, input_misses, strict=True):
            if not len(alive):
                break
            controls = levels[alive][:, segment] + input_miss[segment % space.segments]
            runs = Schedule(space.state_names, start[alive] + start_miss, clocks[alive], controls)
            runs = replace(runs, before=np.tile(space.held_levels, (len(alive), 1))).dosed(
                Doses(doses.times[alive], doses.amounts[alive])
            )
            alive = alive[_within(limits, forecast(field, fit.model, runs, space.state_names)).all(axis=1)]
        return points[alive]

    return survivors


def safety_check(region: Region, fit: Fit | None, rng: np.random.Generator) -> Filter | None:
    """A filter for the points that are predicted to be safe. It takes two more precautions if any probe allows them.

    A model of small swings is sure of itself far beyond them, so a run may go only a little beyond the data. And a rig
    that cannot be reset must be left where resting keeps it safe, or no later input might be able to turn it.

    Returns:
        None without a model, or if the data lie far inside the limits and it is too vague to vouch for runs like them.
    """
    if fit is None:
        return None
    space, survivors, points = region.space, _scenario_test(region.space, fit, rng), probes(region)
    limits = _limits(space)
    low, high = np.array([fit.model.tested[name] for name in space.states]).T
    reach = np.where([name in space.safe for name in space.states], REACH * (high - low), np.inf)
    near = np.maximum(limits[0], low - reach), np.minimum(limits[1], high + reach)
    rests = [False] if space.reset else [True, False]
    checks = [partial(survivors, band, rest) for rest in rests for band in (near, limits)]
    roomy = _within(limits, np.stack([low - reach, high + reach])).all()
    if roomy and fit.model.verdict != "settled":
        return checks[0] if len(checks[0](points)) else None
    return next((check for check in checks[:-1] if len(check(points))), checks[-1])


def probes(region: Region) -> Floats:
    """Allowed points (n, dimension), both gentle and bold, that are the same whenever they are asked for."""
    rng = np.random.default_rng(0)
    return np.vstack([gentle_points(region, rng)[:32], candidates(region, 96, rng)])


def check_limits(space: DesignSpace) -> None:
    """Raise a ValueError if a constraint of the space cannot be read, or if its limits allow no experiment."""
    region, rng = Region.of(space), np.random.default_rng(0)
    if space.constraints or space.cost:  # A space checks its other limits itself.
        region.members(rng)
    if space.safe:
        gentle_points(region, rng)


def gentle_points(region: Region, rng: np.random.Generator) -> Floats:
    """Allowed points (n ≥ 1, dimension) with a safe start, as near as the constraints let them be to a rig at rest.

    Where the space names no `rest`, that is the middle of what is safe, and each input as it was held or nearest to 0.
    Doses are as near to 0 as their ranges allow.
    """
    space = region.space
    low, high = (np.clip(edge, space.starts.low, space.starts.high) for edge in _limits(space))
    middle = dict(zip(space.states, (low + high) / 2, strict=True))
    levels_at_rest = {**dict.fromkeys(space.controls, 0.0), **middle, **space.held, **space.rest}
    still = np.clip([levels_at_rest[name] for name in space.states], low, high)
    rest = np.clip([levels_at_rest[name] for name in space.controls], space.inputs.low, space.inputs.high)
    start, levels, times = space.settings(drawn := sobol_points(256, space.dimension, rng))
    start = still + GENTLE * (low + (high - low) * rng.random(start.shape) - still)
    least_doses = space.dosing.fractions((), times[0])
    near = space.points(Designs(start, rest + GENTLE * (levels - rest), times), space.read(drawn), least_doses)
    near[:, space.is_duration] *= GENTLE
    for points in (region.repaired(space.evenly_timed(near)), region.members(rng)):
        if (safe := _within(_limits(space), space.settings(points).start)).any():
            return points[safe]
    raise ValueError(f"No allowed start in states={space.states} lies within the safe limits {space.safe}.")


def stays_safe(space: DesignSpace, states: Floats) -> Mask:
    """(...): whether runs (..., n_times, n_states) stay within the safe limits."""
    return np.asarray(_within(_limits(space), states).all(axis=-1))


def _back_to_rest(space: DesignSpace, last: Floats) -> Floats:
    """(n, segments, n_controls): from the levels `last` (n, n_controls) towards rest, as fast as the rig allows."""
    levels, rest = [last], np.array([space.rest.get(name, 0.0) for name in space.controls])
    for _ in range(space.segments):
        levels.append(space.inputs.settle(np.zeros_like(last) + rest, levels[-1]))
    return np.stack(levels[1:], axis=1)


def _limits(space: DesignSpace) -> Band:
    low, high = np.array([space.safe.get(name, (None, None)) for name in space.states], dtype=float).reshape(-1, 2).T
    return np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)


def _within(limits: Band, states: Floats) -> Mask:
    """(...): for states (..., n_states). A diverged run is not within them."""
    low, high = limits
    return np.asarray(((states >= low) & (states <= high)).all(axis=-1))
