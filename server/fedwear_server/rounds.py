"""One run, from wherever it stands to its end: preflight, the exchanges, and the delivery of the model."""

import logging
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from fedwear_common.arrays import Arrays
from fedwear_common.errors import Problem, UserError
from fedwear_common.models.catalogue import trainer_for
from fedwear_common.models.model import Model, safetensors_of
from fedwear_common.progress import Progress, silent
from fedwear_common.protocol import wire
from fedwear_common.protocol.census import count
from fedwear_common.protocol.checkpoints import pack_replies
from fedwear_common.protocol.offers import Offers
from fedwear_common.protocol.roster import Member
from fedwear_common.protocol.secure_sum import MOST_WORDS, WORD, Encoding, SumError, Words
from fedwear_common.protocol.wire import (
    Census,
    Exchange,
    Group,
    ModelDelivery,
    RunInvitation,
    SignedReply,
    WireError,
)
from fedwear_server.aggregation import aggregate
from fedwear_server.planning import Planner, SkippedError
from fedwear_server.runs import Phase, Run, RunPlan
from fedwear_server.transport import Transport, unusable

log = logging.getLogger("fedwear.coordinator")

_NAMING_S = 5.0
"""After this long, the status names the sites that are awaited."""


class StoppedError(Exception):
    """The coordinator is shutting down. The run goes on when it starts again."""


