"""The service's SQLite database. A change to these tables needs a script in migrations/versions."""

from datetime import UTC, datetime
from pathlib import Path
from sqlite3 import Connection as Driver

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import (
    URL,
    Column,
    Connection,
    Engine,
    Float,
    Integer,
    MetaData,
    Table,
    Text,
    create_engine,
    delete,
    event,
    insert,
    select,
)
from sqlalchemy.exc import DatabaseError

from fedwear_client.store.folder import ServiceFolder
from fedwear_common.data.folder.site_file import SITE_FILE
from fedwear_common.errors import Problem, UserError

METADATA = MetaData()

OWNER = Table("owner", METADATA, Column("folder", Text, nullable=False), Column("name", Text, nullable=False))
"""One row: the site that all this is about."""

ENTRIES = Table(
    "entries",
    METADATA,
    Column("number", Integer, primary_key=True),
    Column("time", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("body", Text, nullable=False),
)
"""Only ever added to: a correction is a further entry."""

DELIVERIES = Table(
    "deliveries",
    METADATA,
    Column("path", Text, primary_key=True),
    Column("stamp", Text, nullable=False),
    Column("time", Text, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("message", Text, nullable=False),
)

MODELS = Table(
    "models",
    METADATA,
    Column("number", Integer, primary_key=True),
    Column("time", Text, nullable=False),
    Column("origin", Text, nullable=False),
    Column("source", Text, nullable=False),
    Column("budget_s", Float, nullable=False),
    Column("data", Text, nullable=False),
    Column("stage", Text, nullable=False),
    Column("failure", Text, nullable=False),
)

ADOPTIONS = Table(
    "adoptions",
    METADATA,
    Column("number", Integer, primary_key=True),
    Column("time", Text, nullable=False),
    Column("model", Integer, nullable=False),
)


def now() -> datetime:
    return datetime.now(UTC)


def open_database(path: Path) -> Engine:
    """Create it, or bring it up to date, in one transaction."""
    engine = create_engine(URL.create("sqlite", database=str(path)), connect_args={"timeout": 30})
    event.listen(engine, "connect", _configure)
    event.listen(engine, "begin", _begin)
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    try:
        with engine.begin() as connection:
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
    except CommandError as error:
        raise UserError(Problem(str(path), "written by a newer fedwear", "Upgrade fedwear.")) from error
    except DatabaseError as error:
        remedy = "Check the free space and the permissions, or restore it from a backup."
        raise UserError(Problem(str(path), f"cannot be opened ({error.orig})", remedy)) from error
    return engine


def _configure(driver: Driver, _: object) -> None:
    driver.isolation_level = None  # the driver would leave changes of the schema out of transactions
    driver.execute("PRAGMA synchronous = EXTRA")  # a commit outlasts a power cut


def _begin(connection: Connection) -> None:
    connection.exec_driver_sql("BEGIN")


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
