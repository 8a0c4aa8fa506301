"""What a fit has to say about its answer, and the verdict that follows."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Literal

Severity = Literal["misfit", "doubt", "remark"]
Verdict = Literal["inadequate", "undecided", "settled"]

VERDICTS: dict[Severity, Verdict] = {"misfit": "inadequate", "doubt": "undecided", "remark": "settled"}
"""The verdict when a finding of each severity is the worst, from the gravest down."""


class Code(StrEnum):
    """The kinds of finding. Each equals its name in lower case, as in `finding.code == "rival_terms"`."""

    # The verdict when nothing stands against the model, and the notes of format 1.
    SETTLED = auto()
    NOTE = auto()
    # What the residuals show.
    FEW_READINGS = auto()
    RESTING = auto()
    UNEXPLAINED = auto()
    RANDOM_FORCING = auto()
    JUMPS = auto()
    NO_TERMS = auto()
    CORRELATED_RESIDUALS = auto()
    DISTRUSTED_TERMS = auto()
    BEST_SIMULATION = auto()
    # Terms that the model may lack, or should not have.
    MISSING_TERMS = auto()
    MISSING_STATE = auto()
    BETTER_TERM = auto()
    DISCREPANCY = auto()
    POSSIBLE_DISCREPANCY = auto()
    GUESSED_NUMBER = auto()
    UNDEFINED_TERMS = auto()
    WRONG_SIGN = auto()
    DEAD_TIME = auto()
    MISSING_DEAD_TIME = auto()
    POSSIBLE_DEAD_TIME = auto()
    # Rivals, and parameters that the data leave open.
    DOUBTFUL_TERMS = auto()
    RIVAL_TERMS = auto()
    RIVAL_FORMS = auto()
    RIVAL_MECHANISMS = auto()
    EQUIVALENT_NETWORKS = auto()
    RIVAL_ORDERS = auto()
    SEVERAL_OPTIMA = auto()
    SEARCH_FAILED = auto()
    VAGUE = auto()
    VAGUE_CONSTANTS = auto()
    CONFOUNDED_CONSTANTS = auto()
    UNDETERMINED_CONSTANT = auto()
    CONSTANT_AT_BOUND = auto()
    SHAPE_AT_BOUND = auto()
    # Data that cannot decide.
    CONSTANT_INPUT = auto()
    CONFOUNDED_INPUT = auto()
    FEEDBACK = auto()
    ONE_ORBIT = auto()
    FAST_RATE = auto()
    EULER_ERROR = auto()
    CONSERVED = auto()
    HIDDEN_STATES = auto()
    # Faults of the rig and of its readings.
    SMOOTH_INPUTS = auto()
    NOISY_INPUT = auto()
    SENSOR_DRIFT = auto()
    SENSOR_OFFSET = auto()
    RUN_VARIATION = auto()
    POSSIBLE_FAULT = auto()
    UNEVEN_NOISE = auto()
    CONTRADICTED_NOISE = auto()
    STALE_READINGS = auto()
    GLITCHES = auto()
    CENSORED = auto()
    TABLE = auto()
    # Campaigns.
    UNTESTED = auto()
    MISSED_STARTS = auto()
    EVEN_SAMPLES = auto()
    DOUBTFUL_RUN = auto()
    INCONSISTENT_RUNS = auto()
    CONTRADICTING_RECORDING = auto()
    RUNS_SET_ASIDE = auto()
    REPEATED_MISFIT = auto()
    CHANGED = auto()
    # Fields, and methods that make no checks.
    GRID = auto()
    STAND_INS = auto()
    UNCHECKED_GROWTH = auto()
    PLAIN_ENSEMBLE = auto()
    FTRL = auto()

    def __repr__(self) -> str:
        return repr(self.value)


@dataclass(frozen=True)
class Finding:
    """The result of one check: a reason for the verdict, or a remark that does not affect it.

    Attributes:
        code: The kind of finding. The manual's troubleshooting page says what to do about each.
        severity: A "misfit" makes the model inadequate, a "doubt" keeps it undecided, and a "remark" does neither.
        message: An explanation in a sentence or two.
        subjects: The names of the states, terms or constants that it concerns.
    """

    code: Code
    severity: Severity
    message: str
    subjects: tuple[str, ...] = ()


SETTLED = Finding(Code.SETTLED, "remark", "No rival comes close, and every parameter is well determined.")


def ranked(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """The findings, the most severe first. If none stands against the model, the first says so."""
    order, given = list(VERDICTS), list(findings)
    found = sorted((each for each in given if each.code != Code.SETTLED), key=lambda f: order.index(f.severity))
    settled = next((each for each in given if each.code == Code.SETTLED), SETTLED)
    return tuple(found) if found and found[0].severity != "remark" else (settled, *found)


def objections(findings: Iterable[Finding]) -> set[Code]:
    """The codes of those that keep a model from being settled."""
    return {finding.code for finding in findings if finding.severity != "remark"}
