"""Writing a compose file for a dataset's sites."""

import json
from pathlib import Path

import jinja2

from fedwear.partition import partition
from fedwear_common.data.folder.loading import load_site
from fedwear_common.errors import Problem, UserError
from fedwear_common.outputs import FolderOutput, is_sealed, sealed
from fedwear_common.task.files import task_toml
from fedwear_common.task.known_models import NETWORKS
from fedwear_common.task.task import Task

PORT = 8443
FEWEST_SITES = 3
"""With fewer, a site's default policy refuses to contribute."""
COMPOSE_FILE, TASK_FILE = "docker-compose.yml", "task.toml"
OUTPUT = FolderOutput("compose project", {COMPOSE_FILE: is_sealed, TASK_FILE: is_sealed})


def services(count: int) -> list[str]:
    """The names of the sites' containers.

    >>> services(2)
    ['site-1', 'site-2']
    """
    return [f"site-{number}" for number in range(1, count + 1)]


def write_compose(
    dataset: Path, out: Path, task: Task, *, column: str = "site", source: Path | None = None
) -> dict[str, str]:
    """Write docker-compose.yml and task.toml, and return each site's name by its service's.

    The image is built from the fedwear checkout `source`; without one it has to exist.
    """
    OUTPUT.check(out)
    dataset = dataset.resolve()
    whole = load_site(dataset)
    sites = partition(whole, column)
    if len(sites) < FEWEST_SITES:
        cause = f"has {len(sites)} sites, and a sum over fewer than {FEWEST_SITES} hides nothing"
        raise UserError(Problem(str(dataset), cause, "Choose another --partition, or deal the tools out with --sites."))
    if outside := [path for path in whole.files() if not path.resolve().is_relative_to(dataset)]:
        cause = "lies outside the dataset's folder, where no container can see it"
        raise UserError(Problem(str(outside[0]), cause, "Copy it into the folder."))
    options = ["--dataset", "/dataset", "--partition", column]
    text = render(len(sites), options, dataset=dataset, source=source and source.resolve(), task=task)
    OUTPUT.write(out, {COMPOSE_FILE: sealed(text), TASK_FILE: sealed(task_toml(task))})
    return dict(zip(services(len(sites)), (site.name for site in sites), strict=True))


def render(count: int, options: list[str], *, dataset: Path | None, source: Path | None, task: Task | None) -> str:
    """The text of a compose file. `options` are those of `fedwear provision`; a network's image has torch."""
    torch = task is not None and task.model in NETWORKS
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters["text"] = lambda value: json.dumps(str(value), ensure_ascii=False).replace("$", "$$")
    return environment.get_template("docker-compose.yml.j2").render(
        sites=services(count), options=options, dataset=dataset, source=source, task=task, torch=torch, port=PORT
    )
