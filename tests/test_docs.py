"""Run the README and each page of the manual in an empty folder.

Blocks with a title are saved as files of that name, beside the examples that the page links to. Then the `sh` blocks
run as one script, and then the `python` ones.
"""

import os
import re
import runpy
import shutil
import subprocess
import sysconfig
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from activesindy import plots

ROOT = Path(__file__).parents[1]
FILE = re.compile(r'^```\w+ title="([^"]+)"\n(.*?)^```', re.MULTILINE | re.DOTALL)


def script(page, language):
    block = rf"(?<!<!-- not run -->\n)^```{language}\n(.*?)^```"
    return "\n".join(re.findall(block, page.read_text("utf-8"), re.MULTILINE | re.DOTALL))


def is_tutorial(page):
    return page.parent.name == "tutorials"


PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if script(page, "python") or is_tutorial(page)
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).with_suffix("").as_posix())
def test_the_code_runs(page, tmp_path, monkeypatch):
    text = page.read_text("utf-8")
    for name in re.findall(r"<!-- needs (\S+) -->", text):
        if "ACTIVESINDY_DATA" not in os.environ:
            pytest.skip(f"Set ACTIVESINDY_DATA to a folder that holds {name}.")
        shutil.copy(Path(os.environ["ACTIVESINDY_DATA"], name), tmp_path)
    for name in re.findall(r"\]\((examples/\S+)\)", text):
        shutil.copy(page.parent / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    for name, content in [*FILE.findall(text), ("page.py", script(page, "python"))]:
        Path(name).write_text(content, "utf-8")
    if commands := script(page, "sh"):
        subprocess.run(["sh", "-ec", commands], check=True)
    runpy.run_path(str(tmp_path / "page.py"), run_name="__main__")
    plt.close("all")
    pictures = re.findall(r"\]\((?:\.\./)?figures/(\S+\.png)\)", text)
    assert pictures or not is_tutorial(page), "A tutorial shows a picture."
    for picture in pictures:
        assert Path(picture).exists(), f"The page shows {picture}, which its code does not draw."


def test_the_gallery_shows_every_plot():
    shown = re.findall(r"`asy\.plots\.(\w+)`", (ROOT / "docs" / "gallery.md").read_text("utf-8"))
    assert sorted(shown) == sorted(plots.__all__)
