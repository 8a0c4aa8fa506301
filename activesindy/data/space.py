"""The experiments that a rig can run."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import cached_property
from itertools import chain, compress
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from activesindy.data import limits
from activesindy.data.arrays import Floats, Mask, plain
from activesindy.data.clock import Clock
from activesindy.data.cost import Cost
from activesindy.data.doses import Dose, Doses, Dosing
from activesindy.data.experiment import Experiment
from activesindy.data.goal import Goal
from activesindy.data.knobs import ROUNDING, Knobs, Range, Sensors, Step
from activesindy.data.limits import Constraint
from activesindy.data.schedule import Schedule
from activesindy.data.space_checks import check_changes, check_safety, checked_arguments

DENSE_SAMPLES = 4
"""With this many samples in each segment, the inputs switch on samples."""


class Designs(NamedTuple):
    """A batch of experiments in the user's units."""

    start: Floats  # (batch, n_states)
    levels: Floats  # (batch, segments, n_controls)
    times: Floats  # (batch, samples)


@dataclass(frozen=True)
class DesignSpace:
    """The settings of an experiment that can be chosen, and the constraints on them.

    Acquisitions see an experiment as a *point* in the unit cube of the free settings. Its coordinates are the initial
    values, each segment's inputs, the duration, the doses, one number for each sensor, and the parameters of the sample
    times, in that order. A space with no free setting repeats one experiment.

    Proposals meet the constraints after rounding, to a relative tolerance of 10⁻¹². A constraint that is a function can
    only be checked by sampling, so a feasible region smaller than about a thousandth of the space may be missed.

    With `safe`, a candidate must stay within the limits in many simulations: 59 for a `safety` of 0.95, and 2,995 for
    0.999. A less safe experiment then passes at most one time in twenty. While there is no model to check it, an
    experiment goes at most a quarter of the way from `rest` to the limits. Later ones extrapolate by at most three
    quarters of the range of the data, where possible, because a model of small amplitudes is overconfident about large
    ones.

    With `spacing`, at most seven parameters set the sample times. The first places the middle sample, the next two the
    middle of each half, and the last four the middle of each quarter. Times are evenly spaced until there is a model.

    With `reset=False`, `max_change` also applies between experiments, and constraints on the initial state alone apply
    only to the first one. With `safe`, an experiment must then end in a state from which the rig stays safe when its
    inputs return to 0, if any experiment can. After a failure without readings, the next experiment is planned from the
    last state that was measured.

    Attributes:
        states: For each state, the range (low, high) of its initial value, or a fixed initial value.
        controls: For each input, its range or a fixed value.
        segments: The number of equal intervals in which the inputs are constant. If each has four samples or more, they
            begin on the nearest sample.
        duration: The time of the last sample, or a range (shortest, longest) to choose it from. The first is at 0.
            A fixed schedule is that of the longest run, and shrinks in proportion in a shorter one.
        samples: The number of samples in an experiment, at most 100,000. Or a fixed schedule of times from 0 to
            `duration`, which is then kept in `times`, and its length here.
        times: The fixed schedule, or None.
        measured: The states, or a mechanism's outputs, that a result has a column for. By default every state.
        sensors: The most of those that one run can read. If given, each experiment says which. Further readings are
            fitted too. A sensor that has not been read yet is assumed to be as precise as the best one so far.
        doses: For a state, the range or the value of an amount that is added to it once in each run, just after a
            sample that is chosen too.
        spacing: The smallest and largest gap between samples. If given, the sample times are designed too.
        reset: False for one running system: each experiment then continues from where the last one ended.
        constraints: Comparisons such as "x + y <= 3", in which a state stands for its start and an input for each
            of its levels, or functions that take an `Experiment` and return whether it is allowed.
        steps: For a discrete setting, the distance between its values, counted from the low end of its range, or a
            list.
        max_change: For an input, the largest change from one level to the next.
        held: For an input, its level before time 0, from which `max_change` counts. It acts during any dead time.
        safe: For a state, the range (low, high) that it must stay in throughout a run. None is an open end.
        safety: The probability with which a predicted run must stay in `safe`, from 0.5 to 0.999.
        rest: For a state or an input, its level at a safe equilibrium of the rig. Until a model can check
            `safe`, experiments keep near it.
        misses: The input noise: for an initial value or an input, the size of the error with which the rig sets it.
        miss_shape: Whether `misses` holds "gaussian" standard deviations or "uniform" half-widths.
        goal: The constants that matter, by name, or a `Forecast`. By default, all unknowns matter equally.
        cost: What an experiment costs. If given, each is chosen for its gain per cost, and budgets are in this unit.
    """

    states: Mapping[str, Range]
    controls: Mapping[str, Range] = field(default_factory=dict)
    segments: int = 1
    _: KW_ONLY
    duration: Range
    samples: int
    times: Sequence[float] | None = None
    measured: Sequence[str] = ()
    sensors: int | None = None
    doses: Mapping[str, Range] | None = None
    spacing: tuple[float, float] | None = None
    reset: bool = True
    constraints: Sequence[Constraint] = ()
    steps: Mapping[str, Step] = field(default_factory=dict)
    max_change: Mapping[str, float] = field(default_factory=dict)
    held: Mapping[str, float] = field(default_factory=dict)
    safe: Mapping[str, tuple[float | None, float | None]] = field(default_factory=dict)
    safety: float = 0.95
    rest: Mapping[str, float] = field(default_factory=dict)
    misses: Mapping[str, float] = field(default_factory=dict)
    miss_shape: Literal["gaussian", "uniform"] = "gaussian"
    goal: Goal | None = None
    cost: Cost | None = None

    def __post_init__(self) -> None:
        for name, value in checked_arguments(vars(self)).items():
            object.__setattr__(self, name, value)
        check_safety(self.safe, self.rest, self.controls, self.doses or {})
        check_changes(self.controls, self.steps, self.max_change, self.held)
        if self.cost and not 0 < self.least_cost <= (self.cost.most or np.inf) * (1 + ROUNDING):
            limit = f"more than most={self.cost.most:g}" if self.least_cost else "so no budget would ever be spent"
            raise ValueError(
                f"With duration={self.duration} and samples={self.samples}, the cheapest experiment costs "
                f"{self.least_cost:g}, {limit}. Change one of these, or the prices."
            )

    @property
    def state_names(self) -> tuple[str, ...]:
        """The names of the states, in column order."""
        return tuple(self.states)

    @property
    def control_names(self) -> tuple[str, ...]:
        """The names of the inputs, in column order."""
        return tuple(self.controls)

    @property
    def measured_names(self) -> tuple[str, ...]:
        """The names of a result's columns."""
        return tuple(self.measured) or self.state_names

    @property
    def hidden_misses(self) -> dict[str, float]:
        """For each state that a run may not read, the standard deviation of the error in its initial value."""
        always = () if self.readable.axes else self.measured_names
        return {name: miss for name, miss in self.start_misses.items() if name not in always}

    @cached_property
    def start_misses(self) -> dict[str, float]:
        """For every state, the standard deviation of the error in its initial value."""
        factor = 3**-0.5 if self.miss_shape == "uniform" else 1.0
        return {name: factor * self.misses.get(name, 0.0) for name in self.states}

    @cached_property
    def readable(self) -> Sensors:
        """The sets of sensors to choose from. Unless readings have a price, there is no reason to read fewer."""
        most = self.sensors or len(self.measured_names)
        priced = self.sensors and self.cost and self.cost.readings(self.measured_names).any()
        return Sensors(self.measured_names, 1 if priced else most, most)

    @cached_property
    def dosing(self) -> Dosing:
        """The doses to choose from."""
        return Dosing(self.doses or {}, self.samples)

    @cached_property
    def starts(self) -> Knobs:
        """The ranges and steps of the initial state; `.low` and `.high` are (n_states,)."""
        return Knobs.named(self.states, self.steps, {})

    @cached_property
    def inputs(self) -> Knobs:
        """The ranges and steps of one segment's inputs; `.low` and `.high` are (n_controls,)."""
        return Knobs.named(self.controls, self.steps, self.max_change)

    @property
    def held_levels(self) -> Floats:
        """(n_controls,): `held`, with NaN for the inputs that it leaves out."""
        return np.array([self.held.get(name, np.nan) for name in self.controls])

    @cached_property
    def longest(self) -> float:
        """The duration, or the upper end of its range."""
        return float(np.max(self.duration))

    @cached_property
    def clock(self) -> Clock:
        """The sample times to choose from."""
        return Clock(self.longest, self.samples, self.spacing, self.times)

    @cached_property
    def switches(self) -> Floats:
        """(segments,): when each level of the inputs begins, in the longest run.

        Between dense, fixed samples it is at the nearest one, so that a rig which sets its inputs when it samples
        runs just what was planned.
        """
        switches, samples = np.arange(self.segments) * self.longest / self.segments, self.clock.nominal
        nearest = samples[np.searchsorted((samples[1:] + samples[:-1]) / 2, switches)]
        dense = not self.spacing and DENSE_SAMPLES * np.diff(samples).max() <= self.longest / self.segments
        return np.where(dense | (np.abs(switches - nearest) <= ROUNDING * switches), nearest, switches)

    @cached_property
    def axes(self) -> tuple[str, ...]:
        """A name for each coordinate of a point, such as "x", "u[0]" and "time[0]"."""
        return tuple(chain(*self._axes_by_kind.values()))

    @property
    def dimension(self) -> int:
        """The number of free settings."""
        return len(self.axes)

    @cached_property
    def bounds(self) -> Floats:
        """(2, dimension): the low and high end of each coordinate in the user's units; 0 and 1 for the others.

        A coordinate runs evenly between the two, but that of the duration runs evenly in its logarithm.
        """
        low = self._per_axis(self.starts.low, self.inputs.low, np.min(self.duration), 0.0)
        return np.stack([low, self._per_axis(self.starts.high, self.inputs.high, self.longest, 1.0)])

    @property
    def is_duration(self) -> Mask:
        """(dimension,): which coordinate sets the duration, if any does."""
        return self._is["duration"]

    @property
    def miss_sizes(self) -> Floats:
        """(dimension,): `misses` as fractions of each coordinate's range."""
        starts = np.array([self.misses.get(name, 0.0) for name in self.states])
        inputs = np.array([self.misses.get(name, 0.0) for name in self.controls])
        return np.asarray(self._per_axis(starts, inputs, 0.0, 0.0) / np.ptp(self.bounds, axis=0))

    def settings(self, points: Floats) -> Designs:
        """The settings at points (batch, dimension). They always meet the ranges, steps, `max_change` and `spacing`."""
        start, levels, times = self._at_full_length(points)
        return Designs(start, levels, times * self.scales(points)[:, None])

    def scales(self, points: Floats) -> Floats:
        """(batch,): the duration at each of the points (batch, dimension), as a fraction of the longest."""
        return np.asarray(self._least_scale ** np.sum(1 - points[:, self.is_duration].clip(0, 1), axis=1))

    def dosed(self, points: Floats) -> Doses:
        """The doses at points (batch, dimension)."""
        if not self.doses:
            return Doses(np.zeros((len(points), 0)), np.zeros((len(points), 0, len(self.states))))
        return self.dosing.doses(points[:, self._is["doses"]], self.settings(points).times, self.state_names)

    def read(self, points: Floats) -> Mask:
        """(batch, n_measured): the sensors that are read at points (batch, dimension)."""
        return self.readable.read(points[:, self._is["sensors"]])

    def costs(self, points: Floats) -> Floats:
        """(batch,): what the experiments at points (batch, dimension) cost. Without a `cost`, each counts as 1."""
        durations = self.longest * self.scales(points)
        return (self.cost or Cost(run=1)).of(durations, self.samples, self.measured_names, self.read(points))

    def cost_of(self, experiment: Experiment) -> float:
        """What one experiment costs."""
        if self.cost is None:
            return 1
        samples, read = len(experiment.times), experiment.is_read[None]
        return float(self.cost.of(experiment.times[-1:], samples, experiment.measured, read)[0])

    def cheapest(self, points: Floats) -> Floats:
        """The points (batch, dimension) with the shortest duration and the cheapest sensors."""
        points, names = np.where(self.is_duration, 0.0, points), self.measured_names
        rank = (self.cost or Cost()).readings(names).argsort().argsort()
        points[:, self._is["sensors"]] = self.readable.fractions(rank[None] < self.readable.fewest)
        return points

    @property
    def least_cost(self) -> float:
        """The cost of the cheapest experiment."""
        return float(self.costs(self.cheapest(np.zeros((1, self.dimension))))[0])

    def rounded(self, points: Floats) -> Floats:
        """The points (batch, dimension), rounded to settings that the rig can apply."""
        if not (self.steps or self.max_change or self.spacing or self.sensors):
            return points
        return self.points(self.settings(points), self.read(points), points[:, self._is["doses"]])

    def points(self, settings: Designs, read: Mask | None = None, doses: Floats | float = 0.0) -> Floats:
        """The inverse of `settings` and `read`, given the numbers of `dosing`: (batch, dimension).

        By default the first sensors are read, and the doses are the least and the earliest.
        """
        levels = self.inputs.fractions(settings.levels).transpose(1, 0, 2)
        timed = self._axes_by_kind["duration"]
        scales = settings.times[:, -1:] / self.longest if timed else np.ones((len(settings.times), 1))
        lengths = [np.clip(1 - np.log(scales) / np.log(self._least_scale), 0, 1) for _ in timed]
        knots = self.clock.fractions(settings.times / scales, scales[:, 0])
        none = np.zeros((len(knots), len(self.measured_names)), dtype=bool)
        sensors = self.readable.fractions(none if read is None else read)
        doses = np.broadcast_to(doses, (len(knots), len(self.dosing.axes)))
        return np.hstack([self.starts.fractions(settings.start), *levels, *lengths, doses, sensors, knots])

    def evenly_timed(self, points: Floats) -> Floats:
        """The points (batch, dimension) with the same starts and inputs, but evenly spaced samples."""
        return np.where(self._is["times"], 0.5, points)

    def schedule(self, points: Floats) -> Schedule:
        """Lay out the experiments at points (batch, dimension) for an integrator."""
        start, levels, samples = self._at_full_length(points)
        # Times that are not designed are the same in every experiment, so one row is merged and then repeated.
        samples = samples if self.spacing else self.clock.nominal[None]
        switches = self.switches[1:] if self.spacing else self._unsampled
        merged = np.hstack([samples, np.tile(switches, (len(samples), 1))])
        order = np.argsort(merged, axis=1, kind="stable")
        times = np.take_along_axis(merged, order, axis=1)
        segment = np.searchsorted(self.switches, times, side="right") - 1
        controls, repeats = levels[np.arange(len(points))[:, None], segment], 1 if self.spacing else len(points)
        sampled = (order < self.samples).repeat(repeats, axis=0)
        times = times * self.scales(points)[:, None]
        before = np.tile(self.held_levels, (len(points), 1)) if self.held else None
        return Schedule(self.state_names, start, times, controls, sampled, before=before).dosed(self.dosed(points))

    def experiment(self, point: ArrayLike, id: int = 0) -> Experiment:
        """The experiment at a point (dimension,)."""
        start, levels, times = self.settings(points := np.asarray(point, dtype=float)[None])
        settings = start[0], times[0], self.switches * self.scales(points), levels[0]
        measured, unread = self.measured_names, tuple(compress(self.measured_names, ~self.read(points)[0]))
        (moments,), (amounts,) = self.dosed(points)
        doses = map(Dose, self.dosing.amounts, moments.tolist(), amounts.sum(axis=1).tolist())
        names, held = (self.state_names, self.control_names), self.held_levels if self.held else None
        return Experiment(id, *names, *settings, measured=measured, unread=unread, doses=tuple(doses), held=held)

    def point(self, experiment: Experiment) -> Floats:
        """(dimension,): where an experiment lies in the unit cube. Settings that are fixed here are ignored."""
        settings = Designs(experiment.start[None], experiment.levels[None], experiment.times[None])
        doses = self.dosing.fractions(experiment.doses, experiment.times)
        return np.asarray(self.points(settings, experiment.is_read[None] if self.sensors else None, doses)[0])

    def starting_at(self, state: ArrayLike, held: ArrayLike | None = None) -> Self:
        """This space with its start fixed, for the next experiment on a rig that cannot be reset.

        Args:
            state: (n_states,), where the rig is now.
            held: (n_controls,), the inputs that it is under now, from which `max_change` counts.
        """
        states = dict(zip(self.states, np.asarray(state, dtype=float), strict=True))
        levels = self.held if held is None else dict(zip(self.controls, np.asarray(held, dtype=float), strict=True))
        return replace(self, states=states, held=levels)

    def on_one_clock(self) -> Self:
        """This space with the same times in every experiment: the nominal ones of its longest run, and no doses."""
        return replace(self, duration=self.longest, spacing=None, doses=None)

    def to_json(self) -> dict[str, Any]:
        """Plain dicts and lists. A constraint that is a function is stored as `{"function": its name}`."""
        stored = {item.name: getattr(self, item.name) for item in fields(self)}
        rules = [rule if isinstance(rule, str) else {"function": limits.name_of(rule)} for rule in self.constraints]
        stored |= {"samples": stored.pop("times") or self.samples, "constraints": rules}
        return dict(plain(stored))

    @classmethod
    def from_json(cls, stored: Mapping[str, Any], constraints: Sequence[Constraint] = ()) -> Self:
        """The inverse of `to_json`. Constraints that are functions cannot be stored, so pass them again."""
        needed = [rule["function"] for rule in stored["constraints"] if not isinstance(rule, str)]
        given = [rule for rule in limits.constraints(constraints) if not isinstance(rule, str)]
        if sorted(needed) != sorted(map(limits.name_of, given)):
            raise ValueError(
                f"This design space has the constraint functions {needed}, which cannot be stored, but got "
                f"{[limits.name_of(rule) for rule in given]}. Pass the same functions as constraints=[...]."
            )
        functions = iter(given)
        rules = [rule if isinstance(rule, str) else next(functions) for rule in stored["constraints"]]
        return cls(**{**stored, "constraints": rules})

    @cached_property
    def _unsampled(self) -> Floats:
        return np.setdiff1d(self.switches, self.clock.nominal)

    @cached_property
    def _least_scale(self) -> float:
        return float(np.min(self.duration)) / self.longest

    @cached_property
    def _axes_by_kind(self) -> dict[str, Sequence[str]]:
        inputs = [*compress(self.controls, self.inputs.free)]
        return {
            "starts": [*compress(self.states, self.starts.free)],
            "levels": [f"{name}[{segment}]" for segment in range(self.segments) for name in inputs],
            "duration": ["duration"] if self._least_scale < 1 else [],
            "doses": self.dosing.axes,
            "sensors": self.readable.axes,
            "times": [f"time[{knot}]" for knot in range(self.clock.dimension)],
        }

    @cached_property
    def _is(self) -> dict[str, Mask]:
        """(dimension,): which coordinates are of each kind."""
        kinds = np.repeat([*self._axes_by_kind], [*map(len, self._axes_by_kind.values())])
        return {kind: kinds == kind for kind in self._axes_by_kind}

    def _per_axis(self, starts: Floats, inputs: Floats, duration: float, others: float) -> Floats:
        values = np.where(self.is_duration, duration, others)
        values[self._is["starts"]] = starts[self.starts.free]
        values[self._is["levels"]] = np.tile(inputs[self.inputs.free], self.segments)
        return values

    def _at_full_length(self, points: Floats) -> Designs:
        """The `settings`, before their times shrink from those of the longest run."""
        if points.ndim != 2 or points.shape[1] != self.dimension:
            raise ValueError(f"A point of this space has the coordinates {self.axes}, but got shape {points.shape}.")
        starts, inputs, knots = (points[:, self._is[kind]].clip(0, 1) for kind in ("starts", "levels", "times"))
        start = self.starts.values(starts)
        levels = self.inputs.values(inputs.reshape(len(points), self.segments, self.inputs.free.sum()))
        if self.steps or self.max_change:
            start, previous = self.starts.settle(start, np.full_like(start, np.nan)), self.held_levels
            for segment in range(self.segments):
                levels[:, segment] = previous = self.inputs.settle(levels[:, segment], previous)
        return Designs(start, levels, self._on_switches(self.clock.times(knots, self.scales(points))))

    def _on_switches(self, times: Floats) -> Floats:
        """Move a designed time onto a switch that it misses only by rounding."""
        if not self.spacing:
            return times
        segment = np.rint(times * self.segments / self.longest).astype(int)
        nearest = self.switches.take(segment, mode="clip")
        return np.where(np.abs(times - nearest) < ROUNDING * self.spacing[0], nearest, times)
