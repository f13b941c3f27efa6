"""Training at one site, under its local strategy."""

from fedwear_client.learning.personalisation import Choice, Kind, adapt, personalise
from fedwear_client.learning.selection import CLASSIFIER, select
from fedwear_client.learning.strategy import PLAIN, LocalStrategy
from fedwear_common.data.site import Site
from fedwear_common.errors import Problem, UserError
from fedwear_common.models.alone import train_alone
from fedwear_common.models.catalogue import trainer_for
from fedwear_common.models.inputs import with_inputs
from fedwear_common.models.model import Model
from fedwear_common.progress import Progress, silent
from fedwear_common.task.task import Task


def train_locally(
    task: Task,
    site: Site,
    strategy: LocalStrategy = PLAIN,
    *,
    source: Model | None = None,
    use: Kind | None = None,
    progress: Progress = silent,
) -> Choice:
    """Choose the readings, then train from scratch or from `source`, which brings its own task."""
    if strategy.transfers != (source is not None):
        cause = f"{strategy.strategy} {'starts from a model' if strategy.transfers else 'starts from scratch'}"
        remedy = "Name it with --from." if strategy.transfers else "Leave out --from, or choose one that transfers."
        raise UserError(Problem("--strategy", cause, remedy))

    task = with_inputs(task, site) if source is None else source.task
    is_private = source is None and task.privacy.noise is not None
    if is_private and strategy.readings != "all" and trainer_for(task).protected_unit != "tool":
        cause = f"the task's noise protects single cuts, and {strategy.strategy} would let one change the use of others"
        raise UserError(Problem("--strategy", cause, "Use plain."))

    def fit(data: Site) -> Model:
        if source is None:
            return train_alone(task, data, progress=progress)
        return adapt(source, data, freeze=strategy.freeze, progress=progress).model

    own_classifier = fit if task.model == CLASSIFIER.model else None  # as in its paper, also after a transfer
    site = select(site, strategy, within_tools=is_private, train=own_classifier, progress=progress)
    return personalise(source, site, strategy, use=use, progress=progress) if source else Choice(fit(site), "own")
