"""The `fedwear` command."""

import importlib
import io
import os
import sys

import typer

from fedwear.terminal import errors
from fedwear_common.errors import UserError
from fedwear_common.extras import explaining_missing_extra
from fedwear_common.storage import FULL

COMMANDS = {
    "First steps": ("demo", "onboarding"),
    "At a site": ("serve", "machines", "wear", "life", "machining", "saliency"),
    "In a federation": ("site", "server", "task", "compose"),
    "Research": ("research", "leaderboard", "datasets"),
}
"""The modules of `fedwear.commands`, as the help groups them."""

FORMER_FLAGS = {"limit-um": "wear-limit-um"}
"""Spellings that the manual of an earlier release shows, and today's. They work, but no help lists them."""

app = typer.Typer(
    help="Train one CNC tool-wear model across factories, without sharing their data.",
    no_args_is_help=True,
    context_settings={"token_normalize_func": lambda flag: FORMER_FLAGS.get(flag, flag)},
    add_completion=False,
    pretty_exceptions_enable=False,
)
for panel, modules in COMMANDS.items():
    for module in modules:
        own = importlib.import_module(f"fedwear.commands.{module}").app
        for command in own.registered_commands:
            command.rich_help_panel = panel
        app.add_typer(own, rich_help_panel=panel)


def main() -> None:
    """Run the command. A user's mistake is printed without a traceback, and ends with exit code 2."""
    # The matrices are small, and threads that wait for each other take four times as long on a busy machine.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # some consoles have no µ
    try:
        with explaining_missing_extra("this command"):
            app()
    except UserError as error:
        errors.print(str(error))
        sys.exit(2)
    except OSError as error:
        if error.errno in FULL:
            errors.print(f"{error.filename or 'Saving'}: the disk is full. Make room on it, and run the command again.")
            sys.exit(2)
        if error.filename is None:
            raise
        errors.print(f"{error.filename}: {error.strerror}. Check the path, its permissions and the free space.")
        sys.exit(2)
