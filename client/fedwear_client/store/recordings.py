"""Taking in recordings and photos.

Content decides what is new, so however a file arrives, it counts once.
"""

import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal

import numpy as np

from fedwear_client.store import files
from fedwear_client.store.cuts import existing_cut, next_number, tell_cut, told_of
from fedwear_client.store.entries import StoredRecording, id_of
from fedwear_client.store.logbook import ClashError, Logbook
from fedwear_client.store.plausibility import Asking, EntryQuestion, about_cut_number, ask
from fedwear_client.store.tool_log import ToolLog
from fedwear_client.store.waveform import cutting_of
from fedwear_common.data.names import listing
from fedwear_common.data.photos import read_photo
from fedwear_common.data.recordings import describe, read_recording
from fedwear_common.data.site import Cut, Source
from fedwear_common.errors import Problem, UserError
from fedwear_common.signals.faults import FEWEST_SAMPLES
from fedwear_common.signals.inspection import own_signals
from fedwear_common.signals.summary import Reader

COMPARED_CUTS = 200
WHOLE_SHARE = 0.8
SHORT_SHARE = 0.25
PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff")
MOST_PIXELS = 80_000_000
SHOWN_PIXELS = 1200


@dataclass(frozen=True)
class Taken:
    """The cut that a file went to, and what it changed.

    `completed` is more of a recording that was still being written. A `warning` says that it seems to be only a part.
    """

    tool: str
    cut: int
    outcome: Literal["added", "completed", "replaced", "duplicate"]
    warning: str | None = None


@dataclass(frozen=True)
class Checked:
    """A recording that can be read. All that a dead sensor records is alike, so `is_blank` ones are told by origin.

    `active_min` is how long the tool cuts in it, and 0 at a site that records only excerpts.
    """

    draft: Path
    stored: StoredRecording
    is_blank: bool
    active_min: float


def check_recording(book: Logbook, draft: Path, machine: str | None, origin: str) -> Checked:
    """Read a delivered file as a recording of that machine. Raises UserError if it cannot be used."""
    channels, rate_hz = book.sensors.channels(machine), book.sensors.rate_hz(machine)
    if not channels:
        remedy = "Set the tool's machine." if book.sensors.settings.machines else "List them under [channels]."
        raise UserError(Problem(str(draft), "site.toml names no channels for it", remedy))
    stated_hz = None
    if rate_hz is None or not all(channel.unit for channel in channels):
        layout, stated_hz = describe(draft, channels)
        channels = layout.with_units(channels)
    rate_hz = rate_hz or stated_hz
    if not rate_hz:
        raise UserError(Problem(str(draft), "it states no sample rate", "Add sample_rate_hz to site.toml."))
    source = Source(draft, channels, rate_hz)
    recording = read_recording(source)
    samples = recording.samples
    if samples.shape[1] < FEWEST_SAMPLES:
        raise UserError(Problem(str(draft), f"it has under {FEWEST_SAMPLES} samples", "Copy or export it again."))
    stretches = cutting_of(samples, source) if _records_whole_cuts(book) else []
    stored = StoredRecording(
        file=files.digest_of(draft),
        origin=origin,
        sample_rate_hz=stated_hz,
        units=tuple(channel.unit for channel in channels),
        length_s=samples.shape[1] / rate_hz,
        flaw=f"It lacks {listing(recording.missing)}." if recording.missing else None,
    )
    is_blank = all(not np.fmax.reduce(signal) > np.fmin.reduce(signal) for signal in samples)
    return Checked(draft, stored, is_blank, sum(each.stop - each.start for each in stretches) / rate_hz / 60)


