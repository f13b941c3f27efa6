"""A federation in one process: the deployment's ServerApp and ClientApp, over a Grid that calls them directly."""

from fedwear_common.telemetry import switch_off_telemetry

switch_off_telemetry()

from fedwear.simulation.federation import Outcome, federate  # noqa: E402  (Flower reads the switch on import)

__all__ = ["Outcome", "federate"]
