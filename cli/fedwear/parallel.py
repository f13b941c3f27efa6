"""Doing independent pieces of work, such as folds, on several cores where that pays."""

import time
from collections.abc import Callable, Sequence
from contextlib import chdir
from pathlib import Path
from typing import TypeVar

import joblib
from threadpoolctl import threadpool_limits

from fedwear_common.errors import Problem, UserError
from fedwear_common.progress import Progress, silent

Piece = TypeVar("Piece")
Result = TypeVar("Result")

WORTH_WORKERS_S = 8.0
"""A worker takes about two seconds to load its libraries, so less work than this is done sooner without any."""
MOST_WORKERS = 8
"""Each takes a few hundred megabytes."""


def check_jobs(jobs: int | None) -> None:
    """Refuse a number of processes that cannot be."""
    if jobs is not None and jobs < 1:
        raise UserError(Problem("--jobs", f"{jobs} is too small", "Give a whole number from 1 up."))


def in_parallel(
    work: Callable[[Piece, Progress], Result],
    pieces: Sequence[Piece],
    *,
    jobs: int | None,
    activity: str,
    progress: Progress,
) -> list[Result]:
    """The result of `work` for each piece, in their order, from at most `jobs` processes.

    The first piece is done in this process. That fills the cache for all workers and, if `jobs` is None, tells whether
    the rest is worth the machine's cores.
    """
    results: list[Result] = []

    def finished(result: Result) -> None:
        results.append(result)
        progress(activity, len(results), len(pieces))

    progress(activity, 0, len(pieces))
    workers = 1
    while len(results) < len(pieces) and workers <= 1:
        began_s = time.process_time()
        finished(_on_one_thread(work, pieces[len(results)], progress))
        left = len(pieces) - len(results)
        is_worth_it = (time.process_time() - began_s) * left > WORTH_WORKERS_S
        workers = min(left, jobs or (min(joblib.cpu_count(), MOST_WORKERS) if is_worth_it else 1))
    if rest := pieces[len(results) :]:
        calls = (joblib.delayed(_in_worker)(work, piece, Path.cwd()) for piece in rest)
        for result in joblib.Parallel(workers, return_as="generator", batch_size=1, max_nbytes=None)(calls):
            finished(result)
    return results


def _in_worker(work: Callable[[Piece, Progress], Result], piece: Piece, folder: Path) -> Result:
    """A worker may be left from an earlier call, since when the caller's relative paths may have changed meaning."""
    with chdir(folder):
        return _on_one_thread(work, piece, silent)


def _on_one_thread(work: Callable[[Piece, Progress], Result], piece: Piece, progress: Progress) -> Result:
    """The matrices are small, and on a busy machine more threads only wait."""
    with threadpool_limits(1, "blas"):
        return work(piece, progress)
