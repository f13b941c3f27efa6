"""What a tool-life model has learned besides its wear models, and the keys under which a file holds it."""

from dataclasses import dataclass, replace
from itertools import count, takewhile
from typing import Any, Generic, TypeVar

from fedwear_client.life.automl.ensemble import Ensemble, Pipeline, Trees
from fedwear_client.life.automl.table import Typical
from fedwear_client.life.lstm.network import Framing, Lstm
from fedwear_client.life.validation import Blend
from fedwear_common.arrays import Array, Arrays, under
from fedwear_common.models.life.future import UsualWork
from fedwear_common.models.life.law import JobEffect, WearLaw
from fedwear_common.models.tracking.calibration import Calibration

Part = TypeVar("Part")


class _Keys(Generic[Part]):
    """The key of each array field of a class. The keys are the file format, and stay when a field is renamed."""

    def __init__(self, kind: type[Part], *keys: str, **renamed: str) -> None:
        self._kind, self._keys = kind, {key: key for key in keys} | renamed

    def write(self, prefix: str, part: Part) -> dict[str, Array]:
        return {f"{prefix}/{key}/": getattr(part, field) for field, key in self._keys.items()}

    def read(self, prefix: str, arrays: Arrays, **nested: Any) -> Part:
        return self._kind(**{field: arrays[f"{prefix}/{key}/"] for field, key in self._keys.items()}, **nested)


_ENSEMBLE = _Keys(Ensemble, "weights")
_TYPICAL = _Keys(Typical, "volume_cm3", "removal_rate")
_PIPELINE = _Keys(Pipeline, "selected", "is_signal", "medians", "slopes", "intercept")
_TREES = _Keys(Trees, "roots", "columns", "thresholds", "children", "values")
_CALIBRATION = _Keys(Calibration, "scatter", "weights", quantiles="reach")
_LAW = _Keys(WearLaw, "sizes_um", "exponents", "typical_age")
_JOBS = _Keys(JobEffect, "jobs", "weights")
_USUAL_WORK = _Keys(UsualWork, "average", "memory", "pull")
_BLEND = _Keys(Blend, "settings", "lstm_share", "horizon", quantiles="reach")
_LSTM = _Keys(Lstm, "gates", "head", "most_steps")
_FRAMING = _Keys(Framing, "window", "stride", "wear_um", "life", "steps", "sees_time", "condition_scales")


@dataclass(frozen=True)
class Learned:
    """The steps from a tool's history to its life left, in their order."""

    ensemble: Ensemble  # the wear to expect
    calibration: Calibration  # how readings correct that
    usual_work: UsualWork  # the cuts to come
    law: WearLaw  # with `jobs`, the physical forecaster
    jobs: JobEffect
    lstm: Lstm | None  # the other forecaster
    blend: Blend  # their weights, and the interval

    def to_arrays(self) -> dict[str, Array]:
        """As format 1 holds it."""
        arrays = {
            **_ENSEMBLE.write("ensemble", self.ensemble),
            **_TYPICAL.write("ensemble/typical", self.ensemble.typical),
            **_CALIBRATION.write("calibration", self.calibration),
            **_USUAL_WORK.write("habit", self.usual_work),
            **_LAW.write("curve", self.law),
            **_JOBS.write("kin", self.jobs),
            **_BLEND.write("blend", self.blend),
        }
        for number, pipeline in enumerate(self.ensemble.pipelines):
            arrays |= _PIPELINE.write(f"ensemble/pipelines/{number}", pipeline)
            if pipeline.trees:
                arrays |= _TREES.write(f"ensemble/pipelines/{number}/trees", pipeline.trees)
        if self.lstm:
            arrays |= _LSTM.write("lstm", self.lstm) | _FRAMING.write("lstm/framing", self.lstm.framing)
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Learned":
        """The inverse of `to_arrays`. Raises KeyError for a missing array."""

        def has(prefix: str) -> bool:
            return bool(under(f"{prefix}/", arrays))

        def pipeline(prefix: str) -> Pipeline:
            trees = _TREES.read(f"{prefix}/trees", arrays) if has(f"{prefix}/trees") else None
            return _PIPELINE.read(prefix, arrays, trees=trees)

        pipelines = tuple(map(pipeline, takewhile(has, (f"ensemble/pipelines/{number}" for number in count()))))
        typical, calibration = _TYPICAL.read("ensemble/typical", arrays), _CALIBRATION.read("calibration", arrays)
        return cls(
            ensemble=_ENSEMBLE.read("ensemble", arrays, typical=typical, pipelines=pipelines),
            calibration=replace(calibration, scatter=float(calibration.scatter)),
            usual_work=_USUAL_WORK.read("habit", arrays),
            law=_LAW.read("curve", arrays),
            jobs=_JOBS.read("kin", arrays),
            lstm=_LSTM.read("lstm", arrays, framing=_FRAMING.read("lstm/framing", arrays)) if has("lstm") else None,
            blend=_BLEND.read("blend", arrays),
        )
