"""The service's own copies of recordings and photos. They are named by their content, and never change."""

import filecmp
import hashlib
import os
import tempfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from fedwear_client.store.folder import ServiceFolder
from fedwear_common.data.file_names import CutKey
from fedwear_common.data.site import Site
from fedwear_common.errors import UserError
from fedwear_common.storage import move_over, sync

RECORDING_BYTES = 1_000_000_000
PHOTO_BYTES = 50_000_000
_HEADER_BYTES = 512
_BLOCK_BYTES = 2**16


@contextmanager
def draft_of(folder: ServiceFolder, name: str) -> Iterator[Path]:
    """A path to fill, alone in its folder. Of `name`, only the suffix is used, and messages get the name back."""
    suffix = Path(name).suffix.lower()
    if not suffix[1:].isalnum() or len(suffix) >= 12:
        suffix = ""
    with tempfile.TemporaryDirectory(dir=folder.scratch, ignore_cleanup_errors=True) as scratch:
        draft = Path(scratch, f"file{suffix}")
        try:
            yield draft
        except UserError as error:
            error.problems = tuple(replace(p, place=p.place.replace(str(draft), name)) for p in error.problems)
            raise


def digest_of(path: Path) -> str:
    """The name of a file's content: 128 bits of its SHA-256."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


class FiledRecordings:
    """Finds a file among the site folder's own recordings. Only those of its size are read.

    Recordings of a fixed length all have one size, so they are told apart by a sample of their bytes, which is kept.
    """

    def __init__(self, site: Site) -> None:
        self._site = site
        self._sampled: dict[int, dict[int, list[Path]]] = {}

    def cuts_with(self, path: Path) -> list[CutKey]:
        """The cuts whose recording has the same content as this file."""
        size = path.stat().st_size
        cuts = self._by_size.get(size)
        if not cuts:
            return []
        if size not in self._sampled:
            self._sampled[size] = _by_checksum(cuts, size)
        alike = self._sampled[size].get(_checksum_of_middle(path, size), ())
        return [key for own in alike if own.is_file() and filecmp.cmp(own, path, shallow=False) for key in cuts[own]]

    @cached_property
    def _by_size(self) -> dict[int, dict[Path, list[CutKey]]]:
        found: dict[int, dict[Path, list[CutKey]]] = defaultdict(dict)
        for tool, cut in self._site.cuts():
            if cut.recording:
                with suppress(OSError):
                    path = cut.recording.path
                    found[path.stat().st_size].setdefault(path, []).append(CutKey(tool.name, cut.number))
        return found


def _by_checksum(paths: Iterable[Path], size: int) -> dict[int, list[Path]]:
    found = defaultdict(list)
    for path in paths:
        with suppress(OSError):
            found[_checksum_of_middle(path, size)].append(path)
    return found


def _checksum_of_middle(path: Path, size: int) -> int:
    with path.open("rb") as file:
        file.seek(size // 2)
        return zlib.crc32(file.read(8 * _HEADER_BYTES))


def keep(folder: ServiceFolder, draft: Path, digest: str) -> str:
    """Move the draft among the files, durably, and return its name there."""
    target = folder.files / f"{digest}{draft.suffix}"
    if not target.exists():
        sync(draft)
        move_over(draft, target)
    sync(folder.files)
    return target.name


def is_start_of(part: Path, whole: Path) -> bool:
    """Whether `part` is all of `whole`, or what there was of it while it was being written.

    Windows gives a copy its full size at once, filled with zeros, and a recorder completes its header last.
    """
    with suppress(OSError), part.open("rb") as own, whole.open("rb") as other:
        size = os.fstat(own.fileno()).st_size
        if size > os.fstat(other.fileno()).st_size:
            return False
        if size > 16 * _HEADER_BYTES:
            own.seek(_HEADER_BYTES)
            other.seek(_HEADER_BYTES)
        while block := own.read(_BLOCK_BYTES):
            theirs = other.read(len(block))
            if block != theirs:
                written = block.rstrip(b"\0")
                is_begun = own.tell() > len(block) + _HEADER_BYTES or len(written) > _HEADER_BYTES
                return is_begun and theirs.startswith(written) and _only_zeros(own)
        return True
    return False


def _only_zeros(file: BinaryIO) -> bool:
    return not any(block.strip(b"\0") for block in iter(lambda: file.read(_BLOCK_BYTES), b""))
