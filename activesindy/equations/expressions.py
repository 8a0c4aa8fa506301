"""Terms as text. Text is read as a syntax tree against a list of allowed functions, and never run."""

import ast
import keyword
import math
import operator
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise

import sympy
from sympy.logic.boolalg import Boolean
from sympy.printing.str import StrPrinter

FUNCTIONS = {
    name: getattr(sympy, name)
    for name in ("sin", "cos", "tan", "atan", "sinh", "cosh", "tanh", "exp", "log", "sqrt", "sign", "Abs")
} | {"abs": sympy.Abs, "step": lambda argument: sympy.Heaviside(argument, 1)}
EXTREMES = {"min": sympy.Min, "max": sympy.Max, "Min": sympy.Min, "Max": sympy.Max}
DELAY = sympy.Function("delay")
MAX_LENGTH = 100_000
MAX_POWER = 64
MAX_OFFSET = 30
"""A larger number that is added in an exponent stays there."""

_CONSTANTS = {"pi": sympy.pi, "E": sympy.E}
_ARITHMETIC = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}
_COMPARISONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
_OPERATORS = {"^": "**", "&": " and ", "|": " or "}
_NEEDS_REWRITING = re.compile(r"""(?P<string>'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")|`(?P<quoted>[^`]*)`|\w+|[&|^]""")
_NAME = re.compile(
    r"(?<=[\w.)`])\s*\b(?:and|or)\b|\bnot\s+(?=[\w`])"  # Where these words join conditions, they are no names.
    r"|`(?P<quoted>[^`]+)`|Symbol\('(?P<symbol>[^']+)'\)|(?<![\w.])(?P<word>[^\W\d]\w*+)(?!\s*\()"
)


def parse(text: str, names: Sequence[str]) -> sympy.Expr:
    """Read an expression in the given names.

    A name that is no identifier goes in backticks, as in `` sin(`flow rate`) ``. `^` and `**` both raise to a power.
    A comparison is 1 where it holds and 0 elsewhere, and `step(x)` is `x >= 0`. `piecewise(a, p, b, q, c)` is a where p
    holds, or else b where q holds, or else c. `delay(u, L)` is what u was a time L ago.
    """
    if len(text) > MAX_LENGTH:
        raise ValueError(f"An expression may have {MAX_LENGTH} characters, but {text[:30]!r}... has {len(text)}.")
    try:
        expression = _build(ast.parse(_as_python(text.strip(), names), mode="eval").body, names)
    except (SyntaxError, RecursionError):
        raise ValueError(f"Cannot read {text!r}: write products with *, and names with spaces in backticks.") from None
    except (ValueError, TypeError, ArithmeticError) as error:
        raise ValueError(f"Cannot read {text!r}: {error}.") from None
    return _real(expression, text)


def _real(expression: sympy.Expr, text: str) -> sympy.Expr:
    if expression.has(sympy.nan, sympy.zoo, sympy.oo, -sympy.oo, sympy.I):
        raise ValueError(f"Cannot read {text!r}: it is not a finite real number anywhere.")
    return expression


def parse_with(text: str, variables: Sequence[str], constants: Mapping[str, object]) -> sympy.Expr:
    """`parse` in some variables, the time t and some constants. Those that are numbers take their place."""
    known = {name: value for name, value in constants.items() if isinstance(value, float)}
    expression = parse(text, list(dict.fromkeys([*variables, *constants, "t"])))
    return _real(with_numbers(expression, known), text) if known else expression


def with_numbers(expression: sympy.Expr, numbers: Mapping[str, float]) -> sympy.Expr:
    """The expression with numbers in place of some names."""
    held, floats = sympy.Function("held"), {sympy.Symbol(name): sympy.Float(value) for name, value in numbers.items()}
    return expression.replace(sympy.exp, held).xreplace(floats).replace(held, _exp)


def _exp(argument: sympy.Expr) -> sympy.Expr:
    """SymPy would split exp(1033.8 - 3.3*T) into 1e449*exp(-3.3*T), which overflows. It leaves an integer inside."""
    offset, rest = argument.as_coeff_Add()
    if rest != 0 and offset.is_Float and abs(offset) > MAX_OFFSET:
        return sympy.exp(offset - round(offset)) * sympy.exp(round(offset) + rest)
    return sympy.exp(argument)


def piecewise(*parts: sympy.Basic) -> sympy.Expr:
    """Values and their conditions in turn, and last the value where none holds."""
    return sympy.Piecewise(*zip(parts[::2], [*map(as_condition, parts[1::2]), True], strict=True))


