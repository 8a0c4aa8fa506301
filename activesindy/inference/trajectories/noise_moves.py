"""The moves that edit how a structure reads the rig: its transforms of the inputs, and its noise model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.equations.flow import VectorField
from activesindy.equations.noise import EARLIER, FORCING, GAIN, Curve, Fault, Noise, NoiseModel, Transform
from activesindy.equations.structure import Structure
from activesindy.inference.optimiser import Estimate, optimise
from activesindy.inference.prior import departure_penalty
from activesindy.inference.search import Candidate, Edit, choose_terms
from activesindy.inference.trajectories.estimates import linearisation, of_runs
from activesindy.inference.trajectories.fault_screen import Diagnosis, diagnose
from activesindy.likelihood.trajectories.inputs import free_signals, roughness, transformed
from activesindy.likelihood.trajectories.scatter import Scatter, scatters

NOISY = (0.01, 0.7)
"""The least and most share of its spread that an input's roughness may be, to be tried as noise."""
DILUTION_LEFT = 0.25
"""Noise on a log dilutes the input's effect by their ratio of variances. Smoothing leaves about this share of that."""
LEAST_GAIN = 0.002
"""A smaller error in the effect of an input is not allowed for."""
REWEIGHED = 1.5
"""Another growth of the noise with the reading is only tried if it changes the log of some variance by so much."""
RESIZED = 0.3
"""And likewise another size for the part that a statement leaves out."""
UNEVEN = 12.0
"""The drop in −2 log likelihood that uneven noise must promise, over all sensors, to be fitted."""
ROUGH = 0.6
"""Errors with a higher correlation from one reading to the next are no sensor's noise."""
HOPELESS = 3.0
"""Faults are only fitted if they promise to raise the score by less than this."""
MOST_LEFT = 4.0
"""And if they leave residuals of at most this variance, against the sensors' noise, or explain most of them."""
_QUICK_STEPS = 3
_DIAGNOSES = WeakKeyDictionary[Estimate, Diagnosis | None]()


def smooth_inputs(
    best: Candidate, tried: Sequence[Candidate], curves: Sequence[Curve | None] = ("band-limited", "linear")
) -> Iterator[Edit]:
    """Read the inputs that change on most rows as samples of signals that run in each of some curves."""
    structure, columns = best.structure, free_signals(of_runs(best).series)
    for curve in curves if len(columns) and not structure.noisy_logs else ():
        transforms = tuple(Transform(structure.inputs[column], curve=curve) for column in columns)
        if all(each.structure.transforms != transforms for each in tried):
            yield Edit(best.estimate.under(structure.read_with(structure.noise, transforms)))


def noisy_inputs(best: Candidate, _: Sequence[Candidate]) -> Iterator[Edit]:
    """Take the roughness of one more input for noise on its log.

    What smoothing leaves of that noise is its slow part, as process noise, and some of its dilution.
    """
    structure, series = best.structure, of_runs(best).series
    for column in free_signals(series):
        name, noise = structure.inputs[column], roughness(series, column)
        if name not in structure.noisy_logs and NOISY[0] < noise / series.logged[:, column].std() < NOISY[1]:
            transforms = (*(each for each in structure.transforms if each.input != name), Transform(name, noise))
            noisy = {structure.inputs.index(each.input): each.noise for each in transforms if each.noise}
            sizes = np.linalg.norm([_process_noise(best, *each) for each in noisy.items()], axis=0).tolist()
            variances = transformed(series, replace(structure, transforms=transforms)).controls.var(axis=0).tolist()
            faults = [Fault(FORCING, state, size) for state, size in zip(structure.states, sizes, strict=True) if size]
            earlier = [each for each in structure.noise.faults if each.kind == EARLIER]
            faults += [Fault(GAIN, structure.inputs[k], DILUTION_LEFT * noisy[k] ** 2 / variances[k]) for k in noisy]
            yield Edit(
                best.estimate.under(
                    structure.read_with(structure.noise._replace(faults=(*faults, *earlier)), transforms)
                )
            )


def dilutions(best: Candidate) -> Iterator[Fault]:
    """The most that noise on the logs of rough inputs could dilute their effect, if that is the process noise.

    No smoothing can part such noise from a rough signal, and nothing tells it from random forcing.
    """
    likelihood, structure = of_runs(best), best.structure
    for column in free_signals(likelihood.series) if likelihood.has_process_noise else ():
        name, most = structure.inputs[column], roughness(likelihood.series, column)
        caused = _process_noise(best, column, most)
        if caused.any() and not (name in structure.noisy_logs or best.residuals.patterned):
            noise = most * np.min(likelihood.noise.process[caused > 0] / caused[caused > 0], initial=1.0)
            if (share := noise**2 / likelihood.series.controls[:, column].var()) > LEAST_GAIN:
                yield Fault(GAIN, name, float(share))


def uneven_noise(best: Candidate, _: Sequence[Candidate], *, logarithms: bool) -> Iterator[Edit]:
    """Let the noise of each sensor grow with its reading, lie on its logarithm or follow its error bars."""
    estimate, old = _without_process_noise(best) or best.estimate, best.structure.noise
    unclear = set(np.compress(of_runs(estimate).follows_readings, best.structure.observables))
    judged = [each for each in scatters(linearisation(estimate)) if each.sensor not in unclear | old.given]
    # Under the wrong weights, the error of a mechanism's constants can hide how little its small readings scatter.
    views = [judged, *[[each._replace(order=1) for each in judged]] * best.structure.complete]
    for new in dict.fromkeys(_likeliest(old, view, logarithms) for view in views):
        if new != old:
            start = estimate.under(best.structure.read_with(new))
            if new._replace(proportional=old.proportional) != old or _reweighing(estimate, start) > REWEIGHED:
                yield Edit(start)


