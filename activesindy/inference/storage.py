"""The stored form of a model: plain dicts and lists, with every entry named here.

An entry that is added later must be read with a default. A change of meaning needs a new format, and a step in
`upgraded`.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, astuple
from functools import lru_cache
from typing import Any

import numpy as np
import sympy

from activesindy.data.findings import VERDICTS, Code, Finding
from activesindy.equations.delays import Delay
from activesindy.equations.expressions import parse, spell
from activesindy.equations.kinetics import ReactionRules
from activesindy.equations.noise import Fault, NoiseModel, Transform, statements_from_json, statements_to_json
from activesindy.equations.parameters import Parameter, Role, Scope
from activesindy.equations.structure import Structure
from activesindy.equations.switches import Event
from activesindy.equations.terms import UNKNOWN, Factor, Form, Term
from activesindy.inference.optima import Optima
from activesindy.inference.posterior import Posterior

FORMAT_VERSION = 3

Stored = dict[str, Any]

_CODES = {code.value: code for code in Code}
_parse = lru_cache(maxsize=4096)(parse)
_spell = lru_cache(maxsize=4096)(spell)


def finding_to_json(finding: Finding) -> Stored:
    return {
        "code": finding.code,
        "severity": finding.severity,
        "message": finding.message,
        "subjects": [*finding.subjects],
    }


def finding_from_json(stored: Stored) -> Finding:
    if stored["severity"] not in VERDICTS:
        raise ValueError(f"A finding has the severity {stored['severity']!r}.")
    code: Any = _CODES.get(stored["code"], stored["code"])  # A user's own finding may have any.
    return Finding(code, stored["severity"], stored["message"], tuple(stored["subjects"]))


def posterior_to_json(posterior: Posterior) -> Stored:
    return {
        "structure": _structure_to_json(posterior.structure),
        "members": [_sparse(member) for member in posterior.members],
        "weights": posterior.weights.tolist(),
        "covariance": posterior.covariance.tolist(),
        "profiled": None if posterior.profiled is None else posterior.profiled.tolist(),
    }


def posterior_from_json(stored: Stored) -> Posterior:
    structure = _structure_from_json(stored["structure"])
    members = np.array([_dense(member, structure.size) for member in stored["members"]])
    size = np.count_nonzero(structure.active(members[0]))
    covariance = np.array(stored["covariance"], dtype=float).reshape(size, size)
    profiled = None if stored.get("profiled") is None else np.array(stored["profiled"], dtype=float)
    return Posterior(structure, members, np.array(stored["weights"], dtype=float), covariance, profiled)


def optima_to_json(optima: Optima) -> Stored:
    tables = {"values": optima.values, "deviances": optima.deviances, "counts": optima.counts}
    stored = {"labels": [*optima.labels], "tried": optima.tried, "outcome": optima.outcome}
    return stored | {name: table.tolist() for name, table in tables.items()}


def optima_from_json(stored: Stored) -> Optima:
    labels, deviances, counts = tuple(stored["labels"]), np.array(stored["deviances"]), np.array(stored["counts"])
    values = np.reshape(stored["values"], (len(counts), len(labels)))
    return Optima(labels, values, deviances, counts, stored["tried"], stored["outcome"])


def upgraded(stored: Mapping[str, Any]) -> Stored:
    """A stored model of any released format, in the present one."""
    if stored["format"] not in range(1, FORMAT_VERSION + 1):
        raise ValueError(f"The model has format {stored['format']}. Upgrade activesindy to read it.")
    stored = _from_first_format(stored) if stored["format"] == 1 else stored
    return _from_second_format(stored) if stored["format"] < 3 else dict(stored)


def _from_first_format(stored: Mapping[str, Any]) -> Stored:
    """Format 1 had one library, and a verdict beside bare sentences. The first sentence was a cause of it."""
    basis, posterior = stored["basis"], stored["posterior"]
    if posterior["shape"] != [len(basis["states"]), len(basis["terms"])]:
        raise ValueError("The model's coefficients do not match its terms.")
    knowledge = {name: _sparse(np.ravel(basis[name]).astype(float)) for name in ("required", "fixed", "signs")}
    structure = {**basis, **knowledge, "closed": np.flatnonzero(np.logical_not(basis["free"])).tolist()}
    structure["discrete"] = stored["kind"] == "map"
    severity = next(severity for severity, verdict in VERDICTS.items() if verdict == stored["verdict"])
    cause, *others = stored["notes"] or [""]
    first = Finding(Code.SETTLED if severity == "remark" else Code.NOTE, severity, cause)
    findings = [first, *(Finding(Code.NOTE, "remark", note) for note in others)]
    return {
        **stored,
        "findings": [finding_to_json(finding) for finding in findings],
        "posteriors": [{**posterior, "structure": structure}],
    }


def _from_second_format(stored: Mapping[str, Any]) -> Stored:
    """Format 2 had a matrix of coefficients, states by terms. Each of its cells becomes a term, in the same column.

    Its faults stood beside the structures, and only a finding said which inputs were smooth.
    """
    smooth = (name for each in stored["findings"] if each["code"] == Code.SMOOTH_INPUTS for name in each["subjects"])
    rig = {"transforms": dict.fromkeys(smooth, 0.0), "faults": stored.get("faults", ()), "proportional": {}}

    def listed(old: Stored) -> Stored:
        count, closed = len(old["terms"]), set(old["closed"])
        size, shapes = len(old["states"]) * count, [form[:2] for form in old.get("grown", ())]
        required, fixed, signs = (_dense(old[key], size).tolist() for key in ("required", "fixed", "signs"))
        forms, terms = [None] * (count - len(shapes)) + shapes, []
        for cell in range(size):
            bounds = [0.0 if signs[cell] > 0 else None, 0.0 if signs[cell] < 0 else None]
            known: Stored = {"bounds": [fixed[cell]] * 2 if cell in closed else bounds}
            known |= {"optional": not (required[cell] or cell in closed), "form": forms[cell % count]}
            known |= {"form": None} if cell in closed else {}
            terms.append([cell % count, {old["states"][cell // count]: 1.0}, known])
        constants = [
            {**each, "role": Role.START if each["name"].endswith("(0)") else Role.CONSTANT}
            | ({} if each["run"] is None else {"scope": Scope.RUN, "runs": [each["run"]]})
            for each in old.get("constants", ())
        ]
        return {**old, **rig, "rates": old["terms"], "terms": terms, "constants": constants}

    return {**stored, "posteriors": [{**each, "structure": listed(each["structure"])} for each in stored["posteriors"]]}


def _structure_to_json(structure: Structure) -> Stored:
    places = structure.rate.tolist()
    return {
        "name": structure.name,
        "states": list(structure.states),
        "inputs": list(structure.inputs),
        "rates": list(structure.basis.names),
        "terms": [
            [place, dict(term.stoichiometry), _known(term)]
            for place, term in zip(places, structure.terms, strict=False)
        ],
        "constants": [asdict(constant) for constant in structure.constants],
        "outputs": _spelled(structure.outputs.items()),
        "starts": _spelled(structure.starts.items()),
        "events": [[_spell(time), _spelled(changes), inclusive] for time, changes, inclusive in structure.events],
        "equilibration": None if structure.equilibration is None else dict(structure.equilibration),
        "resets": _spelled(structure.resets.items()),
        "transforms": {each.input: each.noise for each in structure.transforms},
        "curves": {each.input: each.curve for each in structure.transforms if each.curve},
        "delays": [[each.input, _spell(each.time), *each[2:]] for each in structure.delays],
        **_noise_to_json(structure.noise),
        "discrete": structure.discrete,
        "network": structure.network,
        "rules": structure.rules and structure.rules.to_json(),
        "volumes": dict(structure.volumes),
        "signed": structure.signed,
        "hidden": dict(structure.hidden),
        "running": structure.running,
    }


def _noise_to_json(noise: NoiseModel) -> Stored:
    return {
        "faults": [*map(astuple, noise.faults)],
        "disputed": [*map(astuple, noise.disputed)],
        "proportional": dict(noise.proportional),
        "deviations": _spelled(noise.deviations),
        "logarithmic": list(noise.logarithmic),
        "weighted": list(noise.weighted),
        "stated": statements_to_json(dict(noise.stated)),
    }


def _known(term: Term) -> Stored:
    """What sets a term apart from an optional one of a library. JSON has no infinity, so an open end is None."""
    if term[2:] == (UNKNOWN, True, None, None):
        return {}
    ends = term.coefficient.low, term.coefficient.high
    known = {"bounds": [None if math.isinf(end) else end for end in ends], "optional": term.optional, "form": term.form}
    return known if term.catalysts is None else {**known, "catalysts": dict(term.catalysts)}


def _structure_from_json(stored: Stored) -> Structure:
    states, inputs = tuple(stored["states"]), tuple(stored["inputs"])
    constants = tuple(map(_constant_from_json, stored["constants"]))
    names = tuple(dict.fromkeys([*states, *inputs, *(constant.name for constant in constants), "t"]))
    delays = tuple(Delay(source, _parse(time, names), *rest) for source, time, *rest in stored.get("delays", ()))
    names = (*names, *(each.name for each in delays if each.name not in names))
    rates, curves, rules = (
        [_parse(text, names) for text in stored["rates"]],
        stored.get("curves", {}),
        stored.get("rules"),
    )
    outputs = _parsed(stored.get("outputs", {}), names)
    plain = "name", "discrete", "equilibration", "network", "volumes", "signed", "hidden", "running"
    return Structure(
        states,
        inputs,
        tuple(_term_from_json(rates[place], changes, known) for place, changes, known in stored["terms"]),
        constants,
        outputs=outputs,
        starts=_parsed(stored.get("starts", {}), names),
        resets=_parsed(stored.get("resets", {}), names),
        events=tuple(
            Event(_parse(time, names), tuple(_parsed(changes, names).items()), inclusive)
            for time, changes, inclusive in stored.get("events", ())
        ),
        transforms=tuple(Transform(name, noise, curves.get(name)) for name, noise in stored["transforms"].items()),
        delays=delays,
        noise=_noise_from_json(stored, (*names, *outputs)),
        rules=ReactionRules.from_json(rules, len(states)) if rules else None,
        **{key: stored[key] for key in plain if key in stored},
    )


def _noise_from_json(stored: Stored, names: tuple[str, ...]) -> NoiseModel:
    return NoiseModel(
        faults=tuple(Fault(*each) for each in stored.get("faults", ())),
        disputed=tuple(Fault(*each) for each in stored.get("disputed", ())),
        proportional=tuple(stored["proportional"].items()),
        deviations=tuple(_parsed(stored.get("deviations", {}), names).items()),
        logarithmic=tuple(stored.get("logarithmic", ())),
        weighted=tuple(stored.get("weighted", ())),
        stated=tuple(statements_from_json(stored.get("stated", {})).items()),
    )


def _spelled(expressions: Iterable[tuple[str, sympy.Expr]]) -> dict[str, str]:
    return {name: _spell(expression) for name, expression in expressions}


def _parsed(texts: Mapping[str, str], names: tuple[str, ...]) -> dict[str, sympy.Expr]:
    return {name: _parse(text, names) for name, text in texts.items()}


def _constant_from_json(stored: Stored) -> Parameter:
    scope = Scope(stored.get("scope", Scope.GLOBAL)), tuple(stored.get("runs", [0])), stored.get("condition", "")
    more = stored.get("linear", False), stored.get("prior") and tuple(stored["prior"]), stored.get("grouping", "")
    return Parameter(stored["name"], stored["low"], stored["high"], Role(stored["role"]), *scope, *more)


def _term_from_json(rate: sympy.Expr, changes: Mapping[str, float], known: Stored) -> Term:
    if not known:
        return Term(rate, tuple(changes.items()))
    (low, high), form = known["bounds"], known["form"]
    coefficient = Parameter.coefficient(-math.inf if low is None else low, math.inf if high is None else high)
    catalysts = tuple(known["catalysts"].items()) if "catalysts" in known else None
    return Term(rate, (*changes.items(),), coefficient, known["optional"], form and _form_from_json(*form), catalysts)


def _form_from_json(monomial: Sequence[str], factors: Sequence[Any]) -> Form:
    def factor(shape: str, of: Sequence[str], names: Sequence[str], summands: Sequence[Any] = ()) -> Factor:
        return Factor(shape, tuple(of), tuple(names), tuple((sign, _form_from_json(*form)) for sign, form in summands))

    return Form(tuple(monomial), tuple(factor(*each) for each in factors))


def _sparse(row: np.ndarray) -> Stored:
    return {"columns": np.flatnonzero(row).tolist(), "values": row[row != 0].tolist()}


def _dense(stored: Stored, size: int) -> np.ndarray:
    row = np.zeros(size)
    row.put(stored["columns"], stored["values"])
    return row
