"""`fedwear serve`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from fedwear.commands.options import Certificate, Host, PlainHttp, Port, PrivateKey, SiteFolder
from fedwear.terminal import console, progress_bars
from fedwear_client.store.folder import DEFAULT_STATE, STATE_VARIABLE

app = typer.Typer()


@app.command()
def serve(
    site: SiteFolder,
    port: Port = 8000,
    state: Annotated[
        Path, Option(envvar=STATE_VARIABLE, metavar="DIR", help="Where entries and models are kept.")
    ] = DEFAULT_STATE,
    watch: Annotated[
        Path | None, Option(metavar="DIR", help="Where new recordings arrive.", show_default="inbox in --state")
    ] = None,
    model: Annotated[
        Path | None, Option("--from", metavar="MODEL", help="A wear or tool-life model from elsewhere to offer.")
    ] = None,
    host: Host = "127.0.0.1",
    login: Annotated[bool, Option("--login", help="Ask for a key on loopback too, as behind a proxy.")] = False,
    certificate: Certificate = None,
    private_key: PrivateKey = None,
    plain_http: PlainHttp = False,
) -> None:
    """Run the site's page and REST API: which tool to change, and which to measure."""
    from fedwear_client.service.serving import open_service
    from fedwear_common.deployment.service import act_as_service
    from fedwear_common.web.listening import Listening

    act_as_service()
    listening = Listening(host, port, login, certificate, private_key, plain_http)
    with ExitStack() as opened:
        with progress_bars("Opening the site"):
            serving = opened.enter_context(open_service(site, state, listening, inbox=watch, model=model))
        floor = serving.floor
        console.print(f"Serving {floor.book.filed.name} at {serving.url}")
        if not floor.book.is_set_up:
            console.print("The folder has no site.toml yet. Open that address to set the site up.")
        console.print(f"Watching {floor.watcher.folder}")
        for line in serving.how_to_enter(floor.folder, listening):
            console.print(line)
        console.print("Ctrl-C stops it.")
        serving.run()
