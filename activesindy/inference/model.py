"""The answer: equations, their uncertainty, and a verdict."""

import json
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack

import numpy as np
import pandas as pd
import sympy
from numpy.typing import ArrayLike

from activesindy.data.arrays import Floats
from activesindy.data.findings import VERDICTS, Finding, Verdict, ranked
from activesindy.data.recordings import RecordingOptions, Source
from activesindy.data.spans import Interval, Span, digits, in_words
from activesindy.data.writing import write_file
from activesindy.equations import markup
from activesindy.equations.basis import Basis
from activesindy.equations.delays import written
from activesindy.equations.expressions import spell_with
from activesindy.equations.flow import VectorField
from activesindy.equations.initial import Inputs, initial_state, ordered, sampled_inputs
from activesindy.equations.latex import aligned
from activesindy.equations.noise import Fault, Noise, statements_from_json, statements_to_json
from activesindy.equations.simulation import integrate, iterate
from activesindy.equations.state_space import MOST_PADE, DiscreteStateSpace, StateSpace
from activesindy.equations.structure import Structure
from activesindy.equations.text import occasions, reactions, right_sides
from activesindy.inference import network, storage
from activesindy.inference.linear_analysis import LinearAnalysis
from activesindy.inference.optima import NO_OPTIMA, Optima
from activesindy.inference.posterior import Posterior
from activesindy.inference.trajectories import free_runs
from activesindy.inference.trajectories.following import Rig

if TYPE_CHECKING:
    import pysindy

Kind = Literal["ode", "map", "field"]

