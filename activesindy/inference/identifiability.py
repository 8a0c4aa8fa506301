"""Constants that the data do not pin down."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse.csgraph import connected_components

from activesindy.data.arrays import Floats
from activesindy.data.findings import Code, Finding
from activesindy.equations.parameters import Parameter, Role
from activesindy.equations.text import listed
from activesindy.inference.posterior import Z_95, Posterior

FLAT = 0.5
"""Along a direction that keeps this share of its prior deviation, the ranges say more than the data."""
VAGUE = 0.2
"""The relative error beyond which a constant is poorly determined."""
_INVOLVED = 0.02
"""The share of a constant's variance, against the prior's, that ties it to a flat direction."""
_MOST_NAMED = 6


def flat_groups(covariance: Floats) -> list[list[int]]:
    """The groups of constants that share flat directions, given the covariance (k, k) of their coordinates."""
    variances, axes = np.linalg.eigh(covariance)
    flat = axes[:, variances > FLAT**2]
    tied = np.abs(flat @ flat.T) > _INVOLVED
    _, groups = connected_components(tied, directed=False)
    return [np.flatnonzero(groups == group).tolist() for group in np.unique(groups[tied.diagonal()])]


def undetermined(posterior: Posterior) -> Iterator[Finding]:
    """Name the constants that appear only together or not at all, and then those that are merely vague."""
    places, constants = _judged(posterior)
    groups = flat_groups(posterior.covariance[np.ix_(places, places)]) if places else []
    for group in groups:
        names = tuple(constants[index].label for index in group)
        if len(names) > 1:
            both = f"{', '.join(names[:-1])} and {names[-1]}"
            message = f"The data determine only a combination of {both}. Fix one, or measure another variable."
            yield Finding(Code.CONFOUNDED_CONSTANTS, "doubt", message, names)
        else:
            message = f"The data do not narrow the range of {names[0]}."
            yield Finding(Code.UNDETERMINED_CONSTANT, "doubt", message, names)
    named, vague = {index for group in groups for index in group}, []
    for index, (constant, (low, high)) in enumerate(zip(constants, posterior.intervals[places], strict=True)):
        error = (high - low) / 2 / Z_95 * constant.relative_width
        if error > VAGUE and index not in named:
            vague.append(constant.label)
    if vague:
        yield Finding(Code.VAGUE_CONSTANTS, "doubt", f"Poorly determined: {listed(vague, _MOST_NAMED)}.", tuple(vague))


def at_bounds(posterior: Posterior) -> Iterator[Finding]:
    """Name the constants whose best value is an end of their range."""
    places, constants = _judged(posterior)
    shaped = {name: each for term in posterior.structure.shaped for each in term.factors for name in each.constants}
    for constant, coordinate in zip(constants, posterior.best[posterior.support[places]], strict=True):
        if abs(coordinate) <= 1 - 1e-9:
            continue
        if factor := shaped.get(constant.name):  # Its range came from the data.
            argument = f"a sum in {', '.join(factor.argument)}" if factor.summands else " - ".join(factor.argument)
            message = f"The data do not determine the constants of {factor.shape}, as a function of {argument}."
            yield Finding(Code.SHAPE_AT_BOUND, "doubt", f"{message} Measure at more values.", factor.argument)
        else:
            side, end = ("lower", constant.low) if coordinate < 0 else ("upper", constant.high)
            where = "the parameter table" if posterior.structure.noise.literal else "constants"
            message = f"{constant.label} is at the {side} end of its range, {end:g}."
            remedy = f"Give it a wider range or a fixed value in {where}."
            yield Finding(Code.CONSTANT_AT_BOUND, "doubt", f"{message} {remedy}", (constant.label,))


def other_optima(best: Posterior, others: Sequence[Posterior]) -> Iterator[Finding]:
    """Name the constants that have quite other values in another optimum of the same equations."""
    labels = [constant.label for constant in _judged(best)[1] if constant.shared]
    values, covariance = best.marginal(labels)
    for other in others:
        rival = other.marginal(labels)[0]
        moved = np.flatnonzero(np.abs(rival - values) > Z_95 * np.sqrt(covariance.diagonal()))
        changes = listed([f"{labels[k]} = {rival[k]:.4g} for {values[k]:.4g}" for k in moved], _MOST_NAMED)
        message = f"Another optimum fits about as well, with {changes}. Narrow a range, or measure another variable."
        yield Finding(Code.SEVERAL_OPTIMA, "doubt", message, tuple(labels[k] for k in moved))


def _judged(posterior: Posterior) -> tuple[list[int], list[Parameter]]:
    """The places in the support of the constants that matter, and those constants. An unknown start does not."""
    structure = posterior.structure
    places = np.flatnonzero(structure.is_constant[posterior.support]).tolist()
    constants = {place: structure.parameters[posterior.support[place]] for place in places}
    kept = {place: constant for place, constant in constants.items() if constant.role is not Role.START}
    return list(kept), list(kept.values())
