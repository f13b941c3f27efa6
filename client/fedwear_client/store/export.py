"""The snapshot as a site folder in a zip archive, made while it is sent."""

import io
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from fedwear_common.data.folder.writing import write_site
from fedwear_common.data.site import Cut, Site

_BLOCK_BYTES = 2**20


def archive(site: Site) -> Iterator[bytes]:
    """The bytes of a zip archive of the site, block by block.

    Only the tables touch a disk, and not the state folder's, so this also works when that one is full.
    """
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        places = {path: folder / "files" / f"{n}{path.suffix}" for n, path in enumerate(site.files(), start=1)}
        tools = (replace(tool, cuts=tuple(_moved(cut, places) for cut in tool.cuts)) for tool in site.tools)
        write_site(site.with_tools(tools), folder)
        members = {table: table for table in sorted(folder.iterdir())} | places
        stream = _Stream()
        with zipfile.ZipFile(stream, "w") as zipped:
            for path, place in members.items():
                if not path.is_file():
                    continue
                member = zipfile.ZipInfo.from_file(path, place.relative_to(folder), strict_timestamps=False)
                with path.open("rb") as file, zipped.open(member, "w") as target:
                    while block := file.read(_BLOCK_BYTES):
                        target.write(block)
                        yield stream.take()
        yield stream.take()


def _moved(cut: Cut, places: dict[Path, Path]) -> Cut:
    return replace(
        cut,
        recording=cut.recording and replace(cut.recording, path=places[cut.recording.path]),
        photo=cut.photo and places[cut.photo],
        program=cut.program and places[cut.program],
    )


class _Stream(io.RawIOBase):
    def __init__(self) -> None:
        self._held = bytearray()

    def write(self, content: bytes) -> int:  # type: ignore[override]
        self._held += content
        return len(content)

    def take(self) -> bytes:
        content, self._held = bytes(self._held), bytearray()
        return content
