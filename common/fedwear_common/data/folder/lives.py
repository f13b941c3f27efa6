"""Telling the lives apart in a log that calls every tool in a pocket by the same name.

In a log of tool changes, each row is one life. In a log of readings whose names are reused, a life ends where a reason
is given, where the count of cuts or minutes starts again, or where the wear falls back. Lives are named in the order of
their dates, `M1 T12`, `M1 T12 #2` and so on, so that a new row at the log's end renames none.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby, pairwise
from statistics import fmean, median

from fedwear_common.data.file_names import CutKey
from fedwear_common.data.folder.entries import TableEntry
from fedwear_common.data.folder.fields import LOG_NAMES, UNKNOWN
from fedwear_common.data.folder.site_file import SiteFile, WearLog
from fedwear_common.data.names import name_key, usual_spellings
from fedwear_common.errors import Problem, capped

AGES = ("cut", "cutting_time_min")
LEAST_BEND_UM = 0.0025
"""Wear that is written to 0.001 µm bends a straight line by up to 0.002 µm through rounding alone."""

_T_NUMBER = re.compile(r"(?:t|wz|wkz|tool|werkzeug|pocket|platz|station)?[ .#-]*([0-9]{1,9})", re.IGNORECASE)
_DESCRIBED_T_NUMBER = re.compile(r"t ?([0-9]{1,9})[ ,;:(-]+\D.*", re.IGNORECASE)
_LATHE_CALL = re.compile(r"t(0[1-9]|[1-9][0-9])\1", re.IGNORECASE)  # T0101 is station 1 with its own offset
_IN_SERVICE = re.compile(
    r"ok|i\.? ?o\.?|good|gut|(still )?(running|in (use|service))|active|aktiv|läuft( noch)?|(noch )?im einsatz", re.I
)
_LEAST_FALL_UM = 40
_NEAR_LIMIT = 0.9


@dataclass
class Lives:
    """The entries under the names of their lives. `renamed` leads there from a tool and cut as a log wrote them."""

    entries: list[TableEntry] = field(default_factory=list)
    renamed: dict[CutKey, CutKey] = field(default_factory=dict)


def tell_lives_apart(
    entries: Sequence[TableEntry], settings: SiteFile, problems: list[Problem], notes: list[Problem]
) -> Lives:
    """The entries of all tables, with a tool of its own for each life. Only wear logs are changed."""
    lives = Lives([entry for entry in entries if not isinstance(entry.origin.settings, WearLog)])
    logged = in_order([entry for entry in entries if isinstance(entry.origin.settings, WearLog)], problems)
    for entry in logged:
        if _log(entry).rows == "cuts" and says_in_service(entry.values.get("end_reason", "")):
            del entry.values["end_reason"]
    in_slots = [entry for entry in logged if _log(entry).rows == "changes" or _log(entry).reused]
    slots = by_slot(in_slots)
    is_reused = len({name_key(entry.values["tool"]) for entry in in_slots}) < len(in_slots)
    left_out: list[Problem] = []
    named: Counter[str] = Counter()
    for slot in slots:
        own = _lives_in(slot, settings, left_out)
        for life in own:
            _name(life, named, is_slot=is_reused)
        lives.entries += (entry for life in own for entry in life)
    notes += capped(left_out)

    tools: dict[str, list[TableEntry]] = defaultdict(list)
    for entry in logged:
        if _log(entry).rows == "cuts" and not _log(entry).reused:
            tools[entry.values["tool"].casefold()].append(entry)
    for own_entries in tools.values():
        lives.entries += _as_cuts(without_repeats(own_entries))

    written = Counter(entry.written for entry in in_slots)
    for entry in lives.entries:
        if written[entry.written] == 1 and entry.written:
            lives.renamed[entry.written] = CutKey(entry.values["tool"], entry.values["cut"])
        for name in LOG_NAMES - {"date"}:
            entry.values.pop(name, None)
    return lives


def says_in_service(reason: str) -> bool:
    """Whether a word in the column of reasons says that the tool was not changed."""
    return bool(_IN_SERVICE.fullmatch(reason))


def _log(entry: TableEntry) -> WearLog:
    assert isinstance(entry.origin.settings, WearLog)
    return entry.origin.settings


def in_order(entries: Sequence[TableEntry], problems: list[Problem]) -> list[TableEntry]:
    """Oldest first. A row without a date has that of the row above, and rows of one date keep the log's direction."""
    undated, dated = [], []
    for _, grouped in groupby(entries, key=lambda entry: entry.origin):
        own = list(grouped)
        if not any("date" in entry.values for entry in own):
            undated += own
            continue
        dates = _dates(own, problems)
        for entry, date in zip(own, dates, strict=True):
            entry.values["date"] = date
        falls, rises = (sum(a > b for a, b in pairwise(each)) for each in (dates, dates[::-1]))
        dated += own[::-1] if falls > rises else own
    return [*undated, *sorted(dated, key=lambda entry: entry.values["date"])]


