"""A first fit of every free term, which needs no coefficients to start from.

Plain least squares will not do. In the finer modes a high derivative is all noise, and far larger than its signal in
the smooth ones, so its coefficient would shrink to nothing. The rows are weighted by their noise, and what noise adds
to the normal equations is taken off, as in Fuller's (1977) estimator for errors in the variables.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import eigh

from activesindy.data.arrays import Floats, Mask
from activesindy.equations.structure import Structure
from activesindy.likelihood.fields.equation import combine, linearise
from activesindy.likelihood.fields.rows import Rows, by_block

CORRECTED = 0.95
"""The share of the noise that is taken off. All of it could leave the normal equations singular."""
_BEST_RESOLVED = 0.25
_DENSE_PASSES = 3
_FINEST = 0.01
_REWEIGHTINGS = 8
_RIDGE = 1e-10
_TINY = 1e-200


def dense_fit(structure: Structure, blocks: Sequence[Rows], share: float = 1.0) -> Floats:
    """(n_fields, n_terms): the coefficients, from the share of the rows that is best resolved in time."""
    table = np.concatenate([np.hstack([block.design, block.targets]) for block in blocks])
    ranks = np.concatenate([block.crudeness for block in blocks]).argsort().argsort()
    used = ranks < max(int(share * len(table)), 4 * len(structure.basis.terms))
    weights = _weights(table, np.concatenate([block.variances for block in blocks]), used)
    products = table.T @ (weights[:, None] * table)
    noise = sum(map(Rows.noise_products, blocks, by_block(blocks, weights)))

    coefficients, (n_fields, n_terms) = structure.coefficients(structure.fixed), structure.basis.shape
    for row, free, left in zip(coefficients, structure.cells(structure.free), np.eye(n_fields), strict=True):
        # The free terms, and last the rate of change less the known terms.
        columns = np.column_stack([np.eye(n_terms + n_fields, n_terms)[:, free], np.r_[-row, left]])
        row[free] = _solve(columns.T @ products @ columns, columns.T @ noise @ columns)
    return coefficients


def closest_fit(structure: Structure, blocks: Sequence[Rows]) -> Floats:
    """(n_fields, n_terms): the best that all free terms can do, by reweighting a fit of the best resolved rows."""
    coefficients, known = dense_fit(structure, blocks, _BEST_RESOLVED), structure.coefficients(structure.fixed).ravel()
    columns = np.flatnonzero(structure.cells(structure.free))
    for _ in range(_DENSE_PASSES):
        quadratic = combine(linearise(blocks, coefficients)).resolvable()
        scale, gradient = quadratic.scale[columns], quadratic.gradient(known, columns)
        coefficients.put(columns, scale * np.linalg.solve(quadratic.precision(columns), scale * gradient))
    return coefficients


def _weights(table: Floats, variances: Floats, used: Mask) -> Floats:
    """(n_rows,): the precision of each row if every column had an equal part in the equation."""
    weights, squares = used.astype(float), table**2 + variances
    for _ in range(_REWEIGHTINGS):
        sizes = weights @ squares / weights.sum() + _TINY
        weights = used / (variances @ (1 / sizes) + _FINEST**2)
    return weights


def _solve(products: Floats, noise: Floats) -> Floats:
    """Regress the last column on the others, given the columns' products (k, k) and the part that is noise."""
    sizes = np.sqrt(products.diagonal() + np.abs(noise.diagonal()) + _TINY)
    units = np.outer(sizes, sizes)
    products, noise = products / units + _RIDGE * np.eye(len(sizes)), noise / units
    # By chance, the products may hold less noise along some direction than they do on average.
    signal = products - CORRECTED / max(eigh(noise, products, eigvals_only=True)[-1], 1) * noise
    return np.asarray(np.linalg.solve(signal[:-1, :-1], signal[:-1, -1]) * sizes[-1] / sizes[:-1])
