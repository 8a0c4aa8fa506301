"""Run the Python in the README and in each page of the manual, in order, in an empty folder."""

import os
import re
import runpy
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"(?<!<!-- not run -->\n)^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))] if BLOCK.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).with_suffix("").as_posix())
def test_the_code_runs(page, tmp_path, monkeypatch):
    text = page.read_text("utf-8")
    for name in re.findall(r"<!-- needs (\S+) -->", text):
        if "ACTIVESINDY_DATA" not in os.environ:
            pytest.skip(f"Set ACTIVESINDY_DATA to a folder that holds {name}.")
        shutil.copy(Path(os.environ["ACTIVESINDY_DATA"], name), tmp_path)
    script = tmp_path / "page.py"
    script.write_text("\n".join(BLOCK.findall(text)), "utf-8")
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")
    plt.close("all")
    for picture in re.findall(r"\]\(figures/(\S+)\)", text):
        assert Path(picture).exists(), f"The page shows {picture}, which its code does not draw."
