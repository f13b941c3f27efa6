"""How large an input may be. Each limit is far above real use, and is checked before the work that it bounds."""

import stat
from pathlib import Path

from fedwear_common.errors import Problem, UserError

MIB = 2**20
SITE_FILE_BYTES = 1 * MIB
TABLE_BYTES = 128 * MIB
TABLE_COLUMNS = 1024
TABLE_ROWS = 1_048_576  # as in Excel
TABLE_CELLS = 20_000_000
WORKBOOK_UNPACKED_BYTES = 512 * MIB
RECORDING_BYTES = 64 * 1024 * MIB
RECORDING_COLUMNS = 1024
IN_MEMORY_BYTES = 2048 * MIB
EXPANSION = 200
EXPANSION_FREE_BYTES = 256 * MIB


def refuse_above(limit: int, count: int, what: str, place: Path | str) -> None:
    """Raise UserError if `count` of `what`, such as rows, exceeds the limit."""
    if count > limit:
        raise UserError(Problem(str(place), f"has more than {limit:,} {what}", "Split it, or export less."))


def refuse_large_file(path: Path, limit_bytes: int) -> None:
    """Refuse a file that is too large or empty, and a folder, device or pipe, which might never end."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise UserError(Problem(str(path), "is not a file", "Name a file instead."))
    if not status.st_size:
        raise UserError(Problem(str(path), "is empty", "Save or copy it again."))
    refuse_above(limit_bytes, status.st_size, "bytes", path)


def refuse_expansion(path: Path, unpacked_bytes: int) -> None:
    """Refuse a compressed file that unpacks to far more than any real data would."""
    limit = max(EXPANSION_FREE_BYTES, EXPANSION * path.stat().st_size)
    refuse_above(limit, unpacked_bytes, "bytes once unpacked", path)
