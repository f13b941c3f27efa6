"""Which tool and cut a file belongs to, from its name."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from fedwear_client.onboarding.vocabulary import CUT_WORDS
from fedwear_common.data.names import name_key, natural_key
from fedwear_common.errors import Problem, UserError

Key = tuple[str, int]
"""A tool and a cut."""

_TIME = r"(?:[T_ -]{0,3}(?P<h>[01]\d|2[0-3])[-_.:h]?(?P<min>[0-5]\d)(?:[-_.:m]?(?P<s>[0-5]\d))?)?(?!\d)"
_STAMPS = (
    re.compile(rf"(?<!\d)(?P<y>20\d\d)(?P<gap>[-_.]?)(?P<m>0[1-9]|1[0-2])(?P=gap)(?P<d>0[1-9]|[12]\d|3[01]){_TIME}"),
    re.compile(rf"(?<!\d)(?P<d>0[1-9]|[12]\d|3[01])[.-](?P<m>0[1-9]|1[0-2])[.-](?P<y>20\d\d){_TIME}"),
)
_CUT_LABEL = re.compile(rf"(?:({CUT_WORDS})|(?<=[\d_ /-])[a-z])[_ #.-]*$", re.IGNORECASE)
_BETWEEN = "_-. /#()"
ONLY_TOOL = "T1"


def place_files(
    folder: Path, paths: Sequence[Path], logged: Collection[Key], *, pattern: str | None = None, by_time: bool = False
) -> dict[Path, Key]:
    """Of the ways to read the names, the one that meets most of the `logged` cuts. A `pattern` may leave files out."""
    names = {path: path.relative_to(folder).with_suffix("").as_posix() for path in paths}
    stamps = {path: _stamp(name) for path, name in names.items()}
    if by_time:
        order = sorted(paths, key=lambda path: (path.stat().st_mtime_ns, natural_key(names[path])))
    else:
        order = sorted(paths, key=lambda path: (stamps[path][1], natural_key(names[path])))
    if pattern:
        return _as_in_log(_by_pattern(pattern, {path: names[path] for path in order}), logged)
    if not paths:
        return {}
    bare = {path: stamps[path][0] for path in order}
    readings = [*_by_numbers(bare), _counted(_tools(bare))]
    if len(set(_tools(bare).values())) == len(bare):  # no name recurs, so the names are not those of tools
        readings[-1] = _counted(_tools({path: name.rpartition("/")[0] for path, name in bare.items()}))
    if by_time:
        readings = [_counted({path: tool for path, (tool, _) in reading.items()}) for reading in readings]
    sound = [_as_in_log(each, logged) for each in readings if len(set(each.values())) == len(each)]
    return max(sound, key=lambda reading: len(set(reading.values()).intersection(logged)))


def _stamp(name: str) -> tuple[str, str]:
    """The name without its dates, and the last of them in a form that sorts."""
    for pattern in _STAMPS:
        if found := list(pattern.finditer(name)):
            parts = found[-1].groupdict("00")
            return pattern.sub("", name), "".join(parts[key] for key in ("y", "m", "d", "h", "min", "s"))
    return name, ""


def _by_numbers(names: Mapping[Path, str]) -> Iterator[dict[Path, Key]]:
    """A reading for each number in the names that could be the cut: those labelled so first, then from the right."""
    numbers = {path: list(re.finditer(r"[0-9]{1,15}", name))[::-1] for path, name in names.items()}
    positions = range(min(map(len, numbers.values()), default=0))

    def is_labelled(position: int) -> bool:
        labels = (_CUT_LABEL.search(name[: numbers[path][position].start()]) for path, name in names.items())
        return all(label and label[1] for label in labels)

    for position in sorted(positions, key=lambda each: not is_labelled(each)):
        found = {path: each[position] for path, each in numbers.items()}
        if len(names) > 1 and len({int(each[0]) for each in found.values()}) == 1:
            continue
        before = {path: _CUT_LABEL.sub("", name[: found[path].start()]) for path, name in names.items()}
        after = {path: name[found[path].end() :] for path, name in names.items()}
        for tools in (before, after) if len(set(before.values())) == 1 else (before,):
            yield {path: (tool, int(found[path][0])) for path, tool in _tools(tools).items()}


def _tools(names: Mapping[Path, str]) -> dict[Path, str]:
    """Names without the folders and words that all share, and without repeats: `T1` of `data/T1/force_T1_`."""
    words = {path: [word for word in re.split(r"[/_ ]+", name) if word.strip(_BETWEEN)] for path, name in names.items()}
    distinct = {tuple(each) for each in words.values()}
    if len(distinct) == 1:
        stem = next(iter(names.values())).strip(_BETWEEN).rpartition("/")[2]
        return dict.fromkeys(names, stem or ONLY_TOOL)
    shared = set.intersection(*map(set, distinct))
    kept = {each: [word.strip(_BETWEEN) for word in each if word not in shared] for each in distinct}
    is_repeat = all(len({_numbers_in(word) or word for word in each}) == 1 for each in kept.values())
    own = {each: "_".join(rest[:1] if is_repeat else dict.fromkeys(rest)) for each, rest in kept.items()}
    if len(set(own.values())) < len(own) or not all(own.values()):
        own = {each: "_".join(each) or ONLY_TOOL for each in distinct}
    return {path: own[tuple(each)] for path, each in words.items()}


def _counted(tools: Mapping[Path, str]) -> dict[Path, Key]:
    """Number each tool's files in the order given."""
    seen: Counter[str] = Counter()
    keys = {}
    for path, tool in tools.items():
        seen[tool] += 1
        keys[path] = (tool, seen[tool])
    return keys


