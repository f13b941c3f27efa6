"""Federated CNC tool-wear models."""
