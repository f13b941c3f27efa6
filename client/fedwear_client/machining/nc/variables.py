"""The variables of custom macros."""

from collections.abc import Mapping

from fedwear_client.machining.nc.expressions import Value
from fedwear_client.machining.nc.faults import BlockError

LOCALS = range(1, 34)
ARGUMENTS = dict(zip("ABCIJKDEFHMQRSTUVWXYZ", [*range(1, 10), 11, 13, *range(17, 27)], strict=True))
"""The local variable that each address of a G65 call fills."""

_FIRST_OF_THE_SYSTEM = 1000
_ALARM = 3000
_WITHOUT_EFFECT = {3001, 3002, 3003, 3004, 3006, 3901, 3902}  # timers, single block, feed hold, message, part counts


class Variables:
    """A variable that nothing has set holds whatever the control remembers, so reading it is refused."""

    def __init__(self, given: Mapping[int, float]) -> None:
        self._common: dict[int, Value] = {0: None} | {n: value for n, value in given.items() if n not in LOCALS}
        self._locals: list[dict[int, Value]] = [{n: value for n, value in given.items() if n in LOCALS}]

    def read(self, number: int) -> Value:
        store = self._store(number)
        if number not in store:
            reason = "is a system variable" if number >= _FIRST_OF_THE_SYSTEM else "is read before it is set"
            raise BlockError(
                f"#{number} {reason}, so only the control knows its value",
                f"Set it in the program, or give it with --variable {number}=VALUE.",
            )
        return store[number]

    def write(self, number: int, value: Value) -> None:
        if number == _ALARM:
            raise BlockError("the program raises an alarm (#3000)", "Check the values that lead to this block.")
        if number < 1 or (number >= _FIRST_OF_THE_SYSTEM and number not in _WITHOUT_EFFECT):
            raise BlockError(f"setting #{number} is not supported", "Set offsets with G10.")
        self._store(number)[number] = value

    def enter_macro(self, arguments: Mapping[str, float]) -> None:
        given = {ARGUMENTS[letter]: value for letter, value in arguments.items() if letter in ARGUMENTS}
        self._locals.append({number: given.get(number) for number in LOCALS})

    def leave_macro(self) -> None:
        self._locals.pop()

    def _store(self, number: int) -> dict[int, Value]:
        return self._locals[-1] if number in LOCALS else self._common
