"""Which tool and cut a delivered file is about, from its name: `T12_5.csv`, `T12/5.csv` or `T12/anything.csv`."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePath

from fedwear_common.data.names import tidy
from fedwear_common.errors import Problem, UserError

_CUT = r"(?:cut|run|r)?[ _-]?(?P<cut>[0-9]{1,6})"
_NUMBERED = re.compile(rf"(?P<tool>.+?)[ _-]+{_CUT}", re.IGNORECASE)
_COPY = re.compile(r"(?: ?\([0-9]+\)| - (?:copy|kopie)| copy(?: [0-9]+)?)+$", re.IGNORECASE)
_DATE = re.compile(r"20[0-9]{2}[-_.]?[01][0-9][-_.]?[0-3][0-9]|[0-3][0-9][-.][01][0-9][-.]20[0-9]{2}")


@dataclass(frozen=True)
class Named:
    """Without a `cut`, it is the tool's next."""

    tool: str
    cut: int | None


def read_name(path: PurePath, is_tool: Callable[[str], bool]) -> Named:
    """`path` is relative to the watched folder. A tool that exists goes before one that would be new."""
    stem = _COPY.sub("", tidy(path.stem))
    folder = tidy(path.parent.name)
    if folder and is_tool(folder):
        rest = stem[len(folder) :].lstrip(" _-") if stem.casefold().startswith(folder.casefold()) else stem
        return Named(folder, _number(stem) if _number(stem) is not None else _number(rest))
    ends = [len(stem), *(found.start() for found in reversed(list(re.finditer(r"[ _-]", stem))))]
    known = [Named(stem[:end], _number(stem[end:].lstrip(" _-"))) for end in ends if is_tool(stem[:end])]
    if numbered := [each for each in known if each.cut is not None]:
        return numbered[0]
    # T1_2_001 is the first cut of a new tool T1_2, not one more cut of T1.
    if (found := _NUMBERED.fullmatch(stem)) and not _DATE.search(stem) and not is_tool(stem):
        return Named(found["tool"], int(found["cut"]))
    if known:
        return known[0]
    if folder:
        return Named(folder, _number(stem))
    remedy = f"Start its tool, or name it like T12_5{path.suffix} for cut 5 of tool T12."
    raise UserError(Problem(path.name, "its name begins with that of no tool", remedy))


def _number(text: str) -> int | None:
    found = re.fullmatch(_CUT, text, re.IGNORECASE)
    return int(found["cut"]) if found else None
