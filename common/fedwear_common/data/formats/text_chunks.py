"""A long text file as chunks of whole lines, from any chunk on."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedwear_common.data.formats.reader import UnreadableError
from fedwear_common.data.tables.text import encoding_of

HEAD_BYTES = 2**16
FIRST_CHUNK_BYTES = 2**14  # small, since often only a look at the start is wanted
CHUNK_BYTES = 2**22
_LONGEST_LINE = 2**16


@dataclass(frozen=True)
class Bookmark:
    position: int
    lines_before: int


@dataclass(frozen=True)
class Chunk:
    """The digits, separators and line ends in `content` are ASCII, whatever the file's encoding."""

    content: bytes
    encoding: str
    lines_before: int
    next: Bookmark
    is_last: bool

    def lines(self) -> list[str]:
        return self.content.decode(self.encoding, "replace").removesuffix("\n").split("\n")


@dataclass(frozen=True)
class TextFile:
    """A file that `is_plain` needs neither decoding nor other line ends, which would cost a third more time."""

    path: Path
    encoding: str
    is_plain: bool

    def chunks(self, header_lines: int, start: Bookmark | None) -> Iterator[Chunk]:
        with (
            self.path.open("rb") if self.is_plain else self.path.open(encoding=self.encoding, errors="replace") as file
        ):
            if start:
                file.seek(start.position)
            for _ in range(0 if start else header_lines):
                file.readline()
            lines_before, size = (start.lines_before, CHUNK_BYTES) if start else (header_lines, FIRST_CHUNK_BYTES)
            while read := file.read(size):
                rest = file.readline(_LONGEST_LINE)
                if len(rest) == _LONGEST_LINE:
                    raise UnreadableError(f"has a line of over {_LONGEST_LINE:,} characters")
                content = _as_bytes(read) + _as_bytes(rest)
                count = int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n")))
                following = Bookmark(file.tell(), lines_before + count)
                is_last = not file.read(1)
                yield Chunk(content, self.encoding if self.is_plain else "utf-8", lines_before, following, is_last)
                file.seek(following.position)
                lines_before, size = following.lines_before, CHUNK_BYTES


def read_head(path: Path) -> tuple[TextFile, list[str]]:
    """A file, and the whole lines at its top."""
    with path.open("rb") as file:
        content = file.read(HEAD_BYTES + 4)
    encoding = encoding_of(content, path, HEAD_BYTES)
    text = content.decode(encoding, "replace").replace("\r\n", "\n")
    is_plain = codecs.lookup(encoding).name in ("ascii", "utf-8", "cp1252") and "\r" not in text[:-1]
    lines = text.replace("\r", "\n").split("\n")
    return TextFile(path, encoding, is_plain), lines if len(content) <= HEAD_BYTES else lines[:-1]


def _as_bytes(read: bytes | str) -> bytes:
    return read if isinstance(read, bytes) else read.encode()
