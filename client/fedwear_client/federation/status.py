"""Where a site stands, for its owner."""

from dataclasses import dataclass
from pathlib import Path

from fedwear_client.federation.audit import outflow_of
from fedwear_client.federation.frozen_snapshot import Snapshots, stored_snapshot
from fedwear_client.federation.ledger import Ledger
from fedwear_client.federation.policy import Policy, RefusalError, learned_tools
from fedwear_client.federation.site_model import site_model
from fedwear_client.federation.state import POLICY, SiteState, delivered_models, open_state, own_member
from fedwear_common.errors import Problem, UserError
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


def site_status(state_folder: Path, site_folder: Path | None) -> SiteStatus:
    """Read how a site stands, without asking its coordinator. A receiver has no `site_folder`."""
    state = open_state(state_folder)
    rules, facts, problems = read_rules(state), {}, []
    roster, member, policy = rules.roster, rules.member, rules.policy
    if roster and member:
        facts["Site"] = f"{member.name}, a {member.role}"
        facts["Roster"] = f"version {roster.version} with {len(roster.members)} sites, {roster.fingerprint()}"
    else:
        problems.append(Problem(str(state_folder), "no roster is approved", "Run `fedwear site approve`."))
    problems += rules.problems
    try:
        if policy:
            facts |= _privacy(state, policy) | {"Strategy": _strategy(state, policy)}
        if policy and roster and member and member.role == "contributor":
            facts["Data"] = _data(Snapshots(state.database, site_folder, state_folder), roster, policy)
    except UserError as error:
        problems += error.problems
    except RefusalError as refusal:
        problems.append(Problem(f"rule {refusal.rule}", refusal.reason, refusal.detail))
    models = delivered_models(state.folder)
    facts["Models"] = f"{len(models)}, the latest in {models[-1]}" if models else "none received yet"
    if models:
        own = site_model(state, models[-1].name)
        facts["Model to use"] = f"{own.folder}. {own.reason}"
    return SiteStatus(facts, tuple(problems))


def _privacy(state: SiteState, policy: Policy) -> dict[str, str]:
    log, spent = list(state.audit.entries()), Ledger(state.database).spent(policy.budget_delta)
    requests, contributions = [entry for entry in log if entry.request], [entry for entry in log if entry.snapshot]
    noise = "on, required" if policy.require_noise else "off unless the task asks for it"
    if contributions:
        latest = "noise" if contributions[-1].release else "none"
        noise += f"; the latest contribution had {latest}"
    budget = f"epsilon {spent:.2f} of {policy.budget_epsilon:g} spent, at delta {policy.budget_delta:g}"
    if without_noise := outflow_of(log).without_noise:
        budget += f"; it does not cover the {without_noise} contributions without noise"
    return {
        "Policy": str(state.folder / POLICY),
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
    tools = len(learned_tools(snapshots.preview(policy)))
    stored = stored_snapshot(snapshots.database)
    renewal = "to be frozen by the next run"
    if stored and stored.stage == "frozen":
        renewal = f"frozen until {policy.renew_after_tools} more have them"
    if tools < policy.min_tools:
        cause = f"{tools} of its tools have readings, and `min_tools = {policy.min_tools}`"
        raise RefusalError("min-tools", cause, f"The site adds nothing, but gets the model. Its data is {renewal}.")
    return f"{tools} tools with readings, {renewal}"
