"""The site's model: a delivered model, personalised as the site's policy says.

It is the one that `site status` names and that the board builds on. It is kept apart from the delivered one, and no
request can read it.
"""

import sys
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from fedwear_client.federation.kept_sums import kept_for
from fedwear_client.federation.state import MODELS, PERSONAL, SiteState, delivered_models, open_state
from fedwear_client.learning.personalisation import Choice, personalise
from fedwear_client.learning.selection import select
from fedwear_client.store.snapshot import load_snapshot
from fedwear_common.data.digest import digest
from fedwear_common.data.site import Site
from fedwear_common.deployment.processes import Worker, locked, lower_priority
from fedwear_common.errors import UserError
from fedwear_common.models.linear.levels import nearest_group
from fedwear_common.models.model import Gain, Model, load_model
from fedwear_common.progress import Progress, silent
from fedwear_common.storage import write_atomically

REASON = "reason.txt"
"""Written last, so it marks a folder as complete."""
AS_DELIVERED = "It is the shared model, as it was delivered."


@dataclass(frozen=True)
class SiteModel:
    """Where the site's model lies, and why it was chosen."""

    folder: Path
    reason: str

    @property
    def gain(self) -> Gain | None:
        """The site's error alone and after joining; None until it has two measured tools to compare them on."""
        return load_model(self.folder).card.gain


def site_model(state: SiteState, run: str) -> SiteModel:
    """What the site has made of a run's model so far: its own choice, or else the model as it came."""
    personal = state.folder / PERSONAL / run
    if (personal / REASON).exists():
        return SiteModel(personal, (personal / REASON).read_text(encoding="utf-8").strip())
    return SiteModel(state.folder / MODELS / run, AS_DELIVERED)


def personalised(state: SiteState, delivered: Model, site: Site, progress: Progress = silent) -> Choice:
    """The model that the site's strategy makes of a delivered one, with this data."""
    strategy = state.policy().learning
    shared = nearest_group(delivered, site)
    if not strategy.transfers:
        return Choice(shared, "shared", reason=AS_DELIVERED)
    return personalise(shared, select(site, strategy), strategy, kept=kept_for(state.folder, shared), progress=progress)


def update_site_model(state: SiteState, run: str, site: Site, progress: Progress = silent) -> SiteModel:
    """Personalise a run's model and keep the result, unless the node or the service did so with the same data."""
    if state.policy().learning.transfers:
        folder, data_digest = state.folder / PERSONAL / run, digest(site)
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder.parent / "lock"):
            if not (folder / REASON).exists() or load_model(folder).card.data_digest != data_digest:
                choice = personalised(state, load_model(state.folder / MODELS / run), site, progress)
                card = choice.model.card.model_copy(update={"data_digest": data_digest})
                (folder / REASON).unlink(missing_ok=True)
                replace(choice.model, card=card).save(folder)
                write_atomically(folder / REASON, f"{choice.reason}\n".encode())
    return site_model(state, run)


class Personaliser:
    """Updates the site's model after each delivery, in a process of its own, so that no reply has to wait for it."""

    def __init__(self, state: SiteState, site_folder: Path | None) -> None:
        self._state, self._site_folder = state, site_folder
        self._child: Worker | None = None

    def __call__(self) -> None:
        """Start with the latest delivery, and drop the work on any earlier one."""
        if self._child:
            self._child.close()
        if self._site_folder and self._state.policy().learning.transfers:
            self._child = Worker(__name__, self._state.folder, self._site_folder)
            self._child.give_way()


def main(state_folder: str, site_folder: str) -> None:
    """The process of a `Personaliser`. What it prints goes to the site's log."""
    lower_priority()
    state = open_state(Path(state_folder))
    with closing(state.database):
        try:
            site = load_snapshot(Path(site_folder).resolve(), state.folder)
            print(update_site_model(state, delivered_models(state.folder)[-1].name, site).reason)
        except UserError as error:
            print(f"Could not adapt the delivered model, which is used as it is. {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
