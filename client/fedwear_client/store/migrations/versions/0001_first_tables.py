"""The first tables."""

from alembic import op
from sqlalchemy import Column, Float, Integer, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table("owner", *_texts("folder", "name"))
    op.create_table("entries", _number(), *_texts("time", "kind", "body"))
    op.create_table(
        "deliveries", Column("path", Text, primary_key=True), *_texts("stamp", "time", "outcome", "message")
    )
    op.create_table(
        "models",
        _number(),
        *_texts("time", "origin", "source"),
        Column("budget_s", Float, nullable=False),
        *_texts("data", "stage", "failure"),
    )
    op.create_table("adoptions", _number(), *_texts("time"), Column("model", Integer, nullable=False))


def _number() -> Column[int]:
    return Column("number", Integer, primary_key=True)


def _texts(*names: str) -> list[Column[str]]:
    return [Column(name, Text, nullable=False) for name in names]
