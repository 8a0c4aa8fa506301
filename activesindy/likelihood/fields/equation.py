"""The evidence in the rows of one field's equation.

Noise sits on both sides of each row, so the variance of a residual depends on the coefficients. The fit minimises the
sum of squared residuals over those variances, which is free of the shrinkage that noisy terms give least squares.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import block_diag, eigh
from scipy.optimize import brentq

from activesindy.data.arrays import Floats, Ints
from activesindy.likelihood.fields.rows import RowResiduals, Rows, by_block
from activesindy.likelihood.quadratic import MOST_INFORMATION, Quadratic, coefficient_scale

ACCURACY = 5e-4
"""No amount of data makes the rate of change more certain than this share of it: grids and solvers have errors too."""
FINEST = 1e-5
"""No row is trusted beyond this share of the usual rate of change. In exact data a few would outweigh all others."""
SYSTEMATIC_ROWS = 100
"""Errors other than noise do not average out. However many rows show them, they count as this many."""
MISFIT = 0.02
"""A model misfits if, beyond doubt, it misses this share of the rate of change."""
SLIGHT_ROWS = 12
"""Errors below that share count as this many rows."""
NOISE_MARGIN = 1.5
"""The noise of the rows is known only to within this factor in variance."""
STIFFEST = 100.0
"""The prior allows for terms this many times larger than the rate of change."""
_ROUNDING = 1e-14


@dataclass(frozen=True, eq=False)
class Equation:
    """All the rows of one field's equation, linearised about some coefficients and scaled to unit variance.

    Attributes:
        coefficients: (n_terms,).
        design: (n_rows, n_terms), the terms, less the part of their noise that the residuals reveal.
        noise_products: (n_terms, n_terms), what the rest of their noise adds to the product of `design` with itself.
        residuals: (n_rows,).
        fitted: (n_rows,), the right-hand side.
        constant: (n_rows,), the integral of 1.
        noise: (n_rows,), the share of each row's variance that is sensor noise, at the level that was measured.
        excess: (n_rows,), the share that neither noise nor the spacing of the snapshots explains.
        groups: (n_rows,), the test function in time that each row belongs to.
    """

    coefficients: Floats
    design: Floats
    noise_products: Floats
    residuals: Floats
    fitted: Floats
    constant: Floats
    noise: Floats
    excess: Floats
    groups: Ints

    @classmethod
    def at(cls, blocks: Sequence[Rows], field: int, coefficients: Floats) -> Self:
        """Linearise the equation of one field about its coefficients (n_terms,)."""
        each = (block.residuals(field, coefficients) for block in blocks)
        values, noise, quadrature, covariance = RowResiduals(*map(np.concatenate, zip(*each, strict=True)))
        design = np.concatenate([block.design for block in blocks])
        noise = noise + FINEST**2 * np.mean((design @ coefficients) ** 2)
        level, excess = _surplus(values, noise, quadrature)
        variance = level * noise + quadrature + excess
        weight = variance**-0.5
        sizes = [block.table.shape[1] for block in blocks for _ in block.table]
        products = np.sum(list(map(Rows.noise_products, blocks, by_block(blocks, level / variance))), axis=0)
        revealed = level * covariance / variance[:, None]
        return cls(
            coefficients,
            (design - revealed * values[:, None]) * weight[:, None],
            products[: len(coefficients), : len(coefficients)] - revealed.T @ revealed,
            values * weight,
            design @ coefficients * weight,
            np.concatenate([block.constant.ravel() for block in blocks]) * weight,
            noise / variance,
            excess / variance,
            np.repeat(np.arange(len(sizes)), sizes),
        )

    def quadratic(self, margin: float = NOISE_MARGIN) -> Quadratic:
        """What the rows say about this equation's coefficients, allowing for errors that do not average out.

        A direction counts only as far as its signal would remain if the noise had `margin` times the variance.
        """
        # Noise in the terms looks like information. Along each direction, only the share that is signal counts.
        sizes = np.sqrt(np.sum(self.design**2, axis=0) + np.abs(self.noise_products.diagonal()) + 1e-200)
        units = np.outer(sizes, sizes)
        apparent = self.design.T @ self.design / units + 1e-12 * np.eye(len(sizes))
        shares, directions = eigh(self.noise_products / units, apparent)
        signal, certain = np.clip(1 - shares, 1e-9, 1), np.clip(1 - margin * shares, 0, 1)
        root = np.sqrt(signal * certain)[:, None] * (directions.T @ apparent) * sizes
        scores = np.sqrt(certain / signal) * (directions.T @ (self.residuals @ self.design / sizes))
        information = root.T @ root / (doubt := self._inflation())
        # A prior so wide that rounding would matter on one term would make the search blunt every term's evidence.
        scale = np.minimum(self._scale()[0], np.sqrt(MOST_INFORMATION / (information.diagonal() + 1e-200)))
        return Quadratic(information, information @ self.coefficients + scores @ root / doubt, scale)

    def missed(self) -> float:
        """The share of the rate of change that the model misses, or 0 if chance could explain as much.

        Rows are weighted by their signal, since that is where a wrong term shows.
        """
        expected, squares = 1 - self.excess, self.residuals**2
        # Not `fitted`: where a term's noise dominates a row, that is the residual itself, and picks out the large ones.
        signal = (self.design @ self.coefficients) ** 2 + self.excess
        for weights in (np.ones_like(signal), np.minimum(signal, np.quantile(signal, 0.95))):
            surplus = weights @ (squares - NOISE_MARGIN * expected)
            if surplus > 5 * np.sqrt(2 * weights**2 @ expected**2):
                return float(np.sqrt(weights @ (squares - expected) / (weights @ (self.fitted + self.residuals) ** 2)))
        return 0.0

    def moves(self) -> bool:
        """Whether the field changes by more than its noise."""
        change = np.sum((self.fitted + self.residuals) ** 2)
        return bool(self.coefficients.any() or change > 2 * self.noise.sum() + 25)

    def _scale(self) -> Floats:
        level = self.constant @ self.design / np.linalg.norm(self.constant)
        varying = self.design - np.outer(self.constant, level) / np.linalg.norm(self.constant)
        deviation = np.linalg.norm(varying, axis=0)
        # In a stiff equation the terms nearly cancel, and each is far larger than the rate of change.
        rate = np.linalg.norm(self.fitted + self.residuals)
        slope = np.clip(np.max(np.abs(self.coefficients) * deviation), rate, STIFFEST * rate)
        return coefficient_scale(np.array([slope]), level, deviation)

    def _inflation(self) -> float:
        """The factor by which the coefficients' variance exceeds that from independent noise."""
        # A small misfit is more likely an error of the grid than a missing term, and must not attract stand-ins.
        signal = np.sum(self.fitted**2)
        slight = min(self.excess.sum(), MISFIT**2 * signal) / SLIGHT_ROWS + ACCURACY**2 * signal
        return float(max(self._clustering(), 1) + np.sum(1 - self.noise) / SYSTEMATIC_ROWS + slight)

    def _clustering(self) -> float:
        """How much more the coefficients scatter than if the rows were independent: a sandwich estimate."""
        if not (kept := np.flatnonzero(self.coefficients)).size:
            return 1.0
        columns, starts = self.design[:, kept], np.flatnonzero(np.diff(self.groups, prepend=-1))
        products = columns.T @ columns
        sizes = np.sqrt(products.diagonal() + 1e-200)
        strengths, axes = np.linalg.eigh(products / np.outer(sizes, sizes))
        whitener = axes / np.outer(sizes, np.sqrt(np.maximum(strengths, _ROUNDING)))
        scores = np.add.reduceat(columns * self.residuals[:, None], starts) @ whitener
        return float(np.sum((scores - scores.mean(axis=0)) ** 2) / len(kept))


