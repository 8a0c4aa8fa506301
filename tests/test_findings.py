"""Every kind of finding is provoked by some test, and explained in the manual."""

import re
from pathlib import Path

from activesindy.data.findings import Code

AMBIGUOUS = {"settled", "note", "table", "grid", "ftrl", "feedback"}
"""These are also verdicts, columns or options, so they only count when they are written as members of `Code`."""


def test_every_code_is_named_in_some_test():
    others = (path for path in Path(__file__).parent.rglob("test_*.py") if path != Path(__file__))
    text = "\n".join(path.read_text("utf-8") for path in others)
    members = {name.lower() for name in re.findall(r"\bCode\.([A-Z_]+)", text)}
    strings = set(re.findall(r'(?<=")[a-z_]+(?=")', text)) - AMBIGUOUS
    assert sorted(set(Code) - members - strings) == []


def test_the_manual_has_one_row_for_every_code():
    page = (Path(__file__).parents[1] / "docs" / "findings.md").read_text("utf-8")
    rows = re.findall(r"^\| `(\w+)` \| (?:misfit|doubt|remark|any)[^|]*\|[^|]+\|[^|]+\|$", page, re.MULTILINE)
    assert sorted(rows) == sorted(Code)