def as_condition(part: sympy.Basic) -> Boolean:
    """A number holds unless it is 0."""
    if not isinstance(part, sympy.Expr):
        return part
    if isinstance(part, sympy.Heaviside):
        return part.args[0] >= 0
    return part.args[0].cond if is_indicator(part) else sympy.Ne(part, 0)


def as_number(part: sympy.Basic) -> sympy.Expr:
    """A condition is 1 where it holds, and 0 elsewhere."""
    return part if isinstance(part, sympy.Expr) else sympy.Piecewise((1, part), (0, True))


def is_indicator(expression: sympy.Expr) -> bool:
    """Whether it is a condition `as_number`."""
    return isinstance(expression, sympy.Piecewise) and [branch for branch, _ in expression.args] == [1, 0]


def compare(relations: Sequence[str], sides: Sequence[sympy.Expr]) -> Boolean:
    """A chain such as a < b <= c."""
    return sympy.And(*(sympy.Rel(*pair, relation) for relation, pair in zip(relations, pairwise(sides), strict=True)))


def mentioned(text: str) -> list[str]:
    """The names in an expression, other than those of functions, in their order."""
    return [match[match.lastgroup] for match in _NAME.finditer(text) if match.lastgroup]


def spell(expression: sympy.Expr) -> str:
    """Text that `parse` reads back as the same expression. So does SymPy, but for backticks and switches."""
    return str(_Speller({"full_prec": False}).doprint(expression))


def spell_with(
    expression: sympy.Expr, numbers: Mapping[str, float], digits: int = 4, leading: Collection[str] = ()
) -> str:
    """As `spell`, but rounded and with numbers for some names. Nothing is multiplied out, so the form shows.

    The `leading` names come first in products and sums, as numbers do.
    """
    speller = _Speller({"full_prec": False})
    expression, shown = with_placeholders(expression, {**dict.fromkeys(leading, 1.0), **numbers}, digits)
    speller.shown = shown | {f"0 {name}": spell(sympy.Symbol(name)) for name in leading if name not in numbers}
    rounded = {number: sympy.Float(f"{float(number):.{digits}g}") for number in expression.atoms(sympy.Float)}
    return str(speller.doprint(expression.xreplace(rounded)))


def with_placeholders(
    expression: sympy.Expr, numbers: Mapping[str, float], digits: int
) -> tuple[sympy.Expr, dict[str, str]]:
    """The expression with a signed placeholder for each name in `numbers`, and the digits to print for each."""
    # Factors and summands are printed in the order of their names, and a digit comes before any letter.
    shown = {name: sympy.Symbol(f"0 {name}") for name in numbers}
    signed = {sympy.Symbol(name): -symbol if numbers[name] < 0 else symbol for name, symbol in shown.items()}
    return expression.xreplace(signed), {shown[name].name: f"{abs(x):.{digits}g}" for name, x in numbers.items()}


def _as_python(text: str, names: Sequence[str]) -> str:
    def rewrite(match: re.Match[str]) -> str:
        if match["quoted"] is not None:
            return f"Symbol({match['quoted']!r})"
        if match[0] in names and not _is_plain(match[0]) and not match[0].isdigit():
            return f"Symbol({match[0]!r})"
        return _OPERATORS.get(match[0], match[0])

    return _NEEDS_REWRITING.sub(rewrite, text)


def _is_plain(name: str) -> bool:
    """Whether Python's parser hands the name back unchanged."""
    return name.isidentifier() and not keyword.iskeyword(name) and unicodedata.is_normalized("NFKC", name)


