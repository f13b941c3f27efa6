"""Telling what a folder's files are, from what shops call their columns and sensors in English and German.

These words are only ever used to propose a site.toml, never to read a site.
"""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fedwear_client.onboarding.questions import Answers
from fedwear_common.data import limits
from fedwear_common.data.file_names import CUT_WORDS
from fedwear_common.data.folder.loading import TOOLS_FILE
from fedwear_common.data.formats.catalogue import SUFFIXES
from fedwear_common.data.formats.text_body import read_head
from fedwear_common.data.names import name_key, natural_key, split_suffix
from fedwear_common.data.recordings import Layout, describe
from fedwear_common.data.site import ChannelKind
from fedwear_common.data.tables.sheets import WORKBOOK_SUFFIXES, Sheet, read_sheets, text_sheet
from fedwear_common.data.tables.table import HEADER_SEARCH_ROWS, Heading, Table, find_table, row_headings, table_at
from fedwear_common.data.units import quantity_of
from fedwear_common.errors import Problem, UserError
from fedwear_common.progress import Progress, reporting

TOOL_WORDS = "tool|cutter|insert|case|werkzeug|wkz|wz|fräser|fraeser|wsp"
WEAR_WORDS = "(flank|tool|freiflächen|freiflaechen|werkzeug)?(wear|verschleiss)(land|width|marken?)?(breite)?"
_NUMBER = "(nr|no|num|number|nummer|id|index|name)?"

# Matched against a heading without its unit, spaces and punctuation. Where several fit one name, the earlier wins.
_HEADINGS = {
    "tool": [f"({TOOL_WORDS}){_NUMBER}"],
    "cut": [f"(cut|schnitt){_NUMBER}", f"({CUT_WORDS}){_NUMBER}", "nr|no"],
    "cutting_time_min": [
        "(total)?(cutting|cut|machining)time(total|percut)?|(gesamt)?(schnitt|eingriffs|bearbeitungs|einsatz)zeit"
        "(gesamt|jeschnitt|proschnitt)?",
        "time|duration|zeit|dauer|standzeit",
    ],
    "wear_type": ["weartype|verschleiss(art|form)"],
    "recording": ["recording|(sensor|data|signal)?file(name)?|(mess)?datei(name)?|aufzeichnung"],
    "photo": ["(photo|image|picture|foto|bild)(file|datei)?"],
    "machine": [f"(machine|maschine){_NUMBER}"],
    "tool_type": ["(milling)?tooltype|werkzeug(typ|art)"],
    "diameter_mm": ["(tool|werkzeug)?(diameter|durchmesser)"],
    "teeth": ["teeth|flutes|zähne(zahl)?|schneiden(an)?zahl"],
}
# A column becomes an input only if it is known to be planned beforehand: any other might give the wear away.
PARAMETERS = {
    "material": ["(workpiece)?material|werkstoff"],
    "ap_mm": ["ap|a?doc|(axial)?depthofcut|schnitttiefe(ap)?"],
    "ae_mm": ["ae|rdoc|widthofcut|radialdepthofcut|(schnitt|eingriffs)breite(ae)?"],
    "fz_mm": ["fz|feedpertooth|zahnvorschub(fz)?"],
    "feed_mm_rev": ["f|feed(perrev)?|vorschub(f)?"],
    "feed_mm_min": ["vf|feed(rate)?|vorschub(geschwindigkeit)?"],
    "vc_m_min": ["vc|cuttingspeed|schnittgeschwindigkeit(vc)?"],
    "rpm": ["rpm|spindlespeed|toolrotation|drehzahl(n)?"],
}
KNOWN_NAMES = _HEADINGS | PARAMETERS
"""The fields and parameters whose headings can be recognised, but for wear."""

_WEAR = re.compile(rf"(max|mean)?(vb|{WEAR_WORDS})(vb)?([abcn]|max|mean|avg|mittel|in.*)?(edge|flute|schneide)?\d*")
_EDGE = re.compile(r"(vb)?(cutting)?(edge|flute|tooth|schneide|zahn)\d+(vb(max)?)?")

_KINDS: dict[ChannelKind, tuple[str, str]] = {
    "force": ("force", "f[xyzcfp]\\d*$|.*(force|kraft|tension)"),
    "moment": ("moment", "m[xyzd]\\d*$|.*(moment|torque|torsion|bending)"),
    "vibration": ("acceleration", "a[xyz]\\d*$|.*(vib|acc|beschl|schwing)"),
    "acoustic": ("pressure", "ae|.*(acoustic|schall|mic|sound)"),
    "current": ("current", ".*(current|strom)"),
    "power": ("power", ".*(power|leistung|load)"),
}


def _stem(part: str) -> str:
    return name_key(split_suffix(part)[0])


def rank(heading: Heading, name: str) -> int | None:
    """How well a heading fits one of fedwear's names: 0 is best, None not at all."""
    patterns = KNOWN_NAMES[name]
    keys = {_stem(part) for part in (heading.name, heading.parts[-1])} | {name_key(heading.name)}
    if name_key(name) in keys:
        return 0
    return next((n for n, each in enumerate(patterns, 1) if any(re.fullmatch(each, key) for key in keys)), None)


