"""Everything that runs at a site."""

from fedwear_common.telemetry import switch_off_telemetry

switch_off_telemetry()
