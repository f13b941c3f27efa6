"""The base of all validated settings and documents, the kinds of value they share, and the words for a refusal."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    ValidationError,
    model_serializer,
)

from fedwear_common.errors import Problem, UserError
from fedwear_common.storage import write_atomically

Identifier = Annotated[str, Field(pattern=r"^[a-z][a-z0-9-]{0,39}$")]
"""Looked up in a table; it cannot spell a file, a URL or an import."""

Label = Annotated[str, Field(min_length=1, max_length=120, pattern=r"^[^\x00-\x1f\x7f]+$")]
"""A user's name for something. It is only ever compared and shown."""


class Settings(BaseModel):
    """Frozen, finite, and strict about unknown keys, so that a misspelt one is never ignored."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


IN_FULL = "in full"
"""As the context of a dump, it has `GrownSettings` write all their fields."""


class GrownSettings(Settings):
    """Settings with fields that were `ADDED` after a release. Those are written only where they are not the default.

    What the release stored thus keeps its text, and the digest by which it is known.
    """

    ADDED: ClassVar[tuple[str, ...]]

    @model_serializer(mode="wrap")
    def _without_added_defaults(  # type: ignore[no-untyped-def]
        self, serialise: SerializerFunctionWrapHandler, info: SerializationInfo
    ):
        """A return type would replace the fields in the JSON schema."""
        written = serialise(self)
        for name in self.ADDED:
            if info.context != IN_FULL and getattr(self, name) == type(self).model_fields[name].default:
                written.pop(name, None)
        return written


class Document(Settings):
    """A JSON file with a format version."""

    KIND: ClassVar[str]
    REMEDY: ClassVar[str] = ""
    MOST_BYTES: ClassVar[int] = 2**20

    format: Literal[1] = 1

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read the file. One of another kind is refused with `KIND` and `REMEDY` in the message."""
        with path.open("rb") as file:
            content = file.read(cls.MOST_BYTES + 1)
        if len(content) > cls.MOST_BYTES:
            raise UserError(Problem(str(path), f"too large for {cls.KIND}", cls.REMEDY))
        with refusing_invalid(path, cls.REMEDY, cause=f"not {cls.KIND} ({{}})"):
            return cls.model_validate_json(content.removeprefix(b"\xef\xbb\xbf"))

    def save(self, path: Path) -> None:
        write_atomically(path, self.model_dump_json(indent=2).encode())


@contextmanager
def refusing_invalid(place: str | Path, remedy: str, *, cause: str = "{}") -> Iterator[None]:
    """Turn a failed validation into a UserError. In `cause`, `{}` stands for the first thing that failed."""
    try:
        yield
    except ValidationError as error:
        raise UserError(Problem(str(place), cause.format(first_cause(error)), remedy)) from error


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
