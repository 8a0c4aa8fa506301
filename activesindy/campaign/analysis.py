"""What a campaign concludes from its record.

Every conclusion is a pure function of the record. Each proposal stores the stage that it came from, and the next fit
starts from the latest stage that had other data. So looking at a model changes nothing, and a reopened campaign goes on
exactly as it would have.
"""

import warnings
from dataclasses import dataclass

import numpy as np

from activesindy.acquisition.coverage import Coverage
from activesindy.campaign import remarks
from activesindy.campaign.events import Concluded
from activesindy.campaign.odes import OdeProblem
from activesindy.campaign.record import Entry, Record, points
from activesindy.campaign.regimes import Grouping, regroup, same_terms
from activesindy.campaign.settings import Settings
from activesindy.campaign.subsets import FIT_ERRORS, Ids, Subsets
from activesindy.data.findings import Code, Verdict, objections
from activesindy.data.space import DesignSpace
from activesindy.inference.infer import Fit
from activesindy.inference.model import Model
from activesindy.inference.trajectories.fitting import TrajectoryFit
from activesindy.likelihood.surprise import Surprise

HINTS = {Code.BETTER_TERM, Code.POSSIBLE_DISCREPANCY, Code.POSSIBLE_FAULT}
"""The doubts that an attempt to refute the model would resolve."""


@dataclass(frozen=True, eq=False)
class Stage:
    """What a campaign believed at one point.

    Attributes:
        results: The number of results that had come in.
        latest: The highest id among them, or −1.
        runs: The ids of those that the model was fitted on.
        regime: The number of changes found until then.
        in_doubt: Whether the latest runs might belong to a changed system.
        model: The model.
        effective_dimension: That of the Fisher information on all the library's coefficients, each in its own scale.
    """

    results: int
    latest: int
    runs: Ids
    regime: int
    in_doubt: bool
    model: Model
    effective_dimension: float


@dataclass(frozen=True, eq=False)
class Regime:
    """A stretch of a campaign in which the system did not change.

    Attributes:
        runs: The ids of its runs.
        model: The model of those runs alone.
    """

    runs: Ids
    model: Model


@dataclass(frozen=True, eq=False)
class Conclusion:
    """All that follows from one set of results."""

    key: list[list[int]]  # identifies the results
    grouping: Grouping  # which runs belong together
    stage: Stage  # the answer
    fit: Fit  # the fit behind the answer
    guide: tuple[Ids, Fit]  # the ids of the runs from which to design the next experiment, and their fit
    earlier: tuple[Regime, ...]  # the regimes before the current one
    coverage: Coverage | None  # what the data leave untested, if the model is otherwise settled or may lack a term

    def held_back(self, record: Record) -> dict[int, str]:
        """The results that are "in doubt", or "set aside" as outliers, by id."""
        aside = {id: "set aside" if record.entries[id].planned else "in doubt" for id in self.grouping.aside}
        marks = aside | dict.fromkeys(self.grouping.doubtful, "in doubt")
        return {entry.id: marks[entry.id] for entry in record.having("done") if entry.id in marks}

    def event(self) -> Concluded:
        """What is stored of it."""
        return {
            "type": "stage",
            "key": self.key,
            "grouping": self.grouping.to_json(),
            "runs": self.stage.runs,
            "effective_dimension": self.stage.effective_dimension,
            "belief": self.stage.model.to_json(),
        }


