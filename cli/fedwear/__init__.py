"""Federated CNC tool-wear models. docs/python-api.md describes the names below; each loads when first used."""

import ast
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fedwear.api import adapt as adapt
    from fedwear.api import predict as predict
    from fedwear.api import simulate as simulate
    from fedwear.api import train as train
    from fedwear.api import write_estimates as write_estimates
    from fedwear.api.life import explain_life as explain_life
    from fedwear.api.life import life_counters as life_counters
    from fedwear.api.life import predict_life as predict_life
    from fedwear.api.life import suggest as suggest
    from fedwear.api.life import train_life as train_life
    from fedwear.api.life import write_forecasts as write_forecasts
    from fedwear.benchmark.run import run_benchmark as run_benchmark
    from fedwear.comparison.run import compare_results as compare_results
    from fedwear.comparison.tables import load_results as load_results
    from fedwear.evaluation.run import evaluate_life as evaluate_life
    from fedwear.leaderboard.run import run_leaderboard as run_leaderboard
    from fedwear.papers import reproduce as reproduce
    from fedwear_client.learning.strategy import LocalStrategy as LocalStrategy
    from fedwear_client.life.model import load_life_model as load_life_model
    from fedwear_client.life.plan import Operation as Operation
    from fedwear_client.life.plan import Plan as Plan
    from fedwear_common.data.folder.loading import load_site as load_site
    from fedwear_common.errors import UserError as UserError
    from fedwear_common.models.model import load_model as load_model
    from fedwear_common.task.files import load_task as load_task
    from fedwear_common.task.task import Task as Task


@cache
def _modules() -> dict[str, str]:
    """The module of each public name. They are read from the `name as name` imports above, which never run."""
    nodes = ast.walk(ast.parse(Path(__file__).read_bytes()))
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom)]
    return {name.asname: str(each.module) for each in imports for name in each.names if name.asname}


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return __dir__()
    if name not in _modules():
        raise AttributeError(f"module 'fedwear' has no attribute {name!r}")
    return getattr(import_module(_modules()[name]), name)


def __dir__() -> list[str]:
    return list(_modules())