def is_wear(heading: Heading) -> bool:
    """Whether a heading is that of flank wear, of the tool or of one edge."""
    if heading.unit and quantity_of(heading.unit) != "length":
        return False
    stems = [_stem(part) for part in heading.parts]
    is_edge = _EDGE.fullmatch(stems[-1]) or (len(stems[-1]) == 1 and any(map(_WEAR.fullmatch, stems)))
    return bool(is_edge or _WEAR.fullmatch(stems[-1]))


def kind_of(name: str, unit: str | None) -> ChannelKind | None:
    """A sensor's kind, from its unit where that tells, and otherwise from its name.

    >>> kind_of("Kanal 1", "kN"), kind_of("Spindelstrom", "V")
    ('force', 'current')
    """
    by_unit = (kind for kind, (quantity, _) in _KINDS.items() if quantity == quantity_of(unit))
    by_name = (kind for kind, (_, pattern) in _KINDS.items() if re.match(pattern, name_key(name)))
    return next(by_unit, None) or next(by_name, None)


_PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff")
_MOST_FILES = 1_000_000


@dataclass
class Inventory:
    """The files of a folder, by kind.

    `logs` has a table for each sheet; `recordings` the layout and sample rate of each file that can be read.
    """

    logs: dict[Path, list[Table]] = field(default_factory=dict)
    recordings: dict[Path, tuple[Layout, float | None]] = field(default_factory=dict)
    photos: list[Path] = field(default_factory=list)
    left_out: list[Problem] = field(default_factory=list)


def inventory_folder(folder: Path, answers: Answers, progress: Progress) -> Inventory:
    """Look at every file below a folder. Those that cannot be read are left out, each with its reason."""
    inventory = Inventory()
    names = [name for names in answers.columns.values() for name in names if "{" not in name]
    for given in answers.logs:
        path = folder / given if (folder / given).exists() else given
        inventory.logs[path] = _tables(read_sheets(path), names, is_named=True)
        if not inventory.logs[path]:
            raise UserError(Problem(str(path), "has no header that is known", "Name its columns with --column."))
    named = {path.resolve() for path in inventory.logs}
    paths = sorted((path for path in _files(folder) if path.resolve() not in named), key=lambda p: natural_key(str(p)))
    for path in reporting(paths, "Looking at files", progress):
        suffix = path.suffix.lower()
        try:
            if not str(path.relative_to(folder)).replace("\N{NO-BREAK SPACE}", " ").isprintable():
                inventory.left_out.append(Problem(ascii(str(path)), "has a name that is not plain text", "Rename it."))
            elif suffix in _PHOTO_SUFFIXES:
                inventory.photos.append(path)
            elif not answers.logs and (tables := _as_log(path, names)):
                inventory.logs[path] = tables
            elif suffix in SUFFIXES:
                inventory.recordings[path] = describe(path)
            elif suffix in WORKBOOK_SUFFIXES and not answers.logs:
                remedy = "If it is a wear log, name it with --log and its columns with --column."
                inventory.left_out.append(Problem(str(path), "has no columns of a wear log", remedy))
        except UserError as error:
            inventory.left_out += error.problems
    return inventory


def _files(folder: Path) -> Iterator[Path]:
    count = 0
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        count += len(names)
        limits.refuse_above(_MOST_FILES, count, "files", folder)
        paths = (Path(parent, name) for name in names if not name.startswith((".", "~$")))
        yield from (path for path in paths if path.is_file() and path != folder / TOOLS_FILE)


def _as_log(path: Path, names: Sequence[str]) -> list[Table]:
    if path.suffix.lower() not in WORKBOOK_SUFFIXES:
        if SUFFIXES.get(path.suffix.lower()) != "delimited" or not os.access(path, os.R_OK):
            return []
        # The top of a text file tells a log from a recording, which may be huge.
        top = text_sheet(path, "\n".join(read_head(path)[1][:HEADER_SEARCH_ROWS]))
        if not _tables([top], names):
            return []
    return _tables(read_sheets(path), names)


def _tables(sheets: Sequence[Sheet], names: Sequence[str], *, is_named: bool = False) -> list[Table]:
    """Those with a column for wear, or with one for the tool and one more that is known."""
    tables = []
    for sheet in sheets:
        table = find_table(sheet, names) if names else None
        if table and (is_named or all(map(table.find, names))):
            tables.append(table)
            continue
        counts = [len(_recognised(row_headings(row))) for row in sheet.rows[:HEADER_SEARCH_ROWS]]
        if any(counts):
            table = table_at(sheet, counts.index(max(counts)))
            found = _recognised(table.headings)
            if table.rows and (is_named or "wear_um" in found or ("tool" in found and len(found) > 1)):
                tables.append(table)
    return tables


def _recognised(headings: Sequence[Heading]) -> set[str]:
    found = {name for name in KNOWN_NAMES for heading in headings if rank(heading, name) is not None}
    return found | {"wear_um" for heading in headings if is_wear(heading)}
