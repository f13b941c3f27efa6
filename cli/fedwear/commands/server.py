"""`fedwear server`: the coordinator's side of a real federation."""

import gc
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from fedwear.commands.options import Certificate, Host, ModelName, PlainHttp, Port, PrivateKey, TaskFile
from fedwear.terminal import console, end_check, progress_bars
from fedwear_common.errors import UserError
from fedwear_common.storage import disk_problems

if TYPE_CHECKING:
    from fedwear_common.protocol.roster import Roster
    from fedwear_server.hosting.folder import Coordinator
    from fedwear_server.runs import Run

app = typer.Typer(name="server", help="Set up and run the coordinator of a real federation.", no_args_is_help=True)

FOLDER = Path("fedwear-server")
State = Annotated[Path, Option(envvar="FEDWEAR_SERVER_STATE", help="The coordinator's folder.")]
Deadline = Annotated[float, Option(min=1, max=1e8, help="Seconds until a silent site is reported as missing.")]
Out = Annotated[Path | None, Option(metavar="MODEL", help="Also save the model in this folder.")]


@app.command()
def init(
    host: Annotated[str, Argument(help="The name or IP address by which the sites reach this machine.")],
    port: Annotated[int, Option(help="The one port that the sites dial.")] = 8443,
    name: Annotated[str | None, Option(help="What the federation is called.", show_default="the host")] = None,
    state: State = FOLDER,
) -> None:
    """Make the certificates, and the invitation for the sites."""
    from fedwear_server.hosting.folder import create_coordinator

    coordinator = create_coordinator(state, host, port, name)
    console.print(f"Send every site {coordinator.invitation_file}")
    console.print(f"Its fingerprint: {coordinator.invitation().fingerprint()}")


@app.command()
def add_site(
    requests: Annotated[list[Path], Argument(help="The join requests that the sites sent.")], state: State = FOLDER
) -> None:
    """Add sites to the roster."""
    from fedwear_server.hosting.administration import add_sites

    coordinator = _open(state)
    _announce(coordinator, add_sites(coordinator, requests))


@app.command()
def remove_site(
    name: Annotated[str, Argument(help="The site, as the roster names it.")], state: State = FOLDER
) -> None:
    """Revoke a site at once. A run under way ends as failed."""
    from fedwear_server.hosting import administration

    coordinator = _open(state)
    _announce(coordinator, administration.remove_site(coordinator, name))


@app.command()
def renew(
    host: Annotated[str | None, Option(help="Move to another name or IP address.")] = None,
    port: Annotated[int | None, Option(help="Move to another port.")] = None,
    state: State = FOLDER,
) -> None:
    """Replace the certificate and its key. A running coordinator does so by itself a month before it expires."""
    from fedwear_server.hosting import folder

    coordinator = _open(state)
    console.print(f"The certificate is valid until {folder.renew(coordinator, host, port).expires:%Y-%m-%d}.")
    if host or port:
        console.print(f"Have every site enrol again with {coordinator.invitation_file}; it keeps its keys.")


@app.command()
def start(
    foreground: Annotated[bool, Option("--foreground", help="Stay attached, as for systemd or a container.")] = False,
    no_proxy: Annotated[bool, Option("--no-proxy", help="Leave nginx to `server proxy`.", hidden=True)] = False,
    state: State = FOLDER,
) -> None:
    """Serve the sites, and go on with any unfinished run."""
    coordinator = _open(state)
    if foreground or no_proxy:
        from fedwear_common.deployment.service import act_as_service
        from fedwear_server.hosting.supervisor import supervise

        act_as_service()
        supervise(coordinator, own_proxy=not no_proxy)
    else:
        from fedwear_common.deployment.processes import python
        from fedwear_server.hosting.administration import launch

        with progress_bars("Starting"):
            launch(coordinator, python("fedwear", "server", "start", "--foreground", "--state", coordinator.folder))
        console.print(f"Serving the sites at {coordinator.invitation().address}. The log is {coordinator.service.log}")


@app.command(hidden=True)
def proxy(folder: Path) -> None:
    """Run nginx alone, on a coordinator's proxy folder."""
    from fedwear_common.deployment.service import act_as_service
    from fedwear_server.hosting.proxy import run_proxy

    act_as_service()
    run_proxy(folder)


