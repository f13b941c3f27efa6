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

from fedwear.datasets.download import Download, PublishedRow, read_rows
from fedwear_common.data.names import name_key, shown
from fedwear_common.data.recordings import describe
from fedwear_common.data.site import Channel, Cut, Site, Source, Tool, WearType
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
    """What the site folder calls a set."""
    return f"set{number:02}"


def published_files(sets: str) -> list[str]:
    """The names of the two tables, and of the archives of `sets`, which is like `1,4-6` or `none`.

    >>> published_files("1,4-5")
    ['labels.csv', 'sets.csv', 'Set1.zip', 'Set4.zip', 'Set5.zip']
    """
    numbers: set[int] = set()
    parts = [] if sets == "none" else sets.replace(" ", "").split(",")
    for part in parts:
        found = re.fullmatch(r"(\d\d?)(?:-(\d\d?))?", part)
        if not found or not SETS[0] <= int(found[1]) <= int(found[2] or found[1]) <= SETS[-1]:
            raise UserError(Problem("--sets", f"{shown(part)} names no sets", "Give numbers up to 17, like 1,4-6."))
        numbers.update(range(int(found[1]), int(found[2] or found[1]) + 1))
    return ["labels.csv", "sets.csv", *(f"Set{number}.zip" for number in sorted(numbers))]


def read(download: Download) -> Site:
    """The sets whose files are in the download, each as a tool. Without any files, all sets with their readings."""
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
        present = set(labels)
    absent, numbers = sorted(labels.keys() - present), sorted(labels.keys() & present)
    if absent:
        download.notes.append(f"Left out sets {', '.join(map(str, absent))}, whose files were not found.")
    if any(number not in PAPER_SETS for number in numbers):
        download.notes.append("Sets 14 to 17 are not in the paper's split. They are marked as test tools.")

    rate_hz, tools = _sample_rate_hz(files), list[Tool]()
    for number in numbers:
        parameters, crop = {}, None
        if number in settings:
            parameters, crop = _parameters(settings[number]), _crop(settings[number])
        tools += _tools(number, list(_cuts(number, labels[number], files, rate_hz, parameters)), crop)
    return Site("matwi", 300, tuple(tools), CHANNELS, (*_NUMBERS.values(), "material"))


def _tools(number: int, cuts: Sequence[Cut], crop: tuple[int, int, int, int] | None) -> list[Tool]:
    tool = Tool(tool_name(number), tuple(cuts), crop=crop, split="test")
    if number in SITES:
        tool = replace(tool, split="train", labels={"site": SITES[number]})
    elif number in VALIDATION_SETS:
        tool = replace(tool, split="validation")
    if number != _TWO_INSERTS:
        return [tool]
    # Its rows show the two inserts of one cutter in turn, and each insert has a life of its own.
    return [replace(tool, name=tool.name + letter, cuts=tool.cuts[first::2]) for first, letter in enumerate("ab")]


def _cuts(
    number: int, rows: Sequence[PublishedRow], files: Files, rate_hz: float, parameters: Mapping[str, float | str]
) -> Iterator[Cut]:
    """A cut for each row. Its two IDs often differ, so neither numbers it. A file counts where it is first listed."""
    unlisted = {name: path for (owner, name), path in files.items() if owner == number}

    def take(row: PublishedRow, column: str) -> Path | None:
        return unlisted.pop(PureWindowsPath(row.text(column) or "").name.lower(), None)

    for cut, row in enumerate(rows, start=1):
        photo, sensor = take(row, "ImageFile"), take(row, "SensorFile")
        recording = Source(sensor, CHANNELS, rate_hz) if sensor else None
        yield Cut(cut, None, row.number("wear"), _wear_type(row), recording, photo, parameters=parameters)


def _wear_type(row: PublishedRow) -> WearType | None:
    text = row.text("type")
    if not text:
        return None
    if name_key(text) not in _TYPES:
        raise row.error("type", f"{shown(text)} is no known type of wear")
    return _TYPES[name_key(text)]


def _parameters(row: PublishedRow) -> dict[str, float | str]:
    parameters: dict[str, float | str | None] = {"material": row.text("material")}
    for column, name in _NUMBERS.items():
        # A value like 185/148 changed at some cut that is not recorded, so it is known for none.
        if "/" not in (row.text(column) or ""):
            parameters[name] = row.number(column)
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
