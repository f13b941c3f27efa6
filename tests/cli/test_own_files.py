"""A command replaces what it wrote earlier, and no other file."""

import errno
import os
import tarfile
from importlib import import_module
from pathlib import Path

import pytest
import typer

from fedwear import write_estimates, write_forecasts
from fedwear.main import app
from fedwear_client.life.model import LIFE_MODEL_OUTPUT
from fedwear_common.errors import UserError
from fedwear_common.models.model import MODEL_OUTPUT, load_model
from fedwear_common.outputs import NEW_FILE, FileOutput, is_sealed, sealed

# As release 0.1.0 wrote them.
ESTIMATES = "tool,cut,wear_um,low_um,high_um,status"
FORECASTS = (
    "tool,cut,remaining_min,low_min,high_min,status,remaining_cuts,low_cuts,high_cuts,wear_um,limit_um,finishes_plan"
)
PREDICTIONS = {
    "benchmark": "method,seed,tool,cut,measured_um,wear_um,low_um,high_um,task,site,wear_type,status",
    "life": "method,tool,cut,actual_min,remaining_min,low_min,high_min,seed",
}
PAGE = """<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:">"""
REPORTS = {
    "benchmark": "fedwear.benchmark.run",
    "life": "fedwear.evaluation.run",
    "active-learning": "fedwear.papers.active_learning",
    "federated": "fedwear.papers.federated",
    "tool-life": "fedwear.papers.tool_life",
}

MODEL, REPORT = ("card.json", "weights.safetensors"), ("results.json", "report.html")
ITSELF = ("",)
COMMANDS = {
    "benchmark nowhere": (*REPORT, "predictions.csv"),
    "compose nowhere": ("docker-compose.yml", "task.toml"),
    "demo": ("notes.txt",),
    "download resnet18": ("resnet18/model.safetensors",),
    "init .": ("site.toml",),
    "leaderboard nowhere": (*REPORT, "leaderboard.csv"),
    "life evaluate nowhere": (*REPORT, "predictions.csv"),
    "life predict nowhere nowhere": ITSELF,
    "life train nowhere": ("life.json", "life.safetensors"),
    "operations nowhere nowhere": ITSELF,
    "predict nowhere nowhere": ITSELF,
    "reproduce active-learning": REPORT,
    "reproduce federated": REPORT,
    "reproduce tool-life": REPORT,
    "saliency nowhere nowhere --tool T1": ITSELF,
    "server backup": ITSELF,
    "server resume": MODEL,
    "server run": MODEL,
    "simulate nowhere": MODEL,
    "site backup": ITSELF,
    "task nowhere": ITSELF,
    "train nowhere": MODEL,
}
"""Each command line, with the files that it writes under --out. Inputs are missing, so the check has to come first."""


def commands_with_out(command, name=""):
    if any("--out" in parameter.opts for parameter in command.params):
        yield name.strip()
    for own_name, own in getattr(command, "commands", {}).items():
        yield from commands_with_out(own, f"{name} {own_name}")