def _by_pattern(pattern: str, names: Mapping[Path, str]) -> dict[Path, Key]:
    pieces = re.split(r"(\{tool\}|\{cut\}|\*+)", pattern.replace("\\", "/"))
    if pieces.count("{tool}") > 1 or pieces.count("{cut}") > 1 or len(pieces) > 11:
        raise UserError(
            Problem("--pattern", "may have {tool} and {cut} once each, and five gaps in all", "Simplify it.")
        )
    groups = {"{tool}": "(?P<tool>[^/]+?)", "{cut}": "(?<![0-9])(?P<cut>[0-9]{1,15})(?![0-9])"}
    parts = (groups.get(each) or ("[^/]*" if each.startswith("*") else re.escape(each)) for each in pieces)
    expression = re.compile(f"(?:.*/)?{''.join(parts)}", re.IGNORECASE)
    matches = {
        path: expression.fullmatch(name) or expression.fullmatch(name + path.suffix) for path, name in names.items()
    }
    found = {path: match.groupdict() for path, match in matches.items() if match}
    keys = _counted({path: each.get("tool", ONLY_TOOL) for path, each in found.items()})
    keys = {path: (tool, int(found[path].get("cut", count))) for path, (tool, count) in keys.items()}
    first: dict[Key, Path] = {}
    for path, key in keys.items():
        if first.setdefault(key, path) != path:
            cause = f"makes both {first[key]} and {path} cut {key[1]} of tool {key[0]!r}"
            raise UserError(Problem("--pattern", cause, "Make it fit only one of them."))
    return keys


def _as_in_log(keys: Mapping[Path, Key], logged: Collection[Key]) -> dict[Path, Key]:
    """Call tools as the log does, where name or number leaves no doubt: `c01` is `case 1`."""
    own, theirs = {tool for tool, _ in keys.values()}, {tool for tool, _ in logged}
    renamed: dict[str, str] = {}
    for likeness in (str, name_key, _numbers_in):
        sides: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for side, tools in enumerate((own - renamed.keys(), theirs - {*renamed.values()})):
            for tool in tools:
                sides[likeness(tool)][side].append(tool)
        renamed |= {a[0]: b[0] for like, (a, b) in sides.items() if like and len(a) == len(b) == 1}
    if len(own) == len(theirs) == 1 and not (_numbers_in(min(own)) and _numbers_in(min(theirs))):
        renamed = {min(own): min(theirs)}
    return {path: (renamed.get(tool, tool), cut) for path, (tool, cut) in keys.items()}


def _numbers_in(name: str) -> str:
    return " ".join(number.lstrip("0") or "0" for number in re.findall(r"[0-9]+", name))
