"""The optional extra `fedwear[torch]`, which the neural networks need and a plain install leaves out."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from fedwear_common.errors import Problem, UserError

INSTALL_TORCH = "Install it with `pip install '.[torch]'`, in the folder of fedwear's source."
PACKAGES = ("torch", "torchvision", "opacus", "huggingface_hub")
"""What the extra installs, by the names that are imported."""


def has_torch() -> bool:
    """Whether PyTorch is installed. It is looked for and not imported, which would take seconds."""
    return find_spec("torch") is not None


def require_torch(place: str) -> None:
    """Raise a UserError unless PyTorch is installed. `place` is what needs it, in the user's words."""
    if not has_torch():
        raise _not_installed(place, "torch")


@contextmanager
def explaining_missing_extra(place: str) -> Iterator[None]:
    """Turn a failed import of one of the extra's packages into a UserError, for code that may or may not need them."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package not in PACKAGES:
            raise
        raise _not_installed(place, package) from error


def _not_installed(place: str, package: str) -> UserError:
    return UserError(Problem(place, f"it needs {package}, which a plain install of fedwear leaves out", INSTALL_TORCH))
