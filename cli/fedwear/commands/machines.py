"""`fedwear connect`, `disconnect`, `simulate-machine` and `import mtconnect`."""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from fedwear.commands.options import SiteFolder
from fedwear.terminal import console, progress_bars
from fedwear_client.store.folder import DEFAULT_STATE, STATE_VARIABLE, ServiceFolder

if TYPE_CHECKING:
    from rich.table import Table

    from fedwear_client.sources.controllers.connecting import FoundMachine

app = typer.Typer()

PASSWORD_VARIABLE = "FEDWEAR_MACHINE_PASSWORD"
SignalChoices = Annotated[
    list[str] | None,
    Option("--signal", metavar="SIGNAL=PLACE", help="Where a signal is, such as load=Sload. Give it once for each."),
]
ToolAhead = Annotated[
    bool, Option("--tool-ahead", help="The controller reports the tool called for the next change, not that at work.")
]
StateFolder = Annotated[Path, Option(envvar=STATE_VARIABLE, metavar="DIR", help="That of `serve`. It keeps passwords.")]


@app.command()
def connect(
    url: Annotated[str, Argument(metavar="URL", help="http://HOST:5000, opc.tcp://HOST:4840 or mqtts://HOST/TOPIC.")],
    site: SiteFolder,
    name: Annotated[str | None, Option("--name", metavar="NAME", help="The shop's name for the machine.")] = None,
    device: Annotated[str | None, Option(metavar="NAME", help="Only this one of the address's machines.")] = None,
    signal: SignalChoices = None,
    means: Annotated[
        list[str] | None, Option(metavar="VALUE=STATE", help="A value of execution is running, paused or stopped.")
    ] = None,
    feed_unit: Annotated[str, Option(metavar="UNIT", help="OPC UA and MQTT: mm/min, mm/s or in/min.")] = "mm/min",
    tool_ahead: ToolAhead = False,
    user: Annotated[
        str | None, Option(metavar="NAME", help=f"The password is asked for, or taken from {PASSWORD_VARIABLE}.")
    ] = None,
    plain: Annotated[bool, Option("--plain", help="Allow OPC UA, or a password, without encryption.")] = False,
    ca_file: Annotated[Path | None, Option(metavar="PEM", help="The authority of a TLS server's certificate.")] = None,
    fingerprint: Annotated[str | None, Option(metavar="SHA256", help="OPC UA: the server's certificate.")] = None,
    preset: Annotated[str | None, Option(metavar="NAME", help="OPC UA: sinumerik or opc-40501.")] = None,
    time_field: Annotated[str | None, Option(metavar="FIELD", help="MQTT: a message's time.")] = None,
    counter_field: Annotated[str | None, Option(metavar="FIELD", help="MQTT: a message's number.")] = None,
    seconds: Annotated[float, Option(min=0, max=86400, metavar="N", help="How long to show the signals.")] = 3,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show them, and save no connection.")] = False,
    state: StateFolder = DEFAULT_STATE,
) -> None:
    """Find a machine's signals over MTConnect, OPC UA or MQTT, show them, and save the connection for `serve`."""
    from rich.live import Live

    from fedwear_client.sources.controllers.connecting import Connecting
    from fedwear_client.sources.controllers.connections import MACHINES_FILE, MachineConnection, pairs_in
    from fedwear_common.settings import refusing_invalid

    given: dict[str, object] = {"url": url, "device": device, "tool_ahead": tool_ahead, "plain": plain}
    given |= {"signals": pairs_in(signal or ()), "states": pairs_in(means or ())}
    given |= {"feed_unit": feed_unit, "preset": preset, "time_field": time_field, "counter_field": counter_field}
    given |= {"username": user, "fingerprint": fingerprint, "ca_file": str(ca_file.absolute()) if ca_file else None}
    with refusing_invalid("connect", "See `fedwear connect --help`."):
        connection = MachineConnection.model_validate(given)
    connecting = Connecting(site, ServiceFolder(state.resolve()), connection, _password(user), name)
    with Live(console=console, transient=True) as live:
        connecting.look(seconds, lambda: live.update(_signal_table(connecting.machines)))
    console.print(_signal_table(connecting.machines), soft_wrap=False)
    for machine in connecting.machines:
        for note in machine.notes():
            console.print(str(note))
        if machine.connection.fingerprint and not fingerprint:
            console.print(f"Compare its certificate's SHA-256 with the controller's: {machine.connection.fingerprint}")
    if not dry_run:
        names = connecting.save()
        console.print(f"Saved {', '.join(names)} in {site / MACHINES_FILE}. `fedwear serve` counts the cuts.")


def _password(user: str | None) -> str | None:
    """Never from the command line, which other users of the computer can read. None keeps the stored one."""
    if user is None or PASSWORD_VARIABLE in os.environ:
        return user and os.environ[PASSWORD_VARIABLE]
    if sys.stdin is not None and sys.stdin.isatty():
        return typer.prompt(f"Password of {user}", hide_input=True)
    return None


def _signal_table(machines: Sequence["FoundMachine"]) -> "Table":
    from rich.table import Table
    from rich.text import Text

    table = Table("Machine", "Signal", "Value", "From", box=None)
    for machine in machines:
        label = f"{machine.name} ({machine.listener.activity})"
        for signal, each in machine.listener.signals.items():
            value = f"{each.value:g}" if isinstance(each.value, float) else each.value
            table.add_row(*map(Text, (label, signal, "unknown" if value is None else str(value), each.place)))
            label = ""
    return table


@app.command()
def disconnect(
    name: Annotated[str, Argument(metavar="NAME", help="The machine.")],
    site: SiteFolder,
    state: StateFolder = DEFAULT_STATE,
) -> None:
    """Stop following a machine. Its tools and cuts stay."""
    from fedwear_client.sources.controllers import connecting

    connecting.disconnect(site, ServiceFolder(state.resolve()), name)
    console.print(f"{name} is no longer followed.")


@app.command()
def simulate_machine(
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes any free one.")] = 5000,
    host: Annotated[str, Option(metavar="ADDRESS", help="Where to listen.")] = "127.0.0.1",
    machines: Annotated[int, Option(min=1, max=1000, metavar="N", help="How many machines there are.")] = 1,
    pace: Annotated[float, Option(min=0.1, max=1000, metavar="N", help="How much faster than real time.")] = 1.0,
) -> None:
    """Run a simulated machine behind an MTConnect agent, to try `connect` on."""
    import time

    from fedwear.stand_in.machine import simulated_machines, simulated_names

    with simulated_machines(simulated_names(machines), host, port, pace=pace) as url:
        console.print(f"A simulated machine's agent is at {url} until you press Ctrl-C.")
        while True:
            time.sleep(3600)


def import_logs(folder: Path, site: Path, device: str | None, signals: Iterable[str], *, tool_ahead: bool) -> None:
    """Read a folder of SHDR logs into a site, and say what they held."""
    from fedwear_client.sources.controllers.connections import chosen_signals
    from fedwear_client.sources.controllers.imported_site import add_to_site
    from fedwear_client.sources.controllers.mtconnect.logs import read_logs
    from fedwear_common.data.names import counted

    with progress_bars("Importing logs") as progress:
        logs = read_logs(folder, device, chosen_signals(signals), tool_ahead=tool_ahead, progress=progress)
        added = add_to_site(site, logs.findings)
    console.print(*logs.summary(), *map(str, logs.notes), sep="\n")
    console.print(f"Added {counted(added, 'cut')} to {site}")
