"""A fitted run simulated afresh from its estimated start, with a band for each state and output."""

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.data.doses import Doses
from activesindy.data.experiment import Response
from activesindy.data.schedule import Schedule
from activesindy.equations.flow import VectorField
from activesindy.equations.paths import simulate
from activesindy.inference.posterior import Z_95
from activesindy.inference.trajectories.fitting import TrajectoryFit
from activesindy.likelihood import kalman
from activesindy.likelihood.trajectories.inputs import signal_of

DRAWS = 32


def replay(fit: TrajectoryFit, run: int, times: Floats) -> Floats:
    """(n_times, n_observables): a run under the best model, at times that include its own."""
    return _simulated(fit, fit.model.posterior.best, fit.states[run][0], run, times)


def banded(fit: TrajectoryFit, run: int, times: Floats, rng: np.random.Generator) -> Response:
    """`replay` with 95% bands (n_times, n_observables): of a new reading if there is a sensor, else of the truth."""
    likelihood, median = fit.likelihood, replay(fit, run, times)
    first = np.searchsorted(likelihood.series.run, run)
    paths = np.array([_simulated(fit, values, states[first], run, times) for values, states in _draws(fit, rng)])
    squares = np.ma.masked_invalid((paths - median) ** 2).mean(axis=0).filled(np.nan)
    process = fit.model.rig.wander(likelihood.structure.observables)
    sensor = fit.model.rig.deviations(likelihood.series.names, median) * ~likelihood.series.hidden
    margin = Z_95 * np.sqrt(squares + sensor**2 + process**2 * (times - times[0])[:, None])
    return Response(median, median - margin, median + margin)


def _draws(fit: TrajectoryFit, rng: np.random.Generator) -> list[tuple[Floats, Floats]]:
    """Pairs of θ and the path (n_rows, n_states) from the posterior. Smoothing disturbed data draws a path."""
    laplace, likelihood, draws = fit.model.posterior.laplace, fit.likelihood, []
    linear = likelihood.expand(laplace.values, laplace.columns)
    for values in laplace.draws(rng.standard_normal((DRAWS, len(laplace.columns)))):
        moved = linear.moved((values - laplace.values)[laplace.columns])
        chain = (moved.disturbed or moved).chain
        variance = np.where(np.isinf(chain.interval_variance), chain.start_variance, chain.interval_variance)
        chain = chain._replace(
            defects=rng.normal(chain.defects, np.sqrt(variance)),
            misfits=chain.misfits + rng.normal(0, np.sqrt(chain.sensor_variance)),
            interval_variance=variance,
        )
        deviations = kalman.backward(chain, kalman.forward(chain)).deviations[:, : len(likelihood.slope)]
        draws.append((values, likelihood.states + deviations))
    return draws


def _simulated(fit: TrajectoryFit, values: Floats, start: Floats, run: int, times: Floats) -> Floats:
    structure, series, elapsed = fit.model.structure, fit.likelihood.series, (times - times[0])[None]
    own = series.run == run
    controls = series.controls[own][np.searchsorted(series.instants[own], elapsed, side="right") - 1]
    doses = Doses.of([dose for dose in series.runs[run].doses if dose.time >= 0], structure.states)
    schedule = Schedule(structure.states, start[None], elapsed, controls, runs=run, opening=False).dosed(doses)
    field = VectorField(structure, values)
    with np.errstate(all="ignore"):
        paths = simulate(field, schedule, 0.1 * fit.noise.over(0.0), signal=signal_of(field, series))
    return schedule.samples(paths.readings())
