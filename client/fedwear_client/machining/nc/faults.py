"""What is wrong with a block, told before its file is known."""

from collections.abc import Sequence
from pathlib import Path

from fedwear_common.errors import Problem, UserError

POST_WITHOUT = "Post the program without it, as plain G0 to G3 moves."


class BlockError(Exception):
    """A block that cannot be read or run. The loop over the blocks knows the line, and adds it."""

    def __init__(self, cause: str, remedy: str = "Correct the block.", line: int | None = None) -> None:
        super().__init__(cause)
        self.cause, self.remedy, self.line = cause, remedy, line

    def at(self, line: int) -> "BlockError":
        return BlockError(self.cause, self.remedy, self.line or line)


def place(path: Path, line: int | None) -> str:
    return f"{path}, line {line}" if line else str(path)


def refusal(path: Path, faults: Sequence[BlockError]) -> UserError:
    problems = (Problem(place(path, fault.line), fault.cause, fault.remedy) for fault in faults[:MAX_PROBLEMS])
    return UserError(*problems)


class Notes:
    """What had to be assumed. Each remark is kept once, with the first line that it concerns."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._remarks: dict[str, Problem] = {}

    def add(self, line: int | None, cause: str, remedy: str = "", *, topic: str | None = None) -> None:
        if (topic or cause) not in self._remarks:
            self._remarks[topic or cause] = Problem(place(self._path, line), cause, remedy)

    def all(self) -> tuple[Problem, ...]:
        return tuple(self._remarks.values())


MAX_BYTES = 20_000_000
MAX_LINES = 1_000_000
MAX_LINE_CHARACTERS = 2_000
MAX_BRACKET_DEPTH = 20
MAX_LOOP_DEPTH = 10
MAX_CALL_DEPTH = 15
MAX_REPEATED_BLOCKS = 300_000
MAX_HOLES = 100_000
MAX_PROBLEMS = 20
MAX_WORD_VALUE = 99_999_999.0  # a Fanuc word has eight digits
MAX_VARIABLE_VALUE = 1e47  # the range of a Fanuc variable
