"""Comparing, sorting and taking apart the names that people type."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from fedwear_common.data.units import quantity_of

_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\x7f\u200b\u200e\u200f\u2060\ufeff]")
_BRACKETED = re.compile(r"(.*)(?:\[([^\[\]]*)\]|\(([^()]*)\))")
_WORDED = re.compile(r"(.+)(?: in | / |, )(\S+)")
_NO_UNIT = frozenset({"", "-", "–", "1", "a.u.", "none", "n/a"})


def tidy(text: str) -> str:
    """`text` as it looks: without outer or repeated spaces, line breaks and invisible characters."""
    return " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFC", text)).split())


def name_key(name: str) -> str:
    """Equal for names that differ only in letter case, spaces and punctuation: `Wear µm` and `wear_um`."""
    folded = unicodedata.normalize("NFKC", name).casefold().replace("μ", "u")
    return re.sub(r"[\W_]+", "", folded) or folded


def natural_key(name: str) -> tuple[list[tuple[int, str]], str]:
    """A key that sorts the numbers in names by their value.

    >>> sorted(["T10", "t2"], key=natural_key)
    ['t2', 'T10']
    """
    pieces = re.split(r"([0-9]+)", name.casefold())
    return [(len(p.lstrip("0")), p.lstrip("0")) if i % 2 else (0, p) for i, p in enumerate(pieces)], name


def usual_spellings(names: Iterable[str]) -> dict[str, str]:
    """For each name, the most frequent among those that differ from it only in letter case."""
    counts = Counter(names)
    usual: dict[str, str] = {}
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        usual.setdefault(name.casefold(), name)
    return {name: usual[name.casefold()] for name in counts}


def split_unit(heading: str) -> tuple[str, str | None]:
    """Part the unit from `Fx [N]`, `VB (mm)`, `VB in mm` or `VB / mm`. Only square brackets may hold an unknown one.

    >>> split_unit("Fx [N]"), split_unit("Response (Trigger)")
    (('Fx', 'N'), ('Response (Trigger)', None))
    """
    bracketed, worded = _BRACKETED.fullmatch(heading), _WORDED.fullmatch(heading)
    if bracketed and (bracketed[2] is not None or quantity_of(bracketed[3])):
        return bracketed[1].strip(), stated_unit(bracketed[2] or bracketed[3])
    if worded and not bracketed and quantity_of(worded[2]):
        return worded[1].strip(), worded[2]
    return heading, None


def split_suffix(name: str) -> tuple[str, str | None]:
    """Part the unit from a name such as `wear_um` or `feed_mm_rev`.

    >>> split_suffix("feed_mm_rev"), split_suffix("tool_type")
    (('feed', 'mm/rev'), ('tool_type', None))
    """
    words = re.split(r"[_ -]", name)
    for count in (2, 1):
        unit = "/".join(words[-count:])
        if len(words) > count and quantity_of(unit):
            return "_".join(words[:-count]), unit
    return name, None


def stated_unit(text: str | None) -> str | None:
    """The unit in a cell or property that is meant for one, without its brackets."""
    unit = tidy(text or "").strip("[]() ")
    return None if unit.casefold() in _NO_UNIT else unit


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or nothing."""
    by_key = {name_key(each): each for each in known}
    nearest = difflib.get_close_matches(name_key(name)[:100], by_key, n=1, cutoff=0.75)
    return f"Did you mean {by_key[nearest[0]]!r}? " if nearest else ""


def listing(names: Iterable[str], most: int = 12) -> str:
    """Names for a message, cut short after `most`.

    >>> listing(["T1", "T2", "T3"], most=2)
    'T1, T2 and 1 more'
    """
    names = list(names)
    if len(names) > most:
        return f"{', '.join(names[:most])} and {len(names) - most:,} more"
    return ", ".join(names)


def shown(cell: object) -> str:
    """A cell as a message quotes it."""
    if isinstance(cell, float):
        return f"{cell:g}"
    text = str(cell)
    return repr(text if len(text) <= 60 else f"{text[:60]}…")


def counted(count: int, noun: str) -> str:
    """A number with its noun.

    >>> counted(1, "cut"), counted(1200, "cut")
    ('1 cut', '1,200 cuts')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
