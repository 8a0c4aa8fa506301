"""The MathML of an SBML file, as text that `parse` reads."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from xml.etree.ElementTree import Element

from activesindy.equations.expressions import MAX_LENGTH

_FUNCTIONS = {name: name for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "exp", "abs", "min", "max")}
_FUNCTIONS |= {"arctan": "atan", "ln": "log"}
_NUMBERS = {"pi": math.pi, "exponentiale": math.e, "avogadro": 6.02214179e23}
_QUALIFIERS = {"root": ("degree", "2"), "log": ("logbase", "10")}


@dataclass(frozen=True)
class Reader:
    """Turns formulas into text. What no equation can hold gets a ValueError with its name.

    Attributes:
        meaning: The text that an id stands for.
        functions: The `lambda` of each function that the file defines.
    """

    meaning: Callable[[str], str]
    functions: Mapping[str, Element]

    def __call__(self, node: Element) -> str:
        if len(text := self._text(node)) > MAX_LENGTH:
            raise ValueError(f"a formula of over {MAX_LENGTH} characters")
        return text

    def _text(self, node: Element) -> str:
        match kind := _kind(node):
            case "math" | "semantics" | "degree" | "logbase":
                return self(node[0])
            case "ci":
                return self.meaning((node.text or "").strip())
            case "cn":
                return f"({_number(node)!r})"
            case "time":
                return "t"
            case "apply":
                return f"({self._applied(*node)})"
            case _ if kind in _NUMBERS:
                return repr(_NUMBERS[kind])
        raise ValueError(f"the operation {kind!r}")

    def _applied(self, operator: Element, *operands: Element) -> str:
        kind, name = _kind(operator), (operator.text or "").strip()
        if kind in _QUALIFIERS:
            tag, default = _QUALIFIERS[kind]
            qualifier, argument = self(operands[0]) if operands[0].tag == tag else default, self(operands[-1])
            return f"{argument}**(1/{qualifier})" if kind == "root" else f"log({argument})/log({qualifier})"
        match kind, [self(operand) for operand in operands]:
            case "plus", texts:
                return " + ".join(texts) or "0"
            case "times", texts:
                return "*".join(texts) or "1"
            case "minus", [only]:
                return f"-{only}"
            case "minus" | "divide" | "power", [left, right]:
                return left + {"minus": " - ", "divide": "/", "power": "**"}[kind] + right
            case "ci", texts if name in self.functions:
                definition = self.functions[name]
                names = [(variable.text or "").strip() for variable in definition.findall("bvar/ci")]
                return replace(self, meaning=dict(zip(names, texts, strict=True)).__getitem__)(definition[-1])
            case _, texts if kind in _FUNCTIONS:
                return f"{_FUNCTIONS[kind]}({', '.join(texts)})"
        raise ValueError(f"the operation {name if kind == 'ci' else kind!r}")


def _kind(node: Element) -> str:
    """The tag, or for one of SBML's own symbols its name, such as "time" or "delay"."""
    return node.get("definitionURL", "").rpartition("/")[2] if node.tag == "csymbol" else node.tag


def _number(node: Element) -> float:
    first, *rest = (part.strip() for part in node.itertext())
    if node.get("type") == "rational":
        return float(first) / float(rest[-1])
    value = float(f"{first}e{rest[-1]}" if node.get("type") == "e-notation" else first)
    return int(value) if value.is_integer() and abs(value) < 1e6 else value
