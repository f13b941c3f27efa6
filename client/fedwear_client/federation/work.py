"""A site's part in one run: the learner on its data, and the checks on each step that it is asked for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from fedwear_client.federation.refusal import RefusalError
from fedwear_common.arrays import Arrays
from fedwear_common.data.site import Site
from fedwear_common.models.catalogue import trainer_for
from fedwear_common.models.trainer import Learner, Release, Request, Trainer
from fedwear_common.progress import Progress
from fedwear_common.protocol.fixed_point import MOST_WORDS, Encoding
from fedwear_common.protocol.wire import Exchange
from fedwear_common.task.task import Task


@dataclass(frozen=True)
class Work:
    """`basis` is all that the task and the data were derived from; the work is reused while that stays the same."""

    basis: object
    task: Task
    site: Site
    progress: Progress

    def price(self, exchange: Exchange) -> tuple[Encoding, Release | None]:
        """What would leave the site, and what it would cost in privacy."""
        try:
            encoding = Encoding(self._trainer.shapes(exchange.step), len(exchange.group.participants))
        except KeyError as error:
            raise RefusalError("request", "The model has no such step.") from error
        if exchange.number > self._trainer.most_exchanges:
            raise RefusalError("request", f"The task has {self._trainer.most_exchanges} exchanges at most.")
        if encoding.size > MOST_WORDS:
            raise RefusalError("size", "The task makes a contribution too large. Use fewer inputs.")
        release = self._trainer.release(exchange.step)
        if self.task.privacy.noise and release is None and encoding.shapes:
            raise RefusalError("require-noise", "The task has noise, but this step of the model would carry none.")
        return encoding, release

    def do(self, exchange: Exchange, payload: memoryview) -> Arrays:
        try:
            arrays = safetensors.numpy.load(bytes(payload))
        except (SafetensorError, KeyError) as error:
            raise RefusalError("request", "The request's arrays cannot be read.") from error
        if any(np.isnan(values).any() for values in arrays.values()):
            raise RefusalError("request", "The request's arrays hold a NaN.")
        if not self.site.tools and self.task.privacy.noise is None:
            return {}
        return self._learner.contribute(Request(exchange.step, exchange.round, arrays))

    @cached_property
    def _trainer(self) -> Trainer:
        return trainer_for(self.task)

    @cached_property
    def _learner(self) -> Learner:
        return self._trainer.learner(self.site, progress=self.progress)