def _likeliest(old: NoiseModel, judged: Sequence[Scatter], logarithms: bool) -> NoiseModel:
    found = {each.sensor: kind for each in judged if (kind := each.likeliest(logarithms=logarithms)).gain > 0}
    # Among many sensors some gain by chance, which the prior charges for.
    if found and sum(kind.gain for kind in found.values()) <= max(UNEVEN, departure_penalty(len(found), len(judged))):
        found = {}
    return old._replace(
        proportional=tuple((name, kind.ratio) for name, kind in found.items() if kind.name == "proportional"),
        logarithmic=(*old.as_given().logarithmic, *(name for name, kind in found.items() if kind.name == "log")),
        weighted=tuple(name for name, kind in found.items() if kind.name == "weighted"),
    )


def _without_process_noise(best: Candidate) -> Estimate | None:
    """The fit without the process noise of one that has some, if it leaves no pattern: that may be uneven noise."""
    if not (best.estimate.likelihood.has_process_noise or best.residuals.jumps):
        return None
    likelihood, values = of_runs(best).with_process_noise(False), best.estimate.values
    for _ in range(_QUICK_STEPS):  # The heavy tail would let the path keep its jumps to the noisiest readings.
        linear = likelihood.expand(values).corrected().gaussian().with_likelier_noise(likelihood.floor, 1)
        likelihood = replace(likelihood, states=likelihood.states + linear.smoothed.deviations, noise=linear.noise)
    fit = optimise(Estimate(likelihood, values), noise=True, steps=_QUICK_STEPS)
    errors = [each.errors for each in scatters(linearisation(fit))] if np.isfinite(fit.score) else []
    return fit if errors and all(x[1:] @ x[:-1] < ROUGH * (x @ x) for x in errors) else None


def completed_noise(best: Estimate) -> Structure:
    """The structure with the likeliest size for each part of a sensor's noise that its statement leaves out."""
    structure, stated = best.structure, dict(best.structure.noise.stated)
    partial = {name: law for name, law in stated.items() if isinstance(law, Noise) and not (law.complete or law.log)}
    if not partial:
        return structure
    found = {
        each.sensor: each.completed(law) for each in scatters(linearisation(best)) if (law := partial.get(each.sensor))
    }
    new = structure.read_with(structure.noise.stating(found)._replace(stated=structure.noise.stated))
    first = found.keys() - dict(structure.noise.deviations).keys()
    return new if first or _reweighing(best, best.under(new), of_level=True) > RESIZED else structure


def _reweighing(old: Estimate, new: Estimate, *, of_level: bool = False) -> float:
    """The most that the log of a reading's variance differs, with or without that of its sensor."""
    before, after = of_runs(old), of_runs(new)
    ratios = after.series.profile / before.series.profile * (after.noise.sensor / before.noise.sensor) ** (2 * of_level)
    return float(np.abs(np.log(ratios[before.series.measured])).max())


def rig_faults(best: Candidate, _: Sequence[Candidate]) -> Iterator[Edit]:
    """Give a rig that has none the faults that a score test finds likeliest."""
    structure, fault_free = best.structure, best.structure.noise
    if any(fault.kind not in (FORCING, GAIN, EARLIER) for fault in fault_free.faults):
        return
    first, count = diagnosis(best.estimate, fault_free), best.estimate.likelihood.count
    # About a path that process noise has bent, even the true faults leave much to first order.
    if first and first.gain + first.saving > -HOPELESS and (first.variance < MOST_LEFT or first.gain > count):
        # The terms and the noise were bent by the faults, so their sizes are only right once those have been refitted.
        refit = choose_terms(best.estimate.under(structure.read_with(fault_free.adding(*first.faults)))).estimate
        final = diagnosis(refit, fault_free) or first
        yield Edit(refit.under(structure.read_with(fault_free.adding(*final.faults))), -first.gain - first.saving)


def diagnosis(estimate: Estimate, fault_free: NoiseModel) -> Diagnosis | None:
    """Screen the faults beyond those of a noise model, and without process noise, which would take them up."""
    if estimate.structure.noise != fault_free or estimate.likelihood.has_process_noise:
        estimate = estimate.under(estimate.structure.read_with(fault_free))
        estimate = replace(estimate, likelihood=estimate.likelihood.with_process_noise(False))
    if estimate not in _DIAGNOSES:
        linear = linearisation(estimate)
        linear = linear.gaussian() if linear.tail.any() else linear
        _DIAGNOSES[estimate] = diagnose(of_runs(estimate), estimate.values, linear)
    return _DIAGNOSES[estimate]


def _process_noise(best: Candidate, column: int, noise: float) -> Floats:
    """(n_states,): what white noise on an input builds up in a unit of time."""
    likelihood, field = of_runs(best), VectorField(best.structure, best.estimate.values)
    series, step = likelihood.series, noise * np.eye(len(field.basis.inputs))[column]
    above, below = (field.slope(likelihood.states, series.controls + each, series.times) for each in (step, -step))
    return np.asarray(np.sqrt(np.mean(np.nan_to_num(above - below) ** 2, axis=0) / 4 * series.step))
