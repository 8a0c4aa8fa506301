"""The vector field ẋ = Θ(x, u)ξ: batched slopes, rollouts and sensitivities."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from activesindy.data.arrays import Floats, Ints
from activesindy.equations import kernels
from activesindy.equations.basis import Basis

MOST_STEPS = 128
"""An interval that needs more Runge–Kutta steps than this counts as divergent."""


@dataclass(frozen=True, eq=False)
class VectorField:
    """A basis with coefficients (n_states, n_terms). Only the terms in use are ever evaluated."""

    basis: Basis
    coefficients: Floats

    def slope(self, states: ArrayLike, controls: ArrayLike | None = None) -> Floats:
        """ẋ (..., n_states) at states (..., n_states) and controls (..., n_controls)."""
        return self.basis.run(self.slope_program, _joined(states, controls), len(self.coefficients))

    def jacobian(self, states: ArrayLike, controls: ArrayLike | None = None) -> Floats:
        """∂ẋ/∂x (..., n_states, n_states) at states (..., n_states) and controls (..., n_controls)."""
        n = len(self.coefficients)
        flat = self.basis.run(self.jacobian_program, _joined(states, controls), n * n)
        return flat.reshape(*flat.shape[:-1], n, n)

    def rollout(self, start: Floats, times: Floats, controls: Floats, tolerance: Floats) -> Floats:
        """The states (batch, n_times, n_states), which are NaN once a run has diverged.

        Args:
            start: (batch, n_states), the states at the first time.
            times: (batch, n_times), never decreasing.
            controls: (batch, n_times, n_controls), each row held until the next.
            tolerance: (n_states,), a bound on the error of each interval.
        """
        return self.trace(start, times, controls, tolerance)[0]

    def trace(
        self, start: Floats, times: Floats, controls: Floats, tolerance: Floats, most_steps: int = MOST_STEPS
    ) -> tuple[Floats, Ints]:
        """`rollout`, with the steps (batch, n_times - 1) that each interval took, for `sensitivities`."""
        (batch, n_times), (n, _) = np.shape(times), self.basis.shape
        expected = ((batch, n), (batch, n_times, len(self.basis.inputs)), (n,))
        if (found := (np.shape(start), np.shape(controls), np.shape(tolerance))) != expected:
            raise ValueError(f"The start, controls and tolerance must have the shapes {expected}, not {found}.")
        spans, inputs = _plain(np.diff(times).T), _plain(np.swapaxes(controls, 0, 1))
        states, steps = kernels.rollout(
            self.slope_program, self.jacobian_program, _plain(start), spans, inputs, _plain(tolerance), most_steps
        )
        return states.swapaxes(0, 1), steps.T

    def advance(self, variables: Floats, spans: Floats, tolerance: Floats) -> tuple[Floats, Ints]:
        """Integrate states and held inputs (n_rows, n_variables) over spans (n_rows,), each row on its own.

        Returns:
            The ends (n_rows, n_states) and the steps (n_rows,) that they took; NaN and 0 where a row diverged.
        """
        return kernels.advance(
            self.slope_program, self.jacobian_program, _plain(variables), spans, tolerance, MOST_STEPS
        )

    def sensitivities(self, variables: Floats, spans: Floats, steps: Ints, columns: Ints) -> tuple[Floats, Floats]:
        """Differentiate `advance`, given the steps that it took.

        Returns:
            The derivatives of the ends by the starts (n_rows, n_states, n_states) and by the coefficients
            in `columns` (n_rows, n_states, n_columns). Both are 0 where `steps` is.
        """
        tape, (n, n_terms) = self.basis.tape, self.basis.shape
        states, terms = np.divmod(columns, n_terms)
        needs = tape.partial_needs[self._used].any(axis=0) | tape.term_needs[terms].any(axis=0)
        program = self.jacobian_program._replace(code=tape.code[needs])
        located = np.column_stack([states, tape.terms[terms]])
        transitions, effects = kernels.differentiate(
            self.slope_program, program, located, _plain(variables), spans, steps, n
        )
        return transitions.reshape(len(spans), n, n), effects.reshape(len(spans), n, len(columns))

    @cached_property
    def _used(self) -> Ints:
        return np.flatnonzero(self.coefficients.any(axis=0))

    @cached_property
    def slope_program(self) -> kernels.Program:
        tape = self.basis.tape
        states, terms = np.nonzero(self.coefficients)
        code = tape.code[tape.term_needs[self._used].any(axis=0)]
        weights = _plain(self.coefficients[states, terms])
        return kernels.Program(code, tape.constants, states.copy(), tape.terms[terms], weights)

    @cached_property
    def jacobian_program(self) -> kernels.Program:
        tape = self.basis.tape
        terms, by, registers = tape.partials.T
        weights = self.coefficients[:, terms] * tape.factors
        states, partials = np.nonzero(weights)
        code = tape.code[tape.partial_needs[self._used].any(axis=0)]
        outputs = states * len(weights) + by[partials]
        return kernels.Program(code, tape.constants, outputs, registers[partials], weights[states, partials])


def _joined(states: ArrayLike, controls: ArrayLike | None) -> ArrayLike:
    return states if controls is None else np.concatenate([states, controls], axis=-1)


def _plain(array: ArrayLike) -> Floats:
    """Any other layout or a read-only array would make Numba compile the kernels again."""
    return np.array(array, dtype=float, order="C")