@dataclass
class Driver:
    """Takes one run through its phases. It saves each step, so that another driver can go on from there."""

    run: Run
    transport: Transport
    stop: threading.Event = field(default_factory=threading.Event)
    progress: Progress = silent
    runs: Callable[[], Sequence[Run]] = tuple
    """All runs of the coordinator, oldest first."""
    _phase: Phase = "preflight"
    _waiting: tuple[Phase, tuple[str, ...]] | None = None

    def drive(self) -> None:
        """Finish the run, or record why it failed and raise that. An error of the Grid leaves it to be resumed."""
        try:
            if self.run.model() is None:
                self._preflight()
            model = self.run.model() or self._train()
        except UserError as error:
            self._report("failed", problems=error.problems)
            raise
        except SkippedError as reason:
            self._report("skipped", note=str(reason))
            return
        status = self.run.status()
        self._report("delivering", undelivered=status.undelivered or self.run.order.roster.names)
        self.deliver(model, awaited=status.participants)
        self._report("finished")

    def deliver(self, model: Model, awaited: Collection[str] = ()) -> None:
        """Hand the model to those that lack it. Only the `awaited` are waited for while they are offline."""

        def patience(pending: Collection[str], waited_s: float) -> bool:
            if self.stop.is_set():
                raise StoppedError
            hoped_for = set(pending) & {*awaited, *self.transport.online()}
            return bool(hoped_for) and waited_s < self.run.order.deadline_s and not self.run.cancelled()

        card, weights = model.to_bytes()
        status = self.run.status()
        undelivered, problems = dict.fromkeys(status.undelivered), dict.fromkeys(status.problems)
        plan = self.run.plan()
        trained_in = plan.group.terms.run if plan else None
        frame = wire.pack(ModelDelivery(run=self.run.id, card=card, trained_in=trained_in, note=status.note), weights)
        for name, answer in self.transport.ask(self._members(undelivered), frame, patience):
            if isinstance(answer, Problem):
                problems[answer] = None
            else:
                del undelivered[name]
        self.run.update(undelivered=tuple(undelivered), problems=tuple(problems))

    def _preflight(self) -> None:
        """Fix the participants and take the census or, where no new sum is allowed, take over the last one."""
        self._report("preflight")
        planner = Planner(self.run, self.runs)
        plan = self.run.plan() or planner.plan(self._invite())
        if plan is None:
            planner.take_over()
            return
        self.run.save_plan(plan)
        if plan.census is None:
            frames = {name: answer.frame for name, answer in self._ask(plan.group, wire.pack(Census(group=plan.group)))}
            census = tuple(frames[name] for name in plan.group.participants)
            plan = RunPlan(group=plan.group, census=census)
            with self._fails_the_run():
                has_to_wait = planner.has_to_wait(plan)
            if has_to_wait:
                planner.take_over()
            else:
                self.run.save_plan(plan)

    def _invite(self) -> dict[str, SignedReply]:
        """The replies of the sites that are ready, in the roster's order."""
        order = self.run.order
        contributors = order.roster.contributors
        ready: dict[str, SignedReply] = {}
        refusals: list[Problem] = []

        def patience(pending: Collection[str], waited_s: float) -> bool:
            if len(ready) >= order.quorum and waited_s >= order.deadline_s:
                return False  # before the run could count as paused, and be ended for that
            self._wait(pending, waited_s)
            is_lost = len(ready) + len(pending) < order.quorum
            return not is_lost or waited_s < _NAMING_S  # the others' reasons are worth a moment

        frame = wire.pack(RunInvitation(terms=order.terms))
        for name, answer in self.transport.ask(self._members(contributors), frame, patience):
            if isinstance(answer, Problem):
                refusals.append(answer)
            else:
                ready[name] = answer
        refusals.sort(key=str)
        if len(ready) < order.quorum:
            raise UserError(*refusals)
        self.run.update(problems=tuple(refusals))
        return {name: ready[name] for name in contributors if name in ready}

    def _train(self) -> Model:
        plan = self.run.plan()
        assert plan is not None
        with self._fails_the_run():
            counted = count(plan.group, self.run.order.roster, plan.census or ())
            self.run.update(left_out=counted.left_out)  # first, since it may be why the task no longer works
            trainer = trainer_for(counted.task)
            is_checked = Offers.of(plan.group, self.run.order.roster).are_checked
            done, state = self.run.checkpoint() or (0, trainer.start())
        self._report("training", exchanges=done, participants=plan.group.participants)
        if not done:
            self.run.save_checkpoint(done, state)  # a restart must ask for exactly the same again
        while request := state.request:
            self.progress("Federating", done, trainer.most_exchanges)
            encoding = Encoding(trainer.shapes(request.step), len(plan.group.participants))
            exchange = Exchange(
                group=plan.group, census=plan.census or (), number=done + 1, step=request.step, round=request.round
            )
            replies: dict[str, bytes] | None = {} if is_checked else None
            payload = (self.run.replies(done) or pack_replies([])) if is_checked else safetensors_of(request.arrays)
            total = self._exchange(exchange, payload, encoding, replies)
            with self._fails_the_run():
                state = trainer.advance(state, total)
            del total, request, payload
            done += 1
            relayed = pack_replies(replies[name] for name in sorted(replies)) if replies and state.request else b""
            self.run.save_checkpoint(done, state, relayed)
            self._report("training", exchanges=done)
        self.progress("Federating", done, done)
        with self._fails_the_run():
            model = Planner(self.run, self.runs).completed(trainer.finish(state))
            if any(np.isnan(values).any() for values in model.arrays.values()):
                raise ArithmeticError("the model holds a NaN")
        self.run.save_model(model)
        return model

    def _exchange(
        self, exchange: Exchange, payload: bytes, encoding: Encoding, replies: dict[str, bytes] | None
    ) -> Arrays:
        """The total of one exchange. Where the sites check requests, their frames are gathered in `replies`."""
        group, number, frame = exchange.group, exchange.number, wire.pack(exchange, payload)
        copies = 1 if replies is None else encoding.sites
        if encoding.size * copies > MOST_WORDS:
            cause = f"a message would take more than {wire.MOST_PAYLOAD_BYTES >> 20} MiB"
            raise UserError(Problem("task", cause, "Use fewer inputs."))

        def contributions() -> Iterator[Words]:
            for name, answer in self._ask(group, frame, encoding.size * WORD.itemsize):
                if replies is not None:
                    replies[name] = answer.frame
                try:
                    yield answer.words(encoding)
                except WireError as error:
                    raise UserError(unusable(name, error)) from error
                del answer

        try:
            return aggregate(group.terms.task.strategy, encoding, contributions())
        except SumError as error:
            cause = f"the masks of exchange {number} did not cancel, so its sum is not used"
            remedy = "A site does not follow the protocol; the masks hide which."
            raise UserError(Problem(f"run {self.run.id}", cause, remedy)) from error

    def _ask(self, group: Group, frame: bytes, reply_bytes: int = 1024) -> Iterator[tuple[str, SignedReply]]:
        """Every participant's answer, however long it takes: without one of them the masks do not cancel."""
        self._check_wanted()
        members = self._members(group.participants)
        for name, answer in self.transport.ask(members, frame, self._wait, reply_bytes=reply_bytes):
            if isinstance(answer, Problem):
                Planner(self.run, self.runs).skip_if_awaited(answer)
                raise UserError(answer)
            yield name, answer
            del answer

    def _wait(self, pending: Collection[str], waited_s: float) -> bool:
        self._check_wanted()
        late = waited_s > self.run.order.deadline_s
        phase: Phase = "paused" if late else self._phase
        awaited = tuple(pending)
        if (late or waited_s > _NAMING_S) and (phase, awaited) != self._waiting:
            self._waiting = phase, awaited
            self.run.update(phase=phase, waiting_for=awaited)
            if late:
                log.warning("Run %s is paused until it hears from %s.", self.run.id, ", ".join(pending))
        return True

    def _check_wanted(self) -> None:
        if self.stop.is_set():
            raise StoppedError
        if reason := self.run.cancelled():
            raise UserError(Problem(f"run {self.run.id}", reason))

    def _report(self, phase: Phase, **changes: object) -> None:
        self._phase, self._waiting = phase, None
        status, (bytes_out, bytes_in) = self.run.status(), self.transport.take_traffic()
        self.run.update(
            phase=phase,
            waiting_for=(),
            bytes_to_sites=status.bytes_to_sites + bytes_out,
            bytes_from_sites=status.bytes_from_sites + bytes_in,
            **changes,
        )
        log.info("Run %s: %s, after %d exchanges.", self.run.id, phase, changes.get("exchanges", status.exchanges))

    def _members(self, names: Collection[str]) -> list[Member]:
        return self.run.order.roster.members_named(names)

    @contextmanager
    def _fails_the_run(self) -> Iterator[None]:
        """For computing, where trying again would only give the same error."""
        try:
            yield
        except UserError:
            raise
        except Exception as error:
            log.exception("Run %s met an error.", self.run.id)
            cause = f"training failed ({type(error).__name__}: {error})"
            raise UserError(Problem(f"run {self.run.id}", cause, "Its last good state is kept.")) from error
