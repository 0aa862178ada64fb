"""Forbidden expressions, as in `{p == a && r * 2 > s}`. They are parsed, and never handed to `eval`.

An inactive parameter, like an undefined result, is NaN: every comparison with it is false, and it forbids nothing.
"""

import math
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache

from lark import Lark, Token, Tree, UnexpectedInput

from ..errors import InputError, suggest
from .clauses import OPERATORS, declared, member
from .parameter import Parameter, number

MAX_LENGTH, MAX_DEPTH = 20_000, 100
Value = Callable[[Mapping[str, str]], float]

_GRAMMAR = r"""
?any: all ("||" all)*
?all: comparison ("&&" comparison)*
?comparison: sum (RELATION sum)?
?sum: product | sum (PLUS | MINUS) product -> arithmetic
?product: signed | product TIMES signed -> arithmetic
?signed: power | MINUS signed
?power: atom | atom POWER signed -> arithmetic
?atom: WORD | "(" any ")" | WORD "(" any ")" -> call
RELATION: /[=!<>]=|[<>]/
PLUS: "+"
MINUS: "-"
TIMES: /[*\/%]/
POWER: "^"
WORD: /`[^`]*`|(\d+\.?\d*|\.\d+)[eE][-+]\d+|[\w.:@]+/
%ignore /\s+/
"""
_ARITHMETIC: dict[str, Callable[..., float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": math.fmod,
    "^": math.pow,
}
_NAMED = [
    "acos",
    "asin",
    "atan",
    "ceil",
    "cos",
    "cosh",
    "exp",
    "floor",
    "log",
    "log10",
    "log2",
    "sin",
    "sinh",
    "sqrt",
    "tan",
    "tanh",
]
_FUNCTIONS: dict[str, Callable[..., float]] = {name: getattr(math, name) for name in _NAMED} | {
    "abs": abs,
    "cbrt": lambda x: math.copysign(abs(x) ** (1 / 3), x),
}


@dataclass(frozen=True)
class Expression:
    text: str
    names: frozenset[str]
    value: Value

    def __call__(self, active: Mapping[str, str]) -> bool:
        return _holds(self.value(active))

    def __str__(self) -> str:
        return "{" + "".join(self.text.split()) + "}"


def _holds(value: float) -> bool:
    return value != 0 and not math.isnan(value)


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, start="any", parser="lalr")


def parse_expression(text: str, parameters: Mapping[str, Parameter], place: str) -> Expression:
    if len(text) > MAX_LENGTH:
        raise InputError(place, f"the expression has over {MAX_LENGTH:,} characters. Split it into several clauses.")
    # Names and values may hold a `-` and the like, so the declared ones are marked off first.
    named = [parameter for name, parameter in parameters.items() if name in text]
    words = {word for p in named for word in (p.name, *p.values) if word in text and math.isnan(number(word))}
    odd = sorted(
        (word for word in words if re.search(r"[^\w.:@]", word) and re.search(r"\w", word)), key=len, reverse=True
    )
    marked = re.sub(rf"(?<![\w.])({'|'.join(map(re.escape, odd))})(?![\w.])", r"`\1`", text) if odd else text
    try:
        tree = _parser().parse(marked)
    except UnexpectedInput:
        forms = "{a=1, b=2}, or an expression such as {a == 1 && b * 2 > c}"
        raise InputError(place, f"cannot read this forbidden clause. Write {forms}.") from None
    compiler = _Compiler(parameters, place)
    value = compiler.compile(tree, 0)
    if not compiler.names:
        raise InputError(place, "this forbidden clause names no parameter. Remove it.")
    return Expression(text, frozenset(compiler.names), value)


class _Compiler:
    def __init__(self, parameters: Mapping[str, Parameter], place: str) -> None:
        self._parameters, self._place = parameters, place
        self.names: set[str] = set()

    def compile(self, node: Tree[Token] | Token, depth: int) -> Value:
        if depth > MAX_DEPTH:
            raise InputError(self._place, f"the expression is nested over {MAX_DEPTH} deep. Simplify it.")
        if isinstance(node, Token):
            return self._number(node.strip("`"))
        first, *rest = node.children
        if node.data in ("any", "all"):
            parts, combine = (
                [self.compile(child, depth + 1) for child in node.children],
                any if node.data == "any" else all,
            )
            return lambda active: combine(_holds(part(active)) for part in parts)
        if node.data == "signed":
            return _apply(operator.neg, self.compile(rest[0], depth + 1))
        if node.data == "call":
            if first not in _FUNCTIONS:
                raise InputError(self._place, f"there is no function '{first}'. {suggest(str(first), _FUNCTIONS)}")
            return _apply(_FUNCTIONS[str(first)], self.compile(rest[0], depth + 1))
        sign, second = str(rest[0]), rest[1]
        if node.data == "comparison" and (by_position := self._compare_choice(first, sign, second)):
            return by_position
        return _apply((OPERATORS | _ARITHMETIC)[sign], self.compile(first, depth + 1), self.compile(second, depth + 1))

    def _compare_choice(self, left: Tree[Token] | Token, sign: str, right: Tree[Token] | Token) -> Value | None:
        """Listed values compare as text, and ordinals by position. None if this is a comparison of numbers."""
        words = [side.strip("`") for side in (left, right) if isinstance(side, Token)]
        sides = [self._parameters.get(word) for word in words]
        choice = next((side for side in sides if side and not side.span), None)
        if len(words) < 2 or choice is None or not (choice.ordered or sign in ("==", "!=")):
            return None
        if any(side and side.span for side in sides):
            return None
        known = [*choice.values, *(value for side in sides if side for value in side.values)]
        positions = {value: float(at) for at, value in enumerate(dict.fromkeys(known))}

        def position(word: str) -> Value:
            if word in self._parameters and (word == choice.name or word not in choice.values):
                self.names.add(word)
                return lambda active: positions[active[word]] if word in active else math.nan
            constant = positions[member(word, choice, self._place)]
            return lambda _: constant

        return _apply(OPERATORS[sign], *map(position, words))

    def _number(self, word: str) -> Value:
        constant = number(word)
        if word not in self._parameters and not math.isnan(constant):
            return lambda _: constant
        parameter = declared(word, self._parameters, self._place)
        if any(math.isnan(number(value)) for value in parameter.values):
            raise InputError(self._place, f"{word} is not a number. Compare it with one of its values, by == or !=.")
        self.names.add(word)
        return lambda active: float(active.get(word, "nan"))


def _apply(function: Callable[..., float], *arguments: Value) -> Value:
    def value(active: Mapping[str, str]) -> float:
        numbers = [argument(active) for argument in arguments]
        try:
            return math.nan if any(map(math.isnan, numbers)) else float(function(*numbers))
        except ArithmeticError, ValueError:
            return math.nan

    return value