def take_recording(
    book: Logbook, tool: str, number: int | None, new: Checked, *, replace: bool = False, asking: Asking = "program"
) -> Taken:
    """Enter a checked recording in the logbook.

    Without a `number` it is the tool's next cut. It displaces another recording if that one seemed to be only a part,
    or if told to `replace` it.
    """
    with book.lock:
        tool_log = book.tool_log(tool)
        is_correction = replace and number is not None
        earlier = None if is_correction else duplicate_of(book, new) or _earlier(tool_log, number, new)
        if earlier and earlier.outcome == "duplicate":
            return earlier
        flaw = new.stored.flaw or _shortness(book, tool_log, new)
        taken = earlier or placed(book, tool_log, number, new, replace=replace)
        if taken.outcome == "duplicate":
            return taken
        ask(questions_about(book, tool_log, taken.cut, new), asking)
        file, is_new = files.keep(book.folder, new.draft, new.stored.file), tool_log.cut(taken.cut) is None
        given: dict[str, Any] = {"recording": new.stored.model_copy(update={"file": file, "flaw": flaw})}
        if new.active_min and not flaw and (is_new or taken.outcome == "completed"):
            given["duration_min"] = round(new.active_min, 6)
        if is_new and number is None:
            given["is_counted"] = True
        tell_cut(book, tool_log, taken.cut, given)
        return Taken(taken.tool, taken.cut, taken.outcome, flaw)


def placed(book: Logbook, tool_log: ToolLog, number: int | None, new: Checked, *, replace: bool) -> Taken:
    """Where a recording would go. Raises ClashError if another is in its way."""
    if number is None:
        stored = told_of(tool_log, tool_log.next_number - 1).get("recording")
        is_second_try = stored and stored.flaw and stored.delivered_as == new.stored.delivered_as
        number = tool_log.next_number - 1 if is_second_try else next_number(book, tool_log)
    cut = tool_log.cut(number)
    if cut is None or cut.recording is None or not cut.recording.path.is_file():
        return Taken(tool_log.name, number, "added")
    if cut.recording.path.stem == new.stored.file:
        return Taken(tool_log.name, number, "duplicate")
    stored = told_of(tool_log, number).get("recording")
    if stored and stored.flaw and not new.stored.flaw and (new.stored.length_s or 0) >= stored.length_s:
        return Taken(tool_log.name, number, "completed")
    if not replace:
        word = book.filed.cut_word
        remedy = (
            f"If the tool was changed, enter that. Otherwise give it another {word}, or let it replace that recording."
        )
        raise ClashError(Problem(word, f"{word} {number} of {tool_log.name} already has another recording", remedy))
    return Taken(tool_log.name, number, "replaced")


def questions_about(book: Logbook, tool_log: ToolLog, number: int, new: Checked) -> Iterator[EntryQuestion]:
    """What looks wrong about giving a recording to this cut."""
    if tool_log.cut(number) is None:
        yield from about_cut_number(book, tool_log, number)
    if known := filed_as(book, new):
        cause = f"the site folder has the same file as {book.filed.cut_word} {known.cut} of {known.tool}"
        yield EntryQuestion(Problem("recording", cause, "Is it to count twice?"))


def _shortness(book: Logbook, tool_log: ToolLog, new: Checked) -> str | None:
    """A copy that broke off is far shorter than the tool's latest recordings, or for a young tool than another's."""
    alike = (each for each in reversed(list(book.tool_logs.values())) if each.slot == tool_log.slot)
    for other in chain([tool_log], alike if len(tool_log.tool.cuts) < 5 else ()):
        lengths_s = list(islice(_whole_lengths_s(other), 3))
        if lengths_s:
            length_s = new.stored.length_s or 0
            is_short = length_s < SHORT_SHARE * min(lengths_s)
            return f"It lasts {length_s:.3g} s, and others at least {min(lengths_s):.3g} s." if is_short else None
    return None


def _whole_lengths_s(tool_log: ToolLog) -> Iterator[float]:
    """How long the tool's recordings last, the latest first."""
    for cut in reversed(tool_log.tool.cuts[-5:]):
        stored = told_of(tool_log, cut.number).get("recording") if cut.recording else None
        if stored and stored.length_s:
            yield from () if stored.flaw else [stored.length_s]
        elif cut.recording:
            with suppress(UserError):
                yield _length_s(cut.recording)


