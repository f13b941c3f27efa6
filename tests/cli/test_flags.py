"""Each flag has one spelling, and those that the manual of 0.1 shows keep working."""

import itertools
import re

import pytest
import typer

from fedwear.main import FORMER_FLAGS, app
from tests.docs.manual import PAGES

SHOWN_BY_0_1 = {
    "benchmark": "--out --model --task --method --partition --readings-every --seeds --study",
    "compose": "--out --partition --sites --model --task --source",
    "demo": "--out",
    "download": "--out --sets --server",
    "init": "--out --yes --dry-run --pattern --name --wear-limit-um --plot --by-time --sample-rate-hz --channel --log "
    "--column --wear-unit --edges --time-unit --per-cut --in-total --decimal",
    "life evaluate": "--out --readings-every --budget --seeds --from --task",
    "life explain": "--cut",
    "life predict": "--out --limit-um --plan --set",
    "life train": "--out --budget --from --task",
    "nc": "--json --diameter --teeth --corner-radius --point-angle --stock --radius-offset --variable --block-delete",
    "operations": "--out --tool --first-cut --prior-min --machine --rise-db --shortest-s --pause-s",
    "predict": "--out",
    "reproduce": "--out --seeds --epochs --budget",
    "saliency": "--tool --out",
    "serve": "--state --watch --from --host --login --certificate --private-key",
    "server renew": "--host --port --state",
    "server resume": "--out --state",
    "server run": "--out --model --task --quorum --deadline --state",
    "server start": "--foreground --state",
    "server status": "--check --state",
    "simulate": "--out --model --task",
    "site approve": "--fingerprint --state",
    "site audit": "--json --state",
    "site enrol": "--name --receive-only --no-inputs --state",
    "site start": "--foreground --state",
    "site status": "--check --state",
    "task": "--out --model --task --epsilon",
    "train": "--out --model --task --from --strategy --share --rule --freeze --use",
}


def contexts_below(command, name="fedwear", parent=None):
    context = command.context_class(command, parent, name, **command.context_settings)
    if hasattr(command, "commands"):
        for each, inner in command.commands.items():
            yield from contexts_below(inner, each, context)
    else:
        yield context


COMMANDS = {each.command_path.removeprefix("fedwear "): each for each in contexts_below(typer.main.get_command(app))}
OPTIONS = [each for context in COMMANDS.values() for each in context.command.params if each.opts[0].startswith("-")]


@pytest.mark.parametrize("name", SHOWN_BY_0_1)
def test_the_flags_of_0_1_are_accepted(name):
    context = COMMANDS[name]
    for flag in SHOWN_BY_0_1[name].split():
        _, _, given = context.command.make_parser(context).parse_args([flag, "1"])
        assert [each for each in given if each in OPTIONS], flag


def test_a_former_spelling_reaches_the_option_that_replaced_it():
    context = COMMANDS["life predict"]
    parse = context.command.make_parser(context).parse_args
    assert parse(["--limit-um=250"])[0] == parse(["--wear-limit-um", "250"])[0]


def test_an_option_has_one_name_and_an_opposite_only_where_it_has_no_default():
    assert [each.opts for each in OPTIONS if len(each.opts) > 1] == []
    assert [each.opts for each in OPTIONS if each.secondary_opts and each.default is not None] == []


def test_no_flag_is_another_with_a_unit_or_a_qualifier_added():
    """As --limit-um was beside --wear-limit-um. The names that are listed here have meanings of their own."""
    distinct = {"--counter-field", "--tool-ahead"}
    flags = {each.opts[0] for each in OPTIONS} - distinct
    longer = [
        (short, long)
        for short, long in itertools.permutations(flags, 2)
        if long.startswith(f"{short}-") or (long.endswith(short[1:]) and "-" in short[2:])
    ]
    assert longer == []


def test_neither_help_nor_manual_shows_a_former_spelling():
    texts = [page.read_text(encoding="utf-8") for page in PAGES if page.name != "CHANGELOG.md"]
    texts += [f"{each.opts} {each.help}" for each in OPTIONS]
    assert re.findall("|".join(f"--{flag}" for flag in FORMER_FLAGS), "\n".join(texts)) == []