def _build(node: ast.expr, names: Sequence[str]) -> sympy.Expr:
    match node:
        case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
            return sympy.Number(number)
        case ast.Name(id=name) if name in _CONSTANTS and name not in names:
            return _CONSTANTS[name]
        case ast.Name(id=name) | ast.Call(func=ast.Name(id="Symbol"), args=[ast.Constant(value=str() as name)]):
            if name not in names:
                raise ValueError(f"{name!r} is not one of {', '.join(names)}")
            return sympy.Symbol(name)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_build(operand, names)
        case ast.UnaryOp(op=ast.UAdd(), operand=operand):
            return _build(operand, names)
        case ast.BinOp(left=left, op=ast.Pow(), right=right):
            return _power(_build(left, names), _build(right, names))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
            return _ARITHMETIC[type(op)](_build(left, names), _build(right, names))
        case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]) if name in FUNCTIONS:
            return _apply(name, _build(argument, names))
        case ast.Call(func=ast.Name(id=name), args=[_, _, *_] as arguments, keywords=[]) if name in EXTREMES:
            return EXTREMES[name](*(_build(argument, names) for argument in arguments))
        case ast.Call(func=ast.Name(id="piecewise"), args=arguments, keywords=[]):
            if len(arguments) < 3 or len(arguments) % 2 == 0:
                raise ValueError("piecewise takes values and conditions in turn, and last the value where none holds")
            return piecewise(*(_build(argument, names) for argument in arguments))
        case ast.Call(func=ast.Name(id="delay"), args=arguments, keywords=[]):
            if len(arguments) != 2:
                raise ValueError("delay takes an input and its dead time, as in delay(u, 2.5)")
            return DELAY(*(_build(argument, names) for argument in arguments))
        case ast.Compare(left=left, ops=ops, comparators=others) if all(type(op) in _COMPARISONS for op in ops):
            sides = [_build(side, names) for side in (left, *others)]
            return as_number(compare([_COMPARISONS[type(op)] for op in ops], sides))
        case ast.BoolOp(op=connective, values=parts):
            join = sympy.And if isinstance(connective, ast.And) else sympy.Or
            return as_number(join(*(as_condition(_build(part, names)) for part in parts)))
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return as_number(~as_condition(_build(operand, names)))
    functions = ", ".join(name for name in (*FUNCTIONS, *EXTREMES, "piecewise", "delay") if name.islower())
    raise ValueError(f"{ast.unparse(node)!r} is not arithmetic or one of the functions {functions}")


def _apply(name: str, argument: sympy.Expr) -> sympy.Expr:
    """A function's value, unless SymPy would spend hours on the digits of a huge constant."""
    # SymPy turns exp(n*log(2)) into the whole number 2**n.
    logarithms = [term for term in sympy.Add.make_args(argument) if term.has(sympy.log)]
    if name == "exp" and any(abs(term.as_coeff_Mul(rational=True)[0]) > MAX_POWER for term in logarithms):
        raise ValueError(f"powers go up to {MAX_POWER}")
    return _within_range((_exp if name == "exp" else FUNCTIONS[name])(_within_range(argument)))


def _within_range(expression: sympy.Expr) -> sympy.Expr:
    if any(part.is_number and abs(complex(part)) == math.inf for part in sympy.postorder_traversal(expression)):
        raise ValueError("it holds a constant that is not a finite floating-point number")
    return expression


def _power(base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
    """A power that SymPy, which computes exactly, cannot spend hours on."""
    if base.is_number and exponent.is_number:
        return sympy.Float(math.pow(base, exponent))
    inner = max((abs(power.exp) for power in base.atoms(sympy.Pow) if power.exp.is_number), default=1)
    if exponent.is_number and abs(exponent) * inner > MAX_POWER:
        raise ValueError(f"powers go up to {MAX_POWER}")
    if any(abs(number) > 1e30 for number in base.atoms(sympy.Number)):
        raise ValueError("the base of a power is too large")
    return _exp(exponent) if base is sympy.E else base**exponent


class _Speller(StrPrinter):
    shown: Mapping[str, str] = {}

    def _print_Symbol(self, symbol: sympy.Symbol) -> str:
        if symbol.name in self.shown:
            return self.shown[symbol.name]
        if _is_plain(symbol.name):
            return str(symbol.name)
        return f"Symbol({symbol.name!r})" if "`" in symbol.name else f"`{symbol.name}`"

    def _as_ordered_terms(self, total: sympy.Expr, order: str | None = None) -> list[sympy.Expr]:
        """Among fitted numbers a sum rises in degree, as in 1 + a + a·b, and begins with a term that is added."""
        if not self.shown:
            return list(super()._as_ordered_terms(total, order))

        def rank(term: sympy.Expr) -> tuple[int, list[str], int]:
            variables = [each for each in term.free_symbols if each.name not in self.shown]
            return len(variables), sorted(map(str, variables)), sympy.count_ops(term.as_independent(*variables)[1])

        terms = sorted(total.as_ordered_terms(), key=rank)
        first = next((term for term in terms if not term.could_extract_minus_sign()), terms[0])
        return [first, *(term for term in terms if term is not first)]

    def _print_Heaviside(self, step: sympy.Heaviside) -> str:
        return f"step({self._print(step.args[0])})"

    def _print_Piecewise(self, cases: sympy.Piecewise) -> str:
        parts = [self._print(part) for branch, holds in cases.args for part in (branch, holds.to_nnf(simplify=False))]
        return f"({parts[1]})" if is_indicator(cases) else f"piecewise({', '.join(parts[:-1])})"

    def _print_Relational(self, relation: sympy.Rel) -> str:
        return f"{self._print(relation.lhs)} {relation.rel_op} {self._print(relation.rhs)}"

    def _print_Exp1(self, _: sympy.Expr) -> str:
        return "exp(1)"  # A column may be called E.
