"""A dataset as it was downloaded: a file or a folder, zipped or unpacked, or some of each."""

import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import TypeVar

from fedwear_common.data import limits
from fedwear_common.errors import Problem, UserError
from fedwear_common.progress import Progress

MOST_NESTING = 3
MOST_FILES = 200_000

Key = TypeVar("Key")


@dataclass(frozen=True)
class DownloadedFile:
    """A file on disk, or a member of the archive there. `name` leads to it through folders and archives alike."""

    name: str
    path: Path
    member: tuple[zipfile.ZipFile, zipfile.ZipInfo] | None = None


@dataclass
class Download:
    """`folder` is the site folder to be, where an importer may write. `notes` are shown to the user afterwards."""

    source: Path
    folder: Path
    progress: Progress
    entries: list[DownloadedFile]
    notes: list[str] = field(default_factory=list)

    def matching(self, pattern: str) -> list[tuple[re.Match[str], DownloadedFile]]:
        """The files whose path ends in `pattern`, in any letter case. Unpacked ones come last, and so win in a dict."""
        ending = re.compile(f"(?:^|/){pattern}$", re.IGNORECASE)
        in_order = sorted(self.entries, key=lambda entry: entry.member is None)
        return [(match, entry) for entry in in_order if (match := ending.search(entry.name))]

    def find(self, name: str) -> Path:
        """The file of this name, in which `*` stands for any text."""
        if not (found := self.matching(re.escape(name).replace(r"\*", "[^/]*"))):
            remedy = "Name the download: its zip file, or the folder that holds its files."
            raise UserError(Problem(str(self.source), f"holds no {name}", remedy))
        return self.unpacked(found[-1][1])

    def unpacked(self, entry: DownloadedFile) -> Path:
        """A file stays where it is. A member of an archive is unpacked into the site folder."""
        return _extract(entry, self.folder / "files") if entry.member else entry.path

    def all_unpacked(self, entries: Mapping[Key, DownloadedFile]) -> dict[Key, Path]:
        paths = {}
        for done, (key, entry) in enumerate(entries.items(), start=1):
            paths[key] = self.unpacked(entry)
            self.progress("Unpacking", done, len(entries))
        return paths


@contextmanager
def opened(source: Path, folder: Path, progress: Progress) -> Iterator[Download]:
    if not source.exists():
        raise UserError(Problem(str(source), "there is no such file or folder", "Name the download."))
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=folder)))
        root, entries = source.resolve(), []
        for path in root.rglob("*") if root.is_dir() else [root]:
            if path.is_file() and not path.is_relative_to(folder):
                for entry in _within(
                    DownloadedFile(path.relative_to(root.parent).as_posix(), path), stack, scratch, source
                ):
                    entries.append(entry)
                    limits.refuse_above(MOST_FILES, len(entries), "files", source)
        yield Download(source, folder, progress, sorted(entries, key=lambda entry: entry.name))


def _within(
    entry: DownloadedFile, stack: ExitStack, scratch: Path, source: Path, depth: int = 0
) -> Iterator[DownloadedFile]:
    """The entry itself or, if it is an archive, all that it holds."""
    name = PurePosixPath(entry.name)
    if name.name.startswith("._"):  # what macOS adds to an archive beside each file
        return
    if name.suffix.lower() != ".zip":
        yield entry
        return
    limits.refuse_above(MOST_NESTING, depth + 1, "archives within one another", source)
    path = _extract(entry, Path(tempfile.mkdtemp(dir=scratch))) if entry.member else entry.path
    with _failures_of(entry):
        archive = stack.enter_context(zipfile.ZipFile(path))
    # Measured against the file on disk, so that the ratios of nested archives cannot multiply.
    limits.refuse_expansion(entry.path, sum(member.file_size for member in archive.infolist()))
    for member in archive.infolist():
        if not member.is_dir():
            inner = (name.with_suffix("") / member.filename.replace("\\", "/").lstrip("/")).as_posix()
            yield from _within(DownloadedFile(inner, entry.path, (archive, member)), stack, scratch, source, depth + 1)


def _extract(entry: DownloadedFile, folder: Path) -> Path:
    """ZipFile.extract keeps a member inside the folder, whatever its name says."""
    if entry.member is None:
        return entry.path
    archive, member = entry.member
    with _failures_of(entry):
        return Path(archive.extract(member, folder / Path(archive.filename or "").stem.strip(".")))


@contextmanager
def _failures_of(entry: DownloadedFile) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        remedy = "Download it again, or unpack it yourself."
        raise UserError(Problem(str(entry.path), f"cannot be unpacked ({error})", remedy)) from error
