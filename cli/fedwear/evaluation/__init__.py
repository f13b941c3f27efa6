"""Scoring on tools that no model has seen: the evaluation of tool life, and what it shares with the benchmark."""
