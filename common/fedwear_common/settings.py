"""The base of all validated settings, and the kinds of value that they share."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Identifier = Annotated[str, Field(pattern=r"^[a-z][a-z0-9-]{0,39}$")]
"""Looked up in a table; it cannot spell a file, a URL or an import."""

Label = Annotated[str, Field(min_length=1, max_length=120, pattern=r"^[^\x00-\x1f\x7f]+$")]
"""A user's name for something. It is only ever compared and shown."""


class Settings(BaseModel):
    """Frozen, finite, and strict about unknown keys, so that a misspelt one is never ignored."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
