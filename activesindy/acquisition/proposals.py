"""From an acquisition to the next experiments."""

from dataclasses import replace

import numpy as np

from activesindy.acquisition.baselines import Drawn
from activesindy.acquisition.cube import avoiding, is_among
from activesindy.acquisition.protocol import Acquisition, Proposal, Situation
from activesindy.acquisition.region import Region
from activesindy.acquisition.search import first_batch, maximise


def propose(acquisition: Acquisition, situation: Situation, count: int = 1) -> list[Proposal]:
    """Choose `count` experiments, each with the pending ones and those chosen before it counted."""
    proposals = []
    for _ in range(count):
        proposals.append(_choose(acquisition, situation))
        situation = replace(situation, pending=np.vstack([situation.pending, proposals[-1].point]))
    return proposals


def _choose(acquisition: Acquisition, situation: Situation) -> Proposal:
    region, rng, pending = Region.of(situation.space), situation.rng, situation.pending
    if not region.dimension:
        return Proposal(region.members(rng)[0], "The design space has no free settings.")
    function = acquisition.build(situation)
    if isinstance(function, Drawn):
        return Proposal(function.points[0], function.reason)
    first = avoiding(first_batch(region, situation.finished, rng), pending)
    point, score = maximise(function, region, first, rng, lambda points: points[~is_among(points, pending)])
    explain = getattr(function, "explain", None)
    return Proposal(point, explain(point) if explain else f"The highest score found, {score:.3g}.")
