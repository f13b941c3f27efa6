"""What the manual names exists, and what exists is named."""

import re

import pytest
import typer

import fedwear
from fedwear.main import app
from fedwear_client.federation.policy import Policy
from fedwear_common.task.files import preset_names
from fedwear_common.task.task import Task
from tests.docs.manual import PAGES, REPOSITORY

COMMAND = typer.main.get_command(app)


def text_of(name):
    return (REPOSITORY / "docs" / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_in_the_text_have_the_options_that_it_gives_them(page):
    for line in re.findall(r"`fedwear ([a-z][^`]*)`", page.read_text(encoding="utf-8")):
        command, words = COMMAND, line.split()
        while words and hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {name for parameter in command.params for name in (*parameter.opts, *parameter.secondary_opts)}
        assert {word for word in words if word.startswith("--")} <= known | {"--help"}, line


def settings_of(model, prefix=""):
    for name, field in model.model_fields.items():
        kinds = (field.annotation, *getattr(field.annotation, "__args__", ()))
        inner = next((kind for kind in kinds if hasattr(kind, "model_fields")), None)
        yield from settings_of(inner, f"{prefix}{name}.") if inner and prefix != "inputs." else [prefix + name]


def test_every_setting_and_public_name_is_described():
    for names, page in (
        ([*settings_of(Task), *preset_names()], "tasks.md"),
        (Policy.model_fields.keys() - {"learning", "format"}, "policy.md"),
        (dir(fedwear), "python-api.md"),
    ):
        assert [name for name in names if f"`{name}`" not in text_of(page)] == []
