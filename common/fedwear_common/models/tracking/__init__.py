"""Correcting a model's curve by a tool's own readings."""
