"""The checks that every model must pass, whatever data it came from."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from activesindy.data.findings import SETTLED, Code, Finding, objections
from activesindy.data.spans import Ranges
from activesindy.equations.structure import Structure
from activesindy.equations.text import difference, listed
from activesindy.inference.discrepancy import discrepancy
from activesindy.inference.equivalence import distinct_networks
from activesindy.inference.forms.imitation import imitations
from activesindy.inference.forms.rivals import FREE_ODDS, rival_forms
from activesindy.inference.identifiability import at_bounds, other_optima, undetermined
from activesindy.inference.model import Model
from activesindy.inference.outside import guessed_numbers, imitated_terms, missing_terms
from activesindy.inference.posterior import SETTLING_ODDS, Posterior
from activesindy.inference.search import Solution
from activesindy.likelihood.quadratic import PRIOR_WIDTH

SETTLING_ERRORS = 5.0
"""Each coefficient must lie this many standard errors from zero."""
READINGS_PER_PARAMETER = 12
"""With fewer readings than this for each parameter, the noise is too uncertain to settle anything."""
SLIGHT = 0.02
"""An unexplained share of a rate of change below this is only a doubt, unless some term would explain it."""
BELOW_ZERO = 6.0
"""Noise alone leaves no reading of a concentration so many standard deviations below zero."""
_MOST_NAMED = 4
_OF_THE_DESIGN = {Code.UNTESTED, Code.EVEN_SAMPLES}
"""The doubts about where data are lacking, which say nothing against the model."""

Check = Callable[[Solution, Sequence[Posterior]], Iterator[Finding]]
"""From the best solution and all posteriors, its own first, to what is wrong with it."""


def check(best: Solution, posteriors: Sequence[Posterior], earlier: Model | None = None) -> list[Finding]:
    """Run `CHECKS`. A model that passes them is also held against a discrepancy, and terms from outside its library.

    That search is costly. For the terms of an `earlier` model that passed it, and while the data speak against any
    discrepancy, it is only repeated where a curved term could hide a slight one.
    """
    found, scope = [finding for each in CHECKS for finding in each(best, posteriors)], None
    if best.residuals.large.any() or not objections(found):
        test = discrepancy(best)
        found += [
            *test.findings,
            _settled(test.bounds or _absent_terms(best)),
            *(guessed_numbers(best) if best.residuals.acceptable else ()),
        ]
        known = earlier is not None and has_passed(earlier) and earlier.posterior.has_terms_of(best.posterior)
        scope = _curves(best.posterior) if known and test.log_odds < 0 else None
        found += () if objections(found) else imitations(best)
    # A discrepancy says where a term is missing, and the search may say which.
    if (
        objections(found) <= {Code.DISCREPANCY, Code.POSSIBLE_DISCREPANCY}
        and scope != {}
        and (better := imitated_terms(best, scope))
    ):
        message = f"A term from outside the library explains the data better: {listed(better.terms, _MOST_NAMED)}."
        found.append(Finding(Code.BETTER_TERM, "doubt", message, better.terms))
    if best.estimate.structure.noise.disputed:  # The misfit may be the fault's.
        return [replace(each, severity="doubt") if each.severity == "misfit" else each for each in found]
    return found


def _settled(bounds: Mapping[str, float]) -> Finding:
    """What is said of a model if nothing stands against it, given how large a term each equation could still lack."""
    ranked = sorted(bounds, key=bounds.__getitem__, reverse=True)
    shares = listed([f"{float(f'{100 * min(bounds[state], 1):.2g}'):g}% for {state}" for state in ranked], _MOST_NAMED)
    message = f"{SETTLED.message} A missing term could still make up this much of the rate of change: {shares}."
    return replace(SETTLED, message=message, subjects=tuple(ranked)) if bounds else SETTLED


def _absent_terms(best: Solution) -> dict[str, float]:
    """For each equation, the most that one absent term of the library could make up of its rate of change."""
    structure, values, bounds = best.estimate.structure, best.estimate.values, dict[str, float]()
    fitted, absent = structure.fitted(values), best.quadratic.among(structure.optional & (values == 0))
    precision, count = best.quadratic.resolvable().precision(np.append(fitted, absent)), len(fitted)
    cross = precision[:count, count:]
    spare = precision.diagonal()[count:] - np.sum(cross * np.linalg.solve(precision[:count, :count], cross), axis=0)
    for column, error in zip(absent, np.maximum(spare, PRIOR_WIDTH**-2) ** -0.5, strict=True):
        state = structure.states[structure.equation[column]]
        bounds[state] = max(bounds.get(state, 0.0), SETTLING_ERRORS * float(error))
    return bounds


def has_passed(model: Model) -> bool:
    """Whether a model was checked, and nothing stood against it but where its data were lacking."""
    return bool(model.findings) and objections(model.findings) <= _OF_THE_DESIGN


def _curves(posterior: Posterior) -> dict[str, set[str]]:
    """By state, the variables in which a chosen term of its equation is not linear."""
    structure, curves = posterior.structure, dict[str, set[str]]()
    for rate, stoichiometry, *_ in compress(structure.terms, structure.optional & (posterior.best != 0)):
        if bent := {x.name for x in rate.free_symbols if x.name not in structure.basis.constants and (rate / x).has(x)}:
            for state, _ in stoichiometry:
                curves.setdefault(state, set()).update(bent)
    return curves


def dropped(first: Solution, best: Solution, structures: Sequence[Structure]) -> Iterator[Finding]:
    """Name the terms that a pattern in the residuals cost the `first` solution, and those that were undefined."""
    used = best.estimate.structure
    if names := tuple(map(used.label, np.flatnonzero((first.posterior.best != 0) & (best.posterior.best == 0)))):
        message = f"Left out as insignificant, given the correlated residuals: {listed(names, _MOST_NAMED)}."
        yield Finding(Code.DISTRUSTED_TERMS, "remark", message, names)
    if used.rules or used.hidden:
        return
    offered = next(structure for structure in structures if structure.name == used.name)
    lost = offered.rate[np.flatnonzero(offered.free[: len(offered.terms)] & ~used.free[: len(offered.terms)])]
    if names := tuple(offered.basis.names[rate] for rate in np.unique(lost)):
        message = f"Left out because they are undefined for part of the data: {listed(names, 2 * _MOST_NAMED)}."
        yield Finding(Code.UNDEFINED_TERMS, "remark", message, names)


def _too_few(best: Solution, _: Sequence[Posterior]) -> Iterator[Finding]:
    if _is_scant(best):
        count = best.estimate.likelihood.count
        yield Finding(Code.FEW_READINGS, "doubt", f"{count} readings are too few to check the equations.")


def _resting(best: Solution, _: Sequence[Posterior]) -> Iterator[Finding]:
    if names := best.residuals.resting:
        message = f"{', '.join(names)} hardly moved beyond the noise, so the data say little of the dynamics."
        yield Finding(Code.RESTING, "doubt", message, names)


def _unexplained(best: Solution, _: Sequence[Posterior]) -> Iterator[Finding]:
    residuals, structure = best.residuals, best.estimate.structure
    names = tuple(compress(structure.states, residuals.large))
    shares = ", ".join(f"{residuals.share[structure.states.index(name)]:.1%} for {name}" for name in names)
    said = f"The equations leave part of the rate of change unexplained: {shares}."
    suggestion = missing_terms(best) if names and not _is_scant(best) else None
    systematic = residuals.patterned or residuals.systematic
    slight = not suggestion and residuals.share.max() < SLIGHT
    if names and ((suggestion and suggestion.sufficient) or (systematic and not slight)):
        yield Finding(
            Code.UNEXPLAINED, "misfit", said if suggestion else f"{said} The residuals are systematic.", names
        )
        if suggestion:
            message = f"The terms that would help most: {listed(suggestion.terms, _MOST_NAMED)}."
            yield Finding(Code.MISSING_TERMS, "misfit", message, suggestion.terms)
        if not (suggestion and suggestion.sufficient):
            message = f"No common term accounts for all of it. {residuals.causes}"
            yield Finding(Code.MISSING_STATE, "misfit", message)
        return
    # In other coordinates, hidden states may have a nonlinear term that none of these resembles.
    bent = structure.hidden and structure.curved(best.estimate.values).any()
    if names and slight:
        yield Finding(Code.UNEXPLAINED, "doubt", f"{said} That is slight, but no common term accounts for it.", names)
    elif names and residuals.ample and not (suggestion or structure.rules or bent):
        yield Finding(Code.RANDOM_FORCING, "remark", f"{said} It looks like process noise (random forcing).", names)
    elif names:
        message = f"{said} The data cannot tell process noise from a missing term or state."
        yield Finding(Code.UNEXPLAINED, "doubt", message, names)
    if residuals.jumps:
        message = f"The equations cannot follow the states after {residuals.jumps}. Was the system disturbed?"
        yield Finding(Code.JUMPS, "doubt", message)


def _termless(best: Solution, _: Sequence[Posterior]) -> Iterator[Finding]:
    structure = best.estimate.structure
    empty = ~structure.coefficients(best.estimate.values).any(axis=1) & structure.cells(structure.free).any(axis=1)
    if names := tuple(compress(structure.states, empty & best.residuals.large)):
        yield Finding(Code.NO_TERMS, "doubt", f"{', '.join(names)} changes, but its equation has no terms.", names)


def _negative(best: Solution, _: Sequence[Posterior]) -> Iterator[Finding]:
    structure, noise, tested = best.estimate.structure, best.residuals.noise, best.residuals.tested
    names = tuple(name for name in structure.states if tested[name][0] < -BELOW_ZERO * noise.get(name, np.inf))
    if names and structure.nonnegative:
        message = (
            f"The readings of {', '.join(names)} lie well below zero, as no concentration can. Check the baseline."
        )
        yield Finding(Code.WRONG_SIGN, "doubt", message, names)


def _idle_reactions(best: Solution, _: Sequence[Posterior]) -> Iterator[Finding]:
    if not (rules := (structure := best.estimate.structure).rules):
        return
    present = structure.changes(np.flatnonzero(structure.found & (best.estimate.values != 0)))
    for change, form in rules.known:
        if change not in present:
            together = " and ".join(dict.fromkeys(form.monomial))
            message = f"The known reaction of {together} is left out, because a reactant was absent in every run."
            yield Finding(Code.UNDETERMINED_CONSTANT, "doubt", message, form.monomial)


def _patterned(best: Solution, _: Sequence[Posterior]) -> Iterator[Finding]:
    if best.residuals.patterned:
        count = np.ceil(best.residuals.autocorrelation_time)
        message = (
            f"The residuals are autocorrelated over about {count:.0f} samples, so the intervals are wider "
            "and a term needs more evidence."
        )
        yield Finding(Code.CORRELATED_RESIDUALS, "remark", message)


def coordinates(best: Solution, _: Sequence[Posterior]) -> Iterator[Finding]:
    """Say which equations depend on the coordinates of hidden states."""
    structure = best.estimate.structure
    if hidden := tuple(structure.hidden):
        holding = [not names.isdisjoint(hidden) for names in structure.basis.symbols]
        uses = np.count_nonzero(structure.coefficients(best.estimate.values)[:, holding], axis=1)
        names = [state for state, own in zip(structure.states, uses, strict=True) if own or state in hidden]
        message = (
            f"Hidden states were added: {', '.join(hidden)}. Their coordinates are a convention, on which the "
            f"terms and coefficients of {', '.join(names)} depend. Predictions do not, nor do the poles, gains and "
            "dead times."
        )
        yield Finding(Code.HIDDEN_STATES, "remark", message, hidden)


def _parameters(best: Solution, posteriors: Sequence[Posterior]) -> Iterator[Finding]:
    return of_posteriors(posteriors, best.residuals.tested)


def of_posteriors(posteriors: Sequence[Posterior], tested: Ranges) -> Iterator[Finding]:
    """The checks that need no residuals, given the range of each variable."""
    posteriors, equivalents = distinct_networks(posteriors, tested)
    best = posteriors[0]
    yield from equivalents
    yield from _contradictions(best)
    yield from _constant_inputs(best.structure, tested)
    yield from _rival_terms(best)
    close = [other for other in posteriors[1:] if other.weights[0] * SETTLING_ODDS > best.weights[0]]
    yield from _rival_structures(posteriors, close)
    namesakes = [other for other in posteriors[1:] if other.structure.name == best.structure.name]
    yield from _rival_orders(best, [other for other in namesakes if other.structure.states != best.structure.states])
    namesakes = [other for other in namesakes if other.structure.states == best.structure.states]
    forms = [other for other in namesakes if other.structure.shaped != best.structure.shaped]
    yield from rival_forms(best, forms)
    yield from other_optima(best, [other for other in close if other in namesakes and other not in forms])
    yield from _vague(best)
    yield from undetermined(best)
    yield from at_bounds(best)


def _is_scant(best: Solution) -> bool:
    estimate = best.estimate
    shared = estimate.structure.shared[estimate.structure.fitted(estimate.values)]
    return bool(best.residuals.spare - np.sum(~shared) < READINGS_PER_PARAMETER * max(shared.sum(), 1))


def _contradictions(posterior: Posterior) -> Iterator[Finding]:
    for name in map(posterior.structure.label, np.flatnonzero(posterior.best * posterior.structure.signs < 0)):
        yield Finding(Code.WRONG_SIGN, "misfit", f"The data contradict the sign given for {name}.", (name,))


def _constant_inputs(structure: Structure, tested: Ranges) -> Iterator[Finding]:
    used = structure.names_in(structure.free)
    for name, (low, high) in tested.items():
        if low == high and name in used:
            message = f"{name} never varied from {low:g}, so its effect cannot be told from that of other terms."
            yield Finding(Code.CONSTANT_INPUT, "doubt", message, (name,))


def _rival_terms(posterior: Posterior) -> Iterator[Finding]:
    structure, weights, members = posterior.structure, posterior.weights, posterior.members
    if not len(close := np.flatnonzero(weights[1:] * SETTLING_ODDS > weights[0]) + 1):
        return
    inclusion = posterior.inclusion
    disputed = np.flatnonzero(((members[close] != 0) != (members[0] != 0)).any(axis=0) & structure.optional)
    disputed = disputed[np.argsort(np.abs(inclusion[disputed] - 0.5))]
    terms = listed([f"{structure.label(column)} ({inclusion[column]:.0%})" for column in disputed], _MOST_NAMED)
    message = f"These terms are in doubt, each with its probability of being present: {terms}."
    yield Finding(Code.DOUBTFUL_TERMS, "doubt", message, tuple(map(structure.label, disputed)))
    for rival in close[:2]:
        other = difference(structure, members[rival], structure, members[0])
        message = f"A rival with probability {weights[rival]:.0%}, against {weights[0]:.0%}, has {other}."
        yield Finding(Code.RIVAL_TERMS, "doubt", message)


def _rival_structures(posteriors: Sequence[Posterior], close: Sequence[Posterior]) -> Iterator[Finding]:
    names = tuple(dict.fromkeys(each.structure.name for each in (posteriors[0], *close)))
    if len(names) > 1:
        chances = [sum(each.weights.sum() for each in posteriors if each.structure.name == name) for name in names]
        rivals = listed([f"{name} ({chance:.0%})" for name, chance in zip(names, chances, strict=True)], _MOST_NAMED)
        yield Finding(Code.RIVAL_MECHANISMS, "doubt", f"The data do not yet choose between {rivals}.", names)


def _rival_orders(best: Posterior, others: Sequence[Posterior]) -> Iterator[Finding]:
    # A dead time imitates any fast lag, whose large coefficients the prior charges for one by one.
    odds = FREE_ODDS if any(each.found for each in best.structure.delays) else SETTLING_ODDS
    for other in (each for each in others if each.weights.sum() * odds > best.weights.sum()):
        own, rival = (f"{len(each.structure.states)} ({100 * each.weights.sum():.3g}%)" for each in (best, other))
        message = f"The data do not yet say whether the number of states is {own} or {rival}."
        yield Finding(Code.RIVAL_ORDERS, "doubt", message)


def _vague(posterior: Posterior) -> Iterator[Finding]:
    structure, support = posterior.structure, posterior.support
    weak = support[np.abs(posterior.best[support]) < SETTLING_ERRORS * posterior.errors]
    if names := tuple(map(structure.label, weak[~structure.is_constant[weak]])):
        message = f"Poorly determined: the coefficient of {listed(names, _MOST_NAMED)}."
        yield Finding(Code.VAGUE, "doubt", message, names)


CHECKS: tuple[Check, ...] = (
    _too_few,
    _resting,
    _unexplained,
    _termless,
    _negative,
    _idle_reactions,
    _patterned,
    coordinates,
    _parameters,
)
