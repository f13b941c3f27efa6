"""The software that a result rests on: its versions for the record, and a fingerprint for results that are reused."""

import hashlib
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from pathlib import Path

from fedwear.evaluation.evidence import versions
from fedwear_common.models import optimisers
from fedwear_common.outputs import sha256_of
from fedwear_common.task import known_models
from fedwear_common.task.task import Task

_LIBRARIES = ("fedwear", "flwr", "numpy", "scipy", "pywavelets", "scikit-learn", "torch", "opacus", "pandas")
_OWN_PACKAGES = ("fedwear", "fedwear_client", "fedwear_common", "fedwear_server")


def software(tasks: Iterable[Task] = ()) -> dict[str, str]:
    """The versions of fedwear, of its libraries, and of the distributions that these tasks' plug-ins come from."""
    return versions([*_LIBRARIES, *(each.dist.name for each in _plug_ins(tasks) if each.dist)])


def fingerprint(tasks: Iterable[Task] = ()) -> str:
    """A digest of those versions, and of the source of fedwear and of the plug-ins, since an edit changes no version.

    A process goes on running the code that it imported. So the source counts both as it is now and as this process
    first saw it, and what a notebook computes after an edit is never taken for the result of the edited code.
    """
    tasks = list(tasks)
    packages = sorted({*_OWN_PACKAGES, *(name for each in _plug_ins(tasks) for name in _top_level_names(each))})
    sources = [(_first_source_digest(package), _source_digest(package)) for package in packages]
    return _digest((sorted(software(tasks).items()), sources))


def _plug_ins(tasks: Iterable[Task]) -> Iterator[EntryPoint]:
    for task in tasks:
        yield from entry_points(group=known_models.GROUP, name=task.model)
        yield from entry_points(group=optimisers.GROUP, name=task.strategy.optimiser)


def _top_level_names(plug_in: EntryPoint) -> set[str]:
    """The packages and modules of its distribution, any of which it may import.

    An editable installation lists none of them among its files, but setuptools names them in top_level.txt.
    """
    names = {plug_in.module.partition(".")[0]}
    if plug_in.dist:
        names.update((plug_in.dist.read_text("top_level.txt") or "").split())
        names.update(path.parts[0].removesuffix(".py") for path in plug_in.dist.files or () if path.suffix == ".py")
    return set(filter(str.isidentifier, names))


def _source_digest(package: str) -> str:
    return _digest([sha256_of(path) for path in _source_files(package)])


_first_source_digest = cache(_source_digest)


def _source_files(package: str) -> list[Path]:
    """An editor's lock may be a link to nowhere with the name of a source file."""
    spec, paths = find_spec(package), []
    if spec and spec.submodule_search_locations:
        paths = [path for folder in spec.submodule_search_locations for path in Path(folder).rglob("*.py")]
    elif spec and spec.origin:
        paths = [Path(spec.origin)]
    return sorted(filter(Path.is_file, paths))


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()
