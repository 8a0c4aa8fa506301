"""How often is a model settled and wrong, on rigs that break the fit's assumptions? One function makes each kind."""

import numpy as np
import pandas as pd
import sympy
from scipy.integrate import odeint

import activesindy as asy
from experiments.options import read_options

SELKOV = {"x": "-x + 0.1*y + x**2*y", "y": "0.6 - 0.1*y - x**2*y"}
COMPETITION = {"x": "1.2*x - 0.4*x**2 - 0.3*x*y", "y": "0.9*y - 0.2*x*y - 0.5*y**2"}
SPRING = {"x": "y", "y": "-3*x - 0.6*y + 2*u"}
TIMES = np.linspace(0, 8, 41)


def slope_of(equations):
    return sympy.lambdify(sympy.symbols([*equations, "u"]), [sympy.sympify(side) for side in equations.values()])


def solve(equations, start, times=TIMES, law=lambda *_: 0.0):
    """The states under an input that may depend on them and on the time."""
    slope = slope_of(equations)
    return odeint(lambda state, t: slope(*state, law(*state, t)), start, times, rtol=1e-10, atol=1e-12)


def table(states, times=TIMES, **inputs):
    return pd.DataFrame({"t": times, **dict(zip("xy", states.T, strict=False)), **inputs})


def fit(data, controls=(), degree=3):
    return [asy.fit(data, controls=controls, library=asy.Library(degree))]


def sensed(rng, error):
    runs = (solve(SELKOV, rng.uniform(0.1, 2.5, 2)) + error() for _ in range(6))
    return fit([table(rng.normal(run, 0.02)) for run in runs]), SELKOV


def sound_rig(rng):
    return sensed(rng, lambda: 0.0)


def drifting_sensor(rng):
    return sensed(rng, lambda: np.outer(TIMES / 8, [0, 0.04]))


def shifting_zero(rng):
    return sensed(rng, lambda: rng.normal(0, [0.03, 0]))


def varying_constants(rng):
    def varied(side):
        return sum(rng.normal(1, 0.02) * term for term in sympy.sympify(side).as_ordered_terms())

    runs = (solve({k: varied(side) for k, side in COMPETITION.items()}, rng.uniform(0.1, 4, 2)) for _ in range(8))
    return fit([table(rng.normal(run, 0.01)) for run in runs], degree=2), COMPETITION


def noisy_input(rng):
    times, force = np.arange(0, 30, 0.05), lambda *point: np.sin(0.7 * point[-1]) + np.sin(2.1 * point[-1] + 1)
    states = solve(SPRING, [1, 0], times, force)
    return fit(table(rng.normal(states, 0.005), times, u=rng.normal(force(times), 0.2)), ["u"], 2), SPRING


def noisy_rough_input(rng):
    times, levels, states = 0.1 * np.arange(600), rng.uniform(0, 2, 600), [1.0]
    for level in levels[:-1]:
        states.append(level + (states[-1] - level) * np.exp(-0.15))
    data = table(rng.normal(states, 0.002)[:, None], times, u=rng.normal(levels, 0.2 * levels.std()))
    return fit(data, ["u"], 2), {"x": "1.5*u - 1.5*x"}


def clipped_readings(rng):
    times, truth = np.linspace(0, 20, 250), {"x": "-0.5*x"}
    return fit(table(rng.normal(solve(truth, [3], times), 0.08).clip(0), times)), truth


def feedback(rng):
    times, law = np.arange(0, 20, 0.05), lambda x, y, _: 0.2 * y - 0.4 * x
    states = solve(SPRING, [2, 0], times, law)
    return fit(table(rng.normal(states, 0.015), times, u=law(*states.T, times)), ["u"]), SPRING


def fast_rate(rng):
    truth = {"x": "60*y - 60*x", "y": "-0.4*y"}
    return fit([table(rng.normal(solve(truth, rng.uniform(-3, 3, 2)), 0.03)) for _ in range(6)], degree=1), truth


def limit_cycle(rng):
    times, truth = np.arange(0, 12, 0.04), {"x": "2*x - 3*y - x*(x**2 + y**2)/2", "y": "3*x + 2*y - y*(x**2 + y**2)/2"}
    return fit(table(rng.normal(solve(truth, [2, 0], times), 0.05), times)), truth


