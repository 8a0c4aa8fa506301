"""What does a campaign that is told nothing make of laws that no default was tuned on?

Some laws are shapes of one variable. The others need a denominator in several variables, a product or a composition.
If pyoperon is installed, Operon is given the runs that each campaign made.
"""

import time

import pandas as pd

import activesindy as asy
from experiments.forms.forms import rivals, scored, table
from experiments.options import read_options

# Each rig has the range of each state's start with its equation, the range of any input u, and a duration.
POLYNOMIALS = {
    "Rikitake dynamo": ({"x": (-3, 3, "y*z - x"), "y": (-3, 3, "x*z - 1.9*x - y"), "z": (0, 4, "1 - x*y")}, None, 3),
    "Nosé–Hoover": ({"x": (-2, 2, "y"), "y": (-2, 2, "y*z - x"), "z": (-2, 2, "1 - y**2")}, None, 4),
    "Shimizu–Morioka": ({"x": (-1, 1, "y"), "y": (-1, 1, "x - 0.75*y - x*z"), "z": (0, 2, "x**2 - 0.45*z")}, None, 6),
    "Rayleigh oscillator": ({"x": (-2, 2, "y"), "y": (-3, 3, "0.8*y - 0.3*y**3 - 1.5*x")}, None, 6),
    "harvested Allee stock": ({"x": (0.1, 4, "1.2*x**2 - 0.3*x**3 - 0.6*x - u*x")}, (0, 0.5), 4),
    "dimerisation": ({"a": (0, 2, "u - 1.2*a**2 + 0.8*b"), "b": (0, 2, "0.6*a**2 - 0.7*b")}, (0, 1.5), 4),
    "viral load": ({"c": (1, 5, "1 - 0.5*c*v"), "i": (0, 2, "0.5*c*v - 0.9*i"), "v": (0, 2, "1.4*i - 1.5*v")}, None, 4),
    "series motor": ({"i": (0, 2, "u - 1.5*i - 0.8*i*w"), "w": (0, 3, "1.2*i**2 - 0.3*w")}, (0, 5), 4),
}
KNOWN_SHAPES = {
    "Gompertz tumour": ({"x": (0.1, 8, "0.9*x - 0.5*x*log(x) - u*x")}, (0, 0.6), 5),
    "Haldane uptake": ({"s": (0, 8, "u - 4*s/(1.2 + s + s**2/2.5)")}, (0, 1.5), 6),
    "budworm": ({"x": (0.1, 9, "0.55*x - 0.06*x**2 - x**2/(1 + x**2)")}, None, 8),
    "Ricker blowflies": ({"x": (0.1, 8, "3*x*exp(-0.6*x) - 0.5*x")}, None, 4),
    "boat with drag": ({"v": (-3, 3, "1.5*u - 0.4*v*abs(v)")}, (-2, 2), 4),
    "Adler's phase lock": ({"p": (-3, 3, "u - 1.3*sin(p)")}, (-1, 1), 4),
    "toggle switch": ({"a": (0, 5, "4/(1 + b**2) - a"), "b": (0, 5, "3/(1 + a**3) - 0.8*b")}, None, 4),
    "diode and capacitor": ({"v": (0, 0.7, "u - 0.002*exp(9*v) - 0.5*v")}, (0, 1.5), 2),
}
OTHER_SHAPES = {
    "slackening spring": ({"x": (-4, 4, "y"), "y": (-2, 2, "-2*x/sqrt(1 + x**2) - 0.3*y")}, None, 8),
    "Beddington's predators": (
        {"x": (0.3, 5, "0.6*x - 0.1*x**2 - 2*x*y/(1 + x + y)"), "y": (0.3, 4, "x*y/(1 + x + y) - 0.3*y")},
        None,
        8,
    ),
    "spherical tank": ({"h": (0.3, 1.7, "(u - 0.25*sqrt(h))/(2*h - h**2)")}, (0.16, 0.3), 6),
    "Stribeck friction": ({"v": (0.1, 3, "u - 0.3*v - 0.4 - 0.6/(1 + 4*v**2)**2")}, (1, 2), 3),
    "two-substrate enzyme": (
        {
            "a": (0.1, 5, "u - 2*a*b/(0.5 + 0.8*a + 1.2*b + a*b)"),
            "b": (0.1, 5, "0.4 - 2*a*b/(0.5 + 0.8*a + 1.2*b + a*b)"),
        },
        (0, 0.8),
        8,
    ),
    "reversible enzyme": (
        {"s": (0, 6, "u - (3*s - 0.8*p)/(1 + s + 0.5*p)"), "p": (0, 6, "(3*s - 0.8*p)/(1 + s + 0.5*p) - 0.4*p")},
        (0, 1),
        5,
    ),
    "Contois's digester": (
        {"x": (0.2, 4, "0.9*s*x/(1.5*x + s) - u*x"), "s": (0.2, 8, "5*u - u*s - 1.8*s*x/(1.5*x + s)")},
        (0.05, 0.5),
        6,
    ),
    "Langmuir–Hinshelwood catalyst": (
        {"a": (0.1, 4, "u - 6*a*b/(1 + 1.2*a + 0.6*b)**2"), "b": (0.1, 4, "0.3 - 6*a*b/(1 + 1.2*a + 0.6*b)**2")},
        (0, 0.6),
        6,
    ),
    "epidemic with deaths": (
        {"s": (1, 10, "0.5 - 1.6*s*i/(s + i)"), "i": (0.1, 4, "1.6*s*i/(s + i) - 0.7*i")},
        None,
        5,
    ),
    "Wilson–Cowan cortex": (
        {"e": (0, 1, "1/(1 + exp(2 - 6*e + 5*i)) - e"), "i": (0, 1, "0.8*e - 0.6*i")},
        None,
        5,
    ),
    "Watt's governor": ({"p": (-1.4, 1.4, "w"), "w": (-1, 1, "u**2*sin(p)*cos(p) - 2*sin(p) - 0.4*w")}, (0, 2.5), 6),
    "shell with drag": (
        {"v": (-10, 20, "-0.05*v*sqrt(v**2 + w**2)"), "w": (-10, 20, "-9.8 - 0.05*w*sqrt(v**2 + w**2)")},
        None,
        3,
    ),
    "electrostatic actuator": ({"x": (-0.5, 0.3, "v"), "v": (-0.3, 0.1, "0.1*u**2/(1 - x)**2 - x - 0.8*v")}, (0, 1), 8),
    "thermal runaway": (
        {"c": (0.1, 1, "-0.1*c*exp(T/(1 + 0.25*T))"), "T": (0, 5, "0.8*c*exp(T/(1 + 0.25*T)) - 1.2*T")},
        None,
        4,
    ),
    "Hassell–Varley predators": (
        {"x": (0.3, 5, "0.7*x - 0.6*x*y/(x + sqrt(y))"), "y": (0.3, 6, "0.4*x*y/(x + sqrt(y)) - 0.25*y")},
        None,
        4,
    ),
    "Josephson point contact": ({"p": (-3, 3, "u - sin(p)/sqrt(1 - 0.9*sin(p/2)**2)")}, (-1.2, 1.2), 4),
}


