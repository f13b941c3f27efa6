"""Which tool and cut a delivered file is about: read like the site's own files if it is named so, or else by itself."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from operator import eq
from pathlib import PurePath
from typing import NamedTuple

from fedwear_common.data import file_names
from fedwear_common.data.file_names import CUT_WORDS, SEPARATORS, CutKey, NameOrder, split_date, words_of
from fedwear_common.data.names import tidy
from fedwear_common.errors import Problem, UserError

_CUT = rf"(?:{CUT_WORDS}|r)?[ _-]?(?P<cut>[0-9]{{1,6}})"
_TOOL_AND_CUT = re.compile(rf"(?P<tool>.+?)[ _-]+{_CUT}", re.IGNORECASE)
_LABELLED = re.compile(rf"(?:(?P<tool>.*)[ _-])?(?:{CUT_WORDS})[ _-]?(?P<cut>[0-9]{{1,6}})(?:[ _-].*)?", re.IGNORECASE)
_T_NUMBER = re.compile(r"(?<![^\W_])T([0-9]{1,9})(?![^\W_]| ?#)", re.IGNORECASE)
_ANY_WORDS = "*"


@dataclass(frozen=True)
class Named:
    """The tool and cut that a file's name gives. Without a `cut`, it is the tool's next."""

    tool: str
    cut: int | None


class NamedSlot(NamedTuple):
    """The slot that a file's name gives. Without a `cut`, it is the next."""

    machine: str
    tool_number: int
    cut: int | None


class SiteNaming:
    """How a site names its files, learned from names whose cuts are known and in the order of those cuts."""

    def __init__(self, placed: Mapping[str, CutKey], order: NameOrder, *, drops_copy_marks: bool) -> None:
        self._order, self._drops_copy_marks = order, drops_copy_marks
        names, cuts = [split_date(name)[0] for name in placed], [key.cut for key in placed.values()]
        texts = [order.tool_text(name) for name in names]
        pairs = {(words_of(text), key.tool) for text, key in zip(texts, placed.values(), strict=True)}
        self.tools = dict(pairs)
        """The site's name for the tool that these words of a file's name stand for."""

        numbered = sum(map(eq, cuts, (order.split(name).cut for name in names)))
        counted = sum(map(eq, cuts, file_names.running_counts(map(words_of, texts))))
        self.numbers_cuts = numbered >= counted
        self.share_right = max(numbered, counted) / len(placed) if len(self.tools) == len(pairs) else 0.0
        """Of the placed files, the share that this way of reading puts where they are."""

        tool_words = {word for tool in self.tools.values() for word in _masked_words(tool)}
        words = [set(_masked_words(f"{parts.before} {parts.after}")) for parts in map(order.split, names)]
        self._fixed = set.intersection(*words) - tool_words
        self._shapes = set(map(self._shape, placed))

    def read(self, name: str, tools: Collection[str]) -> Named | None:
        """What `init` would make of this name among the others, or None if it is not built like them."""
        if self._drops_copy_marks:
            name = file_names.without_copy_mark(name)
        undated = split_date(name)[0]
        text, shape = self._order.tool_text(undated), self._shape(name)
        if shape not in self._shapes or (_ANY_WORDS in shape and not words_of(text)):
            return None
        cut = self._order.split(undated).cut if self.numbers_cuts else None
        return Named(self.tools.get(words_of(text)) or self._other_tool(text, tools), cut)

    def _other_tool(self, text: str, tools: Collection[str]) -> str:
        """A tool without placed files. Where the site says `case 1` for `c01`, its `case 3` is `c03`."""
        placed = {"_".join(words): tool for words, tool in self.tools.items()}
        found = file_names.tool_names([text, *placed])
        if all(found[each].casefold() == tool.casefold() for each, tool in placed.items()):
            return found[text]
        return file_names.as_logged(set(found.values()), set(tools)).get(found[text], found[text])

    def _shape(self, name: str) -> tuple[object, ...]:
        """What names that are built alike have in common: the fixed words, the cut's place, and a date or none."""
        undated, date = split_date(name)
        before, label, cut, after = self._order.split(undated)
        joint = "" if cut is None else before[len(before.rstrip(SEPARATORS)) :] + label.casefold()
        return bool(date), cut is None, *self._outline(before), joint, *self._outline(after)

    def _outline(self, text: str) -> list[str]:
        """The fixed words of a text, with one wildcard for each run of other words."""
        words = (word if word in self._fixed else _ANY_WORDS for word in _masked_words(text))
        return [word for word, _ in groupby(words)]


