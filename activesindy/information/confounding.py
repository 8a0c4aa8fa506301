"""The terms of a library that the data cannot tell from other terms."""

import numpy as np
import pandas as pd

from activesindy.data.arrays import Floats
from activesindy.information.fisher import Data, regression


def confounded_terms(data: Data, library: object, *, tolerance: float = 0.01, time: str | None = "t") -> pd.DataFrame:
    """List the terms that are collinear with earlier ones on these data, whatever their units.

    Terms are taken in the library's order, which puts the simple ones first. Without the listed ones, no term is a
    linear combination of those before it. A listed term may still be the true one, which only other data can show.

    Args:
        data: An array (n_samples, n_variables), a DataFrame, or a list of runs.
        library: As for `fisher_information`.
        tolerance: The largest residual of that combination, relative to the term's root mean square. Noise hides
            relations between terms, so for noisy states choose about five times their relative noise.
        time: The name of a DataFrame's time column, or None if it has none.

    Returns:
        A row for each `term` to prune, with the kept terms that it is `imitated_by` and the relative `error` of their
        imitation. A term that is zero throughout is imitated by none.
    """
    if not 0 < tolerance < 1:
        raise ValueError(f"tolerance is a fraction between 0 and 1, such as 0.01, but got {tolerance!r}.")
    rows, names = regression(data, library, time)
    # The triangular factor has the same lengths and angles as the columns, with fewer rows.
    columns = np.linalg.qr(rows, mode="r")
    lengths = np.linalg.norm(columns, axis=0)
    columns /= np.where(lengths > 0, lengths, 1)
    kept: list[int] = []
    listed = []
    for term, name in enumerate(names):
        if _error(columns, term, kept) > tolerance:
            kept.append(term)
            continue
        needed = _fewest(columns, term, kept, tolerance)
        listed.append((name, tuple(names[other] for other in needed), _error(columns, term, needed)))
    return pd.DataFrame(listed, columns=["term", "imitated_by", "error"])


def _error(columns: Floats, term: int, others: list[int]) -> float:
    """The length of what the other columns leave unexplained of a term's."""
    span = np.linalg.qr(columns[:, others]).Q
    return float(np.linalg.norm(columns[:, term] - span @ (span.T @ columns[:, term])))


def _fewest(columns: Floats, term: int, others: list[int], tolerance: float) -> list[int]:
    """Drop the least missed of the other columns for as long as the rest still imitate the term."""
    # Row j of the pseudo-inverse is the direction that only column j reaches, so dropping j loses just that.
    duals, needed = np.linalg.pinv(columns[:, others]), list(others)
    slack = tolerance**2 - _error(columns, term, others) ** 2
    while needed:
        squares = np.square(duals).sum(axis=1)
        missed = (duals @ columns[:, term]) ** 2 / squares
        least = int(missed.argmin())
        if (slack := slack - missed[least]) < 0:
            break
        duals = np.delete(duals - np.outer(duals @ duals[least] / squares[least], duals[least]), least, axis=0)
        del needed[least]
    return needed
