"""The extended Kalman filter that follows a stream, one sample after another.

A reading far from its prediction is first taken for a glitch, and skipped. If the next one is far off too, the state
has moved: the link before it gives way, just enough to leave a residual of `GATE`. So no reading weighs more than that.
"""

from typing import NamedTuple

import numpy as np

from activesindy.data.arrays import Floats, Ints
from activesindy.equations.compiling import compiled
from activesindy.equations.flow import MOST_STEPS, VectorField
from activesindy.equations.operations import Program, execute
from activesindy.streaming.samples import LARGEST

GATE = 4.0
"""The largest standardised residual."""
_MOST_WILD = 10
"""So many readings in a row are skipped if they lie far outside all that the state has done, as error codes do."""
_PACE = 0.15
"""A Runge–Kutta step lasts at most this share of the fastest time constant, so that it errs by under 10⁻⁶."""
_NODES = (0.0, 0.5, 0.5, 1.0)
_WEIGHTS = (1 / 6, 1 / 3, 1 / 3, 1 / 6)


class Variances(NamedTuple):
    """Each (n_states,)."""

    sensor: Floats  # of a reading
    relative: Floats  # what a reading has on top of that, as a share of the state's square
    drift: Floats  # of the model error that builds up in a unit of time
    ignorance: Floats  # of a state of which nothing is known


class Belief(NamedTuple):
    """What is known of the states after one sample."""

    mean: Floats  # (n_states,)
    covariance: Floats  # (n_states, n_states)
    wary: Floats  # (n_states,), how many readings in a row were far off


class Trail(NamedTuple):
    """What the filter leaves behind. Link k leads from row k to row k + 1."""

    path: Floats  # (n_rows, n_states), the mean after each row
    ends: Floats  # (n_rows, n_states), the prediction of each link
    steps: Ints  # (n_rows,), the Runge–Kutta steps of each link; 0 where it diverged
    slack: Floats  # (n_rows, n_states), the variance by which each link gave way
    residuals: Floats  # (n_rows, n_states), standardised but not limited; NaN where there is no reading
    readings: Floats  # (n_rows, n_states), NaN where one is missing or was skipped


def follow(
    field: VectorField, discrete: bool, table: Floats, variances: Variances, belief: Belief
) -> tuple[Trail, Belief]:
    """Filter a table of samples, given the belief after its first row. Returns also the belief after its last."""
    n_rows, n = len(table), len(belief.mean)
    path, ends, slack = np.zeros((3, n_rows, n))
    residuals, steps = np.full((n_rows, n), np.nan), np.zeros(n_rows, np.int64)
    trail = Trail(path, ends, steps, slack, residuals, table[:, 1 : 1 + n].copy())
    belief = Belief(*(part.copy() for part in belief))
    memory, work = np.zeros((len(field.basis.tape.numbers), 1)), np.zeros((4, n, 1 + n))
    room = _Room(memory, np.zeros((n, 1)), np.zeros((n * n, 1)), *work)
    _follow(field.system.slope, field.system.jacobian, discrete, table, variances, belief, trail, room)
    return trail, belief


class _Room(NamedTuple):
    """Working space. A bundle (n_states, 1 + n_states) is a state beside its derivative by the link's start."""

    memory: Floats
    slope: Floats
    jacobian: Floats
    bundle: Floats
    base: Floats
    total: Floats
    rate: Floats


@compiled
def _follow(
    slope: Program,
    jacobian: Program,
    discrete: bool,
    table: Floats,
    variances: Variances,
    belief: Belief,
    trail: Trail,
    room: _Room,
) -> None:
    mean, n = belief.mean, len(belief.mean)
    for k in range(len(table)):
        if k > 0:
            for column in range(n, table.shape[1] - 1):
                room.memory[column, 0] = table[k - 1, 1 + column]
            span = 1.0 if discrete else table[k, 0] - table[k - 1, 0]
            steps = _cross(slope, jacobian, discrete, span, mean, room)
            trail.steps[k - 1] = steps * _predict(belief, room, span, variances, steps > 0)
            for i in range(n):
                trail.ends[k - 1, i] = mean[i]
            _correct(belief, variances, trail, k)
        for i in range(n):
            trail.path[k, i] = mean[i]


