"""HDF5. Units and the sample rate may be attributes of a dataset, or of any group above it."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py

from fedwear_common.data import limits
from fedwear_common.data.formats.reader import Contents, Variable, as_string, contents_of_arrays

_NOT_NUMBERS_IN_MATLAB = ("char", "logical", "cell")
# From the HDF5 file format specification, "Global Heap".
_HEAP = b"GCOL\x01"
_HEAP_OBJECT = struct.Struct("<H6xQ")


class _CheckedFile(io.FileIO):
    """The HDF5 library loops for ever over a global heap in which an object has no size, so each is walked first."""

    def readinto(self, buffer: Any, /) -> int:
        start = self.tell()
        if self.read(len(_HEAP)) == _HEAP:
            self._walk_heap(start)
        self.seek(start)
        return super().readinto(buffer)

    def _walk_heap(self, start: int) -> None:
        self.seek(start)
        at, end = start + _HEAP_OBJECT.size, start + _HEAP_OBJECT.unpack(self.read(_HEAP_OBJECT.size))[1]
        while at + _HEAP_OBJECT.size <= end:
            self.seek(at)
            index, size = _HEAP_OBJECT.unpack(self.read(_HEAP_OBJECT.size))
            step = size if index == 0 else _HEAP_OBJECT.size + size + -size % 8  # 0 is the free space
            if step < _HEAP_OBJECT.size or at + step > end:
                raise ValueError("a heap of texts is damaged")
            at += step


@contextmanager
def open_file(path: Path) -> Iterator[Contents]:
    """The numeric datasets of a file, which are read only as their blocks are asked for."""
    with _CheckedFile(path) as stream, h5py.File(stream, "r") as file:
        variables: list[Variable] = []

        def collect(name: str, node: h5py.HLObject) -> None:
            # Links, virtual datasets and external storage could name any file on this machine, so none is followed.
            if not isinstance(node, h5py.Dataset) or name.startswith("#") or node.is_virtual or node.external:
                return
            if node.size and as_string(node.attrs.get("MATLAB_class")) not in _NOT_NUMBERS_IN_MATLAB:
                variables.append(Variable(name, node, _attributes(node)))
                limits.refuse_above(4 * limits.RECORDING_COLUMNS, len(variables), "datasets", path)

        file.visititems(collect)
        limits.refuse_expansion(path, sum(each.array.nbytes for each in variables))
        yield contents_of_arrays(variables)


def _attributes(node: h5py.HLObject) -> dict[str, Any]:
    own = {as_string(key): node.attrs[key] for key in node.attrs if not as_string(key).startswith("MATLAB_")}
    if node.name == "/":
        return own
    return own | {key: value for key, value in _attributes(node.parent).items() if key not in own}