def unpacked(name, folder):
    with tarfile.open(Path(__file__).parents[1] / f"released/0.1.0/{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / name


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("command", list(commands_with_out(typer.main.get_command(app))))
def test_every_command_with_out_refuses_a_users_file_before_it_starts(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    lines = [line for line in COMMANDS if f"{line} ".startswith(f"{command} ")]
    assert lines, f"Add `{command}` to COMMANDS, and write its output through fedwear_common.outputs."
    cases = [(line, name) for line in lines for name in {*COMMANDS[line], *ITSELF}]
    for number, (line, name) in enumerate(cases):
        out = Path(f"out-{number}")
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_bytes(b'{"comparisons": [], "task": "tool,cut,yellow_um"}\r\n')
        before = contents(tmp_path)
        with pytest.raises(UserError, match=f"^{out}"):
            app([*line.split(), "--out", str(out)], standalone_mode=False)
        assert contents(tmp_path) == before


@pytest.mark.parametrize(("write", "header"), [(write_estimates, ESTIMATES), (write_forecasts, FORECASTS)])
def test_a_released_table_is_replaced(tmp_path, write, header):
    (path := tmp_path / "out.csv").write_bytes(f'{header}\r\n"T1, left"{",1" * header.count(",")}\r\n'.encode())
    write([], path)
    assert len(path.read_text().splitlines()) == 1


@pytest.mark.parametrize(
    "text",
    [
        f"{PREDICTIONS['benchmark']}\r\n",
        f"{ESTIMATES},my remarks\r\n",
        f"{ESTIMATES}\nT1,1,2,1,3,ok\n",
        f"{ESTIMATES}\r\nT1,1,2,1,3,ok,chipped\r\n",
        f"{ESTIMATES}\r\nT1,1,2,1,3,ok\r\nchecked on Monday\r\n",
        f"\ufeff{ESTIMATES}\r\nT1,1,2,1,3,ok\r\n",
    ],
)
def test_a_table_that_another_program_saved_is_kept(tmp_path, text):
    (path := tmp_path / "predictions.csv").write_bytes(text.encode())
    with pytest.raises(UserError, match="exists, and does not hold"):
        write_estimates([], path)
    assert path.read_bytes() == text.encode()


@pytest.mark.parametrize("name", REPORTS)
def test_a_released_report_is_replaced_only_by_one_of_its_kind(tmp_path, name):
    output, results = import_module(REPORTS[name]).OUTPUT, unpacked("results", tmp_path)
    (results / name / "report.html").write_text(PAGE)
    (results / name / "predictions.csv").write_bytes(f"{PREDICTIONS.get(name)}\r\n".encode())
    output.check(results / name)
    for other in REPORTS.keys() - {name}:
        with pytest.raises(UserError, match="no earlier report"):
            output.check(results / other)
    (results / name / "report.html").write_text("<h1>My own summary</h1>")
    with pytest.raises(UserError, match=r"holds report\.html, but"):
        output.check(results / name)


def test_released_models_are_replaced_but_not_weights_that_were_put_beside_a_card(tmp_path):
    LIFE_MODEL_OUTPUT.check(unpacked("life", tmp_path))
    models = unpacked("models", tmp_path)
    for folder in models.iterdir():
        MODEL_OUTPUT.check(folder)
    model = load_model(models / "features")
    model.save(models / "noisy")
    assert load_model(models / "noisy").card == model.card
    (models / "image/weights.safetensors").replace(models / "noisy/weights.safetensors")
    with pytest.raises(UserError, match=r"holds weights\.safetensors, but"):
        model.save(models / "noisy")


def test_a_full_disk_leaves_the_earlier_model_whole(tmp_path, monkeypatch):
    models, room = unpacked("models", tmp_path), iter([True, False])

    def fsync(_):
        if not next(room):
            raise OSError(errno.ENOSPC, "No space left on device")

    before = contents(models)
    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match="No space"):
        load_model(models / "features").save(models / "noisy")
    assert contents(models) == before


def test_an_edit_breaks_a_seal(tmp_path):
    output, path = FileOutput("a task", is_sealed), tmp_path / "task.toml"
    output.write(path, sealed("seed = 1\n"))
    output.write(path, sealed("seed = 2\n"))
    for edited in (path.read_bytes().replace(b"seed = 2", b"seed = 3"), path.read_bytes() + b"x = 1\n", b""):
        path.write_bytes(edited)
        with pytest.raises(UserError, match="was edited"):
            output.check(path)


def test_a_link_to_an_output_stays_a_link_and_a_broken_one_is_kept(tmp_path):
    write_estimates([], tmp_path / "shared.csv")
    (link := tmp_path / "link.csv").symlink_to("shared.csv")
    write_estimates([], link)
    assert link.is_symlink()
    (tmp_path / "shared.csv").unlink()
    with pytest.raises(UserError, match="never overwritten"):
        NEW_FILE.check(link)
