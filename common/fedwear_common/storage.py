"""Writing files so that a crash leaves the old content or the new, never a part."""

import errno
import os
import secrets
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from fedwear_common.errors import Problem

FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
"""The errors of a write that found no room."""
_LEAST_FREE_BYTES = 2**18  # for a transaction of a database
_PATIENCE_S = 5.0


def write_atomically(path: Path, content: bytes, *, private: bool = False) -> None:
    """Replace `path` with `content`, durably. A `private` file is readable by its owner alone."""
    write_together({path: content}, private=private)


def write_together(contents: Mapping[Path, bytes], *, private: bool = False) -> None:
    """Replace several files in this order, once all are on the disk. So a full disk leaves all of them as they were."""
    drafts = {path: path.with_name(f".{path.name}.{secrets.token_hex(4)}") for path in contents}
    mode = 0o600 if private else 0o666
    try:
        for path, draft in drafts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                file.write(contents[path])
                file.flush()
                os.fsync(file.fileno())
        for path, draft in drafts.items():
            move_over(draft, path)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
    for folder in {path.parent for path in contents}:  # a new name is durable only once its folder is
        sync(folder)


def move_over(draft: Path, path: Path) -> None:
    """Give `draft` the name `path`, in one step.

    Windows refuses while a reader or a virus scanner has either file open, so there it is tried for a few seconds.
    """
    deadline = time.monotonic() + _PATIENCE_S
    while True:
        try:
            draft.replace(path)
            return
        except PermissionError as error:
            if sys.platform != "win32" or time.monotonic() > deadline:
                error.filename = str(path)
                raise
        time.sleep(0.05)


def sync(path: Path) -> None:
    """Wait until a file, or the names in a folder, are on the disk."""
    access = os.O_RDONLY
    if sys.platform == "win32":
        if path.is_dir():  # Windows cannot open one; NTFS journals its names
            return
        access = os.O_RDWR  # only a writer may flush
    descriptor = os.open(path, access)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def disk_problems(folder: Path) -> list[Problem]:
    """That the folder's disk is full, if it is. Making a file also shows a quota, or that the inodes are used up."""
    try:
        is_full = shutil.disk_usage(folder).free < _LEAST_FREE_BYTES
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            file.write(bytes(4096))
    except OSError as error:
        is_full = error.errno in FULL
    return [Problem(str(folder), "the disk is full, so nothing can be saved", "Make room on it.")] if is_full else []


def is_for_lack_of_room(error: BaseException) -> bool:
    """Whether a write to a file or to SQLite failed because the disk is full."""
    return getattr(error, "errno", None) in FULL or getattr(error, "sqlite_errorname", "") == "SQLITE_FULL"


@contextmanager
def despite_a_full_disk() -> Iterator[None]:
    """For a supervisor's step that comes round again. A full disk ends the step, and `disk_problems` reports it."""
    try:
        yield
    except OSError as error:
        if not is_for_lack_of_room(error):
            raise


def within(folder: Path, path: Path) -> Path:
    """`path` relative to `folder` if it lies inside, and otherwise as it is."""
    return path.relative_to(folder) if path.is_relative_to(folder) else path


def as_seen_from(folder: Path, path: Path) -> Path:
    """`path` relative to `folder`, by way of `..` if need be. One on another drive of Windows stays absolute."""
    try:
        return Path(os.path.relpath(path, folder))
    except ValueError:
        return path.absolute()
