"""Remaining tool life at one site: NC programs, vibration, wear regression and forecasts."""
