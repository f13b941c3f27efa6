"""Training on one site's data: the exchanges of a federation, with nobody else to add."""

from fedwear_common.data.site import Site
from fedwear_common.models.catalogue import trainer_for
from fedwear_common.models.inputs import check_fit, with_inputs
from fedwear_common.models.model import Model
from fedwear_common.models.trainer import Learner, State, Trainer
from fedwear_common.progress import Progress, silent
from fedwear_common.task.task import Task


def train_alone(task: Task, site: Site, *, progress: Progress = silent) -> Model:
    """Tools of the `test` split are left out, and those of the `validation` split are only scored."""
    task = with_inputs(task, site)
    check_fit(task, site)
    trainer = trainer_for(task)
    return run_alone(trainer, trainer.learner(site, alone=True, progress=progress), trainer.start(), progress)


def run_alone(trainer: Trainer, learner: Learner, state: State, progress: Progress) -> Model:
    """Answer the trainer's requests with one learner, from this state to the model."""
    exchanges = 0
    while state.request is not None:
        state = trainer.advance(state, learner.contribute(state.request))
        exchanges += 1
        progress("Training", exchanges, trainer.most_exchanges)
    progress("Training", exchanges, exchanges)
    return trainer.finish(state)
