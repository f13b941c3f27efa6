"""The first page of a site that is not set up, in the words of someone who has no terminal."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from fedwear_client.onboarding import checkup, first_look
from fedwear_client.onboarding.log_columns import filled
from fedwear_client.onboarding.questions import FEATURE, PARAMETER, UNUSED
from fedwear_client.service.site_setup import UPLOADS, ChannelChoice, SetupDraft
from fedwear_client.service.web.gate import Floor
from fedwear_client.service.web.rendering import page
from fedwear_common.data.site import ChannelKind
from fedwear_common.data.tables.sheets import WORKBOOK_SUFFIXES, Cell
from fedwear_common.errors import capped
from fedwear_common.web.gate import Access

router = APIRouter(include_in_schema=False)

LISTED_FILES = 30
MEANINGS = {
    "tool": "Tool",
    "tool_number": "T number",
    "machine": "Machine",
    "date": "Date",
    "pieces": "Parts made",
    "cut": "Cut number",
    "counter_at_start": "Counter at start",
    "cutting_time_min": "Cutting time",
    "wear_um": "Flank wear",
    "end_reason": "Reason",
    "part": "Part or job",
    "tool_type": "Tool type",
    "material": "Material",
    "vc_m_min": "Cutting speed",
    "rpm": "Spindle speed",
    "feed_mm_rev": "Feed per rev",
    "fz_mm": "Feed per tooth",
    "feed_mm_min": "Feed per minute",
    "ap_mm": "Depth of cut",
    "ae_mm": "Width of cut",
    PARAMETER: "Other condition",
    FEATURE: "A sensor's value",
    UNUSED: "Not used",
}
_ALSO_RECOGNISED = {
    "recording": "Recording",
    "photo": "Photo",
    "wear_type": "Kind of wear",
    "repeat": "Repeated measurement",
    "diameter_mm": "Diameter",
    "teeth": "Teeth",
}
_CHOICE_WORDS = {
    "changes": "Tool changes",
    "cuts": "Cuts or readings",
    "running": "A running counter",
    "own": "Each tool's own",
    "same-tool": "The same tool",
    "new-tool": "A new tool",
}
_IN_TABLES = ("--channel", "--column")
"""The flags of questions that the tables of channels and of columns answer."""


@dataclass(frozen=True)
class FileRow:
    """A file and what it was taken for. Only an `upload` can be removed, by that name."""

    name: str
    kind: str
    upload: str | None
    may_be_log: bool


@dataclass(frozen=True)
class ColumnRow:
    """A log's column, its first values, and what it was taken for, if that is known yet."""

    heading: str
    values: str
    meaning: str | None


@router.get("/setup")
@Access("viewer")
def setup_page(floor: Floor, request: Request) -> Response:
    """Upload, look, confirm. A site that is set up leads to its board."""
    if floor.book.is_set_up:
        return RedirectResponse("/", 303)
    if request.state.role != "editor":
        return page(request, "setup.html")
    draft, folder = floor.setup.draft(), floor.setup.folder
    site = draft.proposal and draft.proposal.findings.site
    notes = [*draft.assumed, *capped(draft.inventory.left_out, 5)]
    if draft.proposal:
        notes = [*draft.assumed, *capped(draft.proposal.notes, 5), *capped(draft.proposal.findings.notes, 5)]
    example = first_look.example_of(site) if site else None
    return page(
        request,
        "setup.html",
        draft=draft,
        files=sorted(_files(draft, folder), key=lambda each: each.kind == "Recording")[:LISTED_FILES],
        questions=[each for each in draft.questions if not each.flag.startswith(_IN_TABLES)],
        choice_words=_CHOICE_WORDS,
        columns=list({each.heading: each for each in _columns(draft)}.values()),
        meanings=MEANINGS,
        channels=_channels(draft),
        kinds=get_args(ChannelKind),
        problems=[_for_the_page(each, folder) for each in capped(draft.problems, 8)],
        notes=list(dict.fromkeys(_for_the_page(each, folder) for each in notes)),
        site=site,
        headline=site and checkup.headline(site).removeprefix(f"{site.name}: "),
        facts=[each for each in checkup.facts(site) if each[0] not in ("Channels", "Wear limit")] if site else [],
        tools=checkup.tool_rows(site) if site else [],
        wear=site and not checkup.has_only_lives(site) and first_look.wear_plot(site),
        example=example,
        signals=first_look.signal_plots(example)[:4] if example else [],
    )


def _for_the_page(remark: object, folder: Path) -> str:
    """A remark of `fedwear init`, without its flags and without the site's folder in every path."""
    text = str(remark).replace(f"{folder / UPLOADS}{os.sep}", "").replace(f"{folder}{os.sep}", "")
    text = re.sub(r" \(--[^()]*\)$", ".", text.replace(f"{UPLOADS}/", ""))
    text = re.sub(r"^--[\w-]+(?: '.*?')?: ", "", text)
    return " ".join(sentence for sentence in re.split(r"(?<=\.) (?=[A-Z])", text) if " --" not in sentence)


def _files(draft: SetupDraft, folder: Path) -> Iterator[FileRow]:
    inventory, photos = draft.inventory, set(draft.inventory.photos)
    unpacked = {path.stem.removesuffix("-cuts") for path in inventory.unpacked}
    for path in draft.files:
        kind = "Not read"
        if path in inventory.logs:
            kind = "Log"
        elif path in inventory.recordings:
            kind = "Recording"
        elif path in photos:
            kind = "Photo"
        elif path.stem in unpacked:
            kind = "Log and recordings"
        upload = path.relative_to(folder / UPLOADS).as_posix() if path.is_relative_to(folder / UPLOADS) else None
        is_table = path.suffix.lower() in (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES)
        yield FileRow(path.relative_to(folder).as_posix(), kind, upload, is_table and kind != "Log")


def _columns(draft: SetupDraft) -> Iterator[ColumnRow]:
    findings = draft.proposal and draft.proposal.findings
    for path, (table, *_) in draft.inventory.logs.items():
        origins = [each for each in findings.tables if each.table.sheet.path == path] if findings else []
        names = {each.index: name for origin in origins for name, own in origin.headings.items() for each in own}
        for heading in table.headings:
            values = ", ".join(_brief(cell) for cell in list(dict.fromkeys(filled(table, heading)))[:3])
            meaning = None
            if findings and origins:
                name = names.get(heading.index, UNUSED)
                name = "pieces" if name == "cut" and findings.site.cut_unit == "parts" else name
                other = MEANINGS[FEATURE if name in findings.site.features else PARAMETER]
                meaning = (MEANINGS | _ALSO_RECOGNISED).get(name, other)
            yield ColumnRow(heading.name, values, meaning)


def _brief(cell: Cell) -> str:
    return cell[:20] if isinstance(cell, str) else f"{cell:.8g}"


def _channels(draft: SetupDraft) -> dict[str, ChannelChoice]:
    """What each column of the recordings is now, as chosen or else as proposed."""
    if draft.proposal is None:
        return {
            column: draft.choices.channels[column]
            for column in draft.channel_columns()
            if column in draft.choices.channels
        }
    proposed = {each.column or each.name: each for each in draft.proposal.findings.site.channels}
    channels = {}
    for column in draft.channel_columns():
        own = proposed.get(column)
        channels[column] = ChannelChoice(name=column[:120], kind=None)
        if own:
            channels[column] = ChannelChoice(name=own.name, kind=own.kind, unit=own.unit or "")
    return channels