def _dates(entries: Sequence[TableEntry], problems: list[Problem]) -> list[datetime]:
    """Where day and month could be either way round, the way holds that fits every row, and then the rows' order."""
    meanings = next(entry.values["date"] for entry in entries if "date" in entry.values)
    ways: dict[bool, list[datetime]] = {True: [], False: []}
    for entry in entries:
        meanings = entry.values.get("date", meanings)
        ways[True].append(meanings.day_first)
        ways[False].append(meanings.month_first)
    stated = _log(entries[0]).day_first
    possible = [dates for day_first, dates in ways.items() if all(dates) and stated in (None, day_first)]
    in_sequence = [dates for dates in possible if sorted(dates) in (dates, dates[::-1])]
    candidates = sorted(in_sequence or possible, key=lambda dates: max(dates) - min(dates))
    if len({tuple(sorted(range(len(dates)), key=dates.__getitem__)) for dates in candidates}) == 1:
        return candidates[0]
    odd = next(entry for entry in entries if len(set(entry.values.get("date", ()))) == 2)
    if possible:
        remedy = "Write the dates like 2026-03-31, or set day_first = true or false for this log in site.toml."
        problems.append(Problem(odd.place("date"), "day and month could be either way round", remedy))
    else:
        cause = "some dates have the day first, and others the month"
        problems.append(Problem(odd.place("date"), cause, "Write them all the same way, like 2026-03-31."))
    return [first or second for first, second in zip(*ways.values(), strict=True)]


def t_number(name: str) -> int | None:
    """The T number that a log's name for a tool stands for, if any.

    >>> [t_number(each) for each in ("T12", "WZ 012", "T0303", "T5 drill 8.5", "drill 8.5")]
    [12, 12, 3, 5, None]
    """
    found = _LATHE_CALL.fullmatch(name) or _T_NUMBER.fullmatch(name) or _DESCRIBED_T_NUMBER.fullmatch(name)
    return int(found[1]) if found else None


def by_slot(entries: Sequence[TableEntry]) -> list[list[TableEntry]]:
    """The entries of each machine and pocket, in their order. A machine's name is given its usual spelling."""
    spellings = Counter(entry.values["machine"] for entry in entries if "machine" in entry.values)
    machines = {name_key(name): name for name, _ in reversed(spellings.most_common())}
    keys = {name: name_key(name) for name in spellings}
    names = usual_spellings(entry.values["tool"] for entry in entries)
    numbers = {name: t_number(name) for name in names}
    slots: dict[tuple[object, object], list[TableEntry]] = defaultdict(list)
    for entry in entries:
        values = entry.values
        if "machine" in values:
            values["machine"] = machines[keys[values["machine"]]]
        number = values.get("tool_number", numbers[values["tool"]])
        values["tool"] = names[values["tool"]]
        slots[values.get("machine"), values["tool"] if number is None else number].append(entry)
    return list(slots.values())


def _lives_in(slot: Sequence[TableEntry], settings: SiteFile, left_out: list[Problem]) -> list[list[TableEntry]]:
    lives: list[list[TableEntry]] = []
    for rows, grouped in groupby(slot, key=lambda entry: _log(entry).rows):
        if rows == "changes":
            lives += ([entry] for entry in _changes(list(grouped), settings, left_out))
        else:
            lives += _counted_from_their_start(split_readings(without_repeats(list(grouped))))
    for life in lives[:-1]:
        if not any("end_reason" in entry.values for entry in life):
            limit_um = life[-1].values.get("wear_limit_um", settings.wear_limit_um)
            is_worn = life[-1].values.get("wear_um", 0) >= _NEAR_LIMIT * limit_um
            life[-1].values["end_reason"] = "worn" if is_worn else "unknown"
    return lives


