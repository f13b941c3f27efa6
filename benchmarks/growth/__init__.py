"""How the work of each command, route and Python call grows with its input."""
