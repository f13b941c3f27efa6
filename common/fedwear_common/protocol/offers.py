"""When the sites may be added up again, which each of them works out from their signed offers.

Two sums reveal their difference. So every sum holds tools of at least `min_sites` sites that no earlier sum held. In
any combination of sums, those tools of the latest one then cancel against nothing, and the combination rests on at
least `min_sites` sites, whoever has joined, left or returned and however the task has changed.

The one exception is a sum to which every site that it could show has consented.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from fedwear_common.protocol.roster import Roster
from fedwear_common.protocol.wire import Group, Offer, RunInvitation, WireError, digest_of, pack, read_answers


@dataclass(frozen=True)
class Offers:
    """The offers of a sum's participants, by name. There are none where no site's policy asks for them.

    >>> offers = Offers({name: Offer(min_sites=3, has_new_tools=name == "d") for name in "abcd"})
    >>> offers.with_new_tools, offers.change_together
    (('d',), False)
    """

    by_site: Mapping[str, Offer]

    @classmethod
    def of(cls, group: Group, roster: Roster) -> "Offers":
        """Those that a group relays. Raises WireError unless each participant signed one for this very run."""
        if not group.offers:
            return cls({})
        invitation = digest_of(pack(RunInvitation(terms=group.terms)))
        answers = read_answers(group.offers, roster.members_named(group.participants), invitation)
        offers = {name: answer.reply.offer for name, answer in answers if answer.reply.offer}
        if len(offers) < len(group.participants):
            raise WireError("a site has declined the run")
        return cls(offers)

    @property
    def min_sites(self) -> int:
        """The strictest policy decides."""
        return max((offer.min_sites for offer in self.by_site.values()), default=1)

    @property
    def are_checked(self) -> bool:
        """Whether the sites work out each request themselves, from the replies to the one before."""
        return any(offer.checks_requests for offer in self.by_site.values())

    @property
    def with_new_tools(self) -> tuple[str, ...]:
        return tuple(name for name, offer in self.by_site.items() if offer.has_new_tools)

    @property
    def change_together(self) -> bool:
        """Whether enough sites have new tools for a sum of them all."""
        return self.min_sites == 1 or len(self.with_new_tools) >= self.min_sites

    def by_consent(self, last_sum: Collection[str]) -> tuple[str, ...]:
        """The sites that may be summed without new tools, after a sum of the sites `last_sum`.

        All of those have to consent, or the difference would be the whole share of one that does not. For the same
        reason a site that missed the last sum stays out: its owner consented to showing a change, and not the share.
        """
        consenting = [name for name, offer in self.by_site.items() if offer.consents]
        if not set(last_sum) <= set(consenting):
            return ()
        returning = {name for name in consenting if last_sum and name not in last_sum and self.by_site[name].after}
        return tuple(name for name in consenting if name not in returning)


def too_few_new(sites: int, min_sites: int) -> str:
    """Why no new sum is allowed, as the coordinator and the sites say it."""
    return (
        f"The sites have `min_sites = {min_sites}`, but {sites} would contribute new tools. A new sum needs that many, "
        "or its difference from an earlier one would show single sites."
    )
