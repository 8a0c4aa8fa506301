"""A score test of every fault of the rig, against one linearisation of a fit."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from activesindy.data.arrays import Floats, Ints
from activesindy.equations.noise import VARIATION, Fault
from activesindy.inference.prior import coefficient_penalty, departure_penalty, term_penalties
from activesindy.likelihood.gaussian import GaussianColumns, integrated_out
from activesindy.likelihood.quadratic import PRIOR_WIDTH
from activesindy.likelihood.trajectories.faults import relative_steps
from activesindy.likelihood.trajectories.likelihood import TrajectoryLikelihood
from activesindy.likelihood.trajectories.linearisation import Linearisation
from activesindy.likelihood.trajectories.sensor_faults import SENSOR_FAULTS, sensor_sensitivities

SIZES = np.geomspace(1e-3, 0.5, 19)
"""The sizes that are weighed: as a share of a sensor's spread where the fault is largest, or of a parameter."""
MOST_FAULTS = 3
MOST_COLUMNS = 400
"""Only so many unknowns of single runs are tried, which are those of the first runs."""


class Diagnosis(NamedTuple):
    """Some faults, to first order."""

    faults: tuple[Fault, ...]  # with their likeliest sizes
    gain: float  # the drop in score that they promise
    saving: float  # what dropping the terms that they make idle adds to that
    variance: float  # that of the residuals which they leave, against the sensors' present noise
    bias: Floats  # (k, k), the expected outer product of the error that a fault of all runs may leave in the parameters


class Hypothesis(NamedTuple):
    """Faults of size 1 that grow together, with the columns of all their unknowns and the prior's penalty."""

    faults: Sequence[Fault]
    columns: Ints
    penalty: float


def diagnose(likelihood: TrajectoryLikelihood, values: Floats, linear: Linearisation) -> Diagnosis | None:
    """The likeliest faults, given a fault-free linearisation about θ in its fitted parameters.

    The first is named even if it is less likely than none. None if the linearisation has overflowed.
    """
    structure, columns = likelihood.structure, likelihood.structure.fitted(values)
    widths, count = PRIOR_WIDTH * likelihood.scale[columns], max(likelihood.count - linear.unknown_starts, 1)
    faulty, hypotheses = _tabulate(likelihood, values, linear, widths)
    if not np.isfinite(faulty.sum()):
        return None
    terms, found, gain = np.arange(1, len(columns) + 1), list[Fault](), 0.0
    left = integrated_out(faulty, terms)
    for _ in range(MOST_FAULTS):
        weighed = np.array([weigh(left, count, each) for each in hypotheses])
        (earned, size), best = weighed[place := weighed[:, 0].argmax()].tolist(), hypotheses[place]
        if not found:
            bias = _bias(faulty, left, terms, hypotheses, weighed) * np.outer(widths, widths)
        elif earned < 0:
            break
        left, faulty = (integrated_out(products, best.columns, size) for products in (left, faulty))
        found, gain = [*found, *(replace(fault, size=fault.size * size) for fault in best.faults)], gain + earned
        hypotheses = [each for each in hypotheses if set(each.faults).isdisjoint(best.faults)]
        if earned < 0 or not hypotheses:
            break
    own, weights = GaussianColumns.of(faulty[np.ix_(terms, terms)]), values[columns] / widths
    weights, variances = weights + own.mean(faulty[terms, 0] - weights), np.sum(own.root**2, axis=1)
    savings = term_penalties(structure)[columns] + coefficient_penalty(weights, variances) - weights**2 / variances
    saving = float(np.maximum(savings, 0.0) @ structure.optional[columns])
    variance = max(float(left[0, 0]) / count, 1e-12)  # The sizes were weighed against the present noise.
    return Diagnosis(tuple(replace(f, size=f.size * variance**0.5) for f in found), gain, saving, variance, bias)


def weigh(products: Floats, count: int, hypothesis: Hypothesis) -> tuple[float, float]:
    """The drop in score that a hypothesis earns, and its size, given the inner products of all columns."""
    across = products[hypothesis.columns]
    gain, size = over_sizes(across[:, hypothesis.columns], across[:, 0], products[0, 0], count)
    return float(gain - hypothesis.penalty), float(size)


def over_sizes(gram: Floats, score: Floats, total: float, count: int) -> tuple[Floats, Floats]:
    """The drop in score (...) that some columns earn over all `SIZES`, and their size. The noise's scale is free.

    Args:
        gram: (..., m, m), their inner products.
        score: (..., m), those with the residuals.
        total: The χ² of the residuals.
        count: How many of those are free.
    """
    sized = GaussianColumns.of(gram[..., None, :, :]).scaled(SIZES)
    explained = sized.explained(SIZES[:, None] * score[..., None, :]) / max(total, 1e-12 * count)
    gains = -count * np.log(np.maximum(1 - explained, 1e-12)) - sized.log_determinant
    odds = np.exp((gains - (best := gains.max(axis=-1))[..., None]) / 2)
    # The mean square allows for how uncertain the size is, as Student's t would.
    return best + 2 * np.log(odds.mean(axis=-1)), np.sqrt(odds @ SIZES**2 / odds.sum(axis=-1))


