"""Everything that runs at the coordinator."""

from fedwear_common.telemetry import switch_off_telemetry

switch_off_telemetry()