@app.command()
def run(
    out: Out = None,
    model: ModelName = None,
    task: TaskFile = None,
    quorum: Annotated[
        int | None, Option(min=1, help="After the deadline, start with this many.", show_default="all")
    ] = None,
    deadline: Deadline = 300,
    no_wait: Annotated[bool, Option("--no-wait", help="Queue the run, and do not follow it.")] = False,
    state: State = FOLDER,
) -> None:
    """Train with the sites, on the inputs that they offered unless the task names some. Ctrl-C ends no run."""
    from fedwear.task_choice import choose_task
    from fedwear_server.hosting.administration import submit

    _check_room(out)
    coordinator = _open(state)
    if out is not None and no_wait:
        raise typer.BadParameter(
            "leave out --out with --no-wait; `fedwear server resume --out` fetches the model later"
        )
    started = submit(coordinator, choose_task(task, model), quorum=quorum, deadline_s=deadline)
    if no_wait:
        console.print(f"Run {started.id} is queued. `fedwear server status` shows how it stands.")
    else:
        _follow(coordinator, started, out)


@app.command()
def resume(out: Out = None, state: State = FOLDER) -> None:
    """Follow the latest run again; if it failed, try it again from its last checkpoint."""
    from fedwear_server.hosting.administration import resume_latest

    _check_room(out)
    coordinator = _open(state)
    _follow(coordinator, resume_latest(coordinator), out)


@app.command()
def cancel(state: State = FOLDER) -> None:
    """End every unfinished run, as failed."""
    from fedwear_server.hosting.administration import cancel_runs

    runs = cancel_runs(_open(state))
    console.print("\n".join(f"Cancelled run {each.id}." for each in runs) or "No run is under way.")


@app.command()
def schedule(
    when: Annotated[
        str | None, Argument(help="daily, weekly, monthly, 02:00, 'Sun 02:00', or a cron expression.")
    ] = None,
    model: ModelName = None,
    task: TaskFile = None,
    quorum: Annotated[
        int | None, Option(min=1, help="After the deadline, start with this many.", show_default="two thirds")
    ] = None,
    deadline: Deadline = 300,
    off: Annotated[bool, Option("--off", help="Start no more runs.")] = False,
    state: State = FOLDER,
) -> None:
    """Retrain at set times, when the sites' rules allow it. Without WHEN, show the schedule and its latest turns."""
    from fedwear.task_choice import choose_task
    from fedwear_server.hosting.overview import overview_of
    from fedwear_server.hosting.schedule import end_schedule, set_schedule
    from fedwear_server.runs import DEADLINE_S

    coordinator = _open(state)
    if when is not None and off:
        raise typer.BadParameter("give either WHEN or --off")
    if when is None and (model or task or quorum or deadline != DEADLINE_S):
        raise typer.BadParameter("--model, --task, --quorum and --deadline need WHEN")
    if off:
        end_schedule(coordinator)
    elif when is not None:
        set_schedule(coordinator, when, task=choose_task(task, model), quorum=quorum, deadline_s=deadline)
    overview = overview_of(coordinator)
    console.print("\n".join(overview.schedule.lines()) if overview.schedule else "There is no schedule.")
    if overview.schedule and overview.state == "stopped":
        console.print("The coordinator is stopped, and takes no turn until `fedwear server start`.")


@app.command()
def notify(
    address: Annotated[
        str | None, Argument(help="A webhook's address or an Apprise URL. With -, it is asked for and not shown.")
    ] = None,
    remove: Annotated[int | None, Option(metavar="N", help="Forget the recipient with this number.")] = None,
    state: State = FOLDER,
) -> None:
    """Have someone told of a failed run or a lost site. Without ADDRESS, list the recipients."""
    from fedwear_server.hosting.notifying import add_recipient, recipients_of, remove_recipient

    coordinator = _open(state)
    if remove is not None:
        remove_recipient(coordinator, remove)
    if address is not None:
        add_recipient(coordinator, typer.prompt("Address", hide_input=True) if address == "-" else address)
        console.print("It has accepted a test message.")
    listed = (f"{number}. {service}" for number, service in enumerate(recipients_of(coordinator), start=1))
    console.print("\n".join(listed) or "Nobody is notified.")


