"""Putting a delivered model into use without a person, where the site has chosen that."""

import logging

from fedwear_client.service.models.registry import ModelRegistry
from fedwear_client.store.folder import ServiceFolder
from fedwear_common.settings import Document

log = logging.getLogger(__name__)


class AdoptionRule(Document):
    """Whether the latest delivered model goes into use by itself when it wins on the site's own tools."""

    KIND = "a rule for adopting models"
    REMEDY = "Delete it, and choose again on the Models page."

    is_automatic: bool = False

    @classmethod
    def of(cls, folder: ServiceFolder) -> "AdoptionRule":
        """The site's choice. Without one, a person adopts."""
        return cls.load(folder.adoption) if folder.adoption.is_file() else cls()


def adopt_if_better(registry: ModelRegistry, folder: ServiceFolder) -> None:
    """Apply the site's rule. A model that someone has rolled back from is no candidate, and so stays out."""
    with registry.lock:
        delivered = [each.number for each in registry.candidates() if each.origin == "federated"]
        if not delivered or not AdoptionRule.of(folder).is_automatic:
            return
        comparison, in_use, trial = registry.comparison(delivered[-1]), registry.in_use, registry.trial
        has_met_its_rival = in_use is None or (trial is not None and in_use.number in trial.scores)
        if comparison and comparison.outcome == "better" and has_met_its_rival:
            registry.adopt(delivered[-1])
            log.info("Adopted by itself. %s", comparison.verdict)
