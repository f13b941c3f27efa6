"""Which sum a run makes, from the sites' offers and the earlier runs. The sites check the outcome for themselves."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from fedwear_common.errors import Problem, UserError
from fedwear_common.models.linear.like_sites import LevelledTask
from fedwear_common.models.model import Model
from fedwear_common.protocol.census import count
from fedwear_common.protocol.offers import Offers, too_few_new
from fedwear_common.protocol.roster import Roster
from fedwear_common.protocol.wire import Group, Offer, SignedReply
from fedwear_server.carrying import with_resting_groups
from fedwear_server.runs import Run, RunPlan


class SkippedError(Exception):
    """A scheduled run has nothing to do until the sites have more tools, or are all there. The text says why."""


@dataclass(frozen=True)
class Planner:
    """Plans one run. `runs` gives all of the coordinator's, oldest first."""

    run: Run
    runs: Callable[[], Sequence[Run]]

    def plan(self, ready: Mapping[str, SignedReply]) -> RunPlan | None:
        """The sum that the offers of the `ready` sites allow, if any. The run's status says who has to wait."""
        offers = Offers({name: answer.reply.offer or Offer() for name, answer in ready.items()})
        participants = tuple(ready) if offers.change_together else self._by_consent(offers)
        held_back = tuple(name for name in offers.with_new_tools if name not in participants)
        note = ""
        if held_back or not participants:
            note = too_few_new(len(offers.with_new_tools), offers.min_sites)
        absent = tuple(name for name in self.run.order.roster.contributors if name not in ready)
        self.run.update(note=note, held_back=held_back, absent=absent)
        if not participants:
            return None
        are_needed = offers.min_sites > 1 or offers.are_checked
        signed = tuple(ready[name].frame for name in participants) if are_needed else ()
        group = Group(terms=self.run.order.terms, participants=participants, offers=signed)
        needs_census = any(ready[name].reply.needs_census for name in participants)
        return RunPlan(group=group, census=None if needs_census else ())

    def has_to_wait(self, plan: RunPlan) -> bool:
        """Whether the census shows that the sites with new tools, though enough, have too little in common."""
        counted = count(plan.group, self.run.order.roster, plan.census or ())
        if not isinstance(counted.task, LevelledTask) or any(group.cells for group in counted.task.groups):
            return False
        if next(self._sums(), None) is None:  # the trainer says what a first sum lacks
            return False
        note = f"A new sum needs new tools at {counted.min_sites_per_input} like sites, and those with some differ."
        self.run.update(note=note, held_back=Offers.of(plan.group, self.run.order.roster).with_new_tools)
        return True

    def completed(self, model: Model) -> Model:
        """A newly trained model, with the groups that sat its sum out."""
        last = next(filter(None, (run.model() for run, _ in self._sums())), None) if model.card.sharing else None
        return with_resting_groups(model, last) if last else model

    def take_over(self) -> None:
        """Make an earlier sum this run's: finish the last if it was cut short, or else deliver a model again."""
        order, note = self.run.order, self.run.status().note
        sums = list(self._sums())
        for earlier, group in sums:
            can_go_on = earlier is sums[0][0] and group.terms.roster == order.terms.roster
            is_usable = group.terms.version == order.terms.version and order.is_met_by(group.terms.task)
            if is_usable and (can_go_on or earlier.model()):
                if order.is_scheduled and _all_have_its_model(earlier, order.roster):
                    raise SkippedError(note)
                note += f" The model is that of run {group.terms.run}."
                self.run.update(note=note, participants=group.participants, left_out=earlier.status().left_out)
                self.run.take_over(earlier)
                return
        if order.is_scheduled:
            raise SkippedError(note)
        self.run.update(note="")
        remedy = "Add sites or tools. Receivers and sites with too few tools do not count."
        if sums:
            remedy = "Run again when they have more, or when every owner has consented with `fedwear site renew`."
        raise UserError(Problem(f"run {self.run.id}", note.rstrip("."), remedy))

    def skip_if_awaited(self, refusal: Problem) -> None:
        """Skip a scheduled run if a site refuses to go on without those that are away or have refused."""
        if self.run.order.is_scheduled and refusal.cause == "refused (allow-smaller-group)":
            raise SkippedError(" ".join(map(str, (*self.run.status().problems, refusal))))

    def _by_consent(self, offers: Offers) -> tuple[str, ...]:
        """The sites that may repeat the last sum by consent, if there are enough."""
        last = next((group.participants for _, group in self._sums()), ())
        consenting = offers.by_consent(last)
        return consenting if len(consenting) >= offers.min_sites else ()

    def _sums(self) -> Iterator[tuple[Run, Group]]:
        """The earlier runs that asked for contributions without noise, latest first."""
        for run in reversed(self.runs()):
            plan = run.plan() if run.id < self.run.id and run.status().participants else None
            if plan and plan.group.terms.task.privacy.noise is None:
                yield run, plan.group


def _all_have_its_model(run: Run, roster: Roster) -> bool:
    """Whether every site of the roster has a run's model, or gets it on connecting."""
    return run.status().phase == "finished" and set(roster.members) <= set(run.order.roster.members)