def system(name, rig, library, noise):
    states, inputs, duration = rig
    starts, equations = ({state: row[part] for state, row in states.items()} for part in (slice(2), 2))
    space = asy.DesignSpace(starts, {"u": inputs} if inputs else {}, 3 if inputs else 1, duration=duration, samples=41)
    return asy.systems.System.from_equations(name, equations, space, library, noise=noise)


def polynomials():
    """Those that `benchmark.py` runs, with a cubic library and 5% noise."""
    return [system(name, rig, asy.Library(3), 0.05) for name, rig in POLYNOMIALS.items()]


def play(name, rig, seed, methods):
    """Up to eight experiments at 2% noise. Yields a row for the campaign, and one for each other method."""
    rig, began = system(name, rig, asy.Library(3, grow=True), 0.02), time.process_time()
    campaign = asy.Campaign(rig.space, seed=seed)
    model = campaign.run(rig.oracle(seed), budget=8, progress=False)
    case = {"laws": "of one variable" if name in KNOWN_SHAPES else "composite", "system": name, "seed": seed}
    row = case | {"method": "activesindy", "seconds": time.process_time() - began} | scored(rig, model.equations)
    settled = model.verdict == "settled"
    verdicts = {"settled right": settled and row["form"], "settled wrong": settled and not row["form"]}
    yield row | verdicts | {"equations": model.equations}
    runs = [
        table(rig.space, entry.experiment, entry.readings) for entry in campaign.entries if entry.readings is not None
    ]
    for method in methods:
        began, equations = time.process_time(), method(rig, runs, seed)
        row = case | {"method": method.__name__, "seconds": time.process_time() - began}
        yield row | scored(rig, equations) | {"equations": equations}


def main():
    rigs = KNOWN_SHAPES | OTHER_SHAPES
    options = read_options(__doc__, seeds=5, first_seed=0, laws=[*rigs])
    seeds, methods = range(options.first_seed, options.first_seed + options.seeds), [] if options.quick else rivals()
    cases = [("boat with drag", 0)] if options.quick else [(name, seed) for name in options.laws for seed in seeds]
    results = pd.DataFrame(row for name, seed in cases for row in play(name, rigs[name], seed, methods))
    results.to_csv(options.out / "unseen.csv", index=False)
    figures = results.drop(columns=["seed", "equations"]).set_index(["method", "laws", "system"]).astype(float)
    print(f"Means of {results.seed.nunique()} seeds:")
    for levels in (["method", "laws", "system"], ["method", "laws"]):
        print(figures.groupby(levels, sort=False).mean().round(2).to_string())
    return results


if __name__ == "__main__":
    main()
