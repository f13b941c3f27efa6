"""Reading a file into lines of code, and refusing other controls' languages by name."""

import re
from dataclasses import dataclass
from pathlib import Path

from fedwear_client.machining.nc.faults import (
    MAX_BYTES,
    MAX_LINE_CHARACTERS,
    MAX_LINES,
    MAX_PROBLEMS,
    BlockError,
    refusal,
)
from fedwear_client.machining.nc.syntax import ProgramLine, code_of, comments_of, parse_line

_OTHER_LANGUAGES = {
    "Heidenhain": re.compile(r"BEGINPGM|TOOLCALL|CYCLDEF|BLKFORM"),
    "Siemens Sinumerik": re.compile(
        r"%_N_|CR=|CYCLE[0-9]|TRANS[XYZ]|SUPA|TRAORI|GOTO[FB]|DEF(REAL|INT)|MSG$|(?<![A-Z])R[0-9]+=|[XYZ]=[AI]C|T=\""
    ),
    "Okuma OSP": re.compile(r"CALLO[0-9A-Z]|VC[0-9]+="),
}
_SUFFIXES = {".mpf": "Siemens Sinumerik", ".spf": "Siemens Sinumerik"}
_POST_FOR_FANUC = "Post it for a Fanuc-style control, or give the cutting parameters as a table."


@dataclass(frozen=True)
class Listing:
    lines: tuple[ProgramLine, ...]
    comments: tuple[str, ...]


def read_listing(path: Path) -> Listing:
    texts = _read_lines(path)
    tape_marks = [number for number, text in enumerate(texts, 1) if text.lstrip().startswith("%")]
    leader_end = tape_marks[0] if len(tape_marks) > 1 else 0
    lines: list[ProgramLine] = []
    faults: list[BlockError] = []
    for number, text in enumerate(texts, 1):
        try:
            if line := parse_line(number, text):
                lines.append(line)
        except BlockError as fault:
            if lines or number > leader_end:  # a control skips a title above the opening %
                faults.append(fault.at(number))
        if len(faults) == MAX_PROBLEMS:
            break
    if foreign := _other_language(path, texts, faults):
        raise refusal(path, [foreign])
    if faults or not lines:
        raise refusal(path, faults or [BlockError("the file holds no NC code", "Check that it is the right file.")])
    return Listing(tuple(lines), tuple(comment for text in texts for comment in comments_of(text)))


def _read_lines(path: Path) -> list[str]:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    # Code is ASCII, so whatever encoding the comments are in does no harm.
    texts = re.split(r"\r?\r?\n|\r", content.decode("utf-8-sig", errors="replace"), maxsplit=MAX_LINES)
    if len(content) > MAX_BYTES or len(texts) > MAX_LINES:
        size = f"{MAX_BYTES // 10**6} MB or {MAX_LINES:,} lines"
        raise refusal(path, [BlockError(f"the program is larger than {size}", "Split it by operation.")])
    for number, text in enumerate(texts, 1):
        if len(text) > MAX_LINE_CHARACTERS:
            cause = f"the line is longer than {MAX_LINE_CHARACTERS:,} characters"
            raise refusal(path, [BlockError(cause, "An NC program is text with one block to a line.", number)])
    return texts


def _other_language(path: Path, texts: list[str], faults: list[BlockError]) -> BlockError | None:
    for fault in faults:
        code = code_of(texts[(fault.line or 1) - 1])
        for language, pattern in _OTHER_LANGUAGES.items():
            if sign := pattern.search(code):
                return BlockError(f"{sign[0]} is {language} code, which is not read", _POST_FOR_FANUC, fault.line)
    if control := _SUFFIXES.get(path.suffix.lower()):
        return BlockError(f"a {path.suffix} file is a {control} program, which is not read", _POST_FOR_FANUC)
    return None
