"""Nested dataclasses of arrays as one flat set of named arrays, which is what safetensors stores."""

from dataclasses import fields, is_dataclass
from itertools import count, takewhile
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import numpy as np

from fedwear_common.arrays import Array, Arrays, prefixed, under

Value = TypeVar("Value")


def pack(value: Any) -> dict[str, Array]:
    """A field is an array, a number, a dataclass, a tuple of one of these, or None in place of a dataclass."""
    if is_dataclass(value):
        parts = {field.name: getattr(value, field.name) for field in fields(value)}
    elif isinstance(value, tuple):
        parts = {str(index): each for index, each in enumerate(value)}
    else:
        return {} if value is None else {"": np.array(value, order="C")}
    return {key: array for name, part in parts.items() for key, array in prefixed(f"{name}/", pack(part)).items()}


def unpack(kind: type[Value], arrays: Arrays) -> Value:
    """The inverse of `pack`. Only the declared types are ever made. Raises KeyError for a missing array."""
    return kind(**{name: _unpack(hint, under(f"{name}/", arrays)) for name, hint in get_type_hints(kind).items()})


def _unpack(hint: Any, arrays: Arrays) -> Any:
    if get_origin(hint) is UnionType:
        return _unpack(get_args(hint)[0], arrays) if arrays else None
    if get_origin(hint) is tuple:
        parts = takewhile(bool, (under(f"{index}/", arrays) for index in count()))
        return tuple(_unpack(get_args(hint)[0], part) for part in parts)
    if isinstance(hint, type) and is_dataclass(hint):
        return unpack(hint, arrays)
    return float(arrays[""]) if hint is float else arrays[""]
