"""Rules for `Campaign.run(until=...)`. A rule is any function of the campaign that returns a reason to stop, or None.

A rule is consulted before each new experiment is asked for, once there is a model.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from activesindy.acquisition import Situation
from activesindy.campaign.analysis import Stage
from activesindy.campaign.record import Entry
from activesindy.campaign.regimes import same_terms
from activesindy.data import limits
from activesindy.data.arrays import Floats
from activesindy.data.findings import Code
from activesindy.data.schedule import Schedule
from activesindy.data.space import DesignSpace
from activesindy.inference.trajectories.prediction import draw, forecast

__all__ = ["any_of", "confirmed", "diminishing_gain", "effective_dimension", "futile", "horizon", "precise", "settled"]

PATIENCE = 4
"""For how many rounds an obstacle must stand before further experiments are taken not to remove it."""
_OTHER_TERMS = "other terms in the library or the mechanism, a sensor for a state that is missing, or faster samples"
_OTHER_SENSOR = "another sensor, or a known value for one of the constants"
REMEDIES = {
    Code.DISCREPANCY: _OTHER_TERMS,
    Code.MISSING_TERMS: _OTHER_TERMS,
    Code.MISSING_STATE: _OTHER_TERMS,
    Code.REPEATED_MISFIT: _OTHER_TERMS,
    Code.JUMPS: _OTHER_TERMS,
    Code.WRONG_SIGN: "another sign",
    Code.BETTER_TERM: "that term in the library",
    Code.CONFOUNDED_CONSTANTS: _OTHER_SENSOR,
    Code.UNDETERMINED_CONSTANT: _OTHER_SENSOR,
    Code.SEVERAL_OPTIMA: _OTHER_SENSOR,
    Code.CONSTANT_AT_BOUND: "a wider range for the constant",
    Code.SHAPE_AT_BOUND: "wider ranges for the starts and inputs, or a term of your own in the library",
    Code.CONSTANT_INPUT: "a range for that input, or a library without it",
    Code.CONTRADICTED_NOISE: "a corrected noise level, or none",
    Code.RESTING: "wider ranges for the starts and inputs, longer runs or a more precise sensor",
    Code.INCONSISTENT_RUNS: "to exclude the runs that you distrust, or a mechanism with constants for each run",
    Code.CONTRADICTING_RECORDING: "to exclude or restore that recording",
}
"""What would help, by the code of a finding that more of the same experiments do not remove."""

HORIZON_STEPS = 200
HORIZON_DRAWS = 64


class CampaignView(Protocol):
    """The part of a `Campaign` that these rules read."""

    @property
    def space(self) -> DesignSpace: ...
    @property
    def stages(self) -> list[Stage]: ...
    @property
    def entries(self) -> tuple[Entry, ...]: ...
    def situation(self) -> Situation: ...


Rule = Callable[[CampaignView], str | None]


def futile(campaign: CampaignView) -> str | None:
    """Stop if more experiments cannot settle the model. `settled`, `confirmed` and `precise` include this rule."""
    stages = _growing(campaign.stages, PATIENCE)
    if stages and any(finding.code == Code.UNTESTED for finding in stages[-1].model.findings):
        return None
    obstacles = [{REMEDIES.get(finding.code) for finding in stage.model.findings} for stage in stages]
    for finding in stages[-1].model.findings if stages else ():
        if (remedy := REMEDIES.get(finding.code)) and all(remedy in each for each in obstacles):
            return f"More experiments will not settle the model. {finding.message} What would help: {remedy}."
    return None


def settled(campaign: CampaignView) -> str | None:
    """Stop as soon as the verdict is settled."""
    return "The verdict is settled." if campaign.stages[-1].model.verdict == "settled" else futile(campaign)


def confirmed(campaign: CampaignView) -> str | None:
    """Stop once the verdict is settled and one more experiment has left the terms as they were. The default."""
    stages = _growing(campaign.stages, 2)
    if stages and all(stage.model.verdict == "settled" for stage in stages) and same_terms(*(s.model for s in stages)):
        return "The verdict is settled, and one more experiment has confirmed it."
    return futile(campaign)


def precise(share: float) -> Rule:
    """Stop once the verdict is settled and every 95% interval lies within ±`share` of its coefficient.

    If the space's goal names some of them, only those count.
    """
    limits.positive(share, "share")

    def rule(campaign: CampaignView) -> str | None:
        model = campaign.stages[-1].model
        terms, goal = model.summary().rename(columns={"coefficient": "value"}), campaign.space.goal
        if model.structure.network:
            labels = [*map(model.structure.label, model.posterior.support[: len(terms)])]
        else:
            labels = [f"{row.term} in the equation for {row.state}" for row in terms.itertuples()]
        table, subject = pd.concat([terms.set_axis(labels), model.constants]), "Every coefficient"
        if isinstance(goal, Sequence) and table.index.isin(goal).any():
            table, subject = table[table.index.isin(goal)], "The goal"
        margins = np.maximum(table.high - table.value, table.value - table.low)
        if model.verdict == "settled" and (margins <= share * table.value.abs()).all():
            return f"{subject} is known to within {100 * share:g}%."
        return futile(campaign)

    return rule


def diminishing_gain(nats: float = 0.1, rounds: int = 2) -> Rule:
    """Stop once the terms are stable, and `rounds` rounds in a row gained less than `nats` per run and coefficient.

    The gain is the fall in the entropy of the kept coefficients; 0.1 nats narrows the typical interval by a tenth.
    """
    limits.positive(nats, "nats")
    limits.count(rounds, "rounds", 1, 1000)

    def rule(campaign: CampaignView) -> str | None:
        steps = list(pairwise(_growing(campaign.stages, rounds + 1)))
        if not steps or not all(same_terms(before.model, after.model) for before, after in steps):
            return None
        gain = max(_gain(before, after) for before, after in steps)
        return f"The last {rounds} rounds gained at most {gain:.2g} nats per coefficient." if gain < nats else None

    return rule


def effective_dimension(target: float | None = None, *, tolerance: float = 0.02, rounds: int = 2) -> Rule:
    """Stop once the information's effective dimension reaches `target`, or without one, once it has levelled off.

    Args:
        target: From 1 to the number of coefficients in the library.
        tolerance: The largest relative change that counts as level.
        rounds: For how many rounds in a row it must be level.
    """
    limits.positive(tolerance if target is None else target, "tolerance" if target is None else "target")
    limits.count(rounds, "rounds", 1, 1000)

    def rule(campaign: CampaignView) -> str | None:
        stages = campaign.stages
        now = stages[-1].effective_dimension
        if target is not None:
            return f"The effective dimension has reached {now:.3g}." if now >= target else None
        recent = np.log([stage.effective_dimension for stage in _growing(stages, rounds + 1)])
        level = len(recent) and np.abs(np.diff(recent)).max() <= tolerance
        return f"The effective dimension has levelled off at {now:.3g}." if level else None

    return rule


def horizon(length: float, tolerance: ArrayLike, probability: float = 0.9) -> Rule:
    """Stop once the model can predict for `length` units of time.

    Models drawn from the posterior are run from the start of the latest experiment, or from the present state of a rig
    that cannot be reset, with that experiment's inputs repeated. The horizon ends when they diverge.

    Args:
        length: The horizon that is long enough.
        tolerance: The distance from the median prediction that counts as wrong, in the units of the states. With one
            for each state, errors are measured in these.
        probability: The fraction of the posterior samples that must stay within it.
    """
    limits.positive(length, "length")
    widths = np.array([limits.positive(width, "tolerance") for width in np.ravel(tolerance)])
    if not 0 < probability <= 1:
        raise ValueError(f"probability must lie above 0 and up to 1, not {probability!r}.")

    def rule(campaign: CampaignView) -> str | None:
        situation, stage = campaign.situation(), campaign.stages[-1]
        if stage.model.kind == "field":
            raise ValueError("The horizon rule is for ODEs. For fields, use confirmed or precise.")
        if len(widths) not in (1, len(situation.space.states)):
            raise ValueError(f"tolerance needs one number, or one for each of {situation.space.state_names}.")
        ran = [entry for entry in campaign.entries if entry.id in stage.runs and entry.planned]
        # Rivals are drawn too, but not the terms that the library lacks, nor a change that is only suspected.
        if not ran or stage.model.verdict == "inadequate" or stage.in_doubt:
            return None
        within = _distances(situation, ran[-1], length, widths) <= 1
        reached = within.all(axis=1).mean() >= probability
        return f"The prediction horizon has reached {length:g}." if reached else None

    return rule


def any_of(*rules: Rule) -> Rule:
    """Stop when the first of several rules says so."""
    return lambda campaign: next(filter(None, (rule(campaign) for rule in rules)), None)


def _growing(stages: Sequence[Stage], count: int) -> Sequence[Stage]:
    """The last `count` stages if each added runs to the one before, and otherwise none."""
    recent = stages[-count:]
    grew = all(set(before.runs) < set(after.runs) for before, after in pairwise(recent))
    return recent if len(recent) == count and grew else []


def _gain(before: Stage, after: Stage) -> float:
    last = after.model.posterior
    labels = [name for name, place in last.labels.items() if last.errors[place] > 0]
    old, new = (np.linalg.slogdet(stage.model.posterior.marginal(labels)[1])[1] for stage in (before, after))
    return float(old - new) / 2 / max(len(labels), 1) / (len(after.runs) - len(before.runs))


def _distances(situation: Situation, entry: Entry, length: float, widths: Floats) -> Floats:
    """(draws, n_times): how far each posterior rollout lies from the median one, in tolerances. NaN once diverged."""
    assert situation.fit is not None
    assert entry.planned is not None
    space, last, duration = situation.space, entry.experiment, entry.planned.times[-1]
    repeats = np.arange(np.ceil(length / duration))[:, None] * duration
    switches = (repeats + last.switches).ravel() if space.controls else np.zeros(1)
    times = np.union1d(np.linspace(0, length, HORIZON_STEPS), switches[switches < length])
    controls = last.control((times + np.diff(times, append=length) / 2) % duration)
    start = last.start if space.reset else space.starts.low
    run, fit = Schedule(space.state_names, start[None], times[None], controls[None]), situation.fit
    paths = np.vstack([forecast(field, fit.model, run, run.names) for field in draw(fit, situation.rng, HORIZON_DRAWS)])
    centre = np.median(np.nan_to_num(paths), axis=0)
    return np.asarray(np.linalg.norm((paths - centre) / widths, axis=-1))
