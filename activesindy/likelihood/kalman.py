"""Compiled Kalman recursions that eliminate the true states from a linearised model.

The deviation δ of the true states from the path of linearisation obeys

    δ[k+1] = A[k] δ[k] + defect[k] + B[k] Δξ + w[k],        misfit[k] = δ[k] + e[k].

Readings are taken in one at a time, so no matrix is inverted and a missing one is simply skipped. A link of
infinite variance starts the states afresh, which is also how one run follows another.
"""

from typing import NamedTuple

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.equations.compiling import compiled


class Chain(NamedTuple):
    """A linear state-space model. Link k leads from row k to row k + 1."""

    transitions: Floats  # A, (n_rows, n, n)
    defects: Floats  # (n_rows, n)
    misfits: Floats  # (n_rows, n), NaN where there is no reading
    link_variance: Floats  # of w, (n_rows, n)
    sensor_variance: Floats  # of e, (n_rows, n)
    start_variance: Floats  # (n,)


class Filtered(NamedTuple):
    """What is known of δ after each row."""

    gains: Floats  # (n_rows, n readings, n states)
    precisions: Floats  # of each innovation, (n_rows, n); 0 where there is no reading
    innovations: Floats  # (n_rows, n)
    means: Floats  # (n_rows, n)
    covariances: Floats  # (n_rows, n, n)


class Smoothed(NamedTuple):
    """What all rows say, each (n_rows, n). A pull is ∂log L by a disturbance, and a stiffness is its variance."""

    deviations: Floats
    sensor_pull: Floats
    sensor_stiffness: Floats
    link_pull: Floats
    link_stiffness: Floats


@compiled
def forward(chain: Chain) -> Filtered:
    """The Kalman filter, at Δξ = 0."""
    transitions, defects, misfits, link_variance, sensor_variance, start_variance = chain
    n_rows, n = misfits.shape
    gains, covariances, product = np.zeros((n_rows, n, n)), np.zeros((n_rows, n, n)), np.zeros((n, n))
    precisions, innovations, means = np.zeros((n_rows, n)), np.zeros((n_rows, n)), np.zeros((n_rows, n))
    for k in range(n_rows):
        if k == 0 or link_variance[k - 1, 0] == np.inf:
            for i in range(n):
                covariances[k, i, i] = start_variance[i]
        else:
            for i in range(n):
                means[k, i] = defects[k - 1, i]
                for j in range(n):
                    means[k, i] += transitions[k - 1, i, j] * means[k - 1, j]
                    total = 0.0
                    for m in range(n):
                        total += transitions[k - 1, i, m] * covariances[k - 1, j, m]
                    product[i, j] = total
                for j in range(i + 1):
                    total = link_variance[k - 1, i] if i == j else 0.0
                    for m in range(n):
                        total += product[i, m] * transitions[k - 1, j, m]
                    covariances[k, i, j] = covariances[k, j, i] = total
        for i in range(n):
            if np.isnan(misfits[k, i]):
                continue
            variance = max(covariances[k, i, i], 0.0) + sensor_variance[k, i]
            precisions[k, i], innovations[k, i] = 1 / variance, misfits[k, i] - means[k, i]
            for j in range(n):
                gains[k, i, j] = covariances[k, i, j] * precisions[k, i]
                means[k, j] += gains[k, i, j] * innovations[k, i]
            for j in range(n):
                for m in range(n):
                    covariances[k, j, m] -= gains[k, i, j] * gains[k, i, m] * variance
            for j in range(n):
                # The same value without the cancellation, which would swamp a precise sensor.
                covariances[k, i, j] = covariances[k, j, i] = gains[k, i, j] * sensor_variance[k, i]
    return Filtered(gains, precisions, innovations, means, covariances)


@compiled
def whiten(chain: Chain, filtered: Filtered, effects: Floats) -> Floats:
    """Filter B (n_rows, n, k) into regressors Z of that shape: the standardised innovations at Δξ are z − Z Δξ."""
    transitions, gains, precisions = chain.transitions, filtered.gains, filtered.precisions
    n_rows, n, width = effects.shape
    regressors, mean, ahead = np.zeros((n_rows, n, width)), np.zeros((n, width)), np.zeros((n, width))
    for k in range(n_rows):
        for i in range(n):
            if precisions[k, i] > 0:
                root = np.sqrt(precisions[k, i])
                for column in range(width):
                    regressors[k, i, column] = root * mean[i, column]
                for j in range(n):
                    gain = gains[k, i, j] / root
                    for column in range(width):
                        mean[j, column] -= gain * regressors[k, i, column]
        linked = chain.link_variance[k, 0] < np.inf
        for i in range(n):
            for column in range(width):
                ahead[i, column] = effects[k, i, column] if linked else 0.0
            for j in range(n if linked else 0):
                factor = transitions[k, i, j]
                for column in range(width):
                    ahead[i, column] += factor * mean[j, column]
        mean, ahead = ahead, mean
    return regressors


@compiled
def backward(chain: Chain, filtered: Filtered) -> Smoothed:
    """The disturbance smoother, which gives the states, leave-one-out residuals and the score of every variance."""
    transitions = chain.transitions
    gains, precisions, innovations, means, covariances = filtered
    n_rows, n = means.shape
    out = np.zeros((5, n_rows, n))
    deviations, sensor_pull, sensor_stiffness, link_pull, link_stiffness = out[0], out[1], out[2], out[3], out[4]
    pull, felt, stiffness, product = np.zeros(n), np.zeros(n), np.zeros((n, n)), np.zeros((n, n))
    for k in range(n_rows - 1, -1, -1):
        linked = n if chain.link_variance[k, 0] < np.inf else 0
        for i in range(linked):
            link_pull[k, i], link_stiffness[k, i] = pull[i], stiffness[i, i]
        for i in range(n):
            pull[i] = 0.0
            for m in range(linked):
                pull[i] += transitions[k, m, i] * link_pull[k, m]
            for j in range(n):
                total = 0.0
                for m in range(linked):
                    total += transitions[k, m, i] * stiffness[j, m]
                product[i, j] = total
        for i in range(n):
            deviations[k, i] = means[k, i]
            for j in range(n):
                deviations[k, i] += covariances[k, i, j] * pull[j]
            # Exact symmetry matters: no reading damps a lopsided rounding error, and chaos amplifies it.
            for j in range(i + 1):
                total = 0.0
                for m in range(linked):
                    total += product[i, m] * transitions[k, m, j]
                stiffness[i, j] = stiffness[j, i] = total
        for i in range(n - 1, -1, -1):
            if precisions[k, i] == 0:
                continue
            own_pull, own_stiffness = innovations[k, i] * precisions[k, i], precisions[k, i]
            for j in range(n):
                felt[j] = 0.0
                for m in range(n):
                    felt[j] += stiffness[j, m] * gains[k, i, m]
                own_pull -= gains[k, i, j] * pull[j]
                own_stiffness += gains[k, i, j] * felt[j]
            sensor_pull[k, i], sensor_stiffness[k, i] = own_pull, own_stiffness
            pull[i] += own_pull
            for j in range(n):
                stiffness[i, j] -= felt[j]
                stiffness[j, i] -= felt[j]
            stiffness[i, i] += own_stiffness
    return Smoothed(deviations, sensor_pull, sensor_stiffness, link_pull, link_stiffness)