_LEFT_SIDES = {"ode": "{}'", "map": "{}[k+1]", "field": "{}_t"}


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """An identified model with its uncertainty. Printing it shows the equations, the verdict and the findings.

    Attributes:
        posteriors: The candidates, the best first: one for each rival mechanism and each distinct optimum.
        findings: The results of the checks. Each has a `code`, a `severity` and a `message`.
        tested: The (low, high) of each variable in the data, with any wide `gaps` in between as an attribute.
            Elsewhere the model extrapolates.
        noise: The standard deviation of each sensor's noise. If that varies, its root mean square.
        model_error: The process noise: the standard deviation of the error that each state accumulates in unit time.
        units: The unit of each column whose header gave one.
        kind: "ode" for dx/dt, "map" for the next state, "field" for ∂u/∂t.
        noise_laws: The `Noise` of each sensor whose noise grows with the reading or lies on its logarithm.
        log_likelihood: The log density of the readings under the best equations of an ODE; NaN for other models.
        n_fitted: The number of fitted parameters, including unknown initial values and noise levels.
        n_readings: The number of readings in the log-likelihood.
        searches: For each mechanism by name, the results of its multi-start optimisation. See `optima`.
    """

    posteriors: tuple[Posterior, ...]
    findings: tuple[Finding, ...]
    tested: Mapping[str, Interval]
    noise: Mapping[str, float]
    model_error: Mapping[str, float] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    kind: Kind = "ode"
    noise_laws: Mapping[str, Noise] = field(default_factory=dict, kw_only=True)
    log_likelihood: float = field(default=math.nan, kw_only=True)
    n_fitted: int = field(default=0, kw_only=True)
    n_readings: int = field(default=0, kw_only=True)
    searches: Mapping[str, Optima] = field(default_factory=dict, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "tested", {name: Span.of(ends) for name, ends in self.tested.items()})

    @property
    def verdict(self) -> Verdict:
        """It is "inadequate" if a finding is a misfit, "undecided" if one is a doubt, and otherwise "settled"."""
        severities = {finding.severity for finding in self.findings}
        return next((verdict for severity, verdict in VERDICTS.items() if severity in severities), "settled")

    @property
    def notes(self) -> tuple[str, ...]:
        """The messages of the findings."""
        return tuple(finding.message for finding in self.findings)

    @property
    def posterior(self) -> Posterior:
        """The posterior over the best set of terms and its rivals."""
        return self.posteriors[0]

    @property
    def structure(self) -> Structure:
        """The model structure of the best equations."""
        return self.posterior.structure

    @property
    def faults(self) -> tuple[Fault, ...]:
        """The faults of the rig that the fit allowed for."""
        return self.structure.noise.faults

    @property
    def basis(self) -> Basis:
        """The candidate terms."""
        return self.structure.basis

    @property
    def states(self) -> tuple[str, ...]:
        """The names of the states, in the order of the equations."""
        return self.basis.states

    @property
    def controls(self) -> tuple[str, ...]:
        """The other names in the terms: inputs, or the spatial derivatives of a field."""
        return self.basis.inputs

    @property
    def measured(self) -> tuple[str, ...]:
        """The names of the states and outputs that were measured."""
        return self.rig.measured(self.structure)

    @property
    def magnitudes(self) -> Floats:
        """(n_states,): the largest size that each state had in the data."""
        return self.rig.magnitudes(self.states)

    @property
    def digits(self) -> int:
        """The number of digits printed: four, or more if a variable lay far from 0, as its terms then nearly cancel."""
        return digits(4, *self.tested.values())

    @property
    def coefficients(self) -> Floats:
        """(n_states, n_terms): the coefficient of each of `basis.terms` in each equation."""
        return self.structure.coefficients(self.posterior.best)

    @property
    def inclusion(self) -> Floats:
        """(n_states, n_terms): the probability that each equation has each of `basis.terms`."""
        posterior = self.posterior
        return np.average([self.structure.cells(each != 0) for each in posterior.members], 0, posterior.weights)

    @property
    def equations(self) -> dict[str, sympy.Expr]:
        """The right-hand side of each state, as a SymPy expression with the fitted numbers in place."""
        terms, structure = self.field.numeric_basis.terms, self.structure
        late = [each._replace(time=structure.substituted(each.time, self.posterior.best)) for each in structure.delays]
        terms = tuple(written(term, late) for term in terms)
        return {
            state: sympy.Add(*(float(row[term]) * terms[term] for term in np.flatnonzero(row)))
            for state, row in zip(self.states, self.coefficients, strict=True)
        }

    @property
    def reactions(self) -> tuple[network.Reaction, ...]:
        """The reactions of a network, each with its `change`, `rate` and more. A reversible one is two records."""
        if not self.structure.network:
            raise ValueError(
                "This model has equations but no reactions. Fit with library=Reactions(), or with a mechanism from "
                "Mechanism.from_reactions or from the reactions of an SBML file."
            )
        return network.reactions(self.posteriors, self.findings)

    @property
    def outputs(self) -> dict[str, sympy.Expr]:
        """Each output of a mechanism, as a SymPy expression with the fitted numbers in place."""
        outputs = self.structure.written_outputs
        return {name: self.structure.substituted(output, self.posterior.best) for name, output in outputs.items()}

    @property
    def constants(self) -> pd.DataFrame:
        """A row for each constant in use, indexed by name: its value, and the low and high end of a 95% interval."""
        posterior, structure, rows = self.posterior, self.structure, {}
        for column, interval in zip(posterior.support, posterior.intervals, strict=True):
            if structure.is_constant[column]:
                constant = structure.parameters[column]
                rows[constant.label] = constant.value([posterior.members[0, column], *interval])
        table = np.reshape(list(rows.values()), (-1, 3))
        return pd.DataFrame(table, pd.Index(list(rows), name="constant"), ["value", "low", "high"])

    @property
    def optima(self) -> pd.DataFrame:
        """A row for each distinct optimum that a mechanism's multi-start optimisation reached, the best first.

        `deviance` is how far its −2 log posterior density lies above the best one's, and `starts` is how many
        independent starts reached it. The other columns are the constants. A model from a library has no rows.
        A campaign repeats the optimisation only when its last model no longer fits, so the rows may be from earlier.
        """
        return self.searches.get(self.structure.name, NO_OPTIMA).table

    @property
    def probabilities(self) -> pd.Series:
        """The probability of each rival mechanism by name, the likeliest first, if one of them is right."""
        chances = pd.Series([each.weights.sum() for each in self.posteriors], name="probability")
        return chances.groupby([each.structure.name for each in self.posteriors], sort=False).sum()

    @property
    def aic(self) -> float:
        """Akaike's information criterion. Among models of the same readings, the lowest is the best."""
        return 2 * self.n_fitted - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """The Bayesian information criterion. Among models of the same readings, the lowest is the best."""
        return self.n_fitted * math.log(max(self.n_readings, 1)) - 2 * self.log_likelihood

    @property
    def field(self) -> VectorField:
        """The right-hand sides, compiled for batches."""
        return self.posterior.field

    @property
    def rig(self) -> Rig:
        """The properties of the rig that do not depend on the equations: its noise, tested ranges and faults."""
        return Rig(self.noise, self.model_error, self.tested, self.units, self.faults, self.noise_laws)

    def with_findings(self, *findings: Finding) -> Self:
        """A copy of the model with further findings, which count towards its verdict."""
        return replace(self, findings=ranked([*self.findings, *findings]))

    def summary(self) -> pd.DataFrame:
        """A row for each kept term: its coefficient, a 95% interval given these terms, and its probability.

        A network has a row for each reaction, and the column `reaction` in place of `state`.
        """
        posterior, structure = self.posterior, self.structure
        if structure.network:
            return network.summary(posterior)
        weights = structure.stoichiometry(posterior.support)
        states, places = np.nonzero(weights)
        order = np.lexsort((structure.rate[posterior.support[places]], states))
        states, places = states[order], places[order]
        columns, weights = posterior.support[places], weights[states, places]
        low, high = np.sort(posterior.intervals[places].T * weights, axis=0)
        return pd.DataFrame(
            {
                "state": [self.states[state] for state in states],
                "term": [self.basis.names[rate] for rate in structure.rate[columns]],
                "coefficient": posterior.best[columns] * weights,
                "low": low,
                "high": high,
                "inclusion": posterior.inclusion[columns],
            }
        )

    def rivals(self, count: int = 5) -> pd.DataFrame:
        """The likeliest models, this one first: a row for each, with its right-hand sides, indexed by probability.

        A network's `reactions` take the place of the right-hand sides.
        """
        found = [
            (weight, each.structure, values)
            for each in self.posteriors
            for weight, values in zip(each.weights, each.members, strict=True)
        ]
        found = [found[0], *sorted(found[1:], key=lambda rival: -rival[0])][:count]
        sides = [
            {"reactions": "; ".join(reactions(each, values, self.digits).values())}
            if each.network
            else dict(zip(each.states, right_sides(each, values, self.digits), strict=True))
            for _, each, values in found
        ]
        return pd.DataFrame(sides, pd.Index([weight for weight, *_ in found], name="probability"))

    def simulate(self, start: ArrayLike, times: ArrayLike, controls: Inputs | None = None) -> Floats:
        """Solve the equations. A run that diverges gives a RuntimeWarning, and NaN from there on.

        A run that leaves the `tested` ranges gives a UserWarning. A network treats a negative initial value as zero.

        Args:
            start: (n_states,), the state at the first time. A dict by name may leave out the known starts. Hidden
                states that a search added may be left out too, and then start with the plant at rest.
            times: (n_samples,), increasing. A map takes one step from each to the next. For an ODE, a last time of
                `inf` gives the steady state.
            controls: (n_samples, n_controls), each row held until the next; constant levels; or a function of time.
                Before the first time, an input whose dead time the fit added is at the level that keeps the plant at
                rest. One with a stated dead time is at its `equilibration`, or else at its first level.

        Returns:
            The states, (n_samples, n_states).
        """
        if self.kind == "field":
            raise ValueError("simulate solves ODEs and maps. For a field, give `equations` to a PDE solver.")
        if self.kind == "map":
            states = iterate(self.field, start, times, controls)
        else:
            states = integrate(self.field, start, times, controls, self.magnitudes)
        held = sampled_inputs(self.field, times, controls).levels
        self.rig.warn_if_untested(self.basis.variables, np.hstack([states, held]))
        return states

    def predict(
        self, data: Source | Sequence[Source], warmup: int = 0, **options: Unpack[RecordingOptions]
    ) -> pd.DataFrame:
        """Simulate the equations in open loop, with the times and inputs of a recording.

        Args:
            data: As for `fit`, with one run or more. Inputs alone will do if every start is known.
            warmup: The number of rows from which each run's state and per-run constants are estimated. With 0, a run
                begins at the known starts and the first row's readings, and those constants take typical values.
            **options: `time`, `run`, `decimal`, `dayfirst`, `sheet`, `sensor`, `value` and `rename`, as for `fit`.

        Returns:
            A row for each of the recording's rows, and a column for each name that was measured in the fit.
        """
        return free_runs.predict(self._of_odes(), self.rig, data, warmup, options)

    def score(
        self, data: Source | Sequence[Source], warmup: int = 0, **options: Unpack[RecordingOptions]
    ) -> pd.DataFrame:
        """Compare `predict` with the readings after the warm-up.

        Returns:
            A row for each sensor: the count of `readings`; the `rmse`, the `worst` error and the fit's `noise`, in its
            units; `rmse_over_noise`, which is near 1 for a perfect model; and `r2`, the fraction of variance explained.
        """
        return free_runs.score(self._of_odes(), self.rig, data, warmup, options)

    def linearise(
        self,
        state: ArrayLike | None = None,
        controls: ArrayLike | None = None,
        time: float = 0.0,
        *,
        pade: int | None = None,
    ) -> StateSpace | DiscreteStateSpace:
        """The matrices (A, B, C, D) about a point, as `control.ss(*matrices)` takes them. The outputs are `measured`.

        They include the hidden states. The result's attribute `dead_times` gives the dead time of each delayed input.
        For a discrete-time model, the result has a fifth item, `dt`, so that python-control treats it as discrete.

        Args:
            state: (n_states,), or a dict by name. Any that are left out are put as near to a steady state as possible.
            controls: (n_controls,), or a dict by name. By default, each is in the middle of what was `tested`.
            time: The value of t, for equations that use it.
            pade: The order of the Padé approximant that stands for each dead time, with further states. With 0 the
                dead times are left out. By default they are left out with a warning.

        Returns:
            A (n, n), B (n, n_controls), C (n_measured, n) and D (n_measured, n_controls), for n states in all.
        """
        if not (pade is None or (isinstance(pade, Integral) and 0 <= pade <= MOST_PADE)):
            raise ValueError(f"pade must be an order from 0 to {MOST_PADE}, not {pade!r}.")
        matrices = self.about(state, controls, time).plant.state_space(pade or 0)
        if self.kind == "map":
            return DiscreteStateSpace(*matrices)
        lags = zip(self.structure.delays, self.field.typical_dead_times.tolist(), strict=True)
        matrices.dead_times = {each.name: lag for each, lag in lags}
        if matrices.dead_times and pade is None:
            late = ", ".join(f"{lag:.4g} for {name}" for name, lag in matrices.dead_times.items())
            warnings.warn(f"The matrices leave out the dead time of {late}. To include it, pass pade=3.", stacklevel=2)
        return matrices

    def linear_summary(
        self, state: ArrayLike | None = None, controls: ArrayLike | None = None, time: float = 0.0
    ) -> pd.DataFrame:
        """The poles, steady-state gains and dead times about a point, which is given as for `linearise`.

        None of them depends on the coordinates of hidden states. Each row has a value, and the low and high end of a
        95% interval. The poles come slowest first, a complex pair once. An integrating plant has no gains.
        """
        if self.kind != "ode":
            raise ValueError(f"linear_summary is for ODEs, and this model is of a {self.kind}.")
        return self.about(state, controls, time).table()

    def about(
        self, state: ArrayLike | None = None, controls: ArrayLike | None = None, time: float = 0.0
    ) -> LinearAnalysis:
        """The linearisation at an operating point, with its uncertainty. The arguments are those of `linearise`."""
        if self.kind == "field":
            raise ValueError("linearise is for ODEs and maps, and this model is of a field.")
        ranges = np.transpose([self.tested.get(name, (0.0, 0.0)) for name in self.basis.variables]).astype(float)
        return LinearAnalysis(self.posterior, self.measured, ranges, state, controls, time)

    def to_latex(self) -> str:
        """The equations or reactions, and any outputs and events, as a LaTeX `aligned` environment."""
        events = [
            event.mapped(partial(self.structure.substituted, values=self.posterior.best))
            for event in self.structure.events
        ]
        laws = [(each.step, each.rate) for each in self.reactions] if self.structure.network else []
        return aligned(self.kind, {} if laws else self.equations, self.outputs, self.digits, events, laws)

    def to_numpy(self) -> Callable[..., Floats]:
        """A plain function from states (..., n_states) and any controls (..., n_controls) to (..., n_states)."""
        self._check_autonomous("to_numpy")
        symbols = [sympy.Symbol(name) for name in self.basis.variables]
        sides = sympy.lambdify(symbols, list(self.equations.values()), "numpy", dummify=True)
        names, inputs = self.states, self.controls

        def right_hand_side(states: ArrayLike, controls: ArrayLike = ()) -> Floats:
            parts = [ordered(states, names, "states"), ordered(controls, inputs, "controls") if inputs else np.empty(0)]
            if (widths := [part.shape[-1:] for part in parts]) != [(len(names),), (len(inputs),)]:
                raise ValueError(f"Expected the states {names} and the controls {inputs}, but got widths {widths}.")
            values = np.broadcast_arrays(*(column for part in parts for column in np.moveaxis(part, -1, 0)))
            return np.stack(np.broadcast_arrays(*values, *sides(*values))[len(values) :], axis=-1, dtype=float)

        return right_hand_side

    def to_pysindy(self) -> "pysindy.SINDy":
        """A fitted PySINDy model with the same equations."""
        from activesindy.equations.pysindy_export import export  # PySINDy takes a second to import.

        if self.kind != "ode":
            raise ValueError(f"Only ODEs export to pysindy.SINDy, and this model is of a {self.kind}.")
        self._check_autonomous("to_pysindy")
        return export(self.field.numeric_basis, self.coefficients)

    def to_sbml(
        self, path: str | PathLike[str], start: ArrayLike | None = None, controls: ArrayLike | None = None
    ) -> None:
        """Write an SBML file with a network's reactions, or with a rate rule for each equation of any other ODE.

        States become species, and inputs and constants become parameters. A name that is not a valid id, such as `H+`,
        gets a similar id, and is kept as the element's name.

        Args:
            path: The file.
            start: (n_states,), or a dict by name. By default the known starts, and the middle of each `tested` range.
            controls: (n_controls,), the levels of the inputs, likewise.
        """
        from activesindy.equations.sbml_export import write_sbml

        structure = self.structure
        if self.kind != "ode" or structure.delays:
            cause = "has a dead time" if structure.delays else f"is of a {self.kind}"
            raise ValueError(f"Only ODEs without dead times export to SBML, and this model {cause}.")
        if isinstance(start, Mapping) and (unknown := [name for name in start if name not in self.states]):
            raise ValueError(f"start names {unknown[0]!r}, but the states are {', '.join(self.states)}.")
        middles = {name: float(np.mean(self.tested.get(name, 0.0))) for name in self.basis.variables}
        implied = {*structure.known_starts, *structure.hidden}
        usual = {state: middles[state] for state in self.states if state not in implied}
        given: Any = {**usual, **(start or {})} if start is None or isinstance(start, Mapping) else start
        inputs: Any = middles if controls is None else controls
        held = sampled_inputs(self.field, [0.0], inputs).levels
        first = initial_state(self.field, given, held[0], self.magnitudes)[0]
        first = first.clip(min=0) if structure.nonnegative else first
        following = isinstance(given, Mapping) and structure.equilibration is None
        assigned = [k for k in structure.known_starts if following and k not in (*given, *structure.fixed_starts)]
        levels = dict(zip(self.basis.variables, [*first, *held[0]], strict=True))
        write_file(Path(path).expanduser(), write_sbml(structure, self.posterior.best, levels, assigned))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as JSON."""
        write_file(path, json.dumps(self.to_json(), ensure_ascii=False))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a model that `save` wrote."""
        try:
            return cls.from_json(json.loads(Path(path).read_bytes()))
        except (ValueError, LookupError, TypeError) as error:
            raise ValueError(f"{path} is not a model that this version can read: {error!r}") from error

    def to_json(self) -> dict[str, Any]:
        """The model as plain dicts and lists."""
        return {
            "format": storage.FORMAT_VERSION,
            "kind": self.kind,
            "verdict": self.verdict,
            "findings": [storage.finding_to_json(finding) for finding in self.findings],
            "tested": {name: [float(low), float(high)] for name, (low, high) in self.tested.items()},
            "gaps": {name: [*map(list, Span.of(span).gaps)] for name, span in self.tested.items()},
            "noise": {name: float(level) for name, level in self.noise.items()},
            "model_error": {name: float(level) for name, level in self.model_error.items()},
            "noise_laws": statements_to_json(self.noise_laws),
            "log_likelihood": self.log_likelihood if math.isfinite(self.log_likelihood) else None,
            "n_fitted": self.n_fitted,
            "n_readings": self.n_readings,
            "searches": {name: storage.optima_to_json(optima) for name, optima in self.searches.items()},
            "units": dict(self.units),
            "posteriors": [storage.posterior_to_json(posterior) for posterior in self.posteriors],
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """The inverse of `to_json`, for this format or an earlier one."""
        stored = storage.upgraded(stored)
        return cls(
            tuple(map(storage.posterior_from_json, stored["posteriors"])),
            tuple(map(storage.finding_from_json, stored["findings"])),
            {name: Span(ends, stored.get("gaps", {}).get(name, ())) for name, ends in stored["tested"].items()},
            stored["noise"],
            stored.get("model_error", {}),
            stored["units"],
            stored["kind"],
            noise_laws=statements_from_json(stored.get("noise_laws", {})),
            log_likelihood=math.nan if stored.get("log_likelihood") is None else stored["log_likelihood"],
            n_fitted=stored.get("n_fitted", 0),
            n_readings=stored.get("n_readings", 0),
            searches={name: storage.optima_from_json(each) for name, each in stored.get("searches", {}).items()},
        )

    def _of_odes(self) -> Posterior:
        if self.kind != "ode":
            raise ValueError(f"predict and score are for ODEs, and this model is of a {self.kind}.")
        return self.posterior

    def _check_autonomous(self, export: str) -> None:
        timed = self.basis.timed and any(side.has(sympy.Symbol("t")) for side in self.equations.values())
        if timed or self.structure.events:
            raise ValueError(f"{export} does not support equations that depend on the time t. Use simulate.")
        if self.structure.delays:
            raise ValueError(f"{export} does not support dead times. Use simulate, or linearise(pade=3).")

    def _remarks(self) -> list[str]:
        return [*self.notes, *([f"Tested for {in_words(self.tested)}."] if self.tested else [])]

    def _repr_html_(self) -> str:
        rivals = self.probabilities.rename_axis("rival").reset_index()
        noise = pd.DataFrame(self.noise.items(), columns=["sensor", "estimated noise (SD)"])
        tables = [*([rivals] if len(rivals) > 1 else []), self.constants.reset_index(), fitted_terms(self), noise]
        return markup.section(
            markup.equations(self.structure, self.posterior.best, self.kind, self.digits),
            markup.verdict(self.verdict, self._remarks()),
            *(markup.table(table, self.basis, self.digits) for table in tables),
        )

    def __repr__(self) -> str:
        left, n = _LEFT_SIDES[self.kind].format, self.digits
        sides = zip(self.states, right_sides(self.structure, self.posterior.best, n), strict=True)
        chances = ", ".join(f"{name} {chance:.1%}" for name, chance in self.probabilities.items())
        lines, estimates = [f"{left(state)} = {side}" for state, side in sides], dict[str, Any]()
        if self.structure.network:
            lines = network.lines(found := self.reactions, n)
            estimates = {name: estimate for each in found for name, estimate in each.constants.items()}
        estimates |= {name: estimate for name, *estimate in self.constants.itertuples()}
        constants = ((name, *estimate) for name, estimate in estimates.items())
        return "\n".join(
            [
                *lines,
                *(f"{name} = {spell_with(output, {}, n)}" for name, output in self.structure.written_outputs.items()),
                *occasions(self.structure, n),
                *(f"  {name} = {value:.{n}g} ({low:.{n}g} to {high:.{n}g})" for name, value, low, high in constants),
                *([f"Probabilities: {chances}"] if len(self.probabilities) > 1 else []),
                f"Verdict: {self.verdict}",
                *(f"  {remark}" for remark in self._remarks()),
            ]
        )


def fitted_terms(model: Model) -> pd.DataFrame:
    """The rows of `model.summary()`, but for the terms that a mechanism states."""
    table = model.summary()
    return table[table.low != table.high] if model.structure.complete else table