def _changes(rows: Sequence[TableEntry], settings: SiteFile, left_out: list[Problem]) -> Iterator[TableEntry]:
    """Each row whose life has a known length, with that length as its cut and its cutting time."""
    rows = _without_copies(rows)
    stated = [name for name in AGES if any(name in entry.values for entry in rows)]
    needed = "cut" if settings.cut_unit == "parts" or not stated else stated[0]
    counters: dict[str, float | None] = {}
    for entry in rows:
        values, cause = entry.values, f"no {'pieces' if needed == 'cut' else 'minutes'} are given"
        for name in (name for name in stated if entry.origin.column(name).running):
            start, end = counters.get(name), values.pop(name, None)
            counters[name] = end
            if name == "cut":
                start = values.get("counter_at_start", start)
            if start is not None and end is not None and end > start:
                values[name] = round(end - start, 9)
            elif start is not None and end is not None:
                cause = f"the counter went from {start:g} to {end:g}"
            elif end is not None:
                cause = "the counter's value at the change before is not known"
        if needed in values:
            values.setdefault("cut", 1)
            if says_in_service(values.setdefault("end_reason", "unknown")):
                del values["end_reason"]
            yield entry
        else:
            left_out.append(Problem(entry.place(), f"this life's length is unknown, as {cause}"))


def _without_copies(rows: Sequence[TableEntry]) -> list[TableEntry]:
    """A dated change that a second file lists again, as a later export of the same log does, counts once."""
    first: dict[tuple[object, ...], TableEntry] = {}
    kept = []
    for entry in rows:
        key = tuple(entry.values.get(name) for name in ("date", *AGES))
        if "date" not in entry.values or first.setdefault(key, entry).origin is entry.origin:
            kept.append(entry)
    return kept


def without_repeats(rows: Sequence[TableEntry]) -> list[TableEntry]:
    """One entry for each cut, where `repeat` numbers several rows of one: their mean, or the worst edge's wear."""
    cuts: list[list[TableEntry]] = []
    for entry in rows:
        if cuts and entry.values.get("repeat", -1) > cuts[-1][-1].values.get("repeat", float("inf")):
            cuts[-1].append(entry)
        else:
            cuts.append([entry])
    for first, *others in (each for each in cuts if len(each) > 1):
        for name in {name for entry in others for name in entry.values} - {"repeat"}:
            given = [entry.values[name] for entry in (first, *others) if name in entry.values]
            first.values[name] = given[0]
            if name == "wear_um" and first.origin.column(name).edges != "mean":
                first.values[name] = max(given)
            elif isinstance(given[0], float) and len(set(given)) > 1:
                first.values[name] = fmean(given)
    return [each[0] for each in cuts]


def split_readings(rows: Sequence[TableEntry]) -> list[list[TableEntry]]:
    """One slot's rows, in order, as the rows of each life."""
    wear = [_flank_um(entry) for entry in rows]
    following: list[float | None] = [None] * len(rows)
    for index in range(len(rows) - 2, -1, -1):
        following[index] = following[index + 1] if wear[index + 1] is None else wear[index + 1]
    lives: list[list[TableEntry]] = []
    readings: list[float] = []
    for entry, wear_um, next_um in zip(rows, wear, following, strict=True):
        if not lives or _starts_again(lives[-1][-1], entry) or falls_back(readings, wear_um, next_um):
            lives.append([])
            readings = []
        lives[-1].append(entry)
        if wear_um is not None:
            readings.append(wear_um)
    return lives


def _flank_um(entry: TableEntry) -> float | None:
    return None if "adhesion" in entry.values.get("wear_type", "") else entry.values.get("wear_um")


def _starts_again(before: TableEntry, entry: TableEntry) -> bool:
    if before.values.get("end_reason") not in (None, entry.values.get("end_reason")):
        return True
    totals = (name for name in AGES if not entry.origin.column(name).per_cut and not entry.origin.column(name).counts)
    return any(entry.values.get(name, float("inf")) < before.values.get(name, 0) for name in totals)


