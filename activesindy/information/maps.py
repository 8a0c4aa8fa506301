"""How much a run teaches, as a function of where it starts."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from activesindy.data.arrays import Floats, Ints, increasing
from activesindy.equations.flow import VectorField
from activesindy.information.dynamics import Dynamics, Flow, coefficients, matched
from activesindy.information.fisher import bound, fisher_information
from activesindy.information.metrics import Metric, as_metric

_EARLY_SAMPLES = 200
_EXTREME_FACTOR = 10


def start_grid(axes: Mapping[str, ArrayLike]) -> pd.DataFrame:
    """A row for every combination of the states' values, as in `{"x": np.linspace(-5, 5, 21), "y": [0, 1], "z": 9}`."""
    values = [np.atleast_1d(np.asarray(axis, dtype=float)) for axis in axes.values()]
    return pd.MultiIndex.from_product(values, names=list(axes)).to_frame(index=False)


def map_starts(
    dynamics: Dynamics,
    starts: ArrayLike | pd.DataFrame,
    times: ArrayLike,
    library: object,
    *,
    metric: str | Metric = "log_determinant",
    fit: Callable[[pd.DataFrame], Dynamics] | None = None,
    noise: ArrayLike = 0.0,
    seed: int | np.random.Generator = 0,
    controls: Mapping[str, float] | None = None,
) -> pd.DataFrame:
    """Simulate a run from each start, and measure its information.

    Args:
        dynamics: A fitted `Model`, or equations such as `{"x": "y", "y": "-sin(x)"}`.
        starts: (n_starts, n_states), or a DataFrame with a column for each state, such as that of `start_grid`.
        times: (n_samples,), increasing. The runs start at the first.
        library: As for `fisher_information`. A `Library` takes the states only, since the inputs never vary.
        metric: A name in `METRICS`, or a function like theirs.
        fit: Finds a model or equations from one run, given as a DataFrame with the time in `t`. `asy.fit` is one.
        noise: The standard deviation of the errors in the states that `fit` sees: one number, or (n_states,).
        seed: The random seed of those errors.
        controls: The level at which each input is held.

    Returns:
        A row for each start: its states; the `information` in ΘᵀΘ of the exact run; `extreme_derivatives`, how many
        derivatives in the first 200 samples are under a tenth or over ten times their state's median size in all runs;
        with `fit`, the `l1_loss` and `l2_loss` of its coefficients; and a `note` that says why any figure is NaN.
    """
    flow, score = Flow.of(dynamics, controls), as_metric(metric)
    names, inputs = list(flow.field.basis.states), flow.field.basis.inputs
    table, clock = _starts(starts, names), increasing(times, "times", 2)
    terms, sigma, rng = bound(library, tuple(names)), np.asarray(noise, dtype=float), np.random.default_rng(seed)
    if sigma.shape not in ((), (len(names),)) or not (sigma >= 0).all():
        raise ValueError(f"noise must be 0 or more: one number, or one for each of {', '.join(names)}. Got {noise!r}.")
    states = flow.follow(table.to_numpy(), clock)

    def frame(run: Floats) -> pd.DataFrame:
        return pd.DataFrame(np.column_stack([clock, run, flow.held(clock.shape)]), columns=["t", *names, *inputs])

    def measure(run: Floats, extremes: int) -> dict[str, object]:
        noisy = frame(run + rng.normal(0, sigma, run.shape))
        if not np.isfinite(run).all():
            return {"note": "The run diverged."}
        figures = {"information": score(fisher_information(frame(run), terms)), "extreme_derivatives": extremes}
        return {"note": ""} | figures | (_losses(fit, noisy, flow.field) if fit else {})

    columns = ["information", "extreme_derivatives", *(["l1_loss", "l2_loss"] if fit else []), "note"]
    measured = pd.DataFrame(map(measure, states, _count_extremes(flow, states)), table.index, columns)
    return table.join(measured)


def coefficient_loss(found: Dynamics, truth: Dynamics, order: float = 2, *, controls: Sequence[str] = ()) -> float:
    """The norm of the errors in all coefficients, matched by state and term. A term that is absent counts as zero.

    Args:
        found: A fitted `Model`, or equations as text.
        truth: The same for the true system.
        order: 1 for the sum of the errors' sizes, 2 for their Euclidean length.
        controls: The names of the inputs that equations as text use.
    """
    return float(np.linalg.norm(_errors(found, truth, controls), order))


def _errors(found: Dynamics, truth: Dynamics, controls: Sequence[str]) -> Floats:
    ours, theirs = coefficients(found, controls), coefficients(truth, controls)
    if ours.keys() != theirs.keys():
        raise ValueError(f"The equations found are for {list(ours)}, but the true ones are for {list(theirs)}.")
    return np.asarray(np.subtract(*matched(ours, theirs)))


def _losses(fit: Callable[[pd.DataFrame], Dynamics], run: pd.DataFrame, truth: VectorField) -> dict[str, object]:
    try:
        found = fit(run)
    except ValueError as refusal:
        # One start that cannot be fitted, such as an equilibrium, must not cost the whole map.
        return {"note": f"The fit was refused: {refusal}"}
    errors = _errors(found, truth, truth.basis.inputs)
    return {"l1_loss": np.linalg.norm(errors, 1), "l2_loss": np.linalg.norm(errors)}


def _count_extremes(flow: Flow, states: Floats) -> Ints:
    sizes = np.abs(flow.field.slope(states, flow.held(states.shape[:2])))
    typical, early = np.median(sizes[np.isfinite(sizes).all(axis=2)], axis=0), sizes[:, :_EARLY_SAMPLES]
    return np.asarray(((early < typical / _EXTREME_FACTOR) | (early > typical * _EXTREME_FACTOR)).sum(axis=(1, 2)))


def _starts(starts: ArrayLike | pd.DataFrame, names: list[str]) -> pd.DataFrame:
    table = starts if isinstance(starts, pd.DataFrame) else pd.DataFrame(np.atleast_2d(starts))
    if not isinstance(starts, pd.DataFrame) and table.shape[1] == len(names):
        table.columns = names
    if table.empty or not set(names) <= set(table.columns) or not np.isfinite(table[names].to_numpy(float)).all():
        raise ValueError(f"Expected one or more starts, each with a finite value for {', '.join(names)}.")
    return table[names].astype(float).reset_index(drop=True)
