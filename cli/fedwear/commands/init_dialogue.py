"""The whole of `fedwear init`: look, ask, show, write."""

from collections.abc import Callable
from pathlib import Path

from fedwear.terminal import console, progress_bars
from fedwear_client.onboarding import first_look
from fedwear_client.onboarding.checkup import aligned, has_only_lives, site_account
from fedwear_client.onboarding.proposal import Proposal, inventory_for, propose
from fedwear_client.onboarding.questions import Answers, Interview, Prompt, one_of
from fedwear_common.cache import cache_folder, cache_key
from fedwear_common.data.names import counted, listing
from fedwear_common.errors import UserError, capped
from fedwear_common.outputs import NEW_FILE
from fedwear_common.storage import write_atomically


def set_up(
    folder: Path,
    out: Path,
    answers: Answers,
    *,
    prompt: Prompt | None,
    plot: Path | None,
    dry_run: bool,
    open_page: Callable[[Path], object],
) -> None:
    """Propose a site folder, show it, and write it.

    Without a `prompt`, nothing is asked. Mistakes in the shop's own tables are raised last, also in a dry run.
    """
    if plot:
        NEW_FILE.check(plot)
    with progress_bars("Reading the folder") as progress:
        inventory = inventory_for(folder, out, answers, progress=progress)
    interview = Interview(prompt)
    proposal = propose(folder, out, inventory, answers, interview)
    open_page(_show(proposal, interview, plot or cache_folder() / "init" / f"{cache_key(folder)[:16]}.html"))

    names = listing(map(str, reversed(list(proposal.files))), 3)
    yes_or_no = one_of("y", "yes", "n", "no")
    if dry_run or interview.ask(f"Write {names}?", "--yes", None, yes_or_no, "y") in ("n", "no"):
        path, content = list(proposal.files.items())[-1]
        console.print(f"Nothing was written. {path} would be:\n\n{content.decode()}")
        _raise_mistakes(proposal)
        return
    proposal.write()
    console.print(f"Wrote {names}.")
    _raise_mistakes(proposal)
    if has_only_lives(proposal.findings.site):
        console.print(
            f"Next: `fedwear life counters {out}` says when to change, and `fedwear serve {out}` has the board."
        )
    else:
        console.print(
            f"Next: `fedwear check {out}` looks at every recording, and `fedwear train {out} --out model` learns."
        )


def _raise_mistakes(proposal: Proposal) -> None:
    mistakes = proposal.findings.mistakes
    if mistakes:
        console.print(f"{counted(len(mistakes), 'mistake')} to mend before the folder can be used:")
        raise UserError(*mistakes)


def _show(proposal: Proposal, interview: Interview, page: Path) -> Path:
    console.print(f"{site_account(proposal.findings)}\n")
    example = first_look.example_of(proposal.findings.site)
    if example:
        console.print(f"{example.title}, {example.duration_s:.3g} s\n{aligned(first_look.sparklines(example))}\n")
    notes = [*capped(proposal.notes), *proposal.findings.notes]
    for title, lines in (("Left out", notes), ("Assumed", interview.assumed)):
        if lines:
            console.print("\n  ".join([f"{title}:", *map(str, lines)]) + "\n")
    remarks = [*(f"Assumed: {each}" for each in interview.assumed), *(f"Left out: {each}" for each in notes)]
    write_atomically(page, first_look.page(proposal.findings, example, remarks).encode(), private=True)
    console.print(f"Plots: {page}")
    return page
