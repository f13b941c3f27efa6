"""MATWI: 17 milling inserts, with a recording, a photo and a reading for most cuts.

The split and the sites are those of "Federated Learning for Distributed CNC Tool Wear Prediction", section 4.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from statistics import median

from fedwear.datasets.download import Download
from fedwear.datasets.rows import PublishedRow, read_rows
from fedwear_common.data.names import name_key, shown
from fedwear_common.data.recordings import describe
from fedwear_common.data.site import Channel, Cut, Site, Source, Split, Tool, WearType
from fedwear_common.errors import Problem, UserError

SERVER, DOI = "https://rdr.kuleuven.be", "10.48804/GK6LHH"
CREDIT = f"L. De Pauw, T. Jacobs and T. Goedemé, KU Leuven, doi:{DOI}. CC BY-SA 4.0."
CHANNELS = (
    Channel("accelerometer", "vibration"),
    Channel("acoustic", "acoustic"),
    *(Channel(f"force_{axis}", "force") for axis in "xyz"),
)
SAMPLE_RATE_HZ = 1637.0
SETS = range(1, 18)
PAPER_SETS = range(1, 14)
SITES = {1: "A", 5: "A", 7: "A", 2: "B", 10: "B", 8: "C", 11: "C"}
VALIDATION_SETS = (3, 6, 12)
_TWO_INSERTS = 17
_NUMBERS = {"Vc": "speed_m_min", "fz": "fz_mm", "Ae": "ae_mm", "Ap": "ap_mm"}
_TYPES: dict[str, WearType] = {
    name_key("flank_wear"): "flank",
    name_key("adhesion"): "adhesion",
    name_key("flank_wear+adhesion"): "flank+adhesion",
}

Files = Mapping[tuple[int, str], Path]
"""By set and file name, in lower case."""


def tool_name(number: int) -> str:
    return f"set{number:02}"


def published_files(sets: str) -> list[str]:
    """The names of the two tables, and of the archives of `sets`, which is like `1,4-6` or `none`."""
    numbers: set[int] = set()
    for part in sets.replace(" ", "").split(",") if sets != "none" else ():
        found = re.fullmatch(r"(\d\d?)(?:-(\d\d?))?", part)
        span = range(int(found[1]), int(found[2] or found[1]) + 1) if found else ()
        if not span or not set(span) <= set(SETS):
            raise UserError(Problem("--sets", f"{shown(part)} names no sets", "Give numbers up to 17, like 1,4-6."))
        numbers.update(span)
    return ["labels.csv", "sets.csv", *(f"Set{number}.zip" for number in sorted(numbers))]


def read(download: Download) -> Site:
    labels: dict[int, list[PublishedRow]] = defaultdict(list)
    for row in read_rows(download.find("labels.csv"), ("Set", "wear", "type", "ImageFile", "SensorFile")):
        labels[row.whole("Set")].append(row)
    set_rows = read_rows(download.find("sets.csv"), (*_NUMBERS, "material", "crop"))
    settings = {int(found[0]): row for row in set_rows if (found := re.search(r"\d+", row.text(0) or ""))}
    matches = download.matching(r"Set(\d+)/(?:images|sensordata)/([^/]+)")
    files = download.all_unpacked({(int(found[1]), found[2].lower()): entry for found, entry in matches})

    present = {number for number, _ in files}
    if not present:
        download.notes.append("No set's photos or recordings were found, so this holds the readings alone.")
    elif absent := sorted(labels.keys() - present):
        download.notes.append(f"Left out sets {', '.join(map(str, absent))}, whose files were not found.")
    numbers = sorted(labels.keys() & present if present else labels)
    if any(number not in PAPER_SETS for number in numbers):
        download.notes.append("Sets 14 to 17 are not in the paper's split. They are marked as test tools.")

    rate_hz, tools = _sample_rate_hz(files), list[Tool]()
    for number in numbers:
        parameters = _parameters(settings[number]) if number in settings else {}
        cuts = list(_cuts(number, labels[number], files if present else None, rate_hz, parameters))
        tools += _tools(number, cuts, _crop(settings[number]) if number in settings else None)
    return Site("matwi", 300, tuple(tools), CHANNELS, (*_NUMBERS.values(), "material"))


def _tools(number: int, cuts: Sequence[Cut], crop: tuple[int, int, int, int] | None) -> list[Tool]:
    split: Split = "train" if number in SITES else "validation" if number in VALIDATION_SETS else "test"
    labels = {"site": SITES[number]} if number in SITES else {}
    tool = Tool(tool_name(number), tuple(cuts), crop=crop, split=split, labels=labels)
    if number != _TWO_INSERTS:
        return [tool]
    # Its rows show the two inserts of one cutter in turn, and each insert has a life of its own.
    return [replace(tool, name=tool.name + letter, cuts=tool.cuts[first::2]) for first, letter in enumerate("ab")]


def _cuts(
    number: int,
    rows: Sequence[PublishedRow],
    files: Files | None,
    rate_hz: float,
    parameters: Mapping[str, float | str],
) -> Iterator[Cut]:
    """A row is a cut. Its two IDs often differ, so neither numbers it. A file counts where it is first listed."""
    seen: set[str] = set()

    def new_name(row: PublishedRow, column: str) -> str | None:
        name = PureWindowsPath(row.text(column) or "").name.lower()
        is_new = name not in seen
        seen.add(name)
        return name if name and is_new else None

    for cut, row in enumerate(rows, start=1):
        photo, sensor = (
            (files or {}).get((number, new_name(row, column) or "")) for column in ("ImageFile", "SensorFile")
        )
        recording = Source(sensor, CHANNELS, rate_hz) if sensor else None
        yield Cut(cut, None, row.number("wear"), _wear_type(row), recording, photo, parameters=parameters)


def _wear_type(row: PublishedRow) -> WearType | None:
    if (text := row.text("type")) and name_key(text) not in _TYPES:
        raise row.error("type", f"{shown(text)} is no known type of wear")
    return _TYPES[name_key(text)] if text else None


def _parameters(row: PublishedRow) -> dict[str, float | str]:
    parameters: dict[str, float | str | None] = {"material": row.text("material")}
    for column, name in _NUMBERS.items():
        # A value like 185/148 changed at some cut that is not recorded, so it is known for none.
        parameters[name] = None if "/" in (row.text(column) or "") else row.number(column)
    return {name: value for name, value in parameters.items() if value is not None}


def _crop(row: PublishedRow) -> tuple[int, int, int, int] | None:
    match [int(edge) for edge in re.findall(r"\d+", row.text("crop") or "")]:
        case [left, top, right, bottom]:
            return left, top, right, bottom
        case []:
            return None
    raise row.error("crop", "a crop needs four numbers")


def _sample_rate_hz(files: Files) -> float:
    """What the time stamps of a few recordings say. The publishers give the rate only roughly."""
    recordings = [path for (_, name), path in sorted(files.items()) if name.endswith(".csv")]
    rates_hz: list[float] = []
    for path in recordings[:: len(recordings) // 9 + 1]:
        with suppress(UserError):  # a fault, which `fedwear check` names
            rates_hz += filter(None, [describe(path)[1]])
    return float(round(median(rates_hz))) if rates_hz else SAMPLE_RATE_HZ
