"""The public datasets by name, and what importing any of them involves."""

import secrets
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module
from importlib.metadata import entry_points
from itertools import cycle
from pathlib import Path
from types import ModuleType

from fedwear.datasets.download import Download, opened
from fedwear_common.data.folder.loading import load_site
from fedwear_common.data.folder.writing import write_site
from fedwear_common.data.site import Site
from fedwear_common.errors import Problem, UserError
from fedwear_common.progress import Progress, silent

KINDS = ("matwi", "nasa", "nuaa", "phm2010", "piecuch", "turning", "vicomtech")
"""Each is a module here, with `read(download) -> Site` and the `CREDIT` that its users owe."""
GROUP = "fedwear.datasets"
"""An installed package adds a dataset with an entry point in this group, which names such a module of its own."""


@dataclass(frozen=True)
class Imported:
    """A dataset as a site, with the credit that its users owe, and notes on what was left out or assumed."""

    site: Site
    credit: str
    notes: tuple[str, ...]


def import_dataset(kind: str, source: Path | str, folder: Path | str, *, progress: Progress = silent) -> Imported:
    """Make the new site folder `folder`. It appears whole or not at all, and `source` is only read."""
    importer = _importer(kind)
    source, folder = Path(source), Path(folder)
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise UserError(Problem(str(folder), "exists, and is not an empty folder", "Name a new folder."))
    read: Callable[[Download], Site] = importer.read

    target = folder.resolve()
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
    draft.mkdir(parents=True)
    try:
        with opened(source, draft, progress) as download:
            write_site(_with_owners(read(download)), draft, link=True)
        load_site(draft)  # the checks that any site folder has to pass
        target.mkdir(exist_ok=True)
        for entry in list(draft.iterdir()):
            entry.rename(target / entry.name)
    finally:
        shutil.rmtree(draft)
    return Imported(load_site(folder), importer.CREDIT, tuple(download.notes))


def _importer(kind: str) -> ModuleType:
    """A built-in dataset keeps its name, whatever is installed."""
    if kind in KINDS:
        return import_module(f"{__package__}.{kind}")
    installed = entry_points(group=GROUP)
    if kind not in installed.names:
        remedy = f"Choose from {', '.join([*KINDS, *sorted(installed.names)])}, or install the package that has it."
        raise UserError(Problem("KIND", f"there is no dataset named {kind}", remedy))
    importer = installed[kind].load()
    if not (hasattr(importer, "read") and hasattr(importer, "CREDIT")):
        cause = f"its entry point names {installed[kind].value}, which lacks `read` or `CREDIT`"
        raise UserError(Problem(f"dataset {kind}", cause, "Name a module that has both, as docs/extending.md shows."))
    return importer


def _with_owners(site: Site) -> Site:
    """A dataset from one machine is dealt to three sites, measured tools first, so that it can be federated."""
    if any("site" in tool.labels or tool.split for tool in site.tools):
        return site
    in_turn = sorted(site.tools, key=lambda tool: not tool.readings)
    owners = {tool.name: owner for tool, owner in zip(in_turn, cycle("ABC"))}
    return site.with_tools(replace(tool, labels={**tool.labels, "site": owners[tool.name]}) for tool in site.tools)
