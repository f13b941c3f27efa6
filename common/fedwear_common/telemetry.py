"""Flower reports usage and looks for updates unless told otherwise, and it decides while being imported."""

import os


def switch_off_telemetry() -> None:
    """Keep Flower from contacting its makers. Call it before Flower is imported."""
    os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
    os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"
