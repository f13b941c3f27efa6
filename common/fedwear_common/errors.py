"""Mistakes that a user can mend, told so that they can."""

from collections.abc import Iterable
from dataclasses import dataclass

MOST_ALIKE = 20


@dataclass(frozen=True)
class Problem:
    """One thing that is wrong: where it is (file, row, column), why, and what to do about it."""

    place: str
    cause: str
    remedy: str = ""

    def __str__(self) -> str:
        return f"{self.place}: {self.cause.rstrip('.')}. {self.remedy}".rstrip()


def capped(problems: Iterable[Problem], most: int = MOST_ALIKE) -> list[Problem]:
    """The first problems and a count of the rest, so that one mistake made in every row does not bury the others."""
    problems = list(problems)
    if len(problems) <= most + 1:
        return problems
    return [*problems[:most], Problem(problems[most].place, f"{len(problems) - most:,} more like this from here on")]


class UserError(Exception):
    """Every problem found in what the user gave. The command prints them and exits with code 2."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class TooLargeError(UserError):
    """A request or a file is past its limit."""

    def __init__(self, what: str, limit_bytes: int) -> None:
        super().__init__(Problem(what, f"it is larger than {limit_bytes / 1e6:g} MB", "Split it, or export less."))
