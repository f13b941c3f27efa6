"""Remaining tool life: the commands as functions, their evaluation, and its report."""
