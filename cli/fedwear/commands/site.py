"""`fedwear site`: a factory's side of a real federation."""

from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Final, Literal

import typer
from typer import Argument, Option

from fedwear.terminal import console, end_check, errors, progress_bars
from fedwear_client.store.folder import DEFAULT_STATE, STATE_VARIABLE
from fedwear_common.errors import UserError
from fedwear_common.protocol.roster import Roster

if TYPE_CHECKING:
    from fedwear_client.node.folder import Node

app = typer.Typer(name="site", help="Take part in a real federation, and see what left the site.", no_args_is_help=True)

State = Annotated[Path, Option(envvar=STATE_VARIABLE, help="Where keys, policy, audit log and models are kept.")]


@app.command()
def enrol(
    invitation: Annotated[Path, Argument(help="The invitation.json that the coordinator sent.")],
    site: Annotated[Path | None, Argument(help="The site folder. It is only ever read.")] = None,
    name: Annotated[str | None, Option(help="The site's name in the roster.", show_default="site.toml's")] = None,
    receive_only: Annotated[bool, Option("--receive-only", help="Get the models, and contribute nothing.")] = False,
    no_inputs: Annotated[
        bool, Option("--no-inputs", help="Do not tell the coordinator which channels and conditions the site has.")
    ] = False,
    policy: Annotated[
        Literal["default", "one-owner"] | None,
        Option(help="one-owner is for the plants of one company.", show_default="default, or the site's own"),
    ] = None,
    state: State = DEFAULT_STATE,
) -> None:
    """Make this site's keys, and a join request for the coordinator."""
    from fedwear_client.node import enrolment
    from fedwear_common.deployment.documents import Invitation

    invited = Invitation.load(invitation)
    role: Final = "receiver" if receive_only else "contributor"
    with progress_bars("Enrolling"):
        request = enrolment.enrol(state, invited, site, name=name, role=role, offer_inputs=not no_inputs, policy=policy)
    console.print(f"Enrolled {request.member.name} as a {request.member.role}, with the coordinator {invited.address}")
    console.print(f"The invitation's fingerprint: {invited.fingerprint()}")
    if policy == "one-owner":
        console.print("Its policy is one-owner: the coordinator and the other sites can work out what it contributes.")
    contents = "public keys"
    if request.inputs and request.inputs.keys():
        contents += f", and names these inputs: {', '.join(request.inputs.keys())}"
    console.print(f"The join request holds {contents}")
    console.print(f"Send the coordinator {_open(state).request_file}")


@app.command()
def approve(
    roster: Annotated[Path, Argument(help="The roster.json that the coordinator sent.")],
    fingerprint: Annotated[str | None, Option(help="As another site gave it; approves without asking.")] = None,
    state: State = DEFAULT_STATE,
) -> None:
    """Accept a roster. The site works with these sites and keys alone, until it approves another."""
    from fedwear_client.node import enrolment

    node, offered = _open(state), Roster.load(roster)
    console.print("\n".join(enrolment.review(node, offered)))
    if fingerprint is None:
        console.print("Compare it with the other sites directly, not through the coordinator.")
        typer.confirm("Do they all have this fingerprint?", abort=True)
    enrolment.approve(node, offered, fingerprint)
    console.print("Approved.")


@app.command()
def start(
    foreground: Annotated[bool, Option("--foreground", help="Stay attached, and wait for the coordinator.")] = False,
    state: State = DEFAULT_STATE,
) -> None:
    """Connect to the coordinator, and take part in its runs as the policy allows. Honours HTTPS_PROXY."""
    from fedwear_client.node.supervisor import launch, supervise
    from fedwear_common.deployment.processes import python
    from fedwear_common.deployment.service import act_as_service

    node = _open(state)
    if foreground:
        act_as_service()
        supervise(node)
    else:
        with progress_bars("Connecting"):
            launch(node, python("fedwear", "site", "start", "--foreground", "--state", node.folder))
        console.print(f"Connected to {node.enrolment().invitation.address}. The log is {node.service.log}")


@app.command()
def status(
    check: Annotated[bool, Option("--check", help="Exit with 0 only if it is connected and can save.")] = False,
    json: Annotated[bool, Option("--json", help="Print it as one JSON object.")] = False,
    state: State = DEFAULT_STATE,
) -> None:
    """Check the connection, and show the roster, privacy settings and models. Exits with 2 if something is wrong."""
    from fedwear_client.node.folder import link

    node = _open(state)
    if check:
        end_check(link(node) == "connected", node.folder)
    from fedwear_client.node.supervisor import diagnose

    with progress_bars("Checking the connection", as_json=json):
        found = diagnose(node)
    if json:
        console.print(dumps(found.as_json() | {"connection": link(node)}, indent=2))
    else:
        console.print("\n".join(f"{name}: {fact}" for name, fact in found.facts.items()))
    if found.problems:
        raise UserError(*found.problems)


@app.command()
def stop(state: State = DEFAULT_STATE) -> None:
    """Disconnect. A run that needs this site pauses until it is back."""
    with progress_bars("Stopping"):
        was_running = _open(state).service.stop()
    console.print("Stopped." if was_running else "It was not running.")


@app.command()
def audit(
    json: Annotated[bool, Option("--json", help="One JSON object per entry.")] = False, state: State = DEFAULT_STATE
) -> None:
    """Show what was asked of this site, what left it and what it refused; then verify that record."""
    from fedwear_client.federation.state import open_state

    opened = open_state(_open(state).folder)
    for entry in opened.audit.entries():
        console.print(entry.model_dump_json() if json else str(entry))
    remarks = errors if json else console  # with --json, the output holds nothing but entries
    remarks.print(f"Verified the chain and the signatures of {opened.audit.verify()} entries.")


@app.command()
def renew(state: State = DEFAULT_STATE) -> None:
    """Let the next sum take the site folder as it is now, and consent to what its difference from the last shows."""
    from fedwear_client.federation.frozen_snapshot import release_snapshot
    from fedwear_client.federation.state import open_state

    release_snapshot(open_state(_open(state).folder))
    console.print("The next sum takes the site folder as it then is.")
    console.print("If every owner does this, it needs no new tools, and what has changed shows between the sums.")
    console.print("If the task has changed too, that can be this site's whole blurred share.")


@app.command()
def backup(
    out: Annotated[Path, Option(metavar="ZIP", help="The backup to write.")], state: State = DEFAULT_STATE
) -> None:
    """Save the service's entries, files and models, and the site's keys and records. Both may be running."""
    from fedwear_client.node.backup import back_up_site

    with progress_bars("Backing up"):
        back_up_site(state, out)
    console.print(f"Wrote {out}. It holds the site's keys and data, but not the site folder.")


@app.command()
def restore(
    backup: Annotated[Path, Argument(help="What `fedwear site backup` wrote.")], state: State = DEFAULT_STATE
) -> None:
    """Make the state folder anew from a backup. No file is replaced."""
    from fedwear_client.node.backup import restore_site

    with progress_bars("Restoring"):
        restored = restore_site(backup, state)
    console.print(f"Restored the backup of {restored.backed_up.astimezone():%Y-%m-%d %H:%M} to {state}")
    if restored.has_gap:
        console.print("The site cannot know what it sent since, so it counts its whole privacy budget as spent.")
        console.print("Enter lost readings again before `fedwear site start`: all its tools then count as contributed.")


def _open(state: Path) -> "Node":
    from fedwear_client.node.folder import open_node

    return open_node(state)
