"""Where a site stands, for its owner."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic_core import to_jsonable_python

from fedwear_client.federation.account import Account, account_of
from fedwear_client.federation.audit import AuditEntry, outflow_of
from fedwear_client.federation.frozen_snapshot import Snapshots, stored_snapshot
from fedwear_client.federation.ledger import Ledger
from fedwear_client.federation.policy import Policy, RefusalError, learned_tools
from fedwear_client.federation.site_model import site_model, update_site_model
from fedwear_client.federation.state import POLICY, SiteState, delivered_models, open_state, own_member
from fedwear_client.store.snapshot import load_snapshot
from fedwear_common.errors import Problem, UserError
from fedwear_common.models.model import load_model
from fedwear_common.protocol.roster import Member, Roster


@dataclass(frozen=True)
class SiteRules:
    """What the owner has set up, as both the command and the page show it.

    `member` is the site's own place in the approved `roster`. Without a `policy`, `problems` say what is wrong with it.
    """

    roster: Roster | None
    member: Member | None
    policy: Policy | None
    problems: tuple[Problem, ...] = ()


def read_rules(state: SiteState) -> SiteRules:
    """The site's roster and policy as they are now."""
    roster = state.roster()
    member = own_member(roster, state.keys)
    try:
        return SiteRules(roster, member, state.policy())
    except UserError as error:
        return SiteRules(roster, member, None, error.problems)


@dataclass(frozen=True)
class SiteStatus:
    """Facts about a site under their headings, and the `problems` that keep it from taking part."""

    facts: dict[str, str]
    problems: tuple[Problem, ...]
    rules: SiteRules
    account: Account

    def as_json(self) -> dict[str, object]:
        """The status as `fedwear site status --json` prints it."""
        roster, member, policy = self.rules.roster, self.rules.member, self.rules.policy
        return {
            "format": 1,
            "site": member and member.name,
            "role": member and member.role,
            "roster": roster and roster.names,
            "fingerprint": roster and roster.fingerprint(),
            "policy": policy and policy.name,
            **to_jsonable_python(self.account),
            "facts": self.facts,
            "problems": to_jsonable_python(self.problems),
        }


def site_status(state_folder: Path, site_folder: Path | None) -> SiteStatus:
    """Read how a site stands, without asking its coordinator. A receiver has no `site_folder`."""
    state = open_state(state_folder)
    rules, log, facts, problems = read_rules(state), list(state.audit.entries()), {}, []
    roster, member, policy = rules.roster, rules.member, rules.policy
    if roster and member:
        facts["Site"] = f"{member.name}, a {member.role}"
        facts["Roster"] = f"version {roster.version} with {len(roster.members)} sites, {roster.fingerprint()}"
    else:
        problems.append(Problem(str(state_folder), "no roster is approved", "Run `fedwear site approve`."))
    problems += rules.problems
    try:
        if policy:
            facts |= _privacy(state, policy, log) | {"Strategy": _strategy(state, policy)}
        if policy and roster and member and member.role == "contributor":
            facts["Data"] = _data(Snapshots(state.database, site_folder, state_folder), roster, policy)
    except UserError as error:
        problems += error.problems
    except RefusalError as refusal:
        problems.append(Problem(f"rule {refusal.rule}", refusal.reason, refusal.detail))
    models = delivered_models(state.folder)
    facts["Models"] = f"{len(models)}, the latest in {models[-1]}" if models else "none received yet"
    if models and site_folder:
        _await_site_model(state, models[-1], site_folder)
    account = account_of(state, log)
    if models:
        facts["Model to use"] = f"{account.model}. {site_model(state, models[-1].name).reason}"
        facts["Contribution"] = account.contribution
    return SiteStatus(facts, tuple(problems), rules, account)


def _await_site_model(state: SiteState, delivered: Path, site_folder: Path) -> None:
    """The default model is adapted in moments, so a status just after its delivery names the result."""
    if site_model(state, delivered.name).folder == delivered and load_model(delivered).task.model == "features":
        with suppress(UserError):  # the model is then used as it came, and the site's log says why
            update_site_model(state, delivered.name, load_snapshot(site_folder.resolve(), state.folder))


def _privacy(state: SiteState, policy: Policy, log: Sequence[AuditEntry]) -> dict[str, str]:
    spent = Ledger(state.database).spent(policy.budget_delta)
    requests, contributions = [entry for entry in log if entry.request], [entry for entry in log if entry.snapshot]
    noise = "on, required" if policy.require_noise else "off unless the task asks for it"
    if contributions:
        latest = "noise" if contributions[-1].release else "none"
        noise += f"; the latest contribution had {latest}"
    budget = f"epsilon {spent:.2f} of {policy.budget_epsilon:g} spent, at delta {policy.budget_delta:g}"
    if without_noise := outflow_of(log).without_noise:
        budget += f"; it does not cover the {without_noise} contributions without noise"
    return {
        "Policy": f"{policy.name}, in {state.folder / POLICY}",
        "Blur": "off" if policy.one_owner else "on",
        "Masking": "a task may turn it off" if policy.allow_unmasked else "always on",
        "Noise": noise,
        "Budget": budget,
        "Last request": str(requests[-1]).strip() if requests else "none yet",
    }


def _strategy(state: SiteState, policy: Policy) -> str:
    stored = stored_snapshot(state.database)
    if stored is None or stored.stage != "frozen":
        return policy.learning.strategy
    return f"{policy.learning.strategy}; the frozen snapshot uses {sum(stored.chosen)} of {len(stored.chosen)} readings"


def _data(snapshots: Snapshots, roster: Roster, policy: Policy) -> str:
    policy.check_count(len(roster.contributors))
    offered, stored = learned_tools(snapshots.preview(policy)), stored_snapshot(snapshots.database)
    tools = len(offered)
    renewal = "to be frozen by the next run"
    if not policy.renew_after_tools:
        renewal = "taken anew by each run"
    elif stored and stored.stage == "frozen" and offered <= learned_tools(stored.site):
        renewal = f"frozen until it has {policy.renew_after_tools} more"
    if tools < policy.min_tools:
        cause = f"{tools} of its tools have readings or wore out, and `min_tools = {policy.min_tools}`"
        raise RefusalError("min-tools", cause, f"The site adds nothing, but gets the model. Its data is {renewal}.")
    return f"{tools} tools to learn from, {renewal}"
