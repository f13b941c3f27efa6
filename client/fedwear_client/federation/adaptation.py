"""What a site makes of a delivered model. It is kept apart from the delivered one, and no request can read it."""

import logging
from pathlib import Path

from fedwear_client.federation.frozen_snapshot import stored_snapshot
from fedwear_client.federation.state import SiteState, delivered_models
from fedwear_client.learning.personalisation import Choice, personalise
from fedwear_client.learning.selection import select
from fedwear_client.store.snapshot import load_snapshot
from fedwear_common.data.site import Site
from fedwear_common.models.model import load_model
from fedwear_common.storage import write_atomically

log = logging.getLogger("fedwear.site")

PERSONAL = "personal"
REASON = "reason.txt"


def adapt_latest(state: SiteState, site: Site) -> Choice | None:
    """Personalise the latest delivered model with the site's present data, and keep the best. None before any."""
    if not (delivered := delivered_models(state.folder)):
        return None
    strategy, snapshot = state.policy().learning, stored_snapshot(state.database)
    contributed = snapshot.selected if snapshot else site.with_tools(())
    choice = personalise(load_model(delivered[-1]), select(site, strategy), strategy, contributed=contributed)
    folder = state.folder / PERSONAL / delivered[-1].name
    choice.model.save(folder)
    write_atomically(folder / REASON, f"{choice.reason}\n".encode())
    return choice


def after_delivery(state: SiteState, site_folder: Path | None) -> None:
    """Transfer, if that is the site's strategy. How it went is the site's own affair, so nothing is raised."""
    try:
        is_due = state.policy().learning.transfers and current_reason(state) is None
        site = load_snapshot(site_folder.resolve(), state.folder) if is_due and site_folder else None
        if site and (choice := adapt_latest(state, site)):
            log.info("%s", choice.reason)
    except Exception:
        log.exception("Could not adapt the delivered model, which is used as it is.")


def current_model(state: SiteState) -> Path | None:
    """The folder of the model to use: the site's choice for the latest run, or else what that run delivered."""
    if not (delivered := delivered_models(state.folder)):
        return None
    personal = state.folder / PERSONAL / delivered[-1].name
    return personal if (personal / REASON).exists() else delivered[-1]


def current_reason(state: SiteState) -> str | None:
    folder = current_model(state)
    return (folder / REASON).read_text(encoding="utf-8").strip() if folder and (folder / REASON).exists() else None
