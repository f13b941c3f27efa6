"""The leaderboard of the default model, in short.

Usage: python -m benchmarks.leaderboard DATA... [--partition SITES]
"""

import argparse

from benchmarks.table import header, row
from fedwear import run_leaderboard
from fedwear.leaderboard.report import failures, overall_lines, summary_rows
from fedwear.leaderboard.run import PARTITIONS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+")
    parser.add_argument("--partition", action="append")
    parser.add_argument("--out", help="keep the page and the cells in this folder")
    given = parser.parse_args()
    results = run_leaderboard(given.data, partitions=given.partition or PARTITIONS, out=given.out, jobs=None).results

    wear, life = ("MAE, µm (90% range)", "Best rival"), ("Life used", "Late", "Readings", "Counter: used, late")
    header("Dataset", "Partition", *wear, *life, "Bytes", "Runs as one-owner")
    for contest in results.contests:
        (_, error, used, late, readings, size), *_ = summary_rows(contest)
        rival, counter, cost = contest.best_rival, contest.counter, contest.entrants[0].federation
        row(
            contest.dataset,
            contest.partition.partition(",")[0],
            error,
            f"{rival.mae_um:.1f} {rival.method}" if rival else "",
            used,
            late,
            readings,
            f"{counter.life_used:.0%}, {counter.late:g}" if counter else "",
            size,
            f"{cost.one_owner_runs} of {cost.runs}" if cost else "",
        )
    print("\n" + " ".join(overall_lines(results)))
    if not_run := failures(results):
        print(f"Not run: {'; '.join(problem.place for problem in not_run)}.")


if __name__ == "__main__":
    main()
