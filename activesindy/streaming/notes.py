"""What the verdict on a stream has to say about its residuals."""

from collections.abc import Iterator, Sequence

import numpy as np

from activesindy.data.arrays import Floats, Mask
from activesindy.equations.text import listed
from activesindy.streaming.noise import MOST_STRAINED
from activesindy.streaming.track import Track

MOST_PERSISTENCE = 2.0
"""Residuals that move together for longer than this many samples are no noise."""
_ADVICE = "The library may lack a term, or the equations may be drifting."


def misfits(states: Sequence[str], lasting: Floats, track: Track) -> Iterator[str]:
    for state, rows, share in zip(states, lasting, track.strained, strict=True):
        if rows > MOST_PERSISTENCE:
            yield f"The prediction errors of {state} last for about {rows:.0f} samples, as noise would not. {_ADVICE}"
        elif share > MOST_STRAINED:
            yield f"{share:.0%} of the readings of {state} lie far from their predictions. {_ADVICE}"


def doubts(states: Sequence[str], resting: Mask, coefficients: Floats, lacking: Sequence[str]) -> Iterator[str]:
    if lacking:
        yield f"A term from outside the library explains the data better: {listed(lacking, 4)}."
    for state, rests, row in zip(states, resting, coefficients, strict=True):
        if rests:
            yield f"{state} has hardly moved beyond its noise, so the data say little about its equation."
        elif not row.any():
            yield f"No term explains how {state} moves."


def remarks(track: Track, gliding: bool) -> Iterator[str]:
    if gliding:
        yield "The inputs were taken to glide between samples, which fits better than holding them."
    among = f"Among the last {len(track.path):,} samples"
    if track.skipped:
        yield f"{among}, {track.skipped} of the readings lay far from their predictions and were left out."
    if lost := np.count_nonzero(track.spans[:-1] == 0):
        yield f"{among}, {lost} of the steps could not be integrated: they are too long, or a term is not finite there."
