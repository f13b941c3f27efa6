"""A leaderboard for a person and for a spreadsheet: on the terminal, as a page, and as rows."""

from collections import defaultdict
from collections.abc import Iterator

from rich import box
from rich.table import Table

from fedwear.benchmark.methods import METHODS
from fedwear.benchmark.verdict import task_notices
from fedwear.evaluation.policies import POLICIES
from fedwear.leaderboard.overall import Overall, OverallLife
from fedwear.leaderboard.results import COUNTER, ENTRANT_METHODS, Contest, LeaderboardResults, Placing
from fedwear.terminal import console
from fedwear_common.data.names import counted
from fedwear_common.errors import Problem
from fedwear_common.web.page import readable_size, render

COLUMNS = [
    *("format", "dataset", "simulated", "partition", "entrant", "kind", "rank", "model", "optimiser"),
    *("mae_um", "mae_low_um", "mae_high_um", "coverage", *(f"{method}_mae_um" for method in ENTRANT_METHODS[1:])),
    *("life_used", "life_used_low", "life_used_high", "late_tools", "life_tools", "readings_per_tool"),
    *("bytes_from_sites", "bytes_to_sites", "runs", "one_owner_runs", "masked", "epsilon", "delta"),
    *("notice", "problems"),
]
HEADINGS = ("Entrant", "Error, µm (90% range)", "Life used", "Late", "Readings", "Bytes")
RIVALS = {name: method.description for name, method in METHODS.items()} | {COUNTER: POLICIES[COUNTER].lower()}


def table_rows(results: LeaderboardResults) -> list[list[object]]:
    """A row of `COLUMNS` for each entrant and rival in each table, and for each dataset that was not run."""
    tasks = {task.name: task for task in results.tasks}
    rows: list[dict[str, object]] = []
    for contest in results.contests:
        place = contest.model_dump(include={"dataset", "simulated", "partition"})
        for rank, entrant in enumerate(contest.entrants, start=1):
            task = tasks[entrant.name]
            own = {
                "model": task.model,
                "optimiser": task.strategy.optimiser,
                "notice": " ".join(task_notices([task])) or None,
                "rank": rank if entrant.is_scored else None,
            }
            rows.append(place | {"kind": "entrant"} | own | _figures(entrant))
        rows += (place | {"kind": "rival"} | _figures(rival) for rival in contest.rivals)
    for each in results.not_run:
        rows.append({"dataset": each.dataset, "partition": each.partition, "kind": "not run", "problems": each.why})
    return [[results.format, *(_rounded(row.get(column)) for column in COLUMNS[1:])] for row in rows]


def _figures(placing: Placing) -> dict[str, object]:
    row: dict[str, object] = {"entrant": placing.name, "problems": " ".join(placing.problems) or None}
    if error := placing.error:
        low_um, high_um = error.mae_range_um or (None, None)
        row |= {"mae_um": error.mae_um, "mae_low_um": low_um, "mae_high_um": high_um, "coverage": error.coverage}
        row |= {f"{each.method}_mae_um": each.mae_um for each in placing.wear}
    if life := placing.life:
        low, high = placing.life_used_range or (None, None)
        row |= {"life_used": life.life_used, "life_used_low": low, "life_used_high": high}
        row |= {"late_tools": life.late, "life_tools": life.tools, "readings_per_tool": life.readings}
    return row | (placing.federation.model_dump() if placing.federation else {})


def _rounded(value: object) -> object:
    return float(f"{value:.7g}") if isinstance(value, float) else value


def failures(results: LeaderboardResults) -> list[Problem]:
    """All that was not run or scored. A reason that holds for a row under several partitions is given once."""
    reasons = [(", ".join(filter(None, (each.dataset, each.partition))), each.why) for each in results.not_run]
    for contest in results.contests:
        for row in (*contest.entrants, *contest.rivals):
            reasons += ((f"{contest.dataset}, {row.name}", why) for why in row.problems)
    return [Problem(place, why) for place, why in dict.fromkeys(reasons)]


