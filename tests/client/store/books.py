"""Logbooks without a service around them."""

import io
import itertools
import zipfile

import numpy as np
import sqlalchemy

from fedwear_client.store.database import open_database
from fedwear_client.store.export import archive
from fedwear_client.store.folder import ServiceFolder
from fedwear_client.store.logbook import Logbook

SITE_TOML = """name = "shop"
parameters = ["speed_m_min", "material"]
sample_rate_hz = 1000
[channels]
fx = { kind = "force", unit = "N" }
fy = { kind = "force", unit = "N" }
"""


SEEDS = itertools.count()


def recording(samples=2000, channels=("fx", "fy")):
    values = np.random.default_rng(next(SEEDS)).normal(size=(samples, len(channels)))
    return "\n".join([",".join(channels), *(",".join(f"{each:.4f}" for each in row) for row in values), ""])


def small_site(folder):
    """A site with one finished tool."""
    folder.mkdir(parents=True)
    (folder / "site.toml").write_text(SITE_TOML)
    rows = "".join(f"old,{cut},{2 * cut},{50 * cut},100,steel,worn\n" for cut in range(1, 7))
    (folder / "cuts.csv").write_text(f"tool,cut,cutting_time_min,wear_um,speed_m_min,material,end_reason\n{rows}")
    return folder


def worn_site(folder, readings_um, settings=""):
    """A site whose tools H0, H1, ... left worn, each with these readings after its cuts of 2 minutes."""
    rows = (f"H{n},{cut},{2 * cut},{um}" for n, own in enumerate(readings_um) for cut, um in enumerate(own, start=1))
    (folder / "cuts.csv").write_text("\n".join(["tool,cut,cutting_time_min,wear_um", *rows]))
    (folder / "tools.csv").write_text("\n".join(["tool,end_reason", *(f"H{n},worn" for n in range(len(readings_um)))]))
    (folder / "site.toml").write_text(f"wear_limit_um = 300\n{settings}")
    return folder


def open_book(site, state):
    folder = ServiceFolder(state)
    for path in (folder.scratch, folder.files, folder.inbox):
        path.mkdir(parents=True, exist_ok=True)
    engine = open_database(folder.database)
    sqlalchemy.event.listen(engine, "checkout", lambda driver, *_: driver.execute("PRAGMA synchronous = OFF"))
    return Logbook(site, folder, engine)


def restarted(book):
    return open_book(book.site_folder, book.folder.state)


def exported(book, folder):
    """The logbook of a service that starts from nothing but the export."""
    zipfile.ZipFile(io.BytesIO(b"".join(archive(book, {})))).extractall(folder / "site")
    return open_book(folder / "site", folder / "state")


def cuts_of(book, tool):
    return [(cut.number, cut.cutting_time_min, cut.wear_um) for cut in book.tool_log(tool).tool.cuts]
