"""`fedwear init` and `fedwear check`: making a site folder, and finding its mistakes."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from fedwear.terminal import console, progress_bars
from fedwear_common.errors import UserError

app = typer.Typer()

_RECORDINGS, _LOG = "Recordings", "Log of wear or of tool changes"


def _flag(panel: str, text: str, metavar: str | None = None) -> typer.models.OptionInfo:
    return typer.Option(help=text, metavar=metavar, rich_help_panel=panel, show_default=False)


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(help="Holds the instrument's exports, a log, or both.")],
    out: Annotated[Path | None, typer.Option(help="Write the site folder here, if FOLDER is to stay as it is.")] = None,
    name: Annotated[str | None, typer.Option(help="The site's name; otherwise the folder's.")] = None,
    wear_limit_um: Annotated[str | None, typer.Option(metavar="UM", help="Flank wear that ends a tool's life.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Where to save the page with the plots.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Ask nothing, and take the defaults.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the proposal, and write nothing.")] = False,
    pattern: Annotated[str | None, _flag(_RECORDINGS, "How files are named, like '{tool}/*_{cut}'.")] = None,
    by_time: Annotated[
        bool,
        typer.Option("--by-time", help="Order a tool's cuts by when they were saved.", rich_help_panel=_RECORDINGS),
    ] = False,
    dates: Annotated[
        str | None, _flag(_RECORDINGS, "Where files are numbered anew at each date.", "same-tool|new-tool")
    ] = None,
    sample_rate_hz: Annotated[str | None, _flag(_RECORDINGS, "For files that do not state it.", "HZ")] = None,
    channel: Annotated[
        list[str] | None, _flag(_RECORDINGS, "What a column is, like 2=Fx:force:N or Temp=skip.", "COLUMN=...")
    ] = None,
    log: Annotated[list[Path] | None, _flag(_LOG, "The wear log, if it is not found or lies elsewhere.")] = None,
    column: Annotated[
        list[str] | None, _flag(_LOG, "Like wear_um=VB. A new NAME is a parameter; NAME= drops one.", "NAME=HEADING")
    ] = None,
    feature: Annotated[list[str] | None, _flag(_LOG, "A column of sensor values for each cut.", "HEADING")] = None,
    wear_unit: Annotated[str | None, _flag(_LOG, "µm, mm or in.", "UNIT")] = None,
    edges: Annotated[str | None, _flag(_LOG, "Which of several edges counts.", "worst|mean")] = None,
    time_unit: Annotated[str | None, _flag(_LOG, "Of the cutting time: s, min or h.", "UNIT")] = None,
    per_cut: Annotated[
        bool | None, typer.Option("--per-cut/--in-total", help="How cutting time is given.", rich_help_panel=_LOG)
    ] = None,
    decimal: Annotated[str | None, _flag(_LOG, "The decimal mark, where 1,234 could be either.", ".|,")] = None,
    rows: Annotated[str | None, _flag(_LOG, "Whether a row is a tool change or a cut.", "changes|cuts")] = None,
    counter: Annotated[
        str | None, _flag(_LOG, "Whether pieces or minutes run on at a change, or are each tool's own.", "running|own")
    ] = None,
    reason: Annotated[
        list[str] | None, _flag(_LOG, "What a reason means: worn, broken or early, like R7=broken.", "REASON=...")
    ] = None,
    changed: Annotated[
        str | None, _flag(_LOG, "When tools were changed, if no reasons are given.", "worn|early")
    ] = None,
    reused: Annotated[str | None, _flag(_LOG, "Whether a fresh tool keeps the last one's name.", "yes|no")] = None,
) -> None:
    """Make a site folder of a shop's own files: propose site.toml and the list of cuts.

    It asks only what the files do not say, and each question has a flag. No existing file is changed.
    """
    from fedwear.commands.init_dialogue import set_up
    from fedwear_client.onboarding.questions import FEATURE, Answers, pairs

    columns = pairs("--column", column or [])
    answers = Answers(
        name=name,
        pattern=pattern,
        by_time=by_time,
        logs=tuple(log or ()),
        sample_rate_hz=sample_rate_hz,
        wear_limit_um=wear_limit_um,
        wear_unit=wear_unit,
        edges=edges,
        time_unit=time_unit,
        per_cut=per_cut,
        decimal=decimal,
        rows=rows,
        counter=counter,
        changed=changed,
        reused=reused,
        dates=dates,
        meanings=dict.fromkeys(feature or (), FEATURE),
        reasons=dict(pairs("--reason", reason or [])),
        channels=dict(pairs("--channel", channel or [])),
        columns={key: [heading for each, heading in columns if each == key] for key, _ in columns},
    )
    is_attended = not yes and sys.stdin.isatty()
    prompt = partial(typer.prompt, prompt_suffix=" ") if is_attended else None

    def open_page(page: Path) -> None:
        if is_attended:
            typer.launch(page.absolute().as_uri())

    set_up(folder, out or folder, answers, prompt=prompt, plot=plot, dry_run=dry_run, open_page=open_page)


@app.command()
def check(site: Annotated[Path, typer.Argument(help="The site folder.")]) -> None:
    """Say what a site folder holds, and everything that is wrong with it.

    Mistakes end with exit code 2. Faulty recordings are only named, since training works around them.
    """
    from fedwear_client.onboarding.checkup import account, check_folder
    from fedwear_common.data.names import counted

    with progress_bars("Checking the site folder") as progress:
        checkup = check_folder(site, progress=progress)
    console.print(f"{account(checkup, site)}\n")
    if checkup.mistakes:
        console.print(f"{counted(len(checkup.mistakes), 'mistake')} to mend before the folder can be used:")
        raise UserError(*checkup.mistakes)
    console.print("No mistakes: the folder can be used.")
