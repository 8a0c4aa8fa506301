"""What a fit has to say about its answer, and the verdict that follows."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Severity = Literal["misfit", "doubt", "remark"]
Verdict = Literal["inadequate", "undecided", "settled"]

VERDICTS: dict[Severity, Verdict] = {"misfit": "inadequate", "doubt": "undecided", "remark": "settled"}
"""The verdict when a finding of each severity is the worst, from the gravest down."""


@dataclass(frozen=True)
class Finding:
    """One cause of a verdict, or a remark beside it.

    Attributes:
        code: What kind of finding it is, for programs.
        severity: A "misfit" makes the model inadequate, a "doubt" keeps it undecided, and a "remark" does neither.
        message: A sentence or two for people.
        subjects: The names of the states, terms or constants that it concerns.
    """

    code: str
    severity: Severity
    message: str
    subjects: tuple[str, ...] = ()


SETTLED = Finding("settled", "remark", "No rival comes close, and every parameter is well determined.")


def ranked(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """The findings from the gravest down. If none stands against the model, the first says so."""
    order = list(VERDICTS)
    found = sorted((each for each in findings if each.code != SETTLED.code), key=lambda f: order.index(f.severity))
    return tuple(found) if found and found[0].severity != "remark" else (SETTLED, *found)
