"""Compiled local search over sets of terms: add, drop or swap one term while that lowers the score.

The score of a set S is −2 log of its posterior probability, up to a constant: −g_Sᵀ H_SS⁻¹ g_S + log det H_SS, with
the wide prior's precision as the unit of H, and the penalties of the prior for its terms and their coefficients.
"""

from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np

from activesindy.data.arrays import Floats, Mask
from activesindy.equations.compiling import compiled
from activesindy.inference import prior

WRONG_SIGN = 1e13
"""The penalty of a coefficient whose sign the user has ruled out."""
_ROUNDING = 2e-15

_coefficient_penalty = cast(Callable[[float, float], float], compiled(prior.coefficient_penalty))


class Problem(NamedTuple):
    """A search over columns, each in units of its prior standard deviation."""

    precision: Floats  # (n_columns, n_columns), the prior's identity included
    vector: Floats  # (n_columns,)
    penalties: Floats  # (n_columns,), −2 log prior odds
    is_constant: Mask  # (n_columns,), those whose prior is just the Gaussian
    signs: Floats  # (n_columns,)
    required: Mask  # (n_columns,)


@compiled
def survey(problem: Problem, kept: Mask, banned: Mask, values: Floats, toggled: Floats) -> tuple[float, int, int]:
    """Score one set and all of its neighbours.

    Fills `values` with the set's coefficients, and `toggled` with the change of score from adding or dropping
    each column. Returns the score and the best move: a column to drop and one to add, each -1 for none.
    """
    precision, vector, penalties, is_constant, signs, required = problem
    width, size = len(vector), 0
    members = np.empty(width, np.int64)
    for column in range(width):
        values[column], toggled[column] = 0.0, np.inf
        if kept[column]:
            members[size] = column
            size += 1

    # Gauss–Jordan on [H_S· | g_S | I]. It leaves H_SS⁻¹ times each part, and the rest's Schur complement on the way.
    table, outside = np.zeros((size + 1, width + 1 + size)), np.empty((4, width + 1 + size))
    spare, pull, allowed, row, score = outside[0], outside[1], outside[2], outside[3], 0.0
    for column in range(width):
        spare[column], pull[column] = precision[column, column], vector[column]
        allowed[column] = not (kept[column] or banned[column])
    for a in range(size):
        member = members[a]
        for column in range(width):
            table[a, column] = precision[member, column]
        table[a, width], table[a, width + 1 + a] = vector[member], 1.0
    for a in range(size):
        pivot = max(table[a, members[a]], 1.0)  # The prior guarantees 1; only rounding gives less.
        inverse, drive = 1 / pivot, table[a, width]
        score += np.log(pivot) - drive * drive * inverse
        for column in range(width + 2 + a):
            row[column] = table[a, column] * inverse
        for column in range(width):
            spare[column] -= row[column] * row[column] * pivot
            pull[column] -= row[column] * drive
        for b in range(size):
            factor = table[b, members[a]]
            for column in range(width + 2 + a):
                table[b, column] = row[column] if b == a else table[b, column] - factor * row[column]

    best, drop, add = -1e-6, -1, -1
    for a in range(-1, size):
        # Row -1 is empty and drops nothing, so that additions and swaps share one loop.
        leaving, value, variance, change, shares = -1, 0.0, 1.0, 0.0, table[a]
        if a >= 0:
            leaving, value, variance = members[a], table[a, width], table[a, width + 1 + a]
            penalty = WRONG_SIGN if value * signs[leaving] < 0 else 0.0
            paid = penalties[leaving] + _coefficient_penalty(value, variance)
            values[leaving], score = value, score + penalty + (0.0 if is_constant[leaving] else paid + np.log(variance))
            if required[leaving]:
                continue
            change = toggled[leaving] = value * value / variance - paid - penalty
            if change < best:
                best, drop, add = change, leaving, -1
        # Few swaps can win even if a coefficient were free, and a loop with no branch finds those many times faster.
        inverse, needed, hopeful = 1 / variance, change - best, int(a < 0)
        for column in range(width):
            share = shares[column] * inverse
            freed, drive = spare[column] + share * shares[column], pull[column] + share * value
            hopeful += allowed[column] * (drive * drive - (needed + penalties[column]) * freed) > 0
        for column in range(width if hopeful else 0):
            share = shares[column] * inverse
            freed, drive = max(spare[column] + share * shares[column], 1.0), pull[column] + share * value
            bound = change + penalties[column] - drive * drive / freed
            if (bound < best or a < 0) and allowed[column] and drive * signs[column] >= 0:
                total = bound + _coefficient_penalty(drive / freed, 1 / freed)
                if a < 0:
                    toggled[column] = total
                if total < best:
                    best, drop, add = total, leaving, column
    return score, drop, add


@compiled
def descend(problem: Problem, sets: Mask, bans: Mask, most_moves: int) -> tuple[Floats, Floats]:
    """Move each of `sets` (n_sets, n_columns), in place, towards a local optimum that adds none of its `bans`.

    Returns their scores (n_sets,) and coefficients (n_sets, n_columns).
    """
    scores, values, toggled = np.empty(len(sets)), np.empty(sets.shape), np.empty(sets.shape[1])
    for index in range(len(sets)):
        kept, previous, drop, add, done = sets[index], np.inf, -1, -1, False
        for move in range(most_moves + 2):
            scores[index], next_drop, next_add = survey(problem, kept, bans[index], values[index], toggled)
            wrong_sign = scores[index] > WRONG_SIGN / 2
            if done:
                break
            # A move's score is only foreseen for the terms that it touches. One that turns out worse is undone.
            if scores[index] >= previous and not wrong_sign and move:
                drop, add, done = add, drop, True
            elif max(next_drop, next_add) < 0 or move == most_moves:
                break
            else:
                drop, add, previous = next_drop, next_add, scores[index]
            if drop >= 0:
                kept[drop] = False
                bans[index, drop] |= wrong_sign
            if add >= 0:
                kept[add] = True
    return scores, values


def pruned(problem: Problem, start: Mask) -> Mask:
    """Work down from a set (n_columns,). From all columns, that finds terms which only help together."""
    kept, covariance = start | problem.required, np.zeros_like(problem.precision)
    block = np.ix_(kept, kept)
    # For variables far from zero, the prior's identity can be lost in rounding and leave the matrix singular.
    covariance[block] = np.linalg.inv(problem.precision[block] * (1 + _ROUNDING * np.eye(kept.sum())))
    _eliminate(problem, covariance, covariance @ problem.vector, kept)
    return kept


@compiled
def _eliminate(problem: Problem, covariance: Floats, values: Floats, kept: Mask) -> None:
    """From the fit of the `kept` columns, drop the least useful one while that lowers the score. Works in place."""
    while True:
        best, drop = 0.0, -1
        for column in range(len(kept)):
            if kept[column] and not problem.required[column]:
                value, variance = values[column], covariance[column, column]
                change = value**2 / variance - problem.penalties[column] - _coefficient_penalty(value, variance)
                if change < best:
                    best, drop = change, column
        if drop < 0:
            return
        kept[drop] = False
        for a in range(len(kept)):
            if kept[a]:
                factor = covariance[a, drop] / covariance[drop, drop]
                values[a] -= factor * values[drop]
                for b in range(len(kept)):
                    covariance[a, b] -= factor * covariance[drop, b]
