"""The base of all validated settings, the kinds of value that they share, and the words for a refused one."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

Identifier = Annotated[str, Field(pattern=r"^[a-z][a-z0-9-]{0,39}$")]
"""Looked up in a table; it cannot spell a file, a URL or an import."""

Label = Annotated[str, Field(min_length=1, max_length=120, pattern=r"^[^\x00-\x1f\x7f]+$")]
"""A user's name for something. It is only ever compared and shown."""


class Settings(BaseModel):
    """Frozen, finite, and strict about unknown keys, so that a misspelt one is never ignored."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def first_cause(error: ValidationError) -> str:
    """The first thing that failed validation, as `key.subkey: cause`.

    >>> class Limit(Settings):
    ...     wear_um: float = Field(gt=0)
    >>> try:
    ...     Limit(wear_um=-1)
    ... except ValidationError as error:
    ...     first_cause(error)
    'wear_um: Input should be greater than 0'
    """
    return ": ".join(filter(None, key_and_cause(error.errors()[0])))


def key_and_cause(error: Mapping[str, Any]) -> tuple[str, str]:
    """One item of a ValidationError's `errors()` in words: its dotted key, which may be empty, and what is wrong."""
    return ".".join(map(str, error["loc"])), error["msg"].removeprefix("Value error, ")
