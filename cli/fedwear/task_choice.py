"""The task that `--task` and `--model` name. It loads no model's code, so that queueing a run starts quickly."""

from pathlib import Path

from fedwear_common.errors import Problem, UserError
from fedwear_common.models.optimisers import check_strategy
from fedwear_common.task.files import load_task
from fedwear_common.task.known_models import model_names, require_packages
from fedwear_common.task.task import Task


def choose_task(task: Task | Path | str | None, model: str | None = None) -> Task:
    """The task that `--task` and `--model` name together, provided that it can be trained on this machine."""
    chosen = named_task(task, model)
    require_packages(chosen.model)
    return chosen


def named_task(task: Task | Path | str | None, model: str | None = None) -> Task:
    """The task that `--task` and `--model` name together."""
    chosen = Task() if task is None else task if isinstance(task, Task) else load_task(task)
    if model is not None:
        chosen = _with_model(chosen, model)
    check_strategy(chosen)
    return chosen


def _with_model(chosen: Task, model: str) -> Task:
    if model not in model_names():
        remedy = f"Choose from {', '.join(model_names())}."
        raise UserError(Problem("--model", f"there is no model named {model}", remedy))
    if "model" in chosen.model_fields_set and chosen.model != model:
        raise UserError(Problem("--model", f"the task {chosen.name} trains {chosen.model}", "Leave --model out."))
    return chosen.model_copy(update={"model": model})
