"""Ensemble-SINDy: sparse regressions on resampled rows and libraries (Fasel, Kutz, Brunton and Brunton, 2022)."""

import warnings
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from activesindy.data.arrays import Floats, Mask
from activesindy.equations.structure import Structure
from activesindy.inference.posterior import Posterior
from activesindy.likelihood.trajectories.weak import WeakRegression

_RIDGE = 1e-4
_THRESHOLDINGS = 8


@dataclass(frozen=True)
class EnsembleSINDy:
    """Options of the weak-form ensemble. Columns and targets are scaled to unit size, so units do not matter.

    Args:
        n_models: How many members to fit, each on rows drawn with replacement.
        threshold: Sequential thresholding drops a term that accounts for less than this fraction of its equation.
        library_bagging: The probability that a term is left out of a member's library.
        inclusion: The plain ensemble keeps the terms chosen by this fraction of the members that were offered them.
        optimizer: Any PySINDy optimiser, to use in place of sequential thresholding.
        refine: Whether the members start the likelihood fit. If not, the plain ensemble is the answer.
    """

    n_models: int = 12
    threshold: float = 0.1
    library_bagging: float = 0.05
    inclusion: float = 0.6
    optimizer: Any = None
    refine: bool = True

    def __post_init__(self) -> None:
        if self.optimizer is not None and not hasattr(self.optimizer, "get_params"):
            raise TypeError(f"optimizer is a PySINDy optimiser, such as pysindy.STLSQ(), not {self.optimizer!r}.")
        if not isinstance(self.n_models, Integral):
            raise TypeError(f"n_models is a whole number, not {self.n_models!r}.")
        if self.n_models < 2 or self.threshold < 0 or not 0 <= self.library_bagging < 1 or not 0 < self.inclusion <= 1:
            raise ValueError(f"Expected n_models ≥ 2, threshold ≥ 0 and shares between 0 and 1, but got {self}.")

    def members(self, structure: Structure, weak: WeakRegression, rng: np.random.Generator) -> tuple[Floats, Mask]:
        """Each member's coefficients and the terms it was offered, both (n_models, n_states, n_terms)."""
        regression = _BaggedRegression(structure, weak)
        counts = regression.resample(self.n_models, rng)
        denied = rng.random((self.n_models, 1, weak.matrix.shape[1])) < self.library_bagging
        offered = regression.required | regression.free & ~denied
        if self.optimizer is not None:
            return regression.solve(counts, regression.choose(self.optimizer, counts, offered)), offered
        return regression.solve(counts, offered, self.threshold), offered

    def posterior(self, structure: Structure, weak: WeakRegression, rng: np.random.Generator) -> Posterior:
        """The plain ensemble's answer: the terms that most members chose, refitted, with their bootstrap spread."""
        (members, offered), regression = self.members(structure, weak, rng), _BaggedRegression(structure, weak)
        kept = regression.free & ((members != 0).sum(axis=0) >= self.inclusion * np.maximum(offered.sum(axis=0), 1))
        refits = regression.solve(regression.resample(self.n_models, rng), np.broadcast_to(kept, members.shape))
        best = np.median(refits, axis=0)
        spread = structure.by_term(refits - refits.mean(axis=0), 0.0)[:, structure.flat(best) != 0]
        # A member says nothing about a term that it was denied, so it gets no vote if that term was kept.
        voters = np.concatenate([best[None], members[~(kept & ~offered).any(axis=(1, 2))]])
        _, first, votes = np.unique(voters != 0, axis=0, return_index=True, return_counts=True)
        order = np.lexsort((-votes, first > 0))
        ranked = structure.flat(voters[first[order]])
        # The regression holds the constants where they are, so it knows nothing of their errors.
        covariance = np.pad(spread.T @ spread, (0, np.count_nonzero(structure.active(ranked[0])) - spread.shape[1]))
        return Posterior(structure, ranked, votes[order] / votes.sum(), covariance / (self.n_models - 1))


class _BaggedRegression:
    """The weak form with unit columns and targets, less the fixed terms."""

    def __init__(self, structure: Structure, weak: WeakRegression) -> None:
        columns, targets = (np.sqrt(np.mean(part**2, axis=0)) + 1e-300 for part in (weak.matrix, weak.slopes))
        self.free, self.required = map(structure.cells, (structure.free, structure.free & ~structure.optional))
        self.fixed, self.signs = map(structure.coefficients, (structure.fixed, structure.signs))
        self.units = targets[:, None] / columns
        self.matrix, self.targets = weak.matrix / columns, (weak.slopes - weak.matrix @ self.fixed.T) / targets

    def resample(self, n_models: int, rng: np.random.Generator) -> Floats:
        """(n_models, n_rows): the share of its sample that each row makes up."""
        n_rows = len(self.matrix)
        return rng.multinomial(n_rows, np.full(n_rows, 1 / n_rows), n_models) / n_rows

    def solve(self, counts: Floats, kept: Mask, threshold: float = 0.0) -> Floats:
        """Sequentially thresholded least squares for all members and equations at once."""
        grams = np.array([(self.matrix.T * weights) @ self.matrix for weights in counts])[:, None]
        moments = np.array([(self.targets.T * weights) @ self.matrix for weights in counts])
        # The ridge steadies the choice among collinear terms, and must not bias the last fit.
        for ridge in [_RIDGE] * (_THRESHOLDINGS if threshold else 0):
            values = _masked_solve(grams, moments, kept, ridge)
            strong = kept & ((np.abs(values) >= threshold) & (values * self.signs >= 0) | self.required)
            if np.array_equal(strong, kept):
                break
            kept = strong
        return np.where(kept, _masked_solve(grams, moments, kept, 1e-12) * self.units, self.fixed)

    def choose(self, optimizer: Any, counts: Floats, offered: Mask) -> Mask:
        """The terms that a PySINDy optimiser keeps. It is copied for each fit, since fits leave state behind."""
        from sklearn.base import clone

        kept = np.zeros_like(offered)
        for member, state in np.argwhere(offered.any(axis=2)):
            root, terms = np.sqrt(counts[member] * len(self.matrix))[:, None], offered[member, state]
            with warnings.catch_warnings(action="ignore"):  # Single members are often empty or unconverged.
                fitted = clone(optimizer).fit(root * self.matrix[:, terms], root * self.targets[:, [state]])
            kept[member, state, terms] = np.ravel(fitted.coef_) != 0
        return np.logical_or(kept, self.required)


def _masked_solve(grams: Floats, moments: Floats, kept: Mask, ridge: float) -> Floats:
    """Solve for the kept terms of every member and equation. The others come out as 0."""
    order = np.argsort(~kept, axis=-1, kind="stable")[..., : kept.sum(axis=-1).max()]
    used, member = np.take_along_axis(kept, order, -1), np.arange(len(kept))[:, None, None, None]
    system = grams[member, 0, order[..., :, None], order[..., None, :]] * (used[..., :, None] & used[..., None, :])
    system += np.eye(order.shape[-1]) * np.where(used, ridge, 1.0)[..., None]
    solved = np.linalg.solve(system, (np.take_along_axis(moments, order, -1) * used)[..., None])[..., 0]
    values = np.zeros(kept.shape)
    np.put_along_axis(values, order, solved, -1)
    return values