@app.command()
def page(
    port: Port = 8440,
    host: Host = "127.0.0.1",
    certificate: Certificate = None,
    private_key: PrivateKey = None,
    plain_http: PlainHttp = False,
    state: State = FOLDER,
) -> None:
    """Run the coordinator's page: sites, runs, the schedule, join requests, and metrics."""
    from fedwear_common.deployment.service import act_as_service
    from fedwear_common.web.listening import Listening
    from fedwear_server.web.office import Office
    from fedwear_server.web.serving import open_page

    act_as_service()
    office = Office(_open(state))
    listening = Listening(host, port, certificate=certificate, private_key=private_key, plain_http=plain_http)
    with open_page(office, listening) as server:
        console.print(f"The coordinator's page is at {server.url}")
        for line in server.how_to_enter(office, listening):
            console.print(line)
        console.print("Ctrl-C stops it.")
        server.run()


@app.command()
def status(
    check: Annotated[bool, Option("--check", help="Exit with 0 only if it is serving and can save.")] = False,
    json: Annotated[bool, Option("--json", help="Print it as one JSON object.")] = False,
    state: State = FOLDER,
) -> None:
    """Show the roster, who is online, and the latest run."""
    from fedwear_server.hosting.administration import is_serving
    from fedwear_server.hosting.overview import overview_of

    if check:
        end_check(is_serving(_open(state)), state)
    overview = overview_of(_open(state))
    console.print(overview.model_dump_json(indent=2) if json else "\n".join(overview.lines()))
    if problems := disk_problems(state):
        raise UserError(*problems)


@app.command()
def stop(state: State = FOLDER) -> None:
    """Stop serving. An unfinished run goes on at the next start."""
    with progress_bars("Stopping"):
        was_running = _open(state).service.stop()
    console.print("Stopped." if was_running else "It was not running.")


@app.command()
def backup(out: Annotated[Path, Option(metavar="ZIP", help="The backup to write.")], state: State = FOLDER) -> None:
    """Save the coordinator's keys, roster, schedule and runs. It may be running."""
    from fedwear_common.deployment.backup import backup_output
    from fedwear_server.hosting.backup import back_up_coordinator

    backup_output("coordinator").check(out)
    with progress_bars("Backing up"):
        back_up_coordinator(_open(state), out)
    console.print(f"Wrote {out}. It holds the coordinator's keys.")


@app.command()
def restore(
    backup: Annotated[Path, Argument(help="What `fedwear server backup` wrote.")], state: State = FOLDER
) -> None:
    """Make the coordinator's folder anew from a backup. No file is replaced."""
    from fedwear_server.hosting.backup import restore_coordinator

    with progress_bars("Restoring"):
        label = restore_coordinator(backup, state)
    roster = _open(state).roster()
    console.print(f"Restored the backup of {label.time.astimezone():%Y-%m-%d %H:%M} to {state}")
    console.print(f"Its roster is version {roster.version}: {', '.join(roster.names) or 'no sites'}.")
    console.print("If sites were added or removed since, do that again before `fedwear server start`.")


def _open(state: Path) -> "Coordinator":
    from fedwear_server.hosting.folder import open_coordinator

    return open_coordinator(state)


def _announce(coordinator: "Coordinator", roster: "Roster") -> None:
    console.print(f"Roster version {roster.version}: {', '.join(roster.names) or 'no sites'}")
    console.print(f"Send every site {coordinator.roster_file} to approve.")


def _check_room(out: Path | None) -> None:
    from fedwear_common.models.model import MODEL_OUTPUT

    if out is not None:
        MODEL_OUTPUT.check(out)


def _follow(coordinator: "Coordinator", followed: "Run", out: Path | None) -> None:
    from fedwear_common.models.model import load_model
    from fedwear_server.hosting.administration import follow

    gc.freeze()  # or the exit would search all that has been imported for garbage
    console.print(f"Run {followed.id}")
    for line in follow(coordinator, followed):
        console.print(line)
    if followed.status().phase != "finished":
        raise typer.Exit(1)
    if out is not None:
        load_model(followed.model_folder).save(out)
    console.print(f"The model is in {out or followed.model_folder}")
