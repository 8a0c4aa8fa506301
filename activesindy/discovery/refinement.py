"""Gauss–Newton on the likelihood, in turn with the term search."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.discovery.evidence import PRIOR_WIDTH, Evidence
from activesindy.discovery.likelihood import Linearisation, Noise
from activesindy.discovery.selection import prices, rank
from activesindy.discovery.series import Series
from activesindy.dynamics.basis import Basis
from activesindy.dynamics.flow import VectorField

POLISH_STEPS = 8
ROUNDS = 8
CHALLENGERS = 3
MARGIN = 8.0
NOISE_STEPS = 4
DENSE = (3.0, 1.0, 0.5, 0.25)
SPARSE = (0.25, 0.12, 0.06)
DENSE_WIDTH = 0.3
DRIFT_SEED = 0.3


@dataclass(frozen=True, eq=False)
class Estimate:
    coefficients: Floats
    states: Floats
    noise: Noise
    score: float = np.inf

    @property
    def key(self) -> bytes:
        return (self.coefficients != 0).tobytes()


@dataclass(frozen=True, eq=False)
class Task:
    basis: Basis
    series: Series
    spread: Floats
    scale: Floats
    drifting: Mask

    @cached_property
    def prices(self) -> Floats:
        return prices(self.basis).ravel()

    def linearise(self, estimate: Estimate, columns: Ints) -> Linearisation:
        field = VectorField(self.basis, estimate.coefficients)
        return Linearisation.about(field, estimate.states, self.series, self.spread, estimate.noise, columns)

    def evidence(self, estimate: Estimate) -> tuple[Evidence, Linearisation]:
        free, size = np.flatnonzero(self.basis.free), self.basis.free.size
        linear = self.linearise(estimate, free)
        information, vector = np.zeros((size, size)), np.zeros(size)
        information[np.ix_(free, free)], vector[free] = linear.normal_equations()
        return Evidence(information, vector + information @ estimate.coefficients.ravel(), self.scale), linear

    def step(self, estimate: Estimate, columns: Ints, width: Floats, tune: int = 0) -> tuple[float, float, Estimate]:
        linear = self.linearise(estimate, columns)
        information, score = linear.normal_equations()
        values = estimate.coefficients.ravel()[columns] / width
        precision = information * np.outer(width, width) + np.eye(len(columns))
        gradient = score * width - values
        change = np.linalg.solve(precision, gradient)
        gain = float(change @ gradient)
        total = linear.deviance() + values @ values + np.linalg.slogdet(precision)[1] + self.prices[columns].sum()
        moved = linear.moved(change * width)
        for _ in range(tune):
            moved = moved.with_likelier_noise(self.drifting)
        coefficients = estimate.coefficients.copy()
        coefficients.flat[columns] += change * width
        states = estimate.states + moved.smoothed.deviations
        return total - gain, gain, Estimate(coefficients, states, moved.noise)

    def polish(self, estimate: Estimate, tune: int = 0, bar: float = np.inf) -> Estimate:
        columns = np.flatnonzero((estimate.coefficients != 0) & self.basis.free)
        width = PRIOR_WIDTH * self.scale.ravel()[columns]
        best, previous = replace(estimate, score=np.inf), np.inf
        for _ in range(POLISH_STEPS):
            score, gain, following = self.step(estimate, columns, width, tune)
            if not np.isfinite(score + following.states.sum()):
                break
            best = replace(following, score=score, noise=estimate.noise)
            if abs(previous - score) < 0.3 and gain < 1 or score - 2 * abs(previous - score) > bar:
                break
            estimate, previous = following, score
        return best

    def retune(self, estimate: Estimate) -> Estimate:
        noise = estimate.noise
        drift = np.maximum(noise.drift, DRIFT_SEED * noise.sensor / np.sqrt(self.series.step)) * self.drifting
        return self.polish(replace(estimate, noise=Noise(noise.sensor, drift)), NOISE_STEPS)

    def relax(self, estimate: Estimate, starts: Sequence[Floats]) -> Estimate:
        columns = np.flatnonzero(self.basis.free)
        width = (DENSE_WIDTH * self.scale * 0.5 ** np.maximum(self.basis.complexity - 1, 0)).ravel()[columns]
        sensor = estimate.noise.sensor
        unit = sensor / np.sqrt(self.series.step) * self.drifting
        for level in DENSE:
            estimate = self.step(replace(estimate, noise=Noise(sensor, level * unit)), columns, width)[2]
        for level in SPARSE:
            estimate = replace(estimate, noise=Noise(sensor, level * unit))
            evidence, linear = self.evidence(estimate)
            members, _ = rank(evidence, self.basis, starts)
            estimate, starts = self.follow(estimate, linear, members[0]), members[:1]
        return estimate

    def follow(self, estimate: Estimate, linear: Linearisation, coefficients: Floats) -> Estimate:
        moved = linear.moved((coefficients - estimate.coefficients)[self.basis.free])
        return Estimate(coefficients, estimate.states + moved.smoothed.deviations, estimate.noise)

    def refine(self, estimate: Estimate, starts: Sequence[Floats] = ()) -> "Outcome":
        seen = set()
        best = self.retune(estimate)
        for round in range(ROUNDS):
            seen.add(best.key)
            evidence, linear = self.evidence(best)
            members, scores = rank(evidence, self.basis, [best.coefficients, *starts])
            keys = [(member != 0).tobytes() for member in members]
            own = scores[keys.index(best.key)] if best.key in keys else np.inf
            tried = {best.key: best}
            for member, score, key in zip(members, scores, keys):
                if len(tried) > CHALLENGERS or score > own + MARGIN:
                    break
                # One more or one fewer term is too near for the linearisation to mislead.
                if key == best.key or score > own and np.count_nonzero((member != 0) != (best.coefficients != 0)) == 1:
                    continue
                tried[key] = self.polish(self.follow(best, linear, member), bar=best.score + 16)
                if tried[key].score < best.score - MARGIN:
                    break
            winner = min(tried.values(), key=lambda e: e.score)
            if winner.key in seen or round == ROUNDS - 1:
                break
            best, starts = self.retune(winner), members[:4]
        table = {key: (max(score - own, 0.0), member) for member, score, key in zip(members, scores, keys) if np.isfinite(own)}
        table |= {key: (max(e.score - best.score, 0.0), e.coefficients) for key, e in tried.items() if np.isfinite(e.score)}
        table.pop(best.key, None)
        ranked = [(0.0, best.coefficients), *sorted(table.values(), key=lambda e: e[0])]
        return Outcome(best, evidence, linear, np.array([m for _, m in ranked]), np.array([s for s, _ in ranked]))


@dataclass(frozen=True, eq=False)
class Outcome:
    best: Estimate
    evidence: Evidence
    linear: Linearisation
    members: Floats
    scores: Floats