def linearise(blocks: Sequence[Rows], coefficients: Floats) -> list[Equation]:
    """Every field's equation, about the coefficients (n_fields, n_terms)."""
    return [Equation.at(blocks, field, row) for field, row in enumerate(coefficients)]


def combine(equations: Sequence[Equation]) -> Quadratic:
    """The evidence on all coefficients, from each field's equation."""
    parts = [equation.quadratic() for equation in equations]
    return Quadratic(
        block_diag(*(part.information for part in parts)),
        np.concatenate([part.vector for part in parts]),
        np.concatenate([part.scale for part in parts]),
    )


def _surplus(residuals: Floats, noise: Floats, quadrature: Floats) -> tuple[float, float]:
    """What makes the residuals as large as they are: a factor on the noise's variance, and a variance to add to all.

    The factor comes first. A misjudged level of noise shows in every row alike, and a variance added to match it in
    the noisiest rows would drown the precise ones.
    """
    squares, chance = residuals**2, 1 + 3 * np.sqrt(2 / len(residuals))
    if (ratio := float(np.mean(squares / (noise + quadrature)))) <= chance:
        return 1.0, 0.0
    level = min(ratio, NOISE_MARGIN)
    if np.mean(squares / (variance := level * noise + quadrature)) <= chance:
        return level, 0.0
    largest = np.log(2 * squares.mean())
    log = brentq(lambda x: np.mean(squares / (variance + np.exp(x))) - 1, largest - 300, largest, xtol=1e-2)
    return level, float(np.exp(log))
