"""A tool's life as arrays, and the scales on which models read them."""