def falls_back(readings_um: Sequence[float], wear_um: float | None, next_um: float | None) -> bool:
    """Whether a reading is that of a fresh tool: far below the last one, and back near where that life began.

    The end of a spike of built-up material is none, and neither is a single slip after which the wear goes on.

    >>> falls_back([60, 140, 220, 310], 50, 130), falls_back([45, 60, 300], 60, 75), falls_back([60, 140, 220], 23, 260)
    (True, False, False)
    """
    if wear_um is None or not readings_um or wear_um > min(0.6 * readings_um[-1], readings_um[-1] - _LEAST_FALL_UM):
        return False
    is_still_worn = wear_um > 0.6 * readings_um[0] + 0.4 * readings_um[-1] and len(readings_um) > 2
    is_spike = wear_um >= 0.8 * median(readings_um)
    goes_on_um = readings_um[-1] * (0.9 if wear_um < 0.7 * readings_um[0] else 1)
    is_slip = next_um is not None and len(readings_um) >= 3 and next_um >= goes_on_um
    return not (is_still_worn or is_spike or is_slip)


def _counted_from_their_start(lives: list[list[TableEntry]]) -> list[list[TableEntry]]:
    """A count that runs on from the life before is taken from that life's last row."""
    first = [entry.values["cut"] for life in lives[:2] for entry in life if not entry.origin.column("cut").per_cut]
    if len(lives) > 1 and first and first == sorted(first) and first[0] > first[-1] - first[0] > 0:
        lives[0][0].values.setdefault("prior_time_min", UNKNOWN)  # a machine's counter does not say when it was put in
    last: dict[str, float] = {}
    for life in lives:
        for name in (name for name in AGES if not life[0].origin.column(name).per_cut):
            given = [entry for entry in life if name in entry.values]
            if not given:
                continue
            start, last[name] = last.get(name, 0), given[-1].values[name]
            if given[0].values[name] > start:
                for entry in given:
                    entry.values[name] = round(entry.values[name] - start, 9)
    return [_as_cuts(life) for life in lives]


def _as_cuts(life: list[TableEntry]) -> list[TableEntry]:
    """Number one life's rows where the log does not, and keep only the readings that were measured."""
    counted = [entry for entry in life if entry.origin.column("cut").counts]
    if any("date" in entry.values or "repeat" in entry.values or _log(entry).reused for entry in counted):
        for number, entry in enumerate(counted, start=1):
            entry.values["cut"] = number
    total = 0
    for entry in (entry for entry in life if entry.origin.column("cut").per_cut):
        entry.values["cut"] = total = total + entry.values["cut"]
    curve = [entry for entry in life if "wear_um" in entry.values and entry.origin.column("wear_um").interpolated]
    if curve:
        measured = set(corners([entry.values["wear_um"] for entry in curve]))
        for entry in (entry for index, entry in enumerate(curve) if index not in measured):
            del entry.values["wear_um"]
    return life


def corners(wear_um: Sequence[float]) -> list[int]:
    """The positions of the readings in a piecewise linear curve: its bends, its end, and its start unless that is 0.

    >>> corners([0, 10, 20, 22, 24, 26])
    [2, 5]

    A jump bends the line twice, and only the value that it lands on was measured.

    >>> corners([40, 42, 44, 90, 91, 92])
    [0, 3, 5]
    """
    slopes = [after - before for before, after in pairwise(wear_um)]
    bends = {at for at, (before, after) in enumerate(pairwise(slopes), start=1) if abs(after - before) > LEAST_BEND_UM}
    measured = {bend for bend in bends if bend + 1 not in bends} | {len(wear_um) - 1}
    if wear_um[0] > 0:
        measured.add(0)
    return sorted(measured)


def _name(life: Sequence[TableEntry], named: Counter[str], *, is_slot: bool) -> None:
    """Give a life its name and its slot. Where no name recurs in the log, a bare number is a serial number."""
    values = life[0].values
    label, number = values["tool"], t_number(values["tool"])
    if not is_slot and not ("machine" in values and label[0] in "Tt"):
        number = None
    facts = {}
    if number is not None:
        label = f"T{number}"
        facts["tool_number"] = values.get("tool_number", number)
    if number is not None or (is_slot and _log(life[0]).rows == "changes"):
        facts["tool_type"] = next((each.values["tool_type"] for each in life if "tool_type" in each.values), label)
    stem = f"{values['machine']} {label}"[:110] if "machine" in values and (is_slot or facts) else label[:110]
    named[stem.casefold()] += 1
    nth = named[stem.casefold()]
    for entry in life:
        entry.values.update(facts, tool=f"{stem} #{nth}" if nth > 1 else stem)
