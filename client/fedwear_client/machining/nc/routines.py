"""The programs of a file, each with its labels and loops."""

from bisect import bisect_right
from collections.abc import Sequence

from fedwear_client.machining.nc.faults import MAX_LOOP_DEPTH, BlockError
from fedwear_client.machining.nc.syntax import Loop, LoopEnd, ProgramHeading, ProgramLine


class Routine:
    """A main program or a subprogram. `partner` leads from the index of a DO to that of its END, and back."""

    def __init__(self, number: int | None, lines: Sequence[ProgramLine]) -> None:
        self.number, self.lines = number, lines
        self.partner = _pair_loops(lines)
        self._labels: dict[int, list[int]] = {}
        for index, line in enumerate(lines):
            if line.label is not None:
                self._labels.setdefault(line.label, []).append(index)

    def find(self, label: int, after: int) -> int:
        """N numbers may repeat: a control searches onwards, then from the top."""
        indices = self._labels.get(label)
        if not indices:
            raise BlockError(f"the program has no block N{label}")
        return indices[bisect_right(indices, after) % len(indices)]


def split_routines(lines: Sequence[ProgramLine]) -> list[Routine]:
    """The main program comes first."""
    sections: list[tuple[int | None, list[ProgramLine]]] = [(None, [])]
    numbers: set[int | None] = set()
    for line in lines:
        if not isinstance(line.statement, ProgramHeading):
            sections[-1][1].append(line)
            continue
        number = line.statement.number
        if number is not None and number in numbers:
            raise BlockError(f"the file holds two programs O{number}", "Remove one.", line.number)
        numbers.add(number)
        sections.append((number, []))
    if len(sections) > 1 and not sections[0][1]:
        del sections[0]
    return [Routine(number, section) for number, section in sections]


def _pair_loops(lines: Sequence[ProgramLine]) -> dict[int, int]:
    partner: dict[int, int] = {}
    opened: list[tuple[int, int]] = []
    for index, line in enumerate(lines):
        if isinstance(line.statement, Loop):
            opened.append((line.statement.number, index))
            if len(opened) > MAX_LOOP_DEPTH:
                raise BlockError(f"loops are nested more than {MAX_LOOP_DEPTH} deep", line=line.number)
        elif isinstance(line.statement, LoopEnd):
            if not opened or opened[-1][0] != line.statement.number:
                raise BlockError(f"END{line.statement.number} does not close the innermost DO", line=line.number)
            _, start = opened.pop()
            partner[start], partner[index] = index, start
    if opened:
        number, index = opened[-1]
        raise BlockError(f"DO{number} has no END{number}", line=lines[index].number)
    return partner
