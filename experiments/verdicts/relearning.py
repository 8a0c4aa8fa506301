"""What a settled campaign makes of a rig that changes, of one bad run, and of a rig that stays as it was.

Each campaign runs until its verdict is confirmed. Then one coefficient, drawn at random, moves up or down by 30%; or
one sensor's gain is off by 30% for one run; or nothing happens. Four more experiments follow. The baseline fits all the
campaign's runs at once.
"""

from copy import deepcopy
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import sympy

import activesindy as asy
from experiments.options import read_options

SYSTEMS = ("lorenz", "van_der_pol", "lotka_volterra")
EVENTS = ("change", "bad run", "nothing")
FURTHER = 4


def terms(equations: dict) -> dict:
    """The coefficients by (state, term)."""
    sides = {state: sympy.expand(sympy.sympify(side)) for state, side in equations.items()}
    return {(state, term): float(c) for state, side in sides.items() for term, c in side.as_coefficients_dict().items()}


def is_right(model: asy.Model, system: asy.systems.System) -> bool:
    """Whether a model has exactly the true terms, with each coefficient within 10%."""
    found, true = terms(model.equations), terms(system.equations)
    return found.keys() == true.keys() and all(abs(found[key] / true[key] - 1) <= 0.1 for key in true)


def changed(system: asy.systems.System, rng: np.random.Generator) -> tuple[asy.systems.System, str]:
    """The system with one coefficient moved by 30%, and which that is."""
    (state, term), value = list(true := terms(system.equations).items())[rng.integers(len(true))]
    side = f"{system.equations[state]} + {rng.choice([-0.3, 0.3]) * value}*{term}"
    return replace(system, equations={**system.equations, state: side}), f"{term} in {state}"


def trials(system: asy.systems.System, seed: int) -> list[dict]:
    """Settle one campaign, and put a copy of it through each event."""
    campaign = asy.Campaign(system.space, system.library, seed=seed)
    campaign.run(system.oracle(seed), budget=12, progress=False)
    return [trial(deepcopy(campaign), system, event, seed) for event in EVENTS]


def trial(campaign: asy.Campaign, system: asy.systems.System, event: str, seed: int) -> dict:
    rng, before = np.random.default_rng(seed), len(campaign.entries)
    now, which = changed(system, rng) if event == "change" else (system, "")
    gain = np.where(rng.permutation(len(system.equations)) == 0, 1.3, 1)

    def rig(experiment: asy.Experiment) -> np.ndarray:
        return now.oracle(seed)(experiment) * (gain if event == "bad run" and experiment.id == before else 1)

    model = campaign.run(rig, budget=before + FURTHER, until=None, progress=False)
    later = [stage for stage in campaign.stages if stage.results > before]
    left_out = set(range(before + FURTHER)) - set(later[-1].runs)
    blends = [stage for stage in later if stage.model.verdict == "settled" and stage.runs[0] < before <= stage.runs[-1]]
    runs = [run.reset_index(drop=True) for _, run in campaign.readings.groupby("run")]
    return {
        "system": system.name,
        "event": event,
        "seed": seed,
        "coefficient": which,
        "said_changed": later[-1].regime > 0,
        "right": is_right(model, now),
        "said_changed_and_right": later[-1].regime > 0 and is_right(model, now),
        "baseline_right": is_right(asy.fit(runs, controls=system.space.control_names, library=system.library), now),
        "settled_a_blend": event == "change" and bool(blends),
        "doubted": any(stage.in_doubt for stage in later),
        "lost_a_good_run": event != "change" and bool(left_out - {before} if event == "bad run" else left_out),
    }


def main() -> pd.DataFrame:
    options = read_options(__doc__, systems=list(SYSTEMS), seeds=20, first_seed=0)
    names, seeds = (["van_der_pol"], 1) if options.quick else (options.systems, options.seeds)
    systems = [asy.systems.SYSTEMS[name]() for name in names]
    cases = product(systems, range(options.first_seed, options.first_seed + seeds))
    table = pd.DataFrame([row for case in cases for row in trials(*case)])
    table.to_csv(options.out / "relearning.csv", index=False)
    print(f"Of {seeds} seeds:")
    print(table.drop(columns=["seed", "coefficient"]).groupby(["event", "system"], sort=False).sum().to_string())
    return table


if __name__ == "__main__":
    main()
