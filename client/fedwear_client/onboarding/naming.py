"""Which tool and cut each file of a folder belongs to, from all of their names."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from fedwear_common.data import file_names
from fedwear_common.data.file_names import ONLY_TOOL, CutKey, NameOrder, running_counts, split_date
from fedwear_common.data.names import natural_key
from fedwear_common.errors import Problem, UserError

_GAPS = {"{tool}": "(?P<tool>[^/]+?)", "{cut}": "(?<![0-9])(?P<cut>[0-9]{1,15})(?![0-9])", "*": "[^/]*"}


def place_files(
    folder: Path,
    paths: Sequence[Path],
    logged: Collection[CutKey],
    *,
    pattern: str | None = None,
    by_time: bool = False,
) -> dict[Path, CutKey]:
    """The tool and cut of each file, by that way of reading the names which meets most of the `logged` cuts.

    Files that the `pattern` does not fit are left out, and so is a copy that lies beside its original.
    """
    names = {path: path.relative_to(folder).with_suffix("").as_posix() for path in paths}
    times = {path: path.stat().st_mtime_ns if by_time else split_date(name)[1] for path, name in names.items()}
    names = {path: names[path] for path in sorted(paths, key=lambda path: (times[path], natural_key(names[path])))}
    if pattern:
        return _as_in_log(_by_pattern(pattern, names), logged)
    if not paths:
        return {}
    names = {path: split_date(name)[0] for path, name in _without_copies(names).items()}
    readings = [_by_order(order, names, by_time) for order in file_names.possible_orders(list(names.values()))]
    sound = [_as_in_log(each, logged) for each in readings if len(set(each.values())) == len(each)]
    return max(sound, key=lambda reading: len(set(reading.values()).intersection(logged)))


def _without_copies(names: dict[Path, str]) -> dict[Path, str]:
    """A copy stands in for its original only where that is gone."""
    if not file_names.marks_are_copies(names.values()):
        return names
    present = set(names.values())
    originals = {path: file_names.without_copy_mark(name) for path, name in names.items()}
    return {path: name for path, name in originals.items() if name == names[path] or name not in present}


def _by_order(order: NameOrder, names: Mapping[Path, str], is_counted: bool) -> dict[Path, CutKey]:
    texts = [order.tool_text(name) for name in names.values()]
    tools = list(map(file_names.tool_names(texts).__getitem__, texts))
    cuts = list(running_counts(tools))
    if order.position is not None and not is_counted:
        cuts = [order.split(name).cut or 0 for name in names.values()]
    return dict(zip(names, map(CutKey, tools, cuts), strict=True))


def _by_pattern(pattern: str, names: Mapping[Path, str]) -> dict[Path, CutKey]:
    pieces = re.split(r"(\{tool\}|\{cut\}|\*)", re.sub(r"\*+", "*", pattern.replace("\\", "/")))
    if pieces.count("{tool}") > 1 or pieces.count("{cut}") > 1 or len(pieces) > 11:
        cause = "may have {tool} and {cut} once each, and five gaps in all"
        raise UserError(Problem("--pattern", cause, "Simplify it."))
    fit = re.compile("(?:.*/)?" + "".join(_GAPS.get(each, re.escape(each)) for each in pieces), re.IGNORECASE).fullmatch
    matches = {path: fit(name) or fit(name + path.suffix) for path, name in names.items()}
    found = {path: {"tool": ONLY_TOOL} | match.groupdict() for path, match in matches.items() if match}
    paths: dict[CutKey, Path] = {}
    for (path, gaps), count in zip(found.items(), running_counts(each["tool"] for each in found.values()), strict=True):
        key = CutKey(gaps["tool"], int(gaps.get("cut", count)))
        if paths.setdefault(key, path) != path:
            cause = f"makes both {paths[key]} and {path} cut {key.cut} of tool {key.tool!r}"
            raise UserError(Problem("--pattern", cause, "Make it fit only one of them."))
    return {path: key for key, path in paths.items()}


def _as_in_log(keys: Mapping[Path, CutKey], logged: Collection[CutKey]) -> dict[Path, CutKey]:
    renamed = file_names.as_logged({tool for tool, _ in keys.values()}, {tool for tool, _ in logged})
    return {path: CutKey(renamed.get(tool, tool), cut) for path, (tool, cut) in keys.items()}
