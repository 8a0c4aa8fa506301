"""The noise that makes a track likeliest, and whether its residuals look like noise at all."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.likelihood.trajectories.linearisation import START_WIDTH
from activesindy.likelihood.trajectories.preparation import SENSOR_FLOOR
from activesindy.streaming.filtering import GATE, Variances
from activesindy.streaming.track import Track

LEAST_MODEL_ERROR = 1e-3
"""No link is trusted beyond this share of the usual movement in it, nor beyond this share of the sensor noise."""
MOST_STRAINED = 0.05
"""If more links than this share give way, they are no accidents."""
_LEAP = 0.03
_MOST_STEPS = 8


@dataclass(frozen=True, eq=False)
class Sizes:
    """What noise is measured against.

    Attributes:
        spread: (n_states,), the standard deviation of each state.
        movement: (n_states,), how far it usually moves in a link.
        step: The usual duration of a link.
    """

    spread: Floats
    movement: Floats
    step: float

    def bounded(self, sensor: Floats, relative: Floats, drift: Floats) -> Variances:
        sensor = np.maximum(sensor, (SENSOR_FLOOR * self.spread) ** 2)
        least = LEAST_MODEL_ERROR**2 * np.maximum(self.movement**2, sensor) / self.step
        return Variances(sensor, relative, np.maximum(drift, least), (START_WIDTH * self.spread) ** 2)


def likeliest(track: Track, sizes: Sizes) -> Track:
    """The track with the noise of greatest marginal likelihood, or some steps towards it."""
    track = min(track, *(replace(track, variances=leap) for leap in _leaps(track, sizes)), key=Track.deviance)
    for _ in range(_MOST_STEPS):
        previous, track = track, replace(track, variances=_likelier(track, sizes))
        if alike(previous, track, sizes):
            break
    return track


def loosened(track: Track, sizes: Sizes) -> Variances | None:
    """Model error enough for most links to hold; None if they do. `likeliest` cannot see those that gave way."""
    if not (overrun := track.strained > 2 * MOST_STRAINED).any():
        return None
    needed = GATE**2 * np.quantile(track.slack, 1 - MOST_STRAINED, axis=0) / sizes.step
    return track.variances._replace(drift=track.variances.drift + overrun * needed)


def alike(one: Track, other: Track, sizes: Sizes) -> bool:
    """Whether two estimates of the noise weigh the samples alike. A variance too small to matter may differ."""

    def measures(track: Track) -> Floats:
        sensor, drift = track.chain.sensor_variance[:: 1 + len(track.path) // 64], track.variances.drift * sizes.step
        return np.log([sensor + drift, np.sqrt(drift + 1e-5 * sensor)])

    return bool(np.abs(measures(one) - measures(other)).mean(axis=1).max() < 0.1)


def persistence(residuals: Floats) -> Floats:
    """(n_states,): for how many rows the residuals (n_rows, n_states) move together. White noise gives 1."""
    n_rows, power = len(residuals), np.abs(np.fft.rfft(residuals, 2 * len(residuals), axis=0)) ** 2
    products = np.fft.irfft(power, axis=0)[:n_rows]
    correlations = products[1:] / np.where(products[0] > 0, products[0], np.inf)
    clear = np.logical_and.accumulate(correlations > 3 / np.sqrt(n_rows), axis=0)
    # Residuals far below the least noise that is assumed may do as they like.
    weight = np.minimum(products[0] / n_rows, 1)
    return np.asarray(np.maximum((1 + 2 * np.sum(correlations * clear, axis=0)) * weight, 1.0))


def _leaps(track: Track, sizes: Sizes) -> Iterator[Variances]:
    """Guesses that small steps would take too long to reach, since the likelihood is flat in a negligible variance."""
    (sensor, relative, drift, _), residuals = track.variances, track.residuals
    yield sizes.bounded(sensor, relative, np.maximum(drift, _LEAP**2 * sensor / sizes.step))
    # Residuals that alternate in sign show sensor noise that was taken for model error. It enters a step twice.
    alternating = np.sum(residuals[1:] * residuals[:-1], axis=0) < -np.sqrt(len(residuals))
    if (moved := 0.9 * drift * alternating).any():
        yield sizes.bounded(sensor + moved * sizes.step / 2, relative, drift - moved)


def _likelier(track: Track, sizes: Sizes) -> Variances:
    (sensor, relative, drift, _), smoothed = track.variances, track.smoothed
    readings, links = (
        (smoothed.sensor_score**2, smoothed.sensor_information),
        (smoothed.link_score**2, smoothed.link_information),
    )
    return sizes.bounded(
        _stepped(sensor, np.ones((len(track.path), 1)), *readings, price=0.0, proof=0.0),
        _stepped(relative, track.expected**2, *readings, price=1.0, proof=4.0),
        _stepped(drift, track.spans[:, None], *links, price=1.0, proof=np.inf),
    )


def _stepped(variance: Floats, loads: Floats, pulls: Floats, stiffness: Floats, price: float, proof: float) -> Floats:
    """MacKay's update of a variance (n_states,): the squared disturbances over the freedom that they took.

    Args:
        variance: The present value.
        loads: (n_rows, n_states or 1), how many times each row's disturbance holds it.
        pulls: (n_rows, n_states), the squared slope of the log likelihood by each disturbance.
        stiffness: (n_rows, n_states), what that is expected to be.
        price: How many degrees of freedom draw it towards zero.
        proof: The update multiplies, so it cannot lift a variance that has sunk to nothing. Half of Fisher's step
            does so, if the score is at least this many standard errors.
    """
    pulled, expected = np.einsum("ki,ki->i", loads, pulls), np.einsum("ki,ki->i", loads, stiffness)
    with np.errstate(all="ignore"):
        curvature = np.sum((loads * stiffness) ** 2, axis=0)
        scaled = variance * pulled / (expected + price * np.minimum(1 / variance, expected))
        lifted = np.where(pulled - expected > proof * np.sqrt(2 * curvature), (pulled - expected) / curvature / 2, 0.0)
    return np.where(expected > 0, np.fmax(scaled, lifted), variance)
