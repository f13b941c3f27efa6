"""What a site has put into sums without noise, and so what it can offer for the next one."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from fedwear_client.federation.database import Database
from fedwear_client.federation.policy import Policy, RefusalError, learned_tools
from fedwear_common.data.site import Site
from fedwear_common.protocol.offers import Offers, too_few_new
from fedwear_common.protocol.roster import Roster
from fedwear_common.protocol.wire import Group, Offer
from fedwear_common.task.task import Task

Consent = Literal["none", "same tools", "any tools"]
"""To what a site may be summed again although too few sites have new tools.

`fedwear site renew` consents to any. The same tools may follow a sum that was made before there were rules, or of an
exempt model, which showed more of them than the next sum can.
"""


@dataclass(frozen=True)
class LastSum:
    """The latest sum that the site took part in, and its tools that were new then."""

    run: str | None
    participants: frozenset[str]
    new_tools: frozenset[str]
    consent: Consent


@dataclass(frozen=True)
class Share:
    """What a site would put into one sum, and which of those tools hide the other sites' changes."""

    site: Site
    new_tools: frozenset[str]


@dataclass(frozen=True)
class PastSums:
    """The site's side of the rule that sums change together."""

    database: Database

    def last(self) -> LastSum:
        run, participants, new_tools, consent = self.database.execute("SELECT * FROM last_sum").fetchone()
        return LastSum(run, frozenset(json.loads(participants)), frozenset(json.loads(new_tools)), consent)

    def summed_tools(self) -> frozenset[str]:
        """The names of all tools that any sum has held."""
        return frozenset(name for (name,) in self.database.execute("SELECT name FROM summed_tools"))

    def offer(self, task: Task, site: Site, roster: Roster, policy: Policy) -> Offer:
        """The site's answer to an invitation. Noise covers any difference of sums, so it then says nothing."""
        if task.privacy.noise:
            return Offer()
        last = self.last()
        is_willing = last.consent != "none" or not policy.protects(task)
        return Offer(
            min_sites=policy.min_sites,
            checks_requests=policy.checks_requests(task),
            has_new_tools=bool(learned_tools(policy.share_of(site)) - self.summed_tools()),
            consents=is_willing and last.participants <= set(roster.contributors),
            after=last.run,
        )

    def check(self, group: Group, offers: Offers, name: str, policy: Policy) -> None:
        """Refuse a sum whose difference from an earlier one could rest on too few sites."""
        task, last, own = group.terms.task, self.last(), offers.by_site.get(name, Offer())
        if task.privacy.noise:
            return
        if own.min_sites < policy.min_sites or own.checks_requests < policy.checks_requests(task):
            reason = "The request lacks its offer, or it has tightened its policy since. Start a new run."
            raise RefusalError("offers", reason)
        if name in offers.by_site and last.run not in (own.after, group.terms.run):
            raise RefusalError("new-tools", "It has taken part in another sum since this run began. Start a new run.")
        if not (offers.change_together or offers.by_consent(last.participants) == group.participants):
            raise RefusalError("new-tools", too_few_new(len(offers.with_new_tools), offers.min_sites))

    def share(self, run: str, site: Site, offers: Offers) -> Share:
        """The part of the run's data that goes into its sum. It is the same before and after `enter`."""
        last, summed = self.last(), self.summed_tools()
        has_entered = last.run == run
        if not (offers.change_together or (last.consent == "any tools" and not has_entered)):
            unsummed = learned_tools(site) - summed
            site = site.with_tools(tool for tool in site.tools if tool.name not in unsummed)
        if has_entered:
            return Share(site, last.new_tools)
        # A sum by consent stands in for the last one, whose new tools still set it apart from those before.
        inherited = frozenset() if offers.change_together else last.new_tools
        return Share(site, (learned_tools(site) - summed) | (learned_tools(site) & inherited))

    def enter(self, group: Group, share: Share, *, is_protected: bool) -> None:
        """Note, inside the reply's transaction, that a share has gone into the group's sum."""
        if self.last().run != group.terms.run:
            consent: Consent = "none" if is_protected else "same tools"
            self.record(group.terms.run, group.participants, share.new_tools, consent)

    def record(self, run: str, participants: Collection[str], new_tools: Collection[str], consent: Consent) -> None:
        """Make this the last sum."""
        row = (run, json.dumps(sorted(participants)), json.dumps(sorted(new_tools)), consent)
        self.database.execute("UPDATE last_sum SET run = ?, participants = ?, new_tools = ?, consent = ?", row)
        self.count_as_summed(new_tools)

    def count_as_summed(self, tools: Collection[str]) -> None:
        """These tools can never again pass for new."""
        self.database.executemany("INSERT OR IGNORE INTO summed_tools VALUES (?)", ((name,) for name in tools))

    def consent(self) -> None:
        """Note that the owner accepts one more sum, whatever its difference from the last one shows of this site."""
        self.database.execute("UPDATE last_sum SET consent = 'any tools'")
