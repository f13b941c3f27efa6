"""Comparing the results of two runs in pairs, tool by tool."""
