"""From the text of one line to a statement."""

import re
from dataclasses import dataclass

from fedwear_client.machining.nc.expressions import NUMBER, Cursor, Expression
from fedwear_client.machining.nc.faults import POST_WITHOUT, BlockError


@dataclass(frozen=True, slots=True)
class ProgramHeading:
    """The start of a program: `O1234`, or a name in angle brackets, which has no number."""

    number: int | None


@dataclass(frozen=True, slots=True)
class Words:
    words: tuple[tuple[str, float | Expression], ...]


@dataclass(frozen=True, slots=True)
class Assignment:
    variable: Expression
    value: Expression
    condition: Expression | None = None


@dataclass(frozen=True, slots=True)
class Jump:
    label: Expression
    condition: Expression | None = None


@dataclass(frozen=True, slots=True)
class Loop:
    number: int
    condition: Expression | None = None


@dataclass(frozen=True, slots=True)
class LoopEnd:
    number: int


Statement = ProgramHeading | Words | Assignment | Jump | Loop | LoopEnd


@dataclass(frozen=True, slots=True)
class ProgramLine:
    """A line that holds code. `label` is its N number; an `optional` line starts with a slash."""

    number: int
    code: str
    statement: Statement
    label: int | None = None
    optional: bool = False


# A control ends a comment at the end of the line at the latest. People also put brackets inside comments.
_COMMENT = re.compile(r"\((?:[^()]|\([^()]*\))*\)|\([^)]*\)?|;.*")
_BLANK = re.compile(r"[\s\x00\x1a]+")  # NUL and Ctrl-Z pad files that came over a serial line
_PLAIN_WORD = re.compile(rf"([A-Z])([+-]?{NUMBER})")
_PLAIN_BLOCK = re.compile(rf"(?:[A-Z][+-]?(?>{NUMBER}))*+")
_HEADING = re.compile(r"[O:]([0-9]{1,8})|<[^>]*>")
_PREFIX = re.compile(r"(/[1-9]?)?(?:N([0-9]{1,9})(?![0-9]))?(/?)")
_LOOP_NUMBER = re.compile(r"[0-9]{1,3}")
_ADDRESS = re.compile(r"[A-Z](?=[-+0-9.#\[])")


def code_of(text: str) -> str:
    """A line without its comments and blanks, in upper case."""
    return _BLANK.sub("", _COMMENT.sub("", text)).upper()


def comments_of(text: str) -> list[str]:
    return _COMMENT.findall(text)


def parse_line(number: int, text: str) -> ProgramLine | None:
    """None for a line without code."""
    code = code_of(text)
    if not code or code.startswith("%"):
        return None
    if ";" in text:
        _refuse_second_block(text)
    if heading := _HEADING.fullmatch(code):
        return ProgramLine(number, code, ProgramHeading(int(heading[1]) if heading[1] else None))
    prefix = _PREFIX.match(code)
    assert prefix is not None  # every part of the pattern is optional
    label = int(prefix[2]) if prefix[2] else None
    return ProgramLine(number, code, _statement(code[prefix.end() :]), label, optional=bool(prefix[1] or prefix[3]))


def _refuse_second_block(text: str) -> None:
    """A semicolon ends a block in a Fanuc listing, and starts a comment elsewhere. That matters if code follows."""
    last = comments_of(text)[-1]
    following = code_of(last[1:]) if last.startswith(";") else ""
    if _PLAIN_BLOCK.fullmatch(following) and set(following) & set("GMXYZ"):
        raise BlockError(
            f"{following[:20]} after the semicolon may be a block or a comment",
            "Put a block on its own line, and a comment in round brackets.",
        )


def _statement(code: str) -> Statement:
    if _PLAIN_BLOCK.fullmatch(code):  # nearly every block that a CAM system writes
        return Words(tuple((letter, float(digits)) for letter, digits in _PLAIN_WORD.findall(code)))
    cursor = Cursor(code)
    statement = _macro_statement(cursor) or _words(cursor)
    if cursor.rest:
        raise cursor.unexpected("the end of the block")
    return statement


def _macro_statement(cursor: Cursor) -> Statement | None:
    if cursor.take("WHILE"):
        while_true = cursor.bracket()
        cursor.expect("DO")
        return Loop(_loop_number(cursor), while_true)
    if cursor.take("DO"):
        return Loop(_loop_number(cursor))
    if cursor.take("END"):
        return LoopEnd(_loop_number(cursor))
    condition = None
    if cursor.take("IF"):
        condition = cursor.bracket()
        cursor.take("THEN")
    if cursor.take("GOTO"):
        return Jump(cursor.operand(), condition)
    if cursor.take("#"):
        variable = cursor.variable_number()
        cursor.expect("=")
        return Assignment(variable, cursor.expression(), condition)
    if condition is not None:
        raise cursor.unexpected("GOTO or an assignment")
    return None


def _loop_number(cursor: Cursor) -> int:
    digits = cursor.match(_LOOP_NUMBER)
    if digits is None:
        raise cursor.unexpected("the number of a loop")
    return int(digits)


def _words(cursor: Cursor) -> Words:
    words = []
    while letter := cursor.match(_ADDRESS):
        words.append((letter, cursor.operand()))
    if corner := cursor.take(",R", ",C", ",A"):
        raise BlockError(f"{corner} (an automatic corner) is not supported", POST_WITHOUT)
    if cursor.rest.startswith(","):
        raise BlockError("a number holds a comma", "NC programs take a decimal point.")
    if cursor.rest:
        raise BlockError(
            f"{cursor.rest[:20]!a} is not Fanuc-style code",
            "Put remarks in round brackets, and save the program as plain text (ASCII or UTF-8).",
        )
    return Words(tuple(words))
