"""The stored form of a model: plain dicts and lists, with every entry named here.

An entry that is added later must be read with a default. A change of meaning needs a new format, and a step in
`upgraded`.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from activesindy.data.findings import SETTLED, VERDICTS, Finding
from activesindy.equations.basis import Basis
from activesindy.equations.constants import Constant
from activesindy.equations.expressions import parse, spell
from activesindy.equations.families import Factor, Form
from activesindy.equations.structure import Structure
from activesindy.inference.posterior import Posterior

FORMAT_VERSION = 2

Stored = dict[str, Any]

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
    return Finding(stored["code"], stored["severity"], stored["message"], tuple(stored["subjects"]))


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


def upgraded(stored: Mapping[str, Any]) -> Stored:
    """A stored model of any released format, in the present one."""
    if stored["format"] not in (1, FORMAT_VERSION):
        raise ValueError(f"The model has format {stored['format']}. Upgrade activesindy to read it.")
    return _from_first_format(stored) if stored["format"] == 1 else dict(stored)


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
    first = Finding(SETTLED.code if severity == "remark" else "note", severity, cause)
    findings = [first, *(Finding("note", "remark", note) for note in others)]
    return {
        **stored,
        "findings": [finding_to_json(finding) for finding in findings],
        "posteriors": [{**posterior, "structure": structure}],
    }


def _structure_to_json(structure: Structure) -> Stored:
    basis = structure.basis
    return {
        "name": structure.name,
        "states": list(basis.states),
        "inputs": list(basis.inputs),
        "terms": [_spell(term) for term in basis.terms],
        "closed": np.flatnonzero(~basis.free).tolist(),
        "required": _sparse(basis.required.ravel().astype(float)),
        "fixed": _sparse(basis.fixed.ravel()),
        "signs": _sparse(basis.signs.ravel()),
        "constants": [{"name": c.name, "low": c.low, "high": c.high, "run": c.run} for c in structure.constants],
        "outputs": {name: _spell(output) for name, output in structure.outputs.items()},
        "starts": {name: _spell(start) for name, start in structure.starts.items()},
        "mechanistic": structure.mechanistic,
        "discrete": structure.discrete,
        "grown": [
            [[*form.monomial], [[shape, [*of], [*names]] for shape, of, names in form.factors], form.price]
            for form in structure.grown
        ],
    }


def _structure_from_json(stored: Stored) -> Structure:
    states, inputs = tuple(stored["states"]), tuple(stored["inputs"])
    constants = tuple(Constant(c["name"], c["low"], c["high"], c["run"]) for c in stored.get("constants", ()))
    unknown = tuple(dict.fromkeys(constant.name for constant in constants))
    names = tuple(dict.fromkeys([*states, *inputs, *unknown, "t"]))
    terms = tuple(_parse(text, names) for text in stored["terms"])
    free = np.ones((len(states), len(terms)), dtype=bool)
    free.put(stored["closed"], False)
    required, fixed, signs = (
        _dense(stored[key], free.size).reshape(free.shape) for key in ("required", "fixed", "signs")
    )
    outputs, starts = (
        {k: _parse(text, names) for k, text in stored.get(key, {}).items()} for key in ("outputs", "starts")
    )
    basis = Basis(states, inputs, terms, free, required != 0, fixed, signs, unknown)
    mechanistic, discrete = stored.get("mechanistic", False), stored.get("discrete", False)
    grown = tuple(
        Form(tuple(monomial), tuple(Factor(shape, tuple(of), tuple(names)) for shape, of, names in factors), price)
        for monomial, factors, price in stored.get("grown", ())
    )
    return Structure(basis, constants, outputs, starts, mechanistic, stored.get("name", "model"), discrete, grown=grown)


def _sparse(row: np.ndarray) -> Stored:
    return {"columns": np.flatnonzero(row).tolist(), "values": row[row != 0].tolist()}


def _dense(stored: Stored, size: int) -> np.ndarray:
    row = np.zeros(size)
    row.put(stored["columns"], stored["values"])
    return row
