"""Which site a state folder is about. One site's readings must never land on another's tools."""

from pathlib import Path

from sqlalchemy import Engine, delete, insert, select

from fedwear_client.service.book.database import OWNER
from fedwear_client.service.folder import ServiceFolder
from fedwear_common.data.site_file import SITE_FILE
from fedwear_common.errors import Problem, UserError


def is_about(engine: Engine, site_folder: Path, name: str) -> bool:
    """It is the same folder, or has the same name as one that is gone, and so was moved."""
    with engine.begin() as connection:
        owner = connection.execute(select(OWNER)).first()
    if owner is None or Path(owner.folder) == site_folder:
        return True
    return owner.name == name and not Path(owner.folder, SITE_FILE).exists()


def claim(engine: Engine, folder: ServiceFolder, site_folder: Path, name: str) -> None:
    with engine.begin() as connection:
        owner = connection.execute(select(OWNER)).first()
    if owner and not is_about(engine, site_folder, name):
        cause = f"it holds what was entered for the site {owner.name} in {owner.folder}"
        raise UserError(Problem(str(folder.state), cause, "Give this site a state folder of its own, with --state."))
    if owner is None or tuple(owner) != (str(site_folder), name):
        with engine.begin() as connection:
            connection.execute(delete(OWNER))
            connection.execute(insert(OWNER).values(folder=str(site_folder), name=name))
