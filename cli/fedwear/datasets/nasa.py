"""The NASA milling data: one MATLAB struct, with a run of a face mill in each element."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fedwear.datasets.download import AS_PUBLISHED, Download
from fedwear_common.data.formats.catalogue import failures_of
from fedwear_common.data.formats.matlab import read_variables
from fedwear_common.data.site import Channel, Cut, Site, Source, Tool
from fedwear_common.data.tables.numbers import scaled
from fedwear_common.errors import Problem, UserError

CREDIT = (
    "A. Agogino and K. Goebel, BEST Lab, UC Berkeley (2007), NASA Prognostics Data Repository. No licence is stated."
)
CHANNELS = (
    Channel("smcAC", "current", "V"),
    Channel("smcDC", "current", "V"),
    Channel("vib_table", "vibration", "V"),
    Channel("vib_spindle", "vibration", "V"),
    Channel("AE_table", "acoustic", "V"),
    Channel("AE_spindle", "acoustic", "V"),
)
SAMPLE_RATE_HZ = 250.0
_MATERIALS = {1: "cast iron", 2: "steel"}
_FIELDS = {"case", "run", "VB", "time", "DOC", "feed", "material", *(channel.name for channel in CHANNELS)}


def read(download: Download) -> Site:
    """Each case as a tool. The signals are written out as one Parquet file for each run."""
    path, cuts = download.find("mill.mat"), defaultdict(list)
    with failures_of(path):
        runs = np.atleast_1d(read_variables(path).get("mill", {}))
        if not all(isinstance(run, dict) and run.keys() >= _FIELDS for run in runs):
            raise UserError(Problem(str(path), "does not hold the struct `mill` with its fields", AS_PUBLISHED))
        signals = [pa.table({each.name: run[each.name].astype(np.float32) for each in CHANNELS}) for run in runs]
        for run in runs:
            cuts[int(run["case"])].append(_cut(run, _recording(download, run)))
    (download.folder / "recordings").mkdir()
    for run, table in zip(runs, signals, strict=True):
        pq.write_table(table, _recording(download, run))
    tools = (Tool(f"case{case:02}", tuple(sorted(cuts[case], key=lambda cut: cut.number))) for case in sorted(cuts))
    return Site("nasa-milling", 450, tuple(tools), CHANNELS, ("ap_mm", "feed_mm_rev", "material"))


def _recording(download: Download, run: Mapping[str, Any]) -> Path:
    return download.folder / "recordings" / f"c{int(run['case']):02}_r{int(run['run']):02}.parquet"


def _cut(run: Mapping[str, Any], recording: Path) -> Cut:
    wear_mm = float(run["VB"])  # whole numbers are stored as bytes, in which a thousand times as much would not fit
    return Cut(
        number=int(run["run"]),
        cutting_time_min=float(run["time"]),  # the unit is not documented, and commonly read as minutes
        wear_um=None if np.isnan(wear_mm) else scaled(wear_mm, 1000),
        recording=Source(recording, CHANNELS, SAMPLE_RATE_HZ),
        parameters={
            "ap_mm": float(run["DOC"]),
            "feed_mm_rev": float(run["feed"]),
            "material": _MATERIALS[int(run["material"])],
        },
    )
