"""Where a site stands, for its owner."""

from dataclasses import dataclass
from pathlib import Path

from fedwear_client.federation.adaptation import current_model, current_reason
from fedwear_client.federation.audit import AuditEntry
from fedwear_client.federation.frozen_snapshot import Snapshots, stored_snapshot
from fedwear_client.federation.ledger import Ledger
from fedwear_client.federation.policy import Policy, learned_tools
from fedwear_client.federation.refusal import RefusalError
from fedwear_client.federation.state import POLICY, SiteState, delivered_models, open_state, own_member
from fedwear_common.errors import Problem, UserError
from fedwear_common.protocol.roster import Roster


@dataclass(frozen=True)
class SiteStatus:
    """`problems` are why the site cannot take part."""

    facts: dict[str, str]
    problems: tuple[Problem, ...]

    def lines(self) -> list[str]:
        return [f"{name}: {fact}" for name, fact in self.facts.items()]


def site_status(state_folder: Path, site_folder: Path | None) -> SiteStatus:
    state = open_state(state_folder)
    roster, facts, problems = state.roster(), {}, []
    member = own_member(roster, state.keys) if roster else None
    if roster and member:
        facts["Site"] = f"{member.name}, a {member.role}"
        facts["Roster"] = f"version {roster.version} with {len(roster.members)} sites, {roster.fingerprint()}"
    else:
        problems.append(Problem(str(state_folder), "no roster is approved", "Run `fedwear site approve`."))
    try:
        policy = state.policy()
        facts |= _privacy(state, policy)
        facts["Strategy"] = _strategy(state, policy)
        if roster and member and member.role == "contributor":
            facts["Data"] = _data(Snapshots(state.database, site_folder, state_folder), roster, policy)
    except UserError as error:
        problems += error.problems
    except RefusalError as refusal:
        problems.append(Problem(f"rule {refusal.rule}", refusal.reason, refusal.detail))
    models = delivered_models(state.folder)
    facts["Models"] = f"{len(models)}, the latest in {models[-1]}" if models else "none received yet"
    if reason := current_reason(state):
        facts["Model to use"] = f"{current_model(state)}. {reason}"
    return SiteStatus(facts, tuple(problems))


def _privacy(state: SiteState, policy: Policy) -> dict[str, str]:
    last: AuditEntry | None = None
    latest_run, without_noise = "", 0
    for entry in state.audit.entries():
        last = entry if entry.request else last
        if entry.snapshot:
            without_noise += entry.release is None
            latest_run = f"; the latest contribution had {'noise' if entry.release else 'none'}"
    spent = Ledger(state.database).spent(policy.budget_delta)
    return {
        "Policy": str(state.folder / POLICY),
        "Masking": "a task may turn it off" if policy.allow_unmasked else "always on",
        "Noise": ("on, required" if policy.require_noise else "off unless the task asks for it") + latest_run,
        "Budget": f"epsilon {spent:.2f} of {policy.budget_epsilon:g} spent, at delta {policy.budget_delta:g}"
        + (f"; it does not cover the {without_noise} contributions without noise" if without_noise else ""),
        "Last request": str(last).strip() if last else "none yet",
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
    frozen = stored is not None and stored.stage == "frozen"
    renewal = f"frozen until {policy.renew_after_tools} more have them" if frozen else "to be frozen by the next run"
    if tools < policy.min_tools:
        cause = f"{tools} of its tools have readings, and `min_tools = {policy.min_tools}`"
        raise RefusalError("min-tools", cause, f"The site adds nothing, but gets the model. Its data is {renewal}.")
    return f"{tools} tools with readings, {renewal}"
