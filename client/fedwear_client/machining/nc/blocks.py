"""A block whose variables have been replaced by their values."""

from collections.abc import Mapping
from dataclasses import dataclass

from fedwear_client.machining.nc.expressions import Lookup
from fedwear_client.machining.nc.faults import MAX_WORD_VALUE, BlockError
from fedwear_client.machining.nc.syntax import Words


@dataclass(frozen=True, slots=True)
class Block:
    line: int
    g: tuple[float, ...]
    m: tuple[float, ...]
    words: Mapping[str, float]

    def whole(self, letter: str, default: int | None = None) -> int:
        """A word that counts or names something."""
        value = self.words.get(letter, default)
        if value is None:
            raise BlockError(f"the block lacks its {letter} word")
        if value < 0 or abs(value - round(value)) > 1e-6:
            raise BlockError(f"{letter}{value:g} must be a whole number, 0 or more")
        return round(value)


def resolve(line: int, statement: Words, lookup: Lookup) -> Block:
    g: list[float] = []
    m: list[float] = []
    words: dict[str, float] = {}
    for letter, written in statement.words:
        value = written if isinstance(written, float) else written(lookup)
        if value is None:
            continue
        if abs(value) > MAX_WORD_VALUE:
            raise BlockError(f"the value of {letter} has more than eight digits")
        if letter == "G":
            g.append(round(value, 3))
        elif letter == "M" and 65 not in g:  # in a macro call, M is an argument
            m.append(value)
        elif letter in words:
            raise BlockError(f"the block has two {letter} words", "Put each block on its own line.")
        else:
            words[letter] = value
    return Block(line, tuple(g), tuple(m), words)
