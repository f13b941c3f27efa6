"""A simulated site whose recordings are as large as MATWI's."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from fedwear import load_site
from fedwear.datasets.matwi import SAMPLE_RATE_HZ
from fedwear.shop import Design, write_shop
from fedwear_common.data.site import Site

ROWS = 100_000
DESIGN = Design(sites=1, sample_rate_hz=SAMPLE_RATE_HZ, recording_s=ROWS / SAMPLE_RATE_HZ, faults=0, reading_share=1)


def matwi_sized_site(folder: Path) -> Site:
    """Five channels, saved as text."""
    site, tools = load_site(write_shop(folder, DESIGN).dataset), []
    for tool in site.tools:
        sources = [replace(cut.recording, path=cut.recording.path.with_suffix(".csv")) for cut in tool.cuts]
        for cut, source in zip(tool.cuts, sources, strict=True):
            pd.read_parquet(cut.recording.path).to_csv(source.path, index=False, float_format="%.4f")
        cuts = (replace(cut, recording=source) for cut, source in zip(tool.cuts, sources, strict=True))
        tools.append(replace(tool, cuts=tuple(cuts)))
    return site.with_tools(tools)
