"""Photos of a tool's edge."""

import io
from pathlib import Path

from fedwear_client.store import files
from fedwear_client.store.cuts import existing_cut, tell_cut
from fedwear_client.store.logbook import Logbook
from fedwear_client.store.recordings import Taken
from fedwear_common.data.photos import read_photo
from fedwear_common.errors import Problem, UserError

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff")
MOST_PIXELS = 80_000_000
SHOWN_PIXELS = 1200


def take_photo(book: Logbook, tool: str, number: int | None, draft: Path) -> Taken:
    """Without a `number`, it shows the edge after the latest cut."""
    if draft.suffix not in SUFFIXES:
        raise UserError(Problem(str(draft), "is in no known format", f"Save it as one of {', '.join(SUFFIXES)}."))
    preview(draft)
    digest = files.digest_of(draft)
    with book.lock:
        tool_log = book.tool_log(tool)
        for cut in tool_log.tool.cuts:
            if cut.photo and cut.photo.stem == digest and number in (None, cut.number):
                return Taken(tool_log.name, cut.number, "duplicate")
        cut = existing_cut(tool_log, max(tool_log.next_number - 1, 1) if number is None else number)
        tell_cut(book, tool_log, cut.number, {"photo": files.keep(book.folder, draft, digest)})
        return Taken(tool_log.name, cut.number, "replaced" if cut.photo else "added")


def preview(path: Path) -> bytes:
    """A JPEG for the page. The file itself is never served, whatever it holds."""
    picture = read_photo(path, most_pixels=MOST_PIXELS)
    picture.thumbnail((SHOWN_PIXELS, SHOWN_PIXELS))
    picture.save(content := io.BytesIO(), "JPEG", quality=88)
    return content.getvalue()
