"""The commands as functions. Each takes folders and files, or the values loaded from them."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from fedwear.partition import partition, side_by_side
from fedwear.task_choice import choose_task
from fedwear_client.learning.personalisation import Choice, Kind
from fedwear_client.learning.strategy import PLAIN, TRANSFER, LocalStrategy
from fedwear_client.learning.training import train_locally
from fedwear_client.store.snapshot import load_snapshot
from fedwear_common.data.digest import digest
from fedwear_common.data.export import csv_bytes
from fedwear_common.data.site import Site
from fedwear_common.errors import Problem, UserError
from fedwear_common.models.estimate import Estimate, estimate
from fedwear_common.models.model import Model, load_model
from fedwear_common.outputs import FileOutput, is_table
from fedwear_common.progress import Progress, silent
from fedwear_common.task.known_models import require_packages
from fedwear_common.task.task import Task

if TYPE_CHECKING:
    from fedwear.simulation import Outcome
    from fedwear_client.federation.policy import PolicyName

Location = Path | str
Datasets = Site | Location | Sequence[Site | Location]

_COLUMNS = ("tool", "cut", "wear_um", "low_um", "high_um", "status")
ESTIMATES_OUTPUT = FileOutput("estimates", is_table(_COLUMNS))


def train(
    site: Site | Location,
    *,
    model: str | None = None,
    task: Task | Location | None = None,
    strategy: LocalStrategy = PLAIN,
    progress: Progress = silent,
) -> Model:
    """Train on one site's data alone."""
    chosen, site = choose_task(task, model), as_site(site)
    return _stamped(train_locally(chosen, site, strategy, progress=progress).model, site)


def adapt(
    source: Model | Location,
    site: Site | Location,
    *,
    model: str | None = None,
    task: Task | Location | None = None,
    strategy: LocalStrategy = TRANSFER,
    use: Kind | None = None,
    progress: Progress = silent,
) -> Choice:
    """Adapt a model to a site, and choose between it as it was, as it is now, and the site's own.

    A `task` may change how a network is trained, but not what it is.
    """
    source = as_model(source)
    retuned = _retuned(source.task, choose_task(task, model))
    source = replace(source, card=source.card.model_copy(update={"task": retuned}))
    return train_locally(retuned, as_site(site), strategy.transferring(), source=source, use=use, progress=progress)


def simulate(
    dataset: Datasets,
    *,
    model: str | None = None,
    task: Task | Location | None = None,
    partition: str = "site",
    policy: "PolicyName" = "default",
    progress: Progress = silent,
) -> Model:
    """Federate the sites that `partition` makes of a dataset, or several site folders, as a deployment would.

    What the default policy refuses runs as one-owner, with a warning in the log.
    """
    chosen, (whole, sites) = choose_task(task, model), as_sites(dataset, partition)
    outcome = simulation(chosen, whole, sites, policy, progress)
    if outcome.refusal:
        logging.getLogger("fedwear").warning(outcome.lines()[0])
    return outcome.model


def simulation(task: Task, dataset: Site, sites: Sequence[Site], policy: "PolicyName", progress: Progress) -> "Outcome":
    """The run behind `simulate`."""
    from fedwear.simulation import federate

    outcome = federate(task, sites, policy=policy, progress=progress)
    return replace(outcome, model=_stamped(outcome.model, dataset))


def predict(model: Model | Location, site: Site | Location, *, progress: Progress = silent) -> list[Estimate]:
    """Estimate every cut's wear, from its tool's recordings up to that cut and its readings before it."""
    return estimate(as_model(model), as_site(site), progress=progress)


def write_estimates(estimates: Iterable[Estimate], path: Location) -> None:
    """Write the CSV file of `fedwear predict`. It replaces earlier estimates, but no other file."""
    rows = ((e.tool, e.cut, *(round(um, 2) for um in (e.wear_um, e.low_um, e.high_um)), e.status) for e in estimates)
    ESTIMATES_OUTPUT.write(path, csv_bytes(_COLUMNS, rows))


def as_site(site: Site | Location) -> Site:
    """The site itself, or that of a folder with what its service was told."""
    return site if isinstance(site, Site) else load_snapshot(Path(site))


def as_folders(dataset: Datasets) -> list[Site]:
    """One site folder or several, loaded."""
    given = [dataset] if isinstance(dataset, Site | Path | str) else list(dataset)
    if not given:
        raise UserError(Problem("dataset", "no folder is named", "Name a dataset, or several site folders."))
    return list(map(as_site, given))


def as_sites(dataset: Datasets, column: str) -> tuple[Site, list[Site]]:
    """A dataset, and its sites: each of several folders, or else those that a column or a deal makes of one."""
    first, *others = folders = as_folders(dataset)
    if others and column != "site":
        raise UserError(Problem("--partition", "several folders are a site each", "Leave it out, or name one dataset."))
    return side_by_side(folders) if others else (first, partition(first, column))


def as_model(model: Model | Location) -> Model:
    """The wear model itself, or that of a folder."""
    loaded = model if isinstance(model, Model) else load_model(model)
    require_packages(loaded.task.model)
    return loaded


def _retuned(own: Task, given: Task) -> Task:
    """A trained model's task, with the seed and the training settings that `given` names."""
    if given.privacy.noise:
        raise UserError(Problem("--task", "it has noise, but adapting a model adds none", "Leave [privacy.noise] out."))
    training = given.training.model_dump(exclude_unset=True)
    fixed = given.model_fields_set - {"name", "seed", "training", "strategy", "privacy"}
    changed = [name for name in sorted(fixed) if getattr(given, name) != getattr(own, name)]
    if training.get("context", own.training.context) != own.training.context:
        changed.append("training.context")
    if changed:
        cause = f"the {own.model} model was trained with another {' and '.join(changed)}"
        raise UserError(Problem("--from", cause, "Leave --model out, and give a task only [training] and seed."))
    seed = given.seed if "seed" in given.model_fields_set else own.seed
    return own.model_copy(update={"seed": seed, "training": own.training.model_copy(update=training)})


def _stamped(model: Model, site: Site) -> Model:
    """With the digest of its data, unless that would tell what noise is there to hide."""
    if model.task.privacy.noise is not None:
        return model
    return replace(model, card=model.card.model_copy(update={"data_digest": digest(site)}))
