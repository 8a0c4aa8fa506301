"""`activesindy fit`: find the equations behind recordings in files."""

import argparse
from contextlib import suppress
from pathlib import Path

import activesindy as asy
from activesindy.cli import description, notation
from activesindy.cli.notation import LIST
from activesindy.cli.outputs import check_destination, check_picture, write_picture


def register(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "fit",
        help="Identify equations from data files.",
        description="Identify differential equations from data files, and validate the model.",
    )
    parser.add_argument(
        "files",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="CSV, TSV, xlsx, Parquet or MATLAB, or a PEtab problem's YAML",
    )
    parser.add_argument("--save", type=Path, metavar="JSON", help="write the model to this new file")
    parser.add_argument("--sbml", type=Path, metavar="XML", help="write it as SBML to this new file")
    parser.add_argument("--graph", type=Path, metavar="IMAGE", help="draw a reaction network in this new file")
    parser.add_argument("--overwrite", action="store_true", help="allow these options to replace a file")

    columns = parser.add_argument_group("columns")
    columns.add_argument("--time", default="t", metavar="NAME", help="the time column, or the time step between rows")
    columns.add_argument("--states", **LIST, metavar="NAME", help="what was measured (default: all other numbers)")
    columns.add_argument("--controls", **LIST, metavar="NAME", help="inputs, held until the next row")
    columns.add_argument("--run", dest="labels", metavar="NAME", help="the run labels (default: detected)")

    terms = parser.add_argument_group("equations")
    terms.add_argument(
        "--degree", type=int, help="only polynomials up to this degree (default: 3, and non-polynomial terms)"
    )
    terms.add_argument("--extra", **LIST, metavar="TERM", help="further terms, such as 'sin(x)'")
    terms.add_argument("--reactions", action="store_true", help="the states are concentrations: find the reactions")
    tables = "a file with [mechanism], [rivals], [reactions] or [library]"
    terms.add_argument("--equations", type=Path, metavar="TOML", help=tables)
    terms.add_argument("--order", type=int, help="2 adds a velocity x_t for each x, 3 also x_tt; 1 adds no states")

    search = parser.add_argument_group("estimating a mechanism's parameters")
    search.add_argument("--guess", **LIST, type=_guess, metavar="NAME=VALUE", help="an initial guess, as in k=0.3")
    search.add_argument("--time-limit", type=float, metavar="SECONDS", help="stop the search after this time")
    search.add_argument("--seed", type=int, default=0, help="the random seed (default: 0)")

    sizes = "0.02, 5%%, 0.02+5%%, log, or a column of error bars; for one sensor, as in A=5%% (default: estimated)"
    columns.add_argument("--noise", **LIST, metavar="SIZE", help=sizes)
    notation.add_options(parser)
    parser.set_defaults(run=fit)


def fit(arguments: argparse.Namespace) -> None:
    """Fit the files, print the model, and write the files that were asked for."""
    written = [path for path in (arguments.save, arguments.sbml, arguments.graph) if path]
    for place, path in enumerate(written):
        check_destination(path, [*arguments.files, *written[:place]], arguments.overwrite)
    check_picture("--graph", arguments.graph)
    closed = bool(arguments.extra) or arguments.degree is not None
    if arguments.reactions and (closed or arguments.equations):
        raise ValueError("--reactions finds the reactions, so leave --degree, --extra and --equations out.")
    if arguments.equations and closed:
        raise ValueError("--equations states the terms, so leave --degree and --extra out.")
    stated = (
        asy.Reactions() if arguments.reactions else arguments.equations and description.equations(arguments.equations)
    )
    if arguments.graph and (not stated or isinstance(stated, asy.Library)):
        raise ValueError("--graph draws reactions, so add --reactions, or state some in --equations.")
    terms = asy.Library(3 if arguments.degree is None else arguments.degree, arguments.extra, grow=not closed)
    data, library = arguments.files, stated or terms
    if any(file.suffix.lower() in (".yaml", ".yml") for file in arguments.files):
        if len(arguments.files) > 1 or stated or closed:
            raise ValueError("A PEtab problem states its own data and equations, so give its YAML file alone.")
        data, library = asy.PEtab(arguments.files[0]), None
    with notation.advising_options():
        model = asy.fit(
            data,
            time=arguments.time,
            states=arguments.states or None,
            controls=arguments.controls,
            library=library,
            order=arguments.order,
            run=arguments.labels,
            noise=notation.noise(arguments.noise) or (arguments.equations and description.noise(arguments.equations)),
            guess=dict(arguments.guess),
            time_limit=arguments.time_limit,
            seed=arguments.seed,
            **notation.keywords(arguments),
        )
    if arguments.save:
        model.save(arguments.save)
    print(notation.in_shell_terms(model))
    tables = [model.summary()] if (model.structure.free & ~model.structure.is_constant).any() else []
    tables += [model.linear_summary().reset_index()] if model.structure.hidden or model.structure.delays else []
    for table in (each for each in tables if not each.empty):
        print(f"\n{table.to_string(index=False, float_format=f'{{:.{model.digits + 1}g}}'.format)}")
    if arguments.sbml:
        model.to_sbml(arguments.sbml)
    if arguments.graph:
        write_picture(arguments.graph, asy.plots.network(model))


def _guess(text: str) -> tuple[str, float]:
    name, _, value = text.rpartition("=")
    with suppress(ValueError):
        if name:
            return name, float(value)
    raise argparse.ArgumentTypeError(f"expected NAME=VALUE, as in k=0.3, not {text!r}")
