"""The expressions of Fanuc's custom macros, compiled to functions of the variables."""

import math
import operator
import re
from collections.abc import Callable, Mapping

from fedwear_client.machining.nc.faults import MAX_BRACKET_DEPTH, MAX_VARIABLE_VALUE, BlockError

Value = float | None
"""None is a vacant variable: 0 in arithmetic, equal only to another vacant one, and no word at all after an address."""

Lookup = Callable[[int], Value]
Expression = Callable[[Lookup], Value]
Operations = Mapping[str, Callable[[float, float], float]]

NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)"


def nearest(value: float) -> int:
    """Halves go away from zero, as on the control, where Python's `round` takes the even neighbour."""
    return int(math.copysign(math.floor(abs(value) + 0.5), value))


FUNCTIONS: Mapping[str, Callable[[float], float]] = {
    "SIN": lambda degrees: math.sin(math.radians(degrees)),
    "COS": lambda degrees: math.cos(math.radians(degrees)),
    "TAN": lambda degrees: math.tan(math.radians(degrees)),
    "ASIN": lambda ratio: math.degrees(math.asin(ratio)),
    "ACOS": lambda ratio: math.degrees(math.acos(ratio)),
    "ATAN": lambda ratio: math.degrees(math.atan(ratio)),
    "SQRT": math.sqrt,
    "ABS": abs,
    "LN": math.log,
    "EXP": math.exp,
    "ROUND": nearest,
    "FIX": math.trunc,
    "FUP": lambda value: math.copysign(math.ceil(abs(value)), value),
}
PRODUCTS: Operations = {
    "*": operator.mul,
    "/": operator.truediv,
    "MOD": lambda left, right: math.fmod(nearest(left), nearest(right)),
    "AND": lambda left, right: nearest(left) & nearest(right),
}
SUMS: Operations = {
    "+": operator.add,
    "-": operator.sub,
    "OR": lambda left, right: nearest(left) | nearest(right),
    "XOR": lambda left, right: nearest(left) ^ nearest(right),
}
COMPARISONS: Mapping[str, Callable[[Value, Value], bool]] = {
    "EQ": operator.eq,
    "NE": operator.ne,
    "GT": lambda left, right: (left or 0) > (right or 0),
    "GE": lambda left, right: (left or 0) >= (right or 0),
    "LT": lambda left, right: (left or 0) < (right or 0),
    "LE": lambda left, right: (left or 0) <= (right or 0),
}
_NUMBER = re.compile(NUMBER)


def _calculate(function: Callable[..., float], *operands: Value) -> float:
    try:
        result = float(function(*(operand or 0.0 for operand in operands)))
    except ZeroDivisionError:
        raise BlockError("the expression divides by zero") from None
    except (ValueError, OverflowError):
        raise BlockError("a function is given a value outside its range") from None
    if abs(result) > MAX_VARIABLE_VALUE:
        raise BlockError(f"the expression exceeds {MAX_VARIABLE_VALUE:g}")
    return result


def _bearing(rise: float, run: float) -> float:
    return math.degrees(math.atan2(rise, run)) % 360


class Cursor:
    """Reads through one block, which is in upper case and holds no spaces or comments."""

    def __init__(self, text: str) -> None:
        self._text, self._at, self._depth = text, 0, 0

    @property
    def rest(self) -> str:
        return self._text[self._at :]

    def take(self, *choices: str) -> str | None:
        for choice in choices:
            if self._text.startswith(choice, self._at):
                self._at += len(choice)
                return choice
        return None

    def match(self, pattern: re.Pattern[str]) -> str | None:
        found = pattern.match(self._text, self._at)
        if found is None:
            return None
        self._at = found.end()
        return found[0]

    def expect(self, text: str) -> None:
        if not self.take(text):
            raise self.unexpected(text)

    def unexpected(self, wanted: str) -> BlockError:
        found = ascii(self.rest[:20]) if self.rest else "the end of the block"
        return BlockError(f"expected {wanted}, found {found}")

    def expression(self) -> Expression:
        left = self._sum()
        name = self.take(*COMPARISONS)
        if name is None:
            return left
        compare, right = COMPARISONS[name], self._sum()
        return lambda lookup: float(compare(left(lookup), right(lookup)))

    def operand(self) -> Expression:
        """A number, a variable, a function or a bracket, with its sign: all that may follow an address."""
        sign = self.take("+", "-")
        unsigned = self._unsigned()
        if sign != "-":
            return unsigned
        return lambda lookup: None if (value := unsigned(lookup)) is None else -value

    def variable_number(self) -> Expression:
        """What follows a `#`."""
        return self.bracket() if self.rest.startswith("[") else self._number()

    def bracket(self) -> Expression:
        (inside,) = self._arguments(most=1)
        return inside

    def _arguments(self, most: int) -> list[Expression]:
        self.expect("[")
        self._depth += 1
        if self._depth > MAX_BRACKET_DEPTH:
            raise BlockError(f"brackets are nested more than {MAX_BRACKET_DEPTH} deep", "Split the expression.")
        arguments = [self.expression()]
        while len(arguments) < most and self.take(","):
            arguments.append(self.expression())
        self.expect("]")
        self._depth -= 1
        return arguments

    def _sum(self) -> Expression:
        return self._chain(SUMS, lambda: self._chain(PRODUCTS, self.operand))

    def _chain(self, operations: Operations, read_term: Callable[[], Expression]) -> Expression:
        first, others = read_term(), []
        while name := self.take(*operations):
            others.append((operations[name], read_term()))

        def fold(lookup: Lookup) -> Value:
            value = first(lookup)
            for operation, term in others:
                value = _calculate(operation, value, term(lookup))
            return value

        return fold if others else first

    def _unsigned(self) -> Expression:
        if self.take("#"):
            number = self.variable_number()
            return lambda lookup: lookup(nearest(number(lookup) or 0))
        if name := self.take(*FUNCTIONS):
            return self._function(name)
        return self.bracket() if self.rest.startswith("[") else self._number()

    def _function(self, name: str) -> Expression:
        arguments = self._arguments(most=2 if name == "ATAN" else 1)
        if name == "ATAN" and len(arguments) == 1 and self.rest.startswith("/["):
            self.expect("/")
            arguments.append(self.bracket())
        function: Callable[..., float] = _bearing if len(arguments) == 2 else FUNCTIONS[name]
        return lambda lookup: _calculate(function, *(argument(lookup) for argument in arguments))

    def _number(self) -> Expression:
        digits = self.match(_NUMBER)
        if digits is None:
            raise self.unexpected("a number")
        value = _calculate(float, float(digits))
        return lambda _: value
