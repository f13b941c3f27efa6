"""The one snapshot, for other processes: a site's files, overlaid with what its service was told."""

from pathlib import Path

from fedwear_client.service.folder import ServiceFolder
from fedwear_common.data.folder import load_site
from fedwear_common.data.site import Site
from fedwear_common.data.site_file import SITE_FILE


def load_snapshot(site_folder: Path, state: Path | None = None) -> Site:
    """Entries come from the folder `state`, or the usual one, if it has any about this site."""
    folder = ServiceFolder(state.absolute()) if state else ServiceFolder.usual()
    if not folder.database.is_file():
        return load_site(site_folder)

    from fedwear_client.service.book.database import open_database
    from fedwear_client.service.book.logbook import Logbook
    from fedwear_client.service.book.owner import is_about

    site_folder, engine = resolved(site_folder), open_database(folder.database)
    try:
        book = Logbook(site_folder, folder, engine)
        return book.site() if is_about(engine, site_folder, book.filed.name) else book.filed
    finally:
        engine.dispose()


def resolved(site_folder: Path) -> Path:
    """The folder, also where its site.toml was named."""
    return (site_folder.parent if site_folder.name == SITE_FILE else site_folder).resolve()
