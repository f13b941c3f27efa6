"""How good a method's forecasts were: as a researcher counts, and as a shop does."""

import numpy as np
import pandas as pd

from fedwear.evaluation.bootstrap import range_of_mean
from fedwear_common.settings import Settings

ALPHA = 0.2
LAMBDAS = (0.25, 0.5, 0.75)


class Errors(Settings):
    """Over one tool's cuts before its limit, averaged over the repeats."""

    mae: float
    rmse: float


class Changes(Settings):
    """Had each tool been changed once the forecast no longer covered its next cut.

    `late` is the share of tools that ran past their limit, and `wasted` the mean share of a life left unused.
    """

    late: float
    wasted: float


class LifeScore(Errors):
    """Errors are means over tools, in the unit of the results. What a method does not give is None.

    `alpha_lambda` is the share of tools forecast within `ALPHA` of the truth, at each share of life in `LAMBDAS`.
    """

    method: str
    mae_range: tuple[float, float] | None
    alpha_lambda: tuple[float, ...]
    coverage: float | None
    width: float | None
    changes: Changes
    cautious_changes: Changes | None  # by the low end of the interval
    by_tool: dict[str, Errors]
    by_seed: dict[int, float]
    wear_um: Errors | None
    wear_um_by_tool: dict[str, Errors]


def scores_of(forecasts: pd.DataFrame) -> tuple[LifeScore, ...]:
    """From the rows of `Contest.forecasts`, with a column `seed`."""
    return tuple(_score(str(method), rows) for method, rows in forecasts.groupby("method", sort=False))


def _score(method: str, rows: pd.DataFrame) -> LifeScore:
    runs = [run for _, run in rows.groupby(["seed", "tool"], sort=False)]
    misses = rows["left"] - rows["actual"]
    by_tool, wear_by_tool = _by_tool(rows, misses), _by_tool(rows, rows["wear_um"] - rows["measured_um"])
    by_seed = misses.abs().groupby([rows["seed"], rows["tool"]]).mean().groupby("seed").mean()
    has_interval = rows["low"].notna().all()
    return LifeScore(
        method=method,
        **_mean(by_tool).model_dump(),
        mae_range=range_of_mean([errors.mae for errors in by_tool.values()], np.ones(len(by_tool))),
        alpha_lambda=tuple(np.mean([_is_accurate(run, share) for run in runs]) for share in LAMBDAS),
        coverage=rows["actual"].between(rows["low"], rows["high"]).mean() if has_interval else None,
        width=(rows["high"] - rows["low"]).mean() if has_interval else None,
        changes=_changes(runs, "left"),
        cautious_changes=_changes(runs, "low") if has_interval else None,
        by_tool=by_tool,
        by_seed=by_seed.to_dict(),
        wear_um=_mean(wear_by_tool) if wear_by_tool else None,
        wear_um_by_tool=wear_by_tool,
    )


def _by_tool(rows: pd.DataFrame, misses: pd.Series) -> dict[str, Errors]:
    runs = [rows["tool"], rows["seed"]]
    mae, squared = (each.groupby(runs, sort=False).mean() for each in (misses.abs(), misses**2))
    means = pd.DataFrame({"mae": mae, "rmse": squared**0.5}).groupby("tool", sort=False).mean().dropna()
    return {tool: Errors(**errors) for tool, errors in means.to_dict("index").items()}


def _mean(by_tool: dict[str, Errors]) -> Errors:
    mae, rmse = np.mean([(errors.mae, errors.rmse) for errors in by_tool.values()], axis=0)
    return Errors(mae=mae, rmse=rmse)


def _is_accurate(run: pd.DataFrame, share: float) -> bool:
    row = run.iloc[np.argmin(np.abs(run["age"] / (run["age"] + run["actual"]) - share))]
    return bool(abs(row["left"] - row["actual"]) <= ALPHA * row["actual"])


def _changes(runs: list[pd.DataFrame], column: str) -> Changes:
    stops = [run[run[column] < run["next_duration"]].head(1) for run in runs]
    wasted = [(stop["actual"] / (stop["age"] + stop["actual"])).sum() for stop in stops]
    return Changes(late=np.mean([stop.empty for stop in stops]), wasted=np.mean(wasted))
