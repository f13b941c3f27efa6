"""Filling a template that extends `frame.html`. Whatever a template is given is escaped, so users' text stays text."""

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from plotly.offline import get_plotlyjs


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
