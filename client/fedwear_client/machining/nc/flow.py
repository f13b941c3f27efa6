"""Following jumps, loops and calls, to give the blocks in the order that the machine gets them."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

from fedwear_client.machining.nc.blocks import MACRO_CALL, Block, resolve
from fedwear_client.machining.nc.expressions import Expression, Variables, nearest
from fedwear_client.machining.nc.faults import MAX_CALL_DEPTH, MAX_LOOP_DEPTH, MAX_REPEATED_BLOCKS, BlockError, Notes
from fedwear_client.machining.nc.setup import ProgramSetup
from fedwear_client.machining.nc.syntax import Assignment, Jump, Loop, LoopEnd, ProgramHeading, ProgramLine, Words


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
        """The index of the block with this N number. Numbers may repeat: a control looks onwards, then from the top."""
        indices = self._labels.get(label)
        if not indices:
            raise BlockError(f"the program has no block N{label}")
        return indices[bisect_right(indices, after) % len(indices)]


def split_routines(lines: Sequence[ProgramLine]) -> list[Routine]:
    """The programs of a file, the main one first."""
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


_CHARACTERS_PER_BLOCK = 40  # a long block counts as several, since it takes as long
_CALLS_AND_RETURNS = {97, 98, 99}


@dataclass
class _Call:
    """A routine that is being run: `index` is its next line, and each of its `repeats` begins at `start`."""

    routine: Routine
    start: int = 0
    repeats: int = 1
    is_macro: bool = False
    index: int = 0


class Flow:
    """Gives the blocks in the order in which they run, with their variables replaced by values."""

    def __init__(self, lines: Sequence[ProgramLine], setup: ProgramSetup, notes: Notes) -> None:
        main, *others = split_routines(lines)
        self._routines = {routine.number: routine for routine in (main, *others)}
        self._uncalled = dict.fromkeys(routine for routine in others if routine.lines)
        self._calls = [_Call(main)]
        self._variables = Variables(setup.variables)
        self._skips_optional = setup.block_delete
        self._notes = notes
        self._blocks: list[Block] = []
        self._visited: set[int] = set()
        self._repeated = 0

    def run(self) -> list[Block]:
        """Run the main program to its end, and return the blocks that it gave the machine."""
        while self._calls:
            call = self._calls[-1]
            if call.index == len(call.routine.lines):
                self._run_out(call)
                break
            line = call.routine.lines[call.index]
            call.index += 1
            try:
                self._count(line)
                if self._is_run(line):
                    self._step(call, line)
            except BlockError as fault:
                raise fault.at(line.number) from None
        for routine in self._uncalled:
            cause = "a further program in the file is never called, and is not counted"
            self._notes.add(routine.lines[0].number, cause, "The first program of a file is the main one.")
        return self._blocks

    def _run_out(self, call: _Call) -> None:
        last = call.routine.lines[-1].number if call.routine.lines else None
        if len(self._calls) > 1:
            raise BlockError("a subprogram ends without M99", "Check that the file is complete.", last)
        self._notes.add(last, "the program ends without M30", "Check that the file is complete.")

    def _count(self, line: ProgramLine) -> None:
        if line.number in self._visited:
            self._repeated += 1 + len(line.code) // _CHARACTERS_PER_BLOCK
        self._visited.add(line.number)
        if self._repeated > MAX_REPEATED_BLOCKS:
            cause = f"loops and calls repeat more than {MAX_REPEATED_BLOCKS:,} blocks"
            raise BlockError(cause, "Check that every loop ends.")

    def _is_run(self, line: ProgramLine) -> bool:
        if line.optional and not self._skips_optional:
            self._notes.add(line.number, "blocks that start with / are counted", "--block-delete leaves them out.")
        return not (line.optional and self._skips_optional)

    def _step(self, call: _Call, line: ProgramLine) -> None:
        here, read = call.index - 1, self._variables.read
        match line.statement:
            case Words() as words:
                self._block(call, resolve(line.number, words, read))
            case Assignment(variable, value, condition) if self._holds(condition):
                self._variables.write(nearest(variable(read) or 0), value(read))
            case Jump(label, condition) if self._holds(condition):
                call.index = call.routine.find(nearest(label(read) or 0), here)
            case Loop(_, condition) if not self._holds(condition):
                call.index = call.routine.partner[here] + 1
            case LoopEnd():
                call.index = call.routine.partner[here]

    def _holds(self, condition: Expression | None) -> bool:
        return condition is None or bool(condition(self._variables.read))

    def _block(self, call: _Call, block: Block) -> None:
        if MACRO_CALL in block.g:
            self._blocks.append(Block(block.line, tuple(code for code in block.g if code != MACRO_CALL), (), {}))
            if self._enter(_Call(self._routine(block.whole("P")), repeats=block.whole("L", 1), is_macro=True)):
                self._variables.enter_macro(block.words)
        elif _CALLS_AND_RETURNS.intersection(block.m):
            others = {letter: value for letter, value in block.words.items() if letter not in "PL"}
            self._blocks.append(Block(block.line, block.g, block.m, others))
            if 99 in block.m:
                self._return(call, block)
            else:
                self._enter(self._subprogram(call, block))
        else:
            self._blocks.append(block)
            if 30 in block.m or 2 in block.m:
                self._calls.clear()

    def _subprogram(self, caller: _Call, block: Block) -> _Call:
        number, repeats = block.whole("P"), block.whole("L", 1)
        for letter in "HKQ":
            if letter in block.words:
                raise BlockError(f"a call with {letter} differs between controls", "Call with P, and repeat with L.")
        if 97 in block.m:
            start = caller.routine.find(number, caller.index - 1)
            return _Call(caller.routine, start, repeats, index=start)
        if number not in self._routines and number > 9999 and "L" not in block.words:
            repeats, number = divmod(number, 10_000)  # P31000 runs O1000 three times
        return _Call(self._routine(number), repeats=repeats)

    def _routine(self, number: int) -> Routine:
        if number not in self._routines:
            raise BlockError(f"the subprogram O{number} is not in this file", "Paste it in below the main program.")
        self._uncalled.pop(self._routines[number], None)
        return self._routines[number]

    def _enter(self, call: _Call) -> bool:
        """Start a call, and say whether it runs at all: L0 repeats it no times."""
        if len(self._calls) > MAX_CALL_DEPTH:
            cause = f"calls are nested more than {MAX_CALL_DEPTH} deep"
            raise BlockError(cause, "Check for a program that calls itself.")
        if call.repeats:
            self._calls.append(call)
        return call.repeats > 0

    def _return(self, call: _Call, block: Block) -> None:
        if call.repeats > 1:
            call.repeats, call.index = call.repeats - 1, call.start
            return
        if len(self._calls) > 1:
            self._calls.pop()
            if call.is_macro:
                self._variables.leave_macro()
        elif "P" not in block.words:
            self._notes.add(block.line, "M99 would start the main program again; one run is counted")
            self._calls.clear()
        if "P" in block.words:
            caller = self._calls[-1]
            caller.index = caller.routine.find(block.whole("P"), caller.index - 1)
