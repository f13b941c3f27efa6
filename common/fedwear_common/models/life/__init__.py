"""The law of wear over a tool's life, from which the life left follows."""
