"""The one splitter. Data is split by tool, never by cut, since the cuts of one tool err together."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count

from fedwear_common.data.site import Site, Tool
from fedwear_common.errors import Problem, UserError

MOST_LEFT_OUT_SINGLY = 20
"""Up to here, every training tool counts. Beyond it, a fold for each tool would make the time grow with the square."""
USUAL_FOLDS = 5


@dataclass(frozen=True)
class Fold:
    """The tools that a model may learn from, and those that it is then tested on."""

    training: Site
    tested: tuple[Tool, ...]

    @classmethod
    def of(cls, site: Site, tested: Sequence[Tool]) -> "Fold":
        """All of the site's other tools train, but for those of the `test` split."""
        names = {tool.name for tool in tested}
        return cls(site.with_tools(t for t in site.tools if t.name not in names and t.split != "test"), tuple(tested))


def dealt(tools: int, folds: int) -> list[int]:
    """Each tool's fold. They are dealt out in turn, so that every fold has early and late tools.

    >>> dealt(5, 3)
    [0, 1, 2, 0, 1]
    """
    return [tool % folds for tool in range(tools)]


def folds_by_tool(site: Site, tested: Sequence[Tool], most: int | None = None) -> list[Fold]:
    """Folds in which each of the `tested` tools is held out once. Without `most`, each is left out by itself."""
    folds = min(most or len(tested), len(tested))
    return [Fold.of(site, tested[first::folds]) for first in range(folds)]


def evaluation_folds(site: Site, tested: Sequence[Tool], folds: int | None = None) -> list[Fold]:
    """The folds of a reported evaluation. By default a few tools are left out singly, and many in `USUAL_FOLDS` folds.

    A tool's fold follows from the names of the tested tools alone, so that separate runs can be compared in pairs. The
    names are shuffled by their hashes: dealing in turn would hold out whole sites where those were dealt in turn too.
    """
    if folds is not None and folds < 2:
        raise UserError(Problem("--folds", f"{folds} is too small", "Give a whole number from 2 up."))
    if folds is None:
        folds = USUAL_FOLDS if len(tested) > MOST_LEFT_OUT_SINGLY else len(tested)
    if folds >= len(tested):
        return folds_by_tool(site, tested)
    shuffled = sorted((tool.name for tool in tested), key=_hash_of)
    fold_of = dict(zip(shuffled, dealt(len(shuffled), folds), strict=True))
    return [Fold.of(site, [tool for tool in tested if fold_of[tool.name] == fold]) for fold in range(folds)]


def fixed_fold(site: Site, tested: Sequence[Tool], folds: int | None = None) -> Fold:
    """The one fold of a site whose `split` column says which tools are tested. A number of `folds` is refused."""
    if folds is not None:
        cause = "the column 'split' already says which tools are tested"
        raise UserError(Problem(f"{site.name}, cuts.csv", cause, "Leave out --folds, or remove that column."))
    return Fold.of(site, tested)


def sample_of(names: Iterable[str], most: int) -> set[str]:
    """At most so many of these tools, drawn by the hashes of their names. Every Nth tool might be of the same type.

    >>> sorted(sample_of("abcdef", 3))
    ['c', 'd', 'f']
    """
    return set(sorted(names, key=_hash_of)[:most])


def _hash_of(name: str) -> bytes:
    return hashlib.sha256(name.encode()).digest()


def as_shown(tool: Tool, readings_every: int | None) -> Tool:
    """A tested tool as a model may see it: with only its 1st, (N+1)th, ... reading, and no word on how it ends."""
    position = count()

    def is_revealed() -> bool:
        return readings_every is not None and next(position) % readings_every == 0

    cuts = (cut if cut.wear_um is None or is_revealed() else replace(cut, wear_um=None) for cut in tool.cuts)
    return replace(tool, cuts=tuple(cuts), end_reason=None)