class NameReader:
    """Reads the names of delivered files, given the site's own files of that kind with their cuts, in order."""

    def __init__(self, placed: Mapping[PurePath, CutKey]) -> None:
        self._placed = placed
        self._naming = cache(self._learn)

    def read(self, path: PurePath, tools: Collection[str], *, needs_cut: bool = False) -> Named:
        """`path` is relative to the watched folder. A tool that exists goes before one that would be new."""
        existing = {tool.casefold(): tool for tool in tools}

        def is_tool(name: str) -> bool:
            return name.casefold() in existing

        alone, usual = _read_alone(path, is_tool), self._read_as_usual(path, tools)
        if usual is None or (needs_cut and usual.cut is None):
            if alone is None:
                remedy = f"Start its tool, or name it like T12_5{path.suffix} for number 5 of tool T12."
                raise UserError(Problem(path.name, "its name begins with that of no tool", remedy))
            return alone
        if is_tool(usual.tool):
            return Named(existing[usual.tool.casefold()], usual.cut)
        is_explicit = is_tool(tidy(path.parent.name)) or is_tool(tidy(path.stem))
        if alone and is_tool(alone.tool) and (is_explicit or usual.cut in (None, alone.cut)):
            return alone
        return Named(usual.tool, 1) if usual.cut is None else usual

    def _read_as_usual(self, path: PurePath, tools: Collection[str]) -> Named | None:
        for depth in range(len(path.parts), 0, -1):
            naming = self._naming(depth)
            # A folder may be passed over only where the rest of a name is known to tell tools apart.
            if naming and (depth == len(path.parts) or len(naming.tools) > 1):
                named = naming.read(_end_of(path, depth), tools)
                if named:
                    return named
        return None

    def _learn(self, depth: int) -> SiteNaming | None:
        """From the last `depth` parts of the placed files' paths. None unless it places most of them as they are."""
        placed = {_end_of(path, depth): key for path, key in self._placed.items()}
        if not placed or len({path.parts[-depth:] for path in self._placed}) < len(self._placed):
            return None
        are_copies = file_names.marks_are_copies(placed)
        if are_copies:
            placed = {file_names.without_copy_mark(name): key for name, key in placed.items()}
        orders = file_names.possible_orders([split_date(name)[0] for name in placed])
        namings = (SiteNaming(placed, order, drops_copy_marks=are_copies) for order in orders)
        best = max(namings, key=lambda naming: (naming.share_right, naming.numbers_cuts))
        return best if best.share_right > 0.5 else None


def _end_of(path: PurePath, depth: int) -> str:
    return tidy("/".join(path.with_suffix("").parts[-depth:]))


def _masked_words(text: str) -> list[str]:
    """The words in lower case and with every number as 0, so that `T1` is like `t12`."""
    return re.findall(r"[^\W_]+", re.sub(r"[0-9]+", "0", text.casefold()))


def _leading_cut(text: str, date: str) -> re.Match[str] | None:
    """The number in `_20_2030-01-31` or `_2_final`: it comes first, and only a date and words follow it."""
    found = re.fullmatch(rf"[ _-]+{_CUT}[ _-]+(?P<rest>.+)", text, re.IGNORECASE)
    if found is None:
        return None
    words, own_date = split_date(found["rest"])
    has_number = re.search(r"(?:^|[ _-])[0-9]+(?:$|[ _-])", words) or _LABELLED.fullmatch(words)
    return found if own_date == date and not has_number else None


def read_slot(path: PurePath, machines: Collection[str]) -> NamedSlot | None:
    """The machine and T number in a name like `DMU50_T12_5.csv` or `DMU 50/T12/5.csv`, and its cut if it has one.

    >>> read_slot(PurePath("dmu50/force_T012_cut5.csv"), ["DMU 50"])
    NamedSlot(machine='DMU 50', tool_number=12, cut=5)
    >>> read_slot(PurePath("T12_1.csv"), ["1"]) is None
    True
    """
    text = file_names.without_copy_mark(tidy(path.with_suffix("").as_posix()))
    for machine in sorted(machines, key=len, reverse=True):
        pieces = re.findall(r"[0-9]+|[^\W0-9_]+", machine)
        start = "^" if "".join(pieces).isdigit() else r"(?<![^\W_])"  # elsewhere, a bare number is a cut or a date
        found = re.search(rf"{start}{'[ _.-]*'.join(pieces)}(?![^\W_])", text, re.IGNORECASE) if pieces else None
        rest = f"{text[: found.start()]} {text[found.end() :]}" if found else ""
        numbers = list(_T_NUMBER.finditer(rest))
        if len({int(each[1]) for each in numbers}) == 1:
            alone = _read_alone(PurePath(f"T{rest[numbers[-1].end() :]}.x"), lambda name: name == "T")
            return NamedSlot(machine, int(numbers[0][1]), alone.cut if alone and alone.tool == "T" else None)
    return None


def _read_alone(path: PurePath, is_tool: Callable[[str], bool]) -> Named | None:
    """`T12_5.csv`, `T12_cut5_force.csv`, `T12/5.csv` or `T12/anything.csv`."""
    stem, folder = file_names.without_copy_mark(tidy(path.stem)), tidy(path.parent.name)
    undated, date = split_date(stem)
    labelled = _LABELLED.fullmatch(undated)
    if folder and (is_tool(folder) or re.fullmatch(_CUT, stem, re.IGNORECASE)):
        number = re.fullmatch(rf"(?:{re.escape(folder)}[ _-]*)??{_CUT}", stem, re.IGNORECASE) or labelled
        return Named(folder, int(number["cut"]) if number else None)

    ends = [len(stem), *(found.start() for found in reversed(list(re.finditer(r"[ _-]", stem))))]
    known = [stem[:end] for end in ends if is_tool(stem[:end])]
    for tool in known:
        number = re.fullmatch(rf"[ _-]+{_CUT}", stem[len(tool) :], re.IGNORECASE)
        if number or (number := _leading_cut(stem[len(tool) :], date)):
            return Named(tool, int(number["cut"]))
    # T1_2_001 is the first cut of a new tool T1_2, not one more cut of T1.
    number = labelled
    if not date:  # a bare number beside a date may be a part of it
        number = _TOOL_AND_CUT.fullmatch(stem) or labelled
    if number and not is_tool(stem):
        tool = (number["tool"] or "").strip(" _-") or folder
        return Named(tool, int(number["cut"])) if tool else None
    return next((Named(tool, None) for tool in (*known, folder) if tool), None)
