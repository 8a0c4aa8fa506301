"""Gather a campaign's tables and plots, and fill the template with them."""

import base64
import io
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path

import jinja2
import pandas as pd
from matplotlib import pyplot
from matplotlib.figure import Figure

from activesindy.campaign import Campaign
from activesindy.campaign.settings import versions
from activesindy.data.writing import write_file
from activesindy.equations import markup
from activesindy.inference.model import fitted_terms
from activesindy.plots import campaign as plots
from activesindy.plots import mechanisms, networks
from activesindy.plots.layout import check_subject

DOTS_PER_INCH = 144
LISTS = ("samples", "steps", "at")
"""The settings in which two numbers are a list. Elsewhere they are a range."""


def write_report(campaign: Campaign, path: str | PathLike[str], title: str | None = None) -> None:
    """Write the equations, the verdict, the plots, every run and the settings as one HTML file.

    Args:
        campaign: A campaign at any point, even before its first result.
        path: The file to write, ending in .html.
        title: The heading. By default, the name of the campaign's file.
    """
    check_subject(campaign, Campaign)
    target = Path(path).expanduser()
    if target.suffix.lower() not in (".html", ".htm") or target.resolve() == campaign.path:
        raise ValueError(f"A report is written to a file of its own that ends in .html, not to {target}.")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"cell": _cell, "picture": _picture}
    page = environment.get_template("report.html").render(
        title=title or (campaign.path.stem if campaign.path else "Campaign report"),
        written=_minute(datetime.now(UTC)),
        campaign=campaign,
        markup=markup,
        fitted_terms=fitted_terms,
        plots=plots,
        mechanisms=mechanisms,
        networks=networks,
        history=campaign.history.assign(updated=[_minute(datetime.fromisoformat(e.updated)) for e in campaign.entries]),
        settings=_readable(campaign.settings.to_json()),
        versions=pd.DataFrame({"at the start": campaign.versions, "now": versions()}).reset_index(names="package"),
    )
    write_file(target, page.encode(errors="replace"))


def _readable(setting: object, *, ranges: bool = True) -> object:
    """A stored setting as text, or as a dict of its parts that are set."""
    match setting:
        case {"name": str() as name, "options": {**options}}:
            return _readable({"name": name, **options})
        case {"petab": dict() as files}:
            return f"the PEtab problem in {', '.join(name for texts in files.values() for name in texts)}"
        case Mapping():
            parts = {key: _readable(part, ranges=ranges and key not in LISTS) for key, part in setting.items()}
            return {key: part for key, part in parts.items() if part}
        case [int() | float() | None as low, int() | float() | None as high] if ranges:
            return f"{_readable(low) or '−∞'} to {_readable(high) or '∞'}"
        case list() if any(isinstance(part, Mapping) for part in setting):
            return _readable(dict(enumerate(setting, 1)))
        case list():
            return ", ".join(str(_readable(part)) for part in setting)
        case bool():
            return "yes" if setting else "no"
        case float():
            return f"{setting:.12g}"
    return "" if setting is None else str(setting)


def _minute(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC"


def _cell(value: object) -> str:
    return "" if pd.isna(value) else f"{value:.4g}" if isinstance(value, float) else str(value)


def _picture(subject: object, draw: Callable[[object], Figure]) -> dict[str, object]:
    """A plot as a data URL, with its width on the page in pixels."""
    figure, buffer = draw(subject), io.BytesIO()
    try:
        figure.savefig(buffer, format="png", dpi=DOTS_PER_INCH)
    finally:
        pyplot.close(figure)
    url = f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
    return {"url": url, "width": round(96 * figure.get_figwidth())}