@lru_cache(maxsize=1024)
def _length_s(source: Source) -> float:
    return read_recording(source).samples.shape[1] / source.sample_rate_hz


def filed_as(book: Logbook, new: Checked) -> Taken | None:
    """The cut that has the same file in the site folder, unless it was withdrawn."""
    for name, number in () if new.is_blank else book.filed_recordings.cuts_with(new.draft):
        tool_log = book.tool_logs.get(id_of(name))
        if tool_log and tool_log.cut(number):
            return Taken(tool_log.name, number, "duplicate")
    return None


def duplicate_of(book: Logbook, new: Checked) -> Taken | None:
    """The cut, of whichever tool, that has a recording with the same content."""
    known = None if new.is_blank else book.register.recorded(new.stored.file)
    return Taken(known[0].name, known[1], "duplicate") if known else None


def _earlier(tool_log: ToolLog, number: int | None, new: Checked) -> Taken | None:
    """The tool's cut that already has this recording, or the start of it."""
    named = None if number is None else tool_log.cut(number)
    for cut in (*filter(None, [named]), *reversed(tool_log.tool.cuts[-COMPARED_CUTS:])):
        if cut.recording is None or (new.is_blank and not _is_same_delivery(tool_log, cut, number, new)):
            continue
        if files.is_start_of(new.draft, cut.recording.path):
            return Taken(tool_log.name, cut.number, "duplicate")
        if files.is_start_of(cut.recording.path, new.draft) and cut.recording.start_s is None:
            return Taken(tool_log.name, cut.number, "completed")
    return None


def _is_same_delivery(tool_log: ToolLog, cut: Cut, number: int | None, new: Checked) -> bool:
    stored = told_of(tool_log, cut.number).get("recording")
    return cut.number == number or (number is None and stored is not None and stored.origin == new.stored.origin)


def _records_whole_cuts(book: Logbook) -> bool:
    """Whether the folder's recordings last as long as its logged cuts. Of an excerpt, the length says nothing."""
    for tool in reversed(book.filed.tools):
        cuts, tool_log = tool.cuts[-3:], book.named(tool.name)
        if tool_log and tool_log.cut_min and all(cut.recording and cut.cutting_time_min for cut in cuts):
            reader = Reader.of(own_signals(book.site([tool])), air_cut_removal=True)
            try:
                durations_s = reader.summarise([cut.recording for cut in cuts]).duration_s
            except UserError:
                return False
            return bool(WHOLE_SHARE < np.median(durations_s) / 60 / tool_log.cut_min < 1 / WHOLE_SHARE)
    return False


def take_photo(book: Logbook, tool: str, number: int | None, draft: Path) -> Taken:
    """Enter a photo in the logbook. Without a `number`, it shows the edge after the latest cut."""
    if draft.suffix not in PHOTO_SUFFIXES:
        raise UserError(Problem(str(draft), "is in no known format", f"Save it as one of {', '.join(PHOTO_SUFFIXES)}."))
    preview(draft)
    digest = files.digest_of(draft)
    with book.lock:
        tool_log = book.tool_log(tool)
        for cut in tool_log.tool.cuts:
            if cut.photo and cut.photo.stem == digest and number in (None, cut.number):
                return Taken(tool_log.name, cut.number, "duplicate")
        latest = max(tool_log.next_number - 1, 1)
        cut = existing_cut(book, tool_log, latest if number is None else number)
        tell_cut(book, tool_log, cut.number, {"photo": files.keep(book.folder, draft, digest)})
        return Taken(tool_log.name, cut.number, "replaced" if cut.photo else "added")


def preview(path: Path) -> bytes:
    """A JPEG for the page. The file itself is never served, whatever it holds."""
    picture = read_photo(path, most_pixels=MOST_PIXELS)
    picture.thumbnail((SHOWN_PIXELS, SHOWN_PIXELS))
    picture.save(content := io.BytesIO(), "JPEG", quality=88)
    return content.getvalue()
