"""Small problems on which the contract tries an acquisition."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from activesindy.acquisition import Situation
from activesindy.campaign import Campaign
from activesindy.data.experiment import Experiment
from activesindy.data.space import DesignSpace
from activesindy.equations.library import Library
from activesindy.equations.mechanism import Mechanism
from activesindy.inference.infer import Fit
from activesindy.inference.trajectories.fitting import discover
from activesindy.oracles import Simulator

RIG = Simulator({"x": "y", "y": "-x - 0.5*x**2 - 0.4*y + u"}, ["u"], noise=0.02)
STRUCTURE = Library(degree=2).structure(("x", "y"), ("u",))
BOTH = DesignSpace({"x": (-0.5, 0.5), "y": (-0.5, 0.5)}, {"u": (-0.2, 0.5)}, 2, duration=5, samples=21)
SPACES = {
    "starts": replace(BOTH, controls={"u": 0.2}),
    "inputs": replace(BOTH, reset=False).starting_at([0.1, 0]),
    "designed times and input noise": replace(BOTH, spacing=(0.1, 0.5), misses={"x": 0.05}, miss_shape="uniform"),
    "a range of durations": replace(BOTH, duration=(1, 8), spacing=(0.01, 1)),
    "no free setting": replace(BOTH, states={"x": 0.1, "y": 0}, controls={"u": 0.2}),
}

FEED = {"a": "u - k*a", "b": "k*a - d*b"}
CHAIN = Mechanism(FEED, {"k": (0.1, 10), "d": (0.05, 2)}, outputs={"y": "b + 1"})
CHAIN_RIG = Simulator(CHAIN, constants={"k": 1.5, "d": 0.3}, noise=0.005)
TANKS = DesignSpace({"a": (0, 2), "b": 0.0}, {"u": (0, 1)}, 2, measured=["y"], duration=4.0, samples=17)
MECHANISMS: dict[str, tuple[DesignSpace, Mechanism | dict[str, Mechanism]]] = {
    "hidden states": (TANKS, CHAIN),
    "rivals": (TANKS, {"first": CHAIN, "second": replace(CHAIN, equations=FEED | {"b": "k*a - d*b**2"})}),
    "a constant for each run": (TANKS, replace(CHAIN, per_run=["k"])),
    "a range of durations": (replace(TANKS, duration=(0.5, 20)), CHAIN),
    "a choice of sensors": (replace(TANKS, measured=["y", "b"], sensors=1), CHAIN),
    "doses": (replace(TANKS, doses={"a": (0, 2), "b": 0.5}), CHAIN),
    "no reset": (replace(TANKS, reset=False), CHAIN),
}


def oscillator(space: DesignSpace = BOTH, fitted: bool = True, **changes: Any) -> Situation:
    """A library's situation after two runs of a driven oscillator, or before any."""
    experiments, fit = _history() if fitted else ([], None)
    finished = np.reshape([space.point(experiment) for experiment in experiments], (len(experiments), space.dimension))
    none = np.empty((0, space.dimension))
    return replace(Situation(space, STRUCTURE.basis, fit, finished, none, none, np.random.default_rng(0)), **changes)


def tanks(case: str) -> Situation:
    """A mechanism's situation after one run of two tanks, in one of the `MECHANISMS`."""
    return _campaign(case).situation()


@cache
def _history() -> tuple[list[Experiment], Fit]:
    experiments = [BOTH.experiment(point, id) for id, point in enumerate([[0.9, 0.2, 0.1, 1], [0.1, 0.7, 0.8, 0]])]
    runs = [experiment.trajectory(RIG(experiment)) for experiment in experiments]
    return experiments, discover([STRUCTURE], STRUCTURE.states, runs, rng=np.random.default_rng(0))


@cache
def _campaign(case: str) -> Campaign:
    space, known = MECHANISMS[case]
    campaign = Campaign(space, known, "sobol")
    campaign.run(CHAIN_RIG if space.reset else CHAIN_RIG.running(), budget=1, until=None, progress=False)
    return campaign