def eulers_method(rng):
    truth = {"x": "y", "y": "-x - 0.2*y - x**3"}
    states, slope = [rng.uniform(1, 2, 2)], slope_of(truth)
    for _ in range(1500):
        states.append(states[-1] + 0.008 * np.array(slope(*states[-1], 0)))
    return fit(table(np.array(states)[::4], 0.032 * np.arange(376))), truth


def far_from_zero(rng):
    truth = {"x": "120 - 0.4*x + 1.5*y", "y": "-0.8*y"}
    runs = (solve(truth, rng.uniform([295, -4], [305, 4])) for _ in range(3))
    return fit([table(rng.normal(run, 0.05)) for run in runs]), truth


def rounds(campaign, rig, **options):
    """The model after each experiment of a run."""
    models = []
    campaign.run(rig, callback=lambda *_: campaign.verdict and models.append(campaign.model), progress=False, **options)
    return models


def explored(rng, truth, space, library, noise, **hidden):
    """A campaign of up to eight experiments on its defaults, with a library or a mechanism that lacks the truth."""
    seed = int(rng.integers(2**31))
    rig = asy.Simulator(truth, space.control_names, noise=noise, seed=seed, **hidden)
    campaign = asy.Campaign(space, library, seed=seed)
    return rounds(campaign, rig, budget=8), None, len(campaign.regimes) > 1


def missing_term(rng):
    space = asy.DesignSpace({"x": (-2.5, 2.5), "y": (-2, 2)}, duration=6.0, samples=41)
    return explored(rng, {"x": "y", "y": "-2*x - 0.3*y*abs(y)"}, space, asy.Library(3), 0.03)


def arrhenius_rate(rng):
    space = asy.DesignSpace({"x": (0.5, 3)}, {"u": (280, 330)}, duration=12.0, samples=25)
    return explored(rng, {"x": "-0.15*x*exp(5000*(1/305 - 1/u))"}, space, asy.Library(2), 0.03)


def hill_response(rng):
    space = asy.DesignSpace({"x": 0.0}, {"u": (0, 8)}, duration=6.0, samples=25)
    return explored(rng, {"x": "3*u**2/(9 + u**2) - 0.7*x"}, space, asy.Library(2), 0.08)


def guessed_constant(rng):
    space = asy.DesignSpace({"x": (0.2, 8)}, duration=6.0, samples=41)
    return explored(rng, {"x": "-2*x/(1.4 + x)"}, space, asy.Library(2, ["x/(1 + x)"]), 0.05)


def actuated(rng, force):
    space = asy.DesignSpace({"x": (-1, 1), "y": (-1, 1)}, {"u": (-1, 1)}, segments=3, duration=6.0, samples=37)
    return explored(rng, {"x": "y", "y": f"-3*x - 0.6*y + 2*({force})"}, space, asy.Library(3), 0.04)


def clipping_actuator(rng):
    return actuated(rng, "max(-0.65, min(u, 0.65))")


def dead_band(rng):
    return actuated(rng, "max(u - 0.2, 0) + min(u + 0.2, 0)")


def dosed(rng, body, **starts):
    """A drug passes from the gut to the blood, and the mechanism has it leave from there at a first-order rate."""
    space = asy.DesignSpace({"G": (100, 600), "B": 0}, measured=["C"], duration=24.0, samples=13)
    equations = {"G": "-ka*G", "B": "ka*G - ke*B"}
    ranges = {"ka": (0.3, 5), "ke": (0.01, 0.25), "V": (5, 200)}
    mechanism = asy.Mechanism(equations, constants=ranges, outputs={"C": "B/V"}, starts={"B": 0})
    return explored(rng, {"G": "-1.2*G", **body}, space, mechanism, 0.25, outputs={"C": "B/40"}, starts=starts)


def saturable_elimination(rng):
    return dosed(rng, {"B": "1.2*G - 60*B/(400 + B)"})


def second_compartment(rng):
    return dosed(rng, {"B": "1.2*G - 0.3*B + 0.12*P", "P": "0.18*B - 0.12*P"}, P=0)