@compiled
def _cross(slope: Program, jacobian: Program, discrete: bool, span: float, start: Floats, room: _Room) -> int:
    """Leave the end of one link in `room.bundle`, and return its steps: 0 if it diverged."""
    memory, slopes, partials, bundle, base, total, rate = room
    n, steps, count = len(start), 1, 0
    for i in range(n):
        for j in range(1 + n):
            bundle[i, j] = start[i] if j == 0 else 1.0 * (j == 1 + i)
    while count < (1 if discrete else 4 * steps):
        for i in range(n):
            memory[i, 0] = bundle[i, 0]
        execute(slope, memory, slopes, len(slopes[0]))
        execute(jacobian, memory, partials, len(partials[0]))
        pace = 0.0  # The square of the eigenvalues' size, in any units.
        for i in range(n):
            rate[i, 0] = slopes[i, 0]
            for j in range(n):
                pace += abs(partials[i * n + j, 0] * partials[j * n + i, 0])
                rate[i, 1 + j] = 0.0
                for m in range(n):
                    rate[i, 1 + j] += partials[i * n + m, 0] * bundle[m, 1 + j]
        while count == 0 and not discrete and steps < MOST_STEPS and pace * span**2 > (_PACE * steps) ** 2:
            steps *= 2
        if not discrete and pace * span**2 > (2 * MOST_STEPS) ** 2:
            return 0
        stage, step = count % 4, span / steps
        for i in range(n):
            for j in range(1 + n):
                if stage == 0:
                    base[i, j] = total[i, j] = bundle[i, j]
                total[i, j] += _WEIGHTS[stage] * step * rate[i, j]
                ahead = total[i, j] if stage == 3 else base[i, j] + _NODES[stage + 1] * step * rate[i, j]
                bundle[i, j] = rate[i, j] if discrete else ahead
        count += 1
    return steps


@compiled
def _predict(belief: Belief, room: _Room, span: float, variances: Variances, sound: bool) -> bool:
    """Carry the belief over a link, and say if it was sound. If not, the mean stays and nothing is known."""
    mean, covariance, _ = belief
    bundle, product, n = room.bundle, room.rate, len(mean)
    for i in range(n):
        for j in range(n):
            product[i, j] = 0.0
            for m in range(n):
                product[i, j] += bundle[i, 1 + m] * covariance[m, j]
    for i in range(n):
        for j in range(i + 1):
            total = span * variances.drift[i] if i == j else 0.0
            for m in range(n):
                total += product[i, m] * bundle[j, 1 + m]
            covariance[i, j] = covariance[j, i] = total
        sound &= abs(bundle[i, 0]) < LARGEST and covariance[i, i] < LARGEST**2
    for i in range(n):
        mean[i] = bundle[i, 0] if sound else mean[i]
        for j in range(0 if sound else n):
            covariance[i, j] = variances.ignorance[i] * (i == j)
    return sound


@compiled
def _correct(belief: Belief, variances: Variances, trail: Trail, k: int) -> None:
    """Take in the readings of row k, one at a time."""
    mean, covariance, wary = belief
    n = len(mean)
    for i in range(n):
        sensor = variances.sensor[i] + variances.relative[i] * trail.ends[k - 1, i] ** 2
        error, variance = trail.readings[k, i] - mean[i], max(covariance[i, i], 0.0) + sensor
        if np.isnan(error):
            continue
        trail.residuals[k, i] = error / np.sqrt(variance)
        slack = (error / GATE) ** 2 - variance
        wary[i] = wary[i] + 1 if slack > 0 else 0
        if 0 < wary[i] <= (_MOST_WILD if error**2 > 4 * variances.ignorance[i] else 1):
            trail.readings[k, i] = np.nan
            continue
        if slack > 0:
            trail.slack[k - 1, i] = slack
            covariance[i, i] += slack
            variance += slack
        for j in range(n):
            mean[j] += covariance[i, j] / variance * error
            for m in range(n):
                if j != i and m != i:
                    covariance[j, m] -= covariance[i, j] * covariance[i, m] / variance
        for j in range(n):
            covariance[i, j] = covariance[j, i] = covariance[i, j] * sensor / variance
