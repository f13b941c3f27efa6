"""Removed volume, from sweeping the shape of a tool through the stock."""
