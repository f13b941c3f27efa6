"""From bytes to rows of text."""

import csv
import io
from collections.abc import Iterable, Iterator
from pathlib import Path

import chardet

from fedwear_common.data import limits
from fedwear_common.data.tables.numbers import is_number
from fedwear_common.errors import Problem, UserError

_SEPARATORS = ("\t", ";", "|", ",")
# Left to choose among all code pages, a detector reads a short German file as Icelandic or Thai.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def encoding_of(content: bytes, path: Path, examined_bytes: int = limits.TABLE_BYTES) -> str:
    encoding = chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=examined_bytes)["encoding"]
    if encoding is None:
        raise UserError(Problem(str(path), "is not a text file", "Save it as text (UTF-8), or correct its ending."))
    return encoding


def read_text(path: Path, encoding: str | None = None) -> str:
    content = path.read_bytes()
    try:
        return content.decode(encoding or encoding_of(content, path))
    except UnicodeError as error:
        raise UserError(Problem(str(path), f"cannot be read as text ({error})", "Save it as UTF-8.")) from error


def split_rows(text: str, separator: str) -> Iterator[list[str]]:
    """Cells of each row. A space as the separator stands for any run of blanks."""
    lines = io.StringIO(text, newline=None)
    if separator == " ":
        return (line.split() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def separator_of(sample: str, candidates: Iterable[str] = _SEPARATORS) -> str:
    """The separator that uncovers the most numbers; on a tie the earlier one, so that `1,5;2,5` is two numbers."""

    def merit(separator: str) -> tuple[int, int]:
        rows = [row for row in split_rows(sample, separator) if len(row) > 1]
        # `500 200` and `1,` are numbers too, but here they are what a wrong separator leaves.
        cells = (cell for row in rows for cell in row if len(cell.split()) == 1 and not cell.endswith(","))
        return sum(map(is_number, cells)), len(rows)

    return max((each for each in candidates if each in sample), key=merit, default=",")
