"""Why a site does not answer."""


class RefusalError(Exception):
    """`rule` and `reason` go to the coordinator, and so must say nothing of the data. `detail` stays at the site."""

    def __init__(self, rule: str, reason: str, detail: str = "") -> None:
        super().__init__(f"{reason} {detail}".rstrip())
        self.rule = rule
        self.reason = reason
        self.detail = detail
