"""A report's folder. An earlier report of the same kind may be replaced, but no other file."""

from pathlib import Path

from pydantic import BaseModel

from fedwear_common.errors import Problem, UserError
from fedwear_common.storage import write_atomically

RESULTS, PREDICTIONS, REPORT = "results.json", "predictions.csv", "report.html"


def make_room(folder: Path, mark: str) -> None:
    """Call it before the work: a wrong path should not cost hours. `mark` is a name or value in such results only."""
    folder.mkdir(parents=True, exist_ok=True)
    if (folder / RESULTS).is_file() and f'"{mark}"'.encode() in (folder / RESULTS).read_bytes():
        return
    if taken := [name for name in (RESULTS, PREDICTIONS, REPORT) if (folder / name).exists()]:
        cause = f"it holds {', '.join(taken)}, but no earlier report of this kind"
        raise UserError(Problem(str(folder), cause, "Name another folder with --out."))


def write_report(folder: Path, results: BaseModel, html: str) -> None:
    write_atomically(folder / RESULTS, results.model_dump_json(indent=2).encode())
    write_atomically(folder / REPORT, html.encode())
