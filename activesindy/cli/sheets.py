"""What the laboratory commands print and hand out."""

from __future__ import annotations

import re
import shlex
import sys
from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import activesindy as asy
from activesindy.data.findings import Code
from activesindy.data.spans import digits

if TYPE_CHECKING:
    from activesindy.campaign.record import Entry


def hand_out(
    experiment: asy.Experiment, space: asy.DesignSpace, noise: Mapping[str, object], campaign: Path, *, new: bool
) -> str:
    """Write an experiment's files beside the campaign's, and return its run sheet."""
    from activesindy.campaign import export, tables  # This loads the fit, which `--help` should not wait for.
    from activesindy.data.goal import in_words

    inputs, readings = (
        campaign.with_name(f"{campaign.stem}-{experiment.id}-{part}.csv") for part in ("inputs", "readings")
    )
    n = digits(5, *space.states.values(), *space.controls.values())
    lines = [
        f"Experiment {experiment.id}",
        *([f"  Goal      {in_words(space.goal)}"] if space.goal else []),
        f"  Why       {experiment.reason}",
        *([f"  Start at  {settings(experiment.state_names, experiment.start, f'.{n}g')}"] if space.states else []),
    ]
    if new:
        lines += _move_aside([path for path in (inputs, readings) if path.exists()])
    if experiment.control_names:
        export.write_csv(tables.waveform(experiment), inputs)
        for switch, levels in zip(experiment.switches, experiment.levels, strict=True):
            lines.append(f"  Set       {settings(experiment.control_names, levels, f'.{n}g')} at time {switch:.5g}")
        lines.append(f"  Waveform  {inputs}")
    for state, time, amount in sorted(experiment.doses, key=lambda dose: dose.time):
        lines.append(f"  Add       {amount:.5g} to {state}, just after the sample at time {time:.5g}")
    if not readings.exists():  # It may hold a day's typing.
        export.write_csv(tables.blank_readings(experiment, noise), readings)
    if space.sensors:
        lines.append(f"  Read      {', '.join(experiment.sensors)}")
    lines.append(f"  Measure   {len(experiment.times)} times from 0 to {experiment.times[-1]:.5g}, as in {readings}")
    if space.cost:
        lines.append(f"  Cost      {space.cost_of(experiment):.5g}")
    if experiment.expected:
        for name, path in zip(experiment.sensors, experiment.expected.median.T[experiment.is_read], strict=True):
            low, high, last = (f"{value:.{digits(3, path)}g}" for value in (path.min(), path.max(), path[-1]))
            course = f"between {low} and {high}, ending at {last}"
            lines.append(f"  Expect    {name} {'to diverge, if the model is right' if 'nan' in course else course}")
    return "\n".join([*lines, f"  Then      {command_line('tell', campaign, experiment.id, readings)}"])


def settings(names: Iterable[str], values: Iterable[float], form: str) -> str:
    """Such as "x = 1.5, y = 2", with the numbers in a format."""
    return ", ".join(f"{name} = {value:{form}}" for name, value in zip(names, values, strict=True))


def command_line(*arguments: str | int | Path) -> str:
    """An `activesindy` command that can be pasted into a shell, whatever its files are called."""
    words = [f"./{word}" if isinstance(word, Path) and str(word).startswith("-") else str(word) for word in arguments]
    if sys.platform == "win32":
        quoted = [word if re.fullmatch(r"[\w.:/\\-]+", word) else f'"{word}"' for word in words]
        return " ".join(["activesindy", *quoted])
    return shlex.join(["activesindy", *words])


def _move_aside(stale: list[Path]) -> list[str]:
    """Keep the files that an earlier campaign left under a new experiment's names, and say where."""
    choices = ([path.with_stem(f"{path.stem}-old{number}") for path in stale] for number in count(1))
    targets = next(choice for choice in choices if not any(map(Path.exists, choice)))
    return [f"  Moved     an older {path} to {path.rename(to)}" for path, to in zip(stale, targets, strict=True)]


def beyond_reach(campaign: asy.Campaign) -> list[str]:
    """Name the constants that no experiment of a campaign could determine."""
    from activesindy.equations.knowledge import rivals_of

    rivals = rivals_of(campaign.settings.library)
    return [
        f"{name}: {finding.message}" if len(rivals) > 1 else finding.message
        for name, mechanism in rivals.items()
        if any(isinstance(value, tuple) for value in mechanism.constants.values())
        for finding in asy.outlook(campaign.space, mechanism).findings
        if finding.code != Code.VAGUE_CONSTANTS
    ]


def receipt(entry: Entry) -> str:
    """Confirm what is now on record."""
    samples = "" if entry.readings is None else f", with {entry.measured.sum()} samples"
    link = "" if entry.corrects is None else f" It corrects run {entry.corrects}."
    return f"Recorded {entry.label} as {entry.status}{samples}.{link}"


def question_start(campaign: asy.Campaign, entry: Entry) -> str:
    """Ask whether this is the right file, if its first readings lie far from the start that was asked for."""
    from activesindy.campaign.remarks import missed_starts

    if not any(missed_starts(campaign.space, [entry])):
        return ""
    question = f"Is this the file of experiment {entry.original}? It begins far from the planned start."
    return f"{question} If it is not, use --exclude on run {entry.id} and give the right file to `tell`."


def standing(campaign: asy.Campaign, scored: int | None = None) -> str:
    """The equations so far and whether to go on, after the surprise of the run `scored`."""
    if not campaign.verdict:
        return "There is no model yet."
    lines = []
    if scored is not None:
        run = campaign.history.iloc[scored]
        if campaign.entries[scored].stage is not None:
            lines.append(
                f"Its surprise (reduced chi-squared) under the previous model is {run.surprise:.3g} "
                f"(p = {run.p_value:.2g}). A correct model gives about 1."
            )
        lines += [run.note] if run.note else []
    if campaign.space.cost:
        lines.append(f"The experiments so far cost {campaign.history['cost'].sum():.5g}.")
    advice = "Ask for another experiment."
    if done := asy.stopping.confirmed(campaign):
        advice = f"{done} You can stop."
    elif pending := [str(experiment.id) for experiment in campaign.pending]:
        advice = f"Still pending: {', '.join(pending)}."
    return "\n".join([*lines, "", str(campaign.model), "", advice])
