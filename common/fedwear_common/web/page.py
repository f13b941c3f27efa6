"""A report: its page, filled from a template that extends `frame.html`, and the folder that it is written to.

Whatever a template is given is escaped, so users' text stays text. An earlier report of the same kind may be replaced,
but no other file.
"""

import json
from pathlib import Path

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from plotly.offline import get_plotlyjs
from pydantic import BaseModel

from fedwear_common.errors import Problem, UserError
from fedwear_common.storage import write_atomically


def render(package: str, template: str, /, **values: object) -> str:
    """The page that `template`, in the `templates` folder of `package`, makes of `values`.

    The template fills the blocks `title` and `content`, and may fill `subtitle` and `footer`. It shows a chart with
    `{{ chart(figure) }}`, after `{% from "parts.html" import chart %}`.
    """
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("fedwear_common.web")]),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
    )
    environment.globals["plotly_js"] = lambda: Markup(get_plotlyjs())
    environment.filters["size"] = readable_size
    return environment.get_template(template).render(values)


def readable_size(size_bytes: float) -> str:
    """A size in decimal units, to three digits.

    >>> readable_size(1_234_567)
    '1.23 MB'
    """
    size = float(f"{size_bytes:.3g}")
    for unit in ("B", "kB", "MB", "GB"):
        if size < 1000:
            return f"{size:g} {unit}"
        size /= 1000
    return f"{size:g} TB"


RESULTS, PREDICTIONS, REPORT = "results.json", "predictions.csv", "report.html"


def make_room(folder: Path, kind: type[BaseModel]) -> None:
    """Make the folder for a report with results of this `kind`, or refuse one in which other files would be replaced.

    Call it before the work: a wrong path should not cost hours.
    """
    folder.mkdir(parents=True, exist_ok=True)
    if _holds(folder / RESULTS, kind):
        return
    taken = [name for name in (RESULTS, PREDICTIONS, REPORT) if (folder / name).exists()]
    if taken:
        cause = f"it holds {', '.join(taken)}, but no earlier report of this kind"
        raise UserError(Problem(str(folder), cause, "Name another folder with --out."))


def write_report(folder: Path, results: BaseModel, html: str) -> None:
    """Write the results as JSON, and the page beside them."""
    write_atomically(folder / RESULTS, results.model_dump_json(indent=2).encode())
    write_atomically(folder / REPORT, html.encode())


def _holds(path: Path, kind: type[BaseModel]) -> bool:
    """Whether a file is a JSON object with every key that `kind` needs, and with none that it does not know."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return False
    needed = {name for name, field in kind.model_fields.items() if field.is_required()}
    return isinstance(content, dict) and needed <= content.keys() <= kind.model_fields.keys()
