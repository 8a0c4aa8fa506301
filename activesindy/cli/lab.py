"""The commands that drive a campaign described in a TOML file: init, ask, tell, add, status and report."""

import argparse
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import activesindy as asy
from activesindy.cli import description, notation, sheets
from activesindy.cli.outputs import check_destination
from activesindy.data.writing import write_file


def register(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    def command(run: Callable[[argparse.Namespace], None]) -> argparse.ArgumentParser:
        parser = commands.add_parser(run.__name__, help=run.__doc__, description=run.__doc__)
        parser.add_argument("campaign", type=Path, help="the campaign's .toml file, or the database of one")
        parser.set_defaults(run=partial(_in_shell_terms, run))
        return parser

    command(init)

    parser = command(ask)
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--count", type=int, default=1, help="choose this many experiments together")
    which.add_argument("--again", type=int, metavar="ID", help="show the sheet of an earlier experiment again")

    parser = command(tell)
    parser.add_argument("id", type=int, help="the experiment's number")
    outcome = parser.add_mutually_exclusive_group(required=True)
    table = outcome.add_argument("readings", type=Path, nargs="?", help="a table of the time, states and any inputs")
    table.nargs = None  # It stays optional, but argparse no longer takes it as absent when an option comes first.
    outcome.add_argument("--failed", metavar="REASON", help="the rig could not run it")
    outcome.add_argument("--exclude", metavar="REASON", help="leave its result out of the fit")
    outcome.add_argument("--restore", action="store_true", help="undo --failed or --exclude")
    parser.add_argument("--note", default="", help="a remark to keep with the readings")
    parser.add_argument("--time", metavar="NAME", help="the time column, if it is not evident")
    notation.add_options(parser)

    parser = command(add)
    parser.add_argument("recordings", type=Path, nargs="+", help="tables of the time, the states and the inputs")
    parser.add_argument("--time", default="t", metavar="NAME", help="the time column, if it is not evident")
    parser.add_argument("--run", dest="labels", metavar="RUN", help="the column that labels several runs in one table")
    notation.add_options(parser)

    command(status)

    parser = command(report)
    parser.add_argument("--out", type=Path, metavar="FILE", help="by default, the campaign's name with .html")
    parser.add_argument("--csv", type=Path, metavar="FOLDER", help="also export all the data as CSV files")
    parser.add_argument("--sbml", type=Path, metavar="XML", help="also write the model as SBML to this new file")
    parser.add_argument("--overwrite", action="store_true", help="let --sbml replace a file")


def init(arguments: argparse.Namespace) -> None:
    """Start the campaign that a TOML file describes. If there is no such file, write one to edit."""
    path = arguments.campaign
    if path.suffix.lower() != ".toml":
        raise ValueError(f"A campaign is described in a file that ends in .toml, not in {path}.")
    if not path.exists():
        write_file(path, description.EXAMPLE)
        print(f"Wrote {path}. Describe your rig in it, then run this command again.")
        return
    campaign = description.create(path)
    print(f"{campaign}. Its record is {description.database(path)}.")
    for warning in sheets.beyond_reach(campaign):
        print("Note:", warning)
    print(f"Next: {sheets.command_line('ask', path)}")


def ask(arguments: argparse.Namespace) -> None:
    """Choose the next experiment, print its run sheet and write its input waveform."""
    campaign = description.reopen(arguments.campaign)
    if arguments.again is None:
        experiments = campaign.ask(arguments.count)
    else:
        experiments = [e.planned for e in campaign.entries if e.id == arguments.again and e.planned]
        if not experiments:
            raise ValueError(f"There is no experiment {arguments.again}. `activesindy status` lists them.")
    new, rig = arguments.again is None, (campaign.space, campaign.settings.noise)
    print("\n\n".join(sheets.hand_out(each, *rig, arguments.campaign, new=new) for each in experiments))
    if others := sorted({e.id for e in campaign.pending} - {e.id for e in experiments}):
        print(f"\nAlso pending: {', '.join(map(str, others))}. To see such a sheet again, use --again.")


def tell(arguments: argparse.Namespace) -> None:
    """Record the result of an experiment, or mark it as failed, excluded or restored."""
    campaign, id = description.reopen(arguments.campaign), arguments.id
    if arguments.failed is not None:
        campaign.fail(id, arguments.failed)
    elif arguments.exclude is not None:
        campaign.exclude(id, arguments.exclude)
    elif arguments.restore:
        campaign.restore(id)
    else:
        options = {"time": arguments.time, **notation.keywords(arguments)}
        id = campaign.tell(id, arguments.readings, note=arguments.note, **options)
    print(sheets.receipt(campaign.entries[id]), flush=True)
    if arguments.readings and (question := sheets.question_start(campaign, campaign.entries[id])):
        print(question, flush=True)
    print(sheets.standing(campaign, scored=id if arguments.readings else None))


def add(arguments: argparse.Namespace) -> None:
    """Add recordings that were made outside the campaign."""
    campaign = description.reopen(arguments.campaign)
    ids = campaign.add(arguments.recordings, time=arguments.time, run=arguments.labels, **notation.keywords(arguments))
    for id in ids:
        print(sheets.receipt(campaign.entries[id]), flush=True)
    print(sheets.standing(campaign))


def status(arguments: argparse.Namespace) -> None:
    """Show every run, the equations so far, and whether to go on."""
    campaign = description.reopen(arguments.campaign)
    print(f"{campaign}.")
    if campaign.entries:
        table = campaign.history[["id", "status", "surprise", "note"]]
        links = ["" if entry.corrects is None else f"Corrects {entry.corrects}. " for entry in campaign.entries]
        table = table.assign(note=(links + table.note).str.strip())
        print(table.to_string(index=False, na_rep="", float_format="{:.3g}".format))
    print(sheets.standing(campaign))


def report(arguments: argparse.Namespace) -> None:
    """Write the equations, the plots and every run as one HTML file."""
    campaign = description.reopen(arguments.campaign)
    target = arguments.out or arguments.campaign.with_suffix(".html")
    if arguments.sbml:
        own = [arguments.campaign, description.database(arguments.campaign), target]
        check_destination(arguments.sbml, own, arguments.overwrite)
    asy.write_report(campaign, target)
    print(f"Wrote {target}.")
    if arguments.csv:
        campaign.export(arguments.csv)
        print(f"Wrote the data into {arguments.csv}.")
    if arguments.sbml:
        campaign.model.to_sbml(arguments.sbml)
        print(f"Wrote {arguments.sbml}.")


def _in_shell_terms(run: Callable[[argparse.Namespace], None], arguments: argparse.Namespace) -> None:
    with warnings.catch_warnings(), notation.advising_options():
        warnings.showwarning = lambda text, *_, **__: print("Note:", notation.in_shell_terms(text), file=sys.stderr)
        run(arguments)