class Analysis:
    """Draws conclusions from a record, each at most once."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.problem = settings, settings.problem()
        self._latest: tuple[object, Conclusion] | None = None
        self._subsets: tuple[object, Subsets] | None = None
        self._beliefs: dict[int, Model] = {}
        self._surprises: dict[int, Surprise] = {}
        self._earlier: dict[tuple[Ids, int | None], Regime] = {}

    def conclude(self, record: Record) -> Conclusion:
        """The conclusions now. A ValueError says why there are none."""
        results = record.results()
        if not (results or self.problem.has_data):
            raise ValueError("There is no model yet, because no experiment has a result.")
        key = [[entry.id for entry in results], [entry.id for entry in results if entry.vouched]]
        differing = (index for index in reversed(range(len(record.stages))) if record.stages[index]["key"] != key)
        parent = next(differing, None)
        grounds = key, parent, [entry.id for entry in record.having("failed")]
        if self._latest is None or self._latest[0] != grounds:
            self._latest = grounds, self._concluded(record, key, parent)
        return self._latest[1]

    def attempt(self, record: Record) -> Conclusion | None:
        """The conclusions, or None if there are none. Data that cannot be fitted yet call for more data."""
        if not (record.having("done") or self.problem.has_data):
            return None
        try:
            return self.conclude(record)
        except FIT_ERRORS as error:
            warnings.warn(
                f"The results so far cannot be fitted, so the next experiment is chosen without a model: {error}",
                stacklevel=4,
            )
            return None

    def verdict(self, record: Record) -> Verdict | None:
        known = self.attempt(record)
        return known.stage.model.verdict if known else None

    def stages(self, record: Record) -> list[Stage]:
        """The stages that led to proposals, then the present one."""
        now = self.conclude(record)
        stages = [
            Stage(
                len(stored["key"][0]),
                max(stored["key"][0], default=-1),
                tuple(stored["runs"]),
                len(stored["grouping"]["regimes"]) - 1,
                bool(stored["grouping"]["doubtful"]),
                self._belief(record, index),
                stored["effective_dimension"],
            )
            for index, stored in enumerate(record.stages)
        ]
        return [*(stages[:-1] if record.has_stage(now.key) else stages), now.stage]

    def surprise(self, record: Record, entry: Entry) -> Surprise | None:
        """A result scored against the model that proposed it, if there are both."""
        if entry.stage is None or entry.readings is None:
            return None
        if entry.id not in self._surprises:
            belief = self._belief(record, entry.stage)
            self._surprises[entry.id] = self.problem.score(belief, belief, entry)
        return self._surprises[entry.id]

    def space(self, record: Record, fit: Fit | None = None, fitted: Ids = ()) -> DesignSpace:
        """The design space, or for a rig that cannot be reset the part of it that starts where the rig is now."""
        space = self.settings.space
        ran = [] if space.reset else [entry for entry in record.entries if entry.planned and entry.readings is not None]
        if not ran or not isinstance(self.problem, OdeProblem):
            return space
        last = max(ran, key=lambda entry: entry.arrival)
        held = np.clip(last.experiment.control(last.experiment.times[-1]), space.inputs.low, space.inputs.high)
        return space.starting_at(self.problem.last_state(last, fit, fitted), held)

    def _belief(self, record: Record, stage: int) -> Model:
        if stage not in self._beliefs:
            self._beliefs[stage] = self.problem.recall(record.stages[stage]["belief"])
        return self._beliefs[stage]

    def _concluded(self, record: Record, key: list[list[int]], parent: int | None) -> Conclusion:
        stored = None if parent is None else record.stages[parent]
        if self._subsets is None or self._subsets[0] != (key, parent):  # A failure changes no fit.
            start, behind = (None if parent is None else self._belief(record, parent)), stored["runs"] if stored else ()
            self._subsets = (key, parent), Subsets(self.problem, record, self.settings.seed, start, tuple(behind))
        runs = self._subsets[1]
        grouping = regroup(runs, Grouping.from_json(stored["grouping"]) if stored else Grouping())
        doubtful = grouping.doubtful
        ids = guide = runs.present(grouping.current + doubtful * grouping.provisional)
        if doubtful and not grouping.provisional and runs.have_a_model(doubtful, grouping.current):
            guide = runs.present(doubtful)  # If the system has changed, only these say what is safe.
        fit, older = runs.fit(ids), enumerate(map(runs.present, grouping.regimes[:-1]))
        earlier = tuple(self._regime(record, number, each) for number, each in older if each)
        # Once a model is refuted, runs all over the space are what shows the terms that it lacks.
        fitting = objections(fit.model.findings) <= HINTS
        refuted = fit.model.verdict == "inadequate" or grouping.upheld
        coverage = self._coverage(record, runs, ids) if (fitting or refuted) and not doubtful else None
        before = earlier[-1].model if earlier else None
        model = fit.model.with_findings(*remarks.on_runs(fit.model, grouping, runs.entries, before))
        model = model.with_findings(*remarks.repeated_misfit(fit, grouping, runs.entries))
        model = model.with_findings(*coverage.findings()) if coverage and fitting else model
        if model.verdict == "settled" and len(ids) == 1 and isinstance(fit, TrajectoryFit):
            model = model.with_findings(remarks.ONE_RUN)
        model = model.with_findings(*remarks.missed_starts(self.settings.space, record.results()))
        regime = len(grouping.regimes) - 1
        stage = Stage(
            len(key[0]), max(key[0], default=-1), ids, regime, bool(doubtful), model, _effective_dimension(fit)
        )
        return Conclusion(key, grouping, stage, fit, (guide, runs.fit(guide)), earlier, coverage)

    def _coverage(self, record: Record, runs: Subsets, ids: Ids) -> Coverage | None:
        """The coverage of the model of some runs, or None if they cover the space or fewer runs already did."""
        fit, before = runs.fit(ids), runs.start
        if not isinstance(fit, TrajectoryFit):
            return None
        if before and before.verdict == "settled" and same_terms(before, fit.model) and {*runs.behind_start} <= {*ids}:
            return None
        space = self.space(record, fit, ids)
        worked, failed = (points(space, record.having(status)) for status in ("done", "failed"))
        coverage = Coverage.of(space, fit.solutions[0], worked, failed)
        return coverage if coverage and (coverage.findings() or fit.model.verdict == "undecided") else None

    def _regime(self, record: Record, number: int, runs: Ids) -> Regime:
        """An earlier regime, refitted from its own last stage if it had one."""
        own = (index for index, stage in enumerate(record.stages) if len(stage["grouping"]["regimes"]) == number + 1)
        last = max(own, default=None)
        if (runs, last) not in self._earlier:
            start = None if last is None else self._belief(record, last)
            fit = Subsets(self.problem, record, self.settings.seed, start).fit(runs)
            self._earlier[runs, last] = Regime(runs, fit.model)
        return self._earlier[runs, last]


def _effective_dimension(fit: Fit) -> float:
    """(Σλ)²/Σλ² of the precision. The metric of that name would load PyTorch, which takes longer than most fits."""
    precision = fit.quadratic.precision(fit.quadratic.among(fit.model.structure.free))
    return float(np.trace(precision) ** 2 / np.sum(precision**2)) if precision.any() else 0.0
