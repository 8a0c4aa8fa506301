"""What every acquisition promises, as functions that raise if one does not keep it."""

import pickle
import random
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from botorch.acquisition import AcquisitionFunction
from botorch.exceptions import BotorchWarning
from botorch.optim import optimize_acqf
from botorch.utils.sampling import manual_seed

from activesindy.acquisition import Acquisition, Situation, propose, resolve
from activesindy.acquisition.search.cube import SAME
from activesindy.data.arrays import Floats
from activesindy.data.experiment import Experiment
from activesindy.testing.situations import BOTH, MECHANISMS, RIG, SPACES, oscillator, tanks


def check_acquisition(acquisition: str | Acquisition) -> None:
    """Run all the `CHECKS` on copies of an acquisition. They test its interface on ODEs, not its efficiency.

    Raises:
        ExceptionGroup: With the error of each check that failed.
    """
    chosen, failures = resolve(acquisition), {}
    for check in CHECKS:
        try:
            check(chosen)
        except Exception as error:
            failures[check.__name__] = error
    if failures:
        raise ExceptionGroup(f"{type(chosen).__name__} fails {', '.join(failures)}", list(failures.values()))


def check_spaces(acquisition: Acquisition) -> None:
    """It proposes a point of the cube with a reason, whichever settings are free."""
    for case, space in SPACES.items():
        with _in_case(case):
            _proposed(acquisition, oscillator(space))


def check_mechanisms(acquisition: Acquisition) -> None:
    """It proposes a valid point with hidden states, rivals, doses and a choice of sensors."""
    for case in MECHANISMS:
        with _in_case(case):
            _proposed(acquisition, tanks(case))


def check_without_a_model(acquisition: Acquisition) -> None:
    """It proposes different experiments while `situation.fit` is None."""
    unfitted = oscillator(fitted=False, finished=np.full((1, 4), 0.3), failed=np.full((1, 4), 0.9))
    first, second = _proposed(acquisition, unfitted, 2)
    _require(np.any(first != second), "Without a model, it proposed the same experiment twice.")


def check_randomness(acquisition: Acquisition) -> None:
    """One seed gives one result, and the global generators are left alone."""

    def global_state() -> bytes:
        return pickle.dumps((random.getstate(), np.random.get_state(), torch.get_rng_state().tolist()))  # noqa: NPY002

    before, first = global_state(), _proposed(acquisition, oscillator())
    _require(global_state() == before, "It drew from a global random generator. Draw from situation.rng instead.")
    with manual_seed(123):
        second = _proposed(acquisition, oscillator())
    _require(np.array_equal(first, second), "One seed gave two results. Draw from situation.rng alone.")


def check_pending(acquisition: Acquisition) -> None:
    """A pending experiment is not proposed again."""
    pending = _proposed(acquisition, oscillator())
    distance = np.abs(_proposed(acquisition, oscillator(pending=pending)) - pending).max()
    _require(distance >= SAME, "It proposed a pending experiment again.")


def check_limits(acquisition: Acquisition) -> None:
    """A batch meets the constraints, the steps of discrete settings and the largest change of an input."""

    def moves(experiment: Experiment) -> bool:
        return bool(experiment.levels[0, 0] != experiment.levels[1, 0])

    constraints = "x + y <= 0.25", "x^2 + y^2 >= 0.04", moves
    space = replace(BOTH, constraints=constraints, steps={"x": 0.2, "u": 0.1}, max_change={"u": 0.25}, held={"u": 0})
    for experiment in map(space.experiment, _proposed(acquisition, oscillator(space), 2)):
        (x, y), levels = experiment.start, experiment.levels[:, 0]
        _require(x + y <= 0.25 and x**2 + y**2 >= 0.04 and moves(experiment), "It broke a constraint.")
        stepped = x in (-0.5, -0.3, -0.1, 0.1, 0.3, 0.5) and set(levels) <= {-0.2, -0.1, 0, 0.1, 0.2, 0.3, 0.4}
        _require(stepped, "It chose a value between the steps of a setting.")
        _require(np.abs(np.diff(levels, prepend=0)).max() <= 0.25, "It changed an input by more than max_change.")


def check_safety(acquisition: Acquisition) -> None:
    """The true run stays within the safe limits."""
    space = replace(BOTH, safe={"x": (-0.4, 0.4), "y": (None, 0.3)})
    x, y = replace(RIG, noise=0.0)(space.experiment(_proposed(acquisition, oscillator(space))[0])).T
    _require(np.abs(x).max() <= 0.4 and y.max() <= 0.3, "The run left the safe limits.")


def check_botorch(acquisition: Acquisition) -> None:
    """It builds a BoTorch function that scores each set of points on its own, and that `optimize_acqf` can improve."""
    function = deepcopy(acquisition).build(oscillator(SPACES["starts"]))
    _require(isinstance(function, AcquisitionFunction), "build must return a BoTorch function, such as a Score.")
    X = torch.from_numpy(np.random.default_rng(0).random((32, 2, 2)))
    scores = function(X)
    _require(scores.shape == (32,), f"Points (32, 2, 2) need scores (32,), but got {tuple(scores.shape)}.")
    _require(torch.isfinite(scores).all(), "Some scores are not finite, although no run diverges.")
    alone = function(X[3])
    _require(alone.shape == (1,), "Points (q, dimension) need a score (1,). Use Score, or t_batch_mode_transform.")
    same = torch.allclose(alone, scores[3:4], rtol=1e-7, atol=1e-7)
    _require(same, "A score changed from call to call, or with the rest of its batch. Draw once, in build.")

    bounds = torch.tensor([[0.0, 0.0], [1.0, 1.0]], dtype=torch.float64)
    with manual_seed(0), warnings.catch_warnings(action="ignore", category=BotorchWarning):
        _, best = optimize_acqf(function, bounds, q=2, num_restarts=2, raw_samples=32, options={"maxiter": 10})
    _require(best > scores.quantile(0.9), "optimize_acqf did not beat the 90th percentile of random points.")


CHECKS: tuple[Callable[[Acquisition], None], ...] = (
    check_spaces,
    check_mechanisms,
    check_without_a_model,
    check_randomness,
    check_pending,
    check_limits,
    check_safety,
    check_botorch,
)
"""Each takes an acquisition, and raises if it breaks one promise. With pytest, parametrise a test over them."""


def _proposed(acquisition: Acquisition, situation: Situation, count: int = 1) -> Floats:
    """The points (count, dimension) that a copy proposes."""
    proposals = propose(deepcopy(acquisition), situation, count)
    points = np.array([proposal.point for proposal in proposals])
    inside = points.shape == (count, situation.space.dimension) and np.all((points >= 0) & (points <= 1))
    _require(inside, f"Expected {count} points of the unit cube, but got {points}.")
    for reason in (proposal.reason for proposal in proposals):
        readable = reason.endswith(".") and "nan" not in reason.rstrip(".").split()
        _require(readable, f"A reason must end in a full stop and contain no NaN, but got {reason!r}.")
    return points


@contextmanager
def _in_case(case: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        error.add_note(f"The case was: {case}.")
        raise


def _require(condition: object, message: str) -> None:
    """An `assert` that `python -O` keeps."""
    if not condition:
        raise AssertionError(message)
