"""The kinds of mistake that the API tells apart."""

from fedwear_common.errors import Problem, UserError


class NotFoundError(UserError):
    """There is no such tool, cut or model."""


class ClashError(UserError):
    """The request is sound, but contradicts what the service already knows."""


class TooLargeError(UserError):
    """A request or a file is past its limit."""

    def __init__(self, what: str, limit_bytes: int) -> None:
        super().__init__(Problem(what, f"it is larger than {limit_bytes / 1e6:g} MB", "Split it, or export less."))
