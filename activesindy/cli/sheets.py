"""What the laboratory commands print and hand out."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import activesindy as asy

if TYPE_CHECKING:
    from activesindy.campaign.ledger import Entry


def hand_out(experiment: asy.Experiment, campaign: Path) -> str:
    """Write an experiment's files beside the campaign's, and return its run sheet."""
    from activesindy.campaign import tables  # This loads PyTorch, which `--help` should not wait for.

    inputs, readings = (
        campaign.with_name(f"{campaign.stem}-{experiment.id}-{part}.csv") for part in ("inputs", "readings")
    )
    start = zip(experiment.state_names, experiment.start, strict=True)
    lines = [
        f"Experiment {experiment.id}",
        f"  Why       {experiment.reason}",
        f"  Start at  {', '.join(f'{name} = {value:.5g}' for name, value in start)}",
    ]
    if experiment.control_names:
        tables.write_csv(tables.waveform(experiment), inputs)
        for switch, levels in zip(experiment.switches, experiment.levels, strict=True):
            held = zip(experiment.control_names, levels, strict=True)
            lines.append(
                f"  Set       {', '.join(f'{name} = {level:.5g}' for name, level in held)} at time {switch:.5g}"
            )
        lines.append(f"  Waveform  {inputs}")
    if not readings.exists():  # It may hold a day's typing.
        tables.write_csv(tables.blank_readings(experiment), readings)
    lines.append(f"  Measure   {len(experiment.times)} times from 0 to {experiment.times[-1]:.5g}, as in {readings}")
    if experiment.expected:
        for name, path in zip(experiment.state_names, experiment.expected.median.T, strict=True):
            course = f"between {path.min():.3g} and {path.max():.3g}, ending at {path[-1]:.3g}"
            lines.append(f"  Expect    {name} {'to run away, if the model is right' if 'nan' in course else course}")
    return "\n".join([*lines, f"  Then      activesindy tell {campaign} {experiment.id} {readings}"])


def receipt(entry: Entry) -> str:
    """Confirm what is now on record."""
    samples = "" if entry.readings is None else f", with {entry.measured.sum()} samples"
    return f"Recorded {entry.label} as {entry.status}{samples}."


def standing(campaign: asy.Campaign, scored: int | None = None) -> str:
    """The equations so far and whether to go on, after the surprise of the run `scored`."""
    if not campaign.verdict:
        return "There is no model yet."
    lines = []
    if scored is not None:
        run = campaign.history.iloc[scored]
        if campaign.entries[scored].stage is not None:
            lines.append(f"Its surprise is {run.surprise:.3g}, where about 1 is as predicted (p = {run.p_value:.2g}).")
        lines += [run.note] if run.note else []
    return "\n".join([*lines, "", str(campaign.model), "", _advice(campaign)])


def _advice(campaign: asy.Campaign) -> str:
    if done := asy.stopping.confirmed(campaign):
        return f"{done} You can stop."
    if pending := [str(experiment.id) for experiment in campaign.pending]:
        return f"Still pending: {', '.join(pending)}."
    return "Ask for another experiment."
