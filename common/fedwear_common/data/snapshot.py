"""A site's value as JSON and back, without loss. Files are referred to, not included."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from fedwear_common.data.site import Site
from fedwear_common.errors import Problem, UserError


class _Snapshot(BaseModel):
    format: Literal[1]
    site: Site


def site_to_json(site: Site) -> bytes:
    """The site with the number of this format, for storing."""
    return _Snapshot(format=1, site=site).model_dump_json().encode()


def site_from_json(content: bytes | str, *, place: str | Path = "snapshot") -> Site:
    """The site that `site_to_json` stored. `place` names the content in an error."""
    try:
        return _Snapshot.model_validate_json(content).site
    except ValidationError as error:
        cause = "this snapshot of a site is damaged, or was made by a newer fedwear"
        raise UserError(Problem(str(place), cause, "Upgrade fedwear, or start the run again.")) from error
