"""From an acquisition to the next experiments."""

import warnings
from dataclasses import replace
from itertools import compress

import numpy as np
from botorch.acquisition import AcquisitionFunction

from activesindy.acquisition.baselines import Drawn
from activesindy.acquisition.entropy.surrogate import ExpectedGain
from activesindy.acquisition.per_cost import per_cost
from activesindy.acquisition.protocol import Acquisition, Proposal, Situation
from activesindy.acquisition.search.cube import Filter, avoiding, beside, candidates, distinct, is_among
from activesindy.acquisition.search.failures import FailureMap
from activesindy.acquisition.search.maximise import first_batch, maximise
from activesindy.acquisition.search.region import Region
from activesindy.acquisition.search.safety import gentle_points, probes, safety_check
from activesindy.data.arrays import Floats
from activesindy.data.space import DesignSpace

LAST_RESORT = 2048
"""How many more points are tried when none of the first is safe."""


def propose(acquisition: Acquisition, situation: Situation, count: int = 1) -> list[Proposal]:
    """Choose `count` experiments, each with the pending ones and those chosen before it counted.

    Raises:
        ValueError: If no experiment meets the limits of the space. The message names them.
    """
    proposals = []
    for _ in range(count):
        proposals.append(_choose(acquisition, situation))
        situation = replace(situation, pending=np.vstack([situation.pending, proposals[-1].point]))
    return proposals


def is_allowed(situation: Situation, point: Floats) -> bool:
    """Whether the experiment at a point (dimension,) meets the constraints, and is predicted to be safe."""
    region = Region.of(situation.space)
    safe = safety_check(region, situation.fit, situation.rng) if situation.space.safe else _unchecked
    return bool(safe and len(allowed := region.allowed(point[None])) and len(safe(allowed)))


def _choose(acquisition: Acquisition, situation: Situation) -> Proposal:
    space, rng = situation.space, situation.rng
    region = Region.of(space)
    safe = safety_check(region, situation.fit, rng) if space.safe else _unchecked
    if safe is None:
        point = avoiding(gentle_points(region, rng), np.vstack([situation.pending, situation.failed]))[0]
        return Proposal(point, _without_a_model(space))
    if not space.dimension:
        proposal = Proposal(_some_safe(region.members(rng), safe, situation)[0], "Every setting is fixed.")
    elif isinstance(function := acquisition.build(situation), Drawn):
        proposal = Proposal(_some_safe(function.points, safe, situation)[0], function.reason)
    elif not callable(function):
        raise TypeError(
            f"{type(acquisition).__name__}.build must return an acquisition function, such as "
            f"Score(function, situation.pending), but returned {function!r}."
        )
    else:
        # A surrogate has learnt the gain per cost already.
        scored = function if isinstance(function, ExpectedGain) else per_cost(function, space)
        proposal = _search(scored, region, safe, situation)
    if space.safe:
        promise = f"It is predicted to stay within the safe limits with a probability of {space.safety:g} or more."
        return replace(proposal, reason=f"{proposal.reason} {promise}")
    return proposal


def _search(function: AcquisitionFunction, region: Region, safe: Filter, situation: Situation) -> Proposal:
    pending, failed, rng = situation.pending, situation.failed, situation.rng
    first = avoiding(_some_safe(first_batch(region, situation.finished, rng), safe, situation), pending)
    showing = _showing_unseen(first, situation)
    first = showing(first)
    reliable = FailureMap.learn(failed, situation.finished, rng).as_filter(first) if len(failed) else _unchecked

    def acceptable(points: Floats) -> Floats:
        return safe(reliable(showing(points[~is_among(points, pending)])))

    point, score = maximise(function, region, reliable(first), rng, acceptable)
    if score == -np.inf:
        raise ValueError(f"{type(function).__name__} scored every allowed experiment as NaN or −inf.")
    if is_among(point[None], situation.finished)[0]:
        # A deterministic rig would answer an exact repeat with nothing new, and a point just beside it is as good.
        nearby = acceptable(region.allowed(beside(point)))
        point = next(iter(nearby[~is_among(nearby, situation.finished)]), point)
    if situation.fit is None and situation.space.spacing:
        # Without a model, nothing says where a wide gap would be harmless.
        point = next(iter(acceptable(region.allowed(situation.space.evenly_timed(point[None])))), point)
    reason = function.explain(point) if hasattr(function, "explain") else f"The highest score found, {score:.3g}."
    return Proposal(point, f"{reason} Settings like those that failed were left out." if len(failed) else reason)


def _showing_unseen(points: Floats, situation: Situation) -> Filter:
    """Keeps the runs that read a state which none has read, if any of the points does and a library is to be searched.

    Such a state has no terms yet, so no gain would ever speak for reading it.
    """
    space = situation.space
    if not space.readable.axes or situation.structures[0].complete:
        return _unchecked
    unseen = ~space.read(np.vstack([situation.finished, situation.pending])).any(axis=0)

    def showing(some: Floats) -> Floats:
        return some[space.read(some)[:, unseen].any(axis=1)]

    return showing if len(showing(points)) else _unchecked


def _without_a_model(space: DesignSpace) -> str:
    """The reason for an experiment whose safety nothing can check. It is also a warning, unless the rest is known."""
    reason = "Unchecked: there is no model yet that can check the safe limits."
    if space.rest and all(name in space.rest for name in compress(space.states, space.starts.free)):
        return f"{reason} It stays near the resting point."
    reason += (
        " It starts in the middle of them, with small inputs, which is only safe if the rig would stay there. Name a "
        "point where it would as rest= in the design space, or add an earlier recording."
    )
    warnings.warn(f"The next experiment may leave the safe limits. {reason}", stacklevel=2)
    return reason


def _some_safe(points: Floats, safe: Filter, situation: Situation) -> Floats:
    """The safe ones among the points, or else among many more and the gentlest."""
    if len(kept := safe(points)):
        return kept
    space, rng = situation.space, situation.rng
    region = Region.of(space)
    more = [probes(region), candidates(region, LAST_RESORT, rng), region.allowed(situation.finished)]
    if len(kept := safe(distinct(np.vstack(more)))):
        return avoiding(kept, situation.pending)
    raise ValueError(
        f"No experiment is predicted to stay within the safe limits {space.safe} with a probability of "
        f"{space.safety:g}. Widen them, lower safety, shorten the run, or add data that pin the model down."
    )


def _unchecked(points: Floats) -> Floats:
    return points
