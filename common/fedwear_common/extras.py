"""The optional extra `fedwear[torch]`, which the neural networks need and a plain install leaves out."""

from importlib.util import find_spec

INSTALL_TORCH = "Install it with `pip install '.[torch]'`, in the folder of fedwear's source"


def has_torch() -> bool:
    """Whether PyTorch is installed. It is looked for and not imported, which would take seconds."""
    return find_spec("torch") is not None