def report_html(results: LeaderboardResults) -> str:
    """The whole leaderboard, as one page."""
    by_dataset = defaultdict(list)
    for contest in results.contests:
        by_dataset[contest.dataset].append(contest)
    return render(
        "fedwear.leaderboard",
        "leaderboard.html",
        results=results,
        overall=Overall.of(results),
        by_dataset=by_dataset,
        scales_um={name: _scale_um(contests) for name, contests in by_dataset.items()},
        rivals=RIVALS,
        failures=failures(results),
        notices=list(task_notices(results.tasks)),
        counted=counted,
    )


def _scale_um(contests: list[Contest]) -> float:
    """The end of the axis on which a dataset's errors are drawn. The trivial rules may lie far beyond it."""
    errors = [row.error for each in contests for row in (*each.entrants, *each.rivals[:2]) if row.error]
    return 1.05 * max([1, *(max((each.mae_um, *(each.mae_range_um or ()))) for each in errors)])


def summary_rows(contest: Contest) -> Iterator[list[str]]:
    """The cells under `HEADINGS` for each entrant, and in brackets the best rival for wear and the counter."""
    best = [rival for rival in contest.rivals[:1] if rival.wear]
    for placing in (*contest.entrants, *best, *(rival for rival in contest.rivals if rival.life)):
        name = placing.name if placing in contest.entrants else f"({placing.name})"
        yield [name, _error_text(placing), *_life_cells(placing), _bytes_text(placing)]


def _error_text(placing: Placing) -> str:
    if placing.error is None:
        return "not run" if placing.problems and not placing.life else ""
    range_um = placing.error.mae_range_um
    return f"{placing.error.mae_um:.1f}" + (" ({:.1f} to {:.1f})".format(*range_um) if range_um else "")


def _life_cells(placing: Placing) -> list[str]:
    life = placing.life
    return [f"{life.life_used:.0%}", f"{life.late:g} of {life.tools}", f"{life.readings:.1f}"] if life else [""] * 3


def _bytes_text(placing: Placing) -> str:
    cost = placing.federation
    return readable_size(cost.bytes_from_sites + cost.bytes_to_sites) if cost else ""


def overall_lines(results: LeaderboardResults) -> Iterator[str]:
    """The overall ranking, in sentences."""
    overall = Overall.of(results)
    tables = counted(overall.wear_tables, "table")
    for row in overall.rows:
        if row.error_ratio:
            yield (
                f"{row.name} has {row.error_ratio:.2f} times the error of the best rival over {tables}; "
                f"it is clearly better in {row.better}, and worse in {row.worse}."
            )
    lives = [(f"The board on {row.name}", row.life) for row in overall.rows]
    yield from (_life_line(whose, life) for whose, life in (*lives, ("The counter", overall.counter)) if life)


def _life_line(whose: str, life: OverallLife) -> str:
    readings = f", with {life.readings:.1f} readings a tool" if life.readings else ""
    return f"{whose} uses {life.used:.0%} of a life and is late for {life.late:.0%} of the tools{readings}."


def print_leaderboard(results: LeaderboardResults) -> None:
    """Each table in short, what was not run, and the overall ranking."""
    for notice in task_notices(results.tasks):
        console.print(notice, style="yellow")
    for contest in results.contests:
        _print_contest(contest)
    for dataset, note in dict.fromkeys((each.dataset, note) for each in results.contests for note in each.notes):
        console.print(f"{dataset}: {note}")
    costs = (row.federation for each in results.contests for row in each.entrants if row.federation)
    for refusal in dict.fromkeys(refusal for cost in costs for refusal in cost.refusals):
        console.print(f"Runs went on as one-owner where a deployment would refuse them: {refusal}")
    for problem in failures(results):
        console.print(f"Not run: {problem}", style="yellow")
    for line in overall_lines(results):
        console.print(line)


def _print_contest(contest: Contest) -> None:
    simulated = " (simulated data, which says nothing about accuracy)" if contest.simulated else ""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    table.add_column(HEADINGS[0], overflow="fold")
    for heading in HEADINGS[1:]:
        table.add_column(heading, justify="right", no_wrap=True)
    for row in summary_rows(contest):
        table.add_row(*row)
    names = defaultdict(list)
    for entrant in contest.entrants:
        if entrant.federation:
            names[entrant.federation.privacy].append(entrant.name)
    console.print(f"{contest.dataset}, by {contest.partition}{simulated}", style="bold")
    console.print(table)
    console.print(*(f"Privacy of {', '.join(own)}: {privacy}." for privacy, own in names.items()), "", sep="\n")