def _bias(products: Floats, left: Floats, terms: Ints, hypotheses: Sequence[Hypothesis], weighed: Floats) -> Floats:
    """`Diagnosis.bias`, given the products before and after the `terms` adapt, and each gain and size (n, 2).

    A fault that all runs share does not average out, and the terms can imitate so much of it that it is never proved.
    So it is allowed for as soon as the data favour it at all.
    """
    shared = [(own := SENSOR_FAULTS.get(each.faults[0].kind)) and not own.per_run for each in hypotheses]
    favoured = [k for k, each in enumerate(hypotheses) if shared[k] and weighed[k, 0] + each.penalty > 0]
    bias = np.zeros((len(terms), len(terms)))
    for place, probability in zip(favoured, softmax(weighed[favoured, 0] / 2) if favoured else (), strict=True):
        columns, size = hypotheses[place].columns, weighed[place, 1]
        fault = GaussianColumns.of(size**2 * left[np.ix_(columns, columns)])
        weights = size * np.column_stack([fault.mean(size * left[columns, 0]), fault.root])
        shifts = GaussianColumns.of(products[np.ix_(terms, terms)]).mean(weights.T @ products[np.ix_(columns, terms)])
        bias += probability * shifts.T @ shifts
    return bias


def _tabulate(
    likelihood: TrajectoryLikelihood, values: Floats, linear: Linearisation, widths: Floats
) -> tuple[Floats, list[Hypothesis]]:
    """The inner products of the residuals, the parameters, the common unknowns and each run's own; and the faults."""
    structure, series, runs = likelihood.structure, likelihood.series, likelihood.series.separate_runs
    columns, read = structure.fitted(values), np.flatnonzero(~series.hidden)
    common, own = list[list[Fault]](), list[list[Fault]]()
    for name, kind in SENSOR_FAULTS.items():
        if len(runs) > 1 or not kind.per_run:
            sizes = likelihood.spread / np.abs(kind.pattern(series)).max()
            (own if kind.per_run else common).append([Fault(name, series.names[k], float(sizes[k])) for k in read])
    sensors = linear.whitened(sensor_sensitivities([*chain(*common, *own)], series))
    table = np.concatenate([linear.residuals[..., None], linear.regressors * widths, sensors], axis=-1)
    each = np.array([(part := table[rows].reshape(-1, table.shape[-1])).T @ part for rows in runs])
    p, m, shared = len(columns), len(read), 1 + len(columns) + len(read) * len(common)
    hypotheses = [*_hypotheses(common, np.arange(1 + p, shared)[None], m)]
    if len(runs) == 1:
        return each[0], hypotheses

    local = np.r_[1 : 1 + p, shared : table.shape[-1]]
    count = np.clip(MOST_COLUMNS // len(local), 2, len(runs))
    steps = np.append(relative_steps(structure, values, columns) / widths, np.ones(m * len(own)))
    places = shared + np.arange(count * len(local)).reshape(count, -1)
    products = np.zeros((shared + places.size,) * 2)
    products[:shared, :shared] = each.sum(axis=0)[:shared, :shared]
    products[shared:, :shared] = (each[:count, local, :shared] * steps[:, None]).reshape(-1, shared)
    products[:shared, shared:] = products[shared:, :shared].T
    products[places[..., None], places[:, None]] = each[:count, local[:, None], local] * np.outer(steps, steps)
    varying = _hypotheses([[Fault(VARIATION, structure.label(k), 1.0) for k in columns]] * bool(p), places[:, :p], p)
    return products, [*hypotheses, *varying, *_hypotheses(own, places[:, p:], m)]


def _hypotheses(kinds: Sequence[Sequence[Fault]], columns: Ints, choices: int) -> Iterator[Hypothesis]:
    """Each fault alone, and those of one kind together, given their columns (n_runs, n_faults of all kinds)."""
    for faults, own in zip(kinds, np.hsplit(columns, len(kinds) or 1), strict=False):
        for fault, column in zip(faults, own.T, strict=True):
            yield Hypothesis([fault], column, departure_penalty(1, choices))
        if len(faults) > 1:
            together = [Fault(VARIATION, "", 1.0)] if faults[0].kind == VARIATION else faults
            yield Hypothesis(together, own.ravel(), departure_penalty(len(faults), choices))