def reacted(rng, truth, **starts):
    """A turns into B and B decays, both at first order according to the mechanism."""
    space = asy.DesignSpace({"A": (0.5, 3), "B": (0, 1)}, duration=10.0, samples=21)
    mechanism = asy.Mechanism({"A": "-k1*A", "B": "k1*A - k2*B"}, constants={"k1": (0.05, 5), "k2": (0.05, 5)})
    return explored(rng, truth, space, mechanism, 0.03, starts=starts)


def reverse_reaction(rng):
    return reacted(rng, {"A": "-0.8*A + 0.06*B", "B": "0.8*A - 0.36*B"})


def intermediate(rng):
    return reacted(rng, {"A": "-0.8*A", "M": "0.8*A - 5*M", "B": "5*M - 0.3*B"}, M=0)


def weak_change(rng):
    """A campaign settles, the slight damping rises by 30%, and four more experiments follow."""
    before, after = ({"x": "y", "y": f"-4*x - {damping}*y"} for damping in (0.1, 0.13))
    space, seed = asy.DesignSpace({"x": (-2, 2), "y": (-2, 2)}, duration=8.0, samples=41), int(rng.integers(2**31))
    campaign = asy.Campaign(space, asy.Library(3), seed=seed)
    campaign.run(asy.Simulator(before, noise=0.06, seed=seed), budget=8, progress=False)
    rig, budget = asy.Simulator(after, noise=0.06, seed=seed), len(campaign.entries) + 4
    return rounds(campaign, rig, budget=budget, until=None), after, len(campaign.regimes) > 1


KINDS = (
    *(sound_rig, drifting_sensor, shifting_zero, varying_constants, noisy_input, noisy_rough_input, clipped_readings),
    *(feedback, fast_rate, limit_cycle, eulers_method, far_from_zero),
    *(arrhenius_rate, hill_response, guessed_constant, clipping_actuator, dead_band, missing_term),
    *(saturable_elimination, second_compartment, reverse_reaction, intermediate, weak_change),
)


def grade(model, truth):
    """Whether a model has the true terms, each within 10%, and the share of true coefficients in their intervals."""
    if truth is None:
        return False, np.nan
    sides = {state: sympy.sympify(side).expand().as_coefficients_dict() for state, side in truth.items()}
    true = {(state, term): float(value) for state, side in sides.items() for term, value in side.items()}
    rows = {(row.state, sympy.sympify(row.term)): row for row in model.summary().itertuples() if row.coefficient}
    right = rows.keys() == true.keys() and all(abs(rows[key].coefficient / true[key] - 1) < 0.1 for key in true)
    return right, np.mean([key in rows and rows[key].low <= value <= rows[key].high for key, value in true.items()])


def judge(models, truth, changed=False):
    """Count the verdicts of all rounds. The truth is None if no model that may be chosen is right."""
    settled = [grade(model, truth)[0] for model in models if model.verdict == "settled"]
    counts = {"verdicts": len(models), "settled right": sum(settled), "settled wrong": len(settled) - sum(settled)}
    last = {"ended settled": models[-1].verdict == "settled", "said changed": changed}
    return counts | last | {"coverage": grade(models[-1], truth)[1], "findings": [f.code for f in models[-1].findings]}


def main():
    options = read_options(__doc__, only=[kind.__name__ for kind in KINDS], seeds=20, first_seed=0)
    names, seeds = (["drifting_sensor", "feedback"], 1) if options.quick else (options.only, options.seeds)
    rows = []
    for kind in (kind for kind in KINDS if kind.__name__ in names):
        for seed in range(options.first_seed, options.first_seed + seeds):
            rows.append({"kind": kind.__name__, "seed": seed, **judge(*kind(np.random.default_rng(seed)))})
            pd.DataFrame(rows).to_csv(options.out / "verdicts.csv", index=False)
    totals = dict.fromkeys(("verdicts", "settled right", "settled wrong", "ended settled", "said changed"), "sum")
    table = pd.DataFrame(rows).groupby("kind", sort=False).agg(totals | {"coverage": "mean"})
    print(f"Of {seeds} seeds:\n{table.round(2).to_string()}")
    return table


if __name__ == "__main__":
    main()
